package schema

import "encoding/json"

// The providers.
const (
	ProviderGCP   = "gcp"
	ProviderHosts = "hosts"
)

// Provider returns the name of the provider that holds the cluster.
func (c Cluster) Provider() string {
	if c.Hosts != nil {
		return ProviderHosts
	}
	return ProviderGCP
}

// Place names where the cluster's mailbox is: its project, or its head.
func (c Cluster) Place() string {
	switch {
	case c.Hosts != nil:
		return c.Hosts.Head.Name
	case c.GCP != nil:
		return c.GCP.Project
	}
	return ""
}

// Hosts places a cluster on machines that exist already, and that SSH reaches.
type Hosts struct {
	// Head and Login may be one host, and either may be in a pool too. Login is
	// zero for a Kubernetes cluster.
	Head  Host `json:"head"`
	Login Host `json:"login"`
	// User and Port are zero when OpenSSH's own config decides.
	User string `json:"user"`
	Port int    `json:"port"`
	// Network is the IPv4 range of the address at which hosts reach the head, or empty.
	Network string `json:"network"`
	// TakeOver lets muster replace a Slurm that it did not set up.
	TakeOver bool `json:"takeOver"`
}

// A Host is one machine that SSH reaches.
type Host struct {
	// Name is its name in the cluster, which follows from Address.
	Name string `json:"name"`
	// Address is what OpenSSH is given: a DNS name, an alias or an IP address.
	Address string `json:"address"`
}

// UnmarshalJSON also takes a bare address, as a config gives it.
func (h *Host) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &h.Address) == nil {
		return nil
	}
	type fields Host
	return json.Unmarshal(data, (*fields)(h))
}

// An Adoption is an existing cloud instance that a pool has taken in.
type Adoption struct {
	// DeleteOnRemoval has it deleted when it leaves the pool, and not released.
	DeleteOnRemoval bool `json:"deleteOnRemoval"`
}
