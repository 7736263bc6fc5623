package schema

// Kubernetes names the existing control plane that a cluster's pools join.
#Kubernetes: {
	// kubeconfig says where the head reads an administrator's kubeconfig:
	// projects/P/secrets/NAME in Secret Manager, or a path on the head. It may change
	// to another for the same control plane, which applies in place.
	kubeconfig!: =~"^(projects/[-.:a-z0-9]+/secrets/[-_A-Za-z0-9]{1,255}(/versions/(latest|[0-9]+))?|/[-_./A-Za-z0-9]+)$" @want("projects/PROJECT/secrets/NAME or an absolute path on the head, and never the kubeconfig itself")
	// clusterDNS is the address of the cluster's DNS service. Default: that of the
	// service kube-dns. A change restarts the kubelets, and no pod.
	clusterDNS?: string @want("an IPv4 address, such as \"10.96.0.10\"")
	// sandboxImage is the pause image of pods. Default: containerd's own. A change
	// restarts containerd, and no pod.
	sandboxImage?: =~"^[a-z0-9][-_.:/@A-Za-z0-9]{0,254}$" @want("the name of a container image")
	// downloads is where a machine that has no kubelet fetches one, as
	// VERSION/bin/linux/ARCH/kubelet. Default: "https://dl.k8s.io/release".
	downloads?: #URL
}

// A Taint keeps pods that do not tolerate it off a pool's nodes.
#Taint: {
	// value is what a toleration must match. Default: none.
	value?: #LabelValue
	// effect cannot be NoExecute, which would end running pods. Default:
	// "NoSchedule".
	effect?: "NoSchedule" | "PreferNoSchedule"
}

// A GPUDriver is the NVIDIA driver of a pool's default image.
#GPUDriver: {
	// version is the driver's branch, for which Google must publish an Ubuntu 24.04
	// image.
	version!: =~"^[0-9]{3}$" @want("a driver's branch in quotes, such as \"580\"")
}
