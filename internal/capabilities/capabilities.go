// Package capabilities declares what each provider can do. It is apart from the
// providers, so that checking a config links no cloud's SDK.
package capabilities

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

// A Declaration says what a provider can do.
type Declaration struct {
	// Provider is the name of the config's field that chooses it.
	Provider string
	Has      []Capability
}

// Can reports whether the provider has a capability.
func (d Declaration) Can(want Capability) bool { return slices.Contains(d.Has, want) }

// GCP is Google Cloud's declaration.
func GCP() Declaration {
	return Declaration{Provider: schema.ProviderGCP, Has: []Capability{
		RunSlurm, RunKubernetes, MakeMachines, Autoscaling, CapacityModels, BuildImages, AdoptInstances,
		Networks, CloudVolumes, NetworkMounts, SecretManager,
	}}
}

// Hosts is the declaration of the provider of existing hosts.
func Hosts() Declaration {
	return Declaration{Provider: schema.ProviderHosts, Has: []Capability{
		RunSlurm, RunKubernetes, ExistingHosts, SetupScripts, NetworkMounts,
	}}
}

// Of returns the declaration of the provider that holds a cluster.
func Of(c schema.Cluster) Declaration {
	if c.Provider() == schema.ProviderHosts {
		return Hosts()
	}
	return GCP()
}
