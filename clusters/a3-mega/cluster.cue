// A3 Mega: eight H100 GPUs on each machine, and eight networks for them.
// Flex-start queues for the whole pool, and again each time that it expires.
package clusters

cluster: {
	gcp: zone: "us-central1-a"
	pools: train: {
		machineType: "a3-megagpu-8g"
		size:        2
		capacity: {model: "flex-start", runTime: "3d"}
	}
	volumes: {
		home: {kind: "lustre", sizeGiB: 36000, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}
}
