package wire

import "maps"

// Kubernetes has the head join its workers to an existing control plane, and run
// no Slurm. The other fields are those of schema.Kubernetes.
type Kubernetes struct {
	// Fleet marks the nodes, with the cluster's name.
	Fleet        string `json:"fleet"`
	Kubeconfig   string `json:"kubeconfig"`
	ClusterDNS   string `json:"clusterDNS,omitempty"`
	SandboxImage string `json:"sandboxImage,omitempty"`
	Downloads    string `json:"downloads,omitempty"`
}

// LabelsOf returns a worker's Kubernetes labels: its pool's, under its own.
func (o *Orders) LabelsOf(member Member) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, o.Pools[member.Pool].Labels)
	maps.Copy(labels, o.Labels[member.Name])
	return labels
}

// A Taint keeps pods that do not tolerate it off a node.
type Taint struct {
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// A Join is what one worker needs to start its kubelet. It travels from the head
// to that worker alone, and never through the mailbox.
type Join struct {
	// Node is the name of its Node object, such as train-10-0-0-7, and Address the
	// machine's own.
	Node    string `json:"node"`
	Address string `json:"address"`
	// Server is the API server's URL, and Authority its certificates, in PEM.
	Server    string `json:"server"`
	Authority []byte `json:"authority"`
	// Token is a short-lived bootstrap token. It is empty once the node has joined.
	Token string `json:"token,omitempty"`
	// Version is the control plane's, such as v1.34.3.
	Version      string `json:"version"`
	ClusterDNS   string `json:"clusterDNS,omitempty"`
	SandboxImage string `json:"sandboxImage,omitempty"`
	Downloads    string `json:"downloads,omitempty"`
	// GPUs is how many the machine should have.
	GPUs int `json:"gpus,omitempty"`
	// Vacant is set while the node is closed and has no job.
	Vacant bool `json:"vacant,omitempty"`
}
