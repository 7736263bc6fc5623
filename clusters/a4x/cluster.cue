// A4X: four GB200 GPUs on each arm64 machine. It needs a reservation, and comes
// in NVLink domains of 18 machines, each with a placement policy of its own.
package clusters

cluster: {
	gcp: zone: "us-central1-a"
	pools: train: {
		machineType: "a4x-highgpu-4g"
		size:        18
		capacity: {model: "reservation", reservation: "gb200-block"}
	}
	volumes: {
		home: {kind: "filestore", tier: "HIGH_SCALE_SSD", sizeGiB: 10240, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}
}
