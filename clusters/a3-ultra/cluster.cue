// A3 Ultra: eight H200 GPUs on each machine, with RDMA. It is not sold on demand;
// Spot machines cost less, and Google may take them back at any time.
package clusters

cluster: {
	gcp: zone: "us-central1-b"
	pools: train: {
		machineType: "a3-ultragpu-8g"
		size:        2
		capacity: model: "spot"
	}
	volumes: {
		home: {kind: "lustre", sizeGiB: 36000, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}
}
