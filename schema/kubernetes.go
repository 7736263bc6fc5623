package schema

// The schedulers.
const (
	SchedulerSlurm      = "slurm"
	SchedulerKubernetes = "kubernetes"
)

// Kubernetes names the existing control plane that a cluster's pools join.
type Kubernetes struct {
	// Kubeconfig says where the head reads it: projects/P/secrets/NAME in Secret
	// Manager, or an absolute path on the head. It is never the text itself.
	Kubeconfig string `json:"kubeconfig"`
	// ClusterDNS is the address of the cluster's DNS service. When it is empty,
	// the head looks up kube-dns.
	ClusterDNS string `json:"clusterDNS"`
	// SandboxImage is the pause image of pods, or empty for containerd's own.
	SandboxImage string `json:"sandboxImage"`
	// Downloads is the URL below which a machine that lacks a kubelet fetches one.
	Downloads string `json:"downloads"`
}

// A Taint keeps pods that do not tolerate it off a node.
type Taint struct {
	Value string `json:"value"`
	// Effect is "NoSchedule" or "PreferNoSchedule".
	Effect string `json:"effect"`
}

// A GPUDriver is the NVIDIA driver that is built into a pool's image.
type GPUDriver struct {
	Version string `json:"version"`
}
