// A4: eight B200 GPUs on each machine, with RDMA. It is not sold on demand, so it
// takes a reservation, Spot or Flex-start.
package clusters

cluster: {
	gcp: zone: "us-central1-b"
	pools: train: {
		machineType: "a4-highgpu-8g"
		size:        2
		capacity: {model: "reservation", reservation: "b200-block"}
	}
	volumes: {
		home: {kind: "filestore", tier: "HIGH_SCALE_SSD", sizeGiB: 10240, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}
}
