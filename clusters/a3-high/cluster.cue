// A3 High: eight H100 GPUs on each machine, and four networks for them. Google's
// guidance for its home is smaller than for the other families.
package clusters

cluster: {
	gcp: zone: "us-central1-a"
	pools: train: {
		machineType: "a3-highgpu-8g"
		size:        2
		capacity: model: "on-demand"
	}
	volumes: {
		home: {kind: "filestore", tier: "BASIC_SSD", sizeGiB: 2560, mountPath: "/home"}
		localssd: {kind: "scratch", mountPath: "/mnt/localssd"}
	}

	// Without the TCPX kernel, NCCL uses plain TCP between machines. It needs
	// credentials from Google, in recipes.default.secrets: see docs/images.md.
}
