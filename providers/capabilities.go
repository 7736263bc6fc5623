package providers

import (
	"slices"

	"github.com/muster-hpc/muster/schema"
)

// A Capability is something that a config can ask for, and that not every
// provider can give. Its text is its name in messages and in the manual.
type Capability string

// The capabilities. Each reads on from "can".
const (
	RunSlurm       Capability = "run Slurm"
	RunKubernetes  Capability = "join pools to Kubernetes"
	MakeMachines   Capability = "make machines"
	Autoscaling    Capability = "grow a pool on demand"
	CapacityModels Capability = "obtain or commit to capacity"
	BuildImages    Capability = "choose or build images"
	AdoptInstances Capability = "adopt cloud instances"
	ExistingHosts  Capability = "take in hosts over SSH"
	SetupScripts   Capability = "roll a setup script"
	Networks       Capability = "manage networks and firewalls"
	CloudVolumes   Capability = "provide volumes"
	NetworkMounts  Capability = "mount a file server"
	SecretManager  Capability = "read Secret Manager"
)

// Capabilities declares what a provider can do.
type Capabilities struct {
	// Provider is the name of the config's field that chooses it.
	Provider string
	Has      []Capability
}

// Can reports whether the provider has a capability.
func (c Capabilities) Can(want Capability) bool { return slices.Contains(c.Has, want) }

// GCPCapabilities is Google Cloud's declaration. The declarations are here, and
// not with their providers, so that checking a config links no cloud's SDK.
func GCPCapabilities() Capabilities {
	return Capabilities{Provider: schema.ProviderGCP, Has: []Capability{
		RunSlurm, RunKubernetes, MakeMachines, Autoscaling, CapacityModels, BuildImages, AdoptInstances,
		Networks, CloudVolumes, NetworkMounts, SecretManager,
	}}
}

// HostsCapabilities is the declaration of the provider of existing hosts.
func HostsCapabilities() Capabilities {
	return Capabilities{Provider: schema.ProviderHosts, Has: []Capability{
		RunSlurm, RunKubernetes, ExistingHosts, SetupScripts, NetworkMounts,
	}}
}

// CapabilitiesOf returns the declaration of the provider that holds a cluster.
func CapabilitiesOf(c schema.Cluster) Capabilities {
	if c.Provider() == schema.ProviderHosts {
		return HostsCapabilities()
	}
	return GCPCapabilities()
}
