// A4X Max: four GB300 GPUs on each bare-metal arm64 machine. It needs a
// reservation, and comes in NVLink domains of 18 machines.
package clusters

cluster: {
	gcp: zone: "us-central1-b"
	pools: train: {
		machineType: "a4x-maxgpu-4g-metal"
		size:        18
		capacity: {model: "reservation", reservation: "gb300-block"}
	}
	volumes: {
		home: {kind: "filestore", tier: "HIGH_SCALE_SSD", sizeGiB: 10240, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}
}
