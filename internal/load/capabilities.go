package load

import (
	"strings"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
)

// needs lists the fields that ask for each capability. A star stands for any pool.
var needs = map[providers.Capability][]string{
	providers.MakeMachines: {
		"head", "login", "pools.*.machineType", "pools.*.size", "pools.*.bootDisk", "pools.*.minCpuPlatform", "pools.*.soleTenant", "pools.*.confidential",
	},
	providers.Autoscaling:    {"pools.*.maxSize", "pools.*.idleTimeout"},
	providers.CapacityModels: {"pools.*.capacity", "pools.*.commitment"},
	providers.BuildImages:    {"recipes", "slurm.version", "pools.*.image", "pools.*.gpuDriver"},
	providers.AdoptInstances: {"pools.*.adopt"},
	providers.ExistingHosts:  {"pools.*.hosts"},
	providers.SetupScripts:   {"pools.*.setup"},
	providers.Networks:       {"firewall", "ssh", "pools.*.subnet"},
}

// asks returns the capability that each of the config's fields asks for.
func (d *draft) asks() map[string]providers.Capability {
	asks := map[string]providers.Capability{"scheduler": providers.RunSlurm}
	if d.onKubernetes() {
		asks["scheduler"] = providers.RunKubernetes
	}
	for capability, patterns := range needs {
		for _, path := range d.writtenAt(patterns...) {
			asks[path] = capability
		}
	}
	for name, v := range d.Volumes {
		if asks["volumes."+name] = providers.CloudVolumes; v.Kind == schema.VolumeNFS || v.Source != "" {
			asks["volumes."+name] = providers.NetworkMounts
		}
	}
	for name, n := range d.Nodes {
		if n.Lost {
			asks["nodes."+name+".lost"] = providers.ExistingHosts
		}
	}
	if d.Kubernetes != nil && strings.HasPrefix(d.Kubernetes.Kubeconfig, "projects/") {
		asks["kubernetes.kubeconfig"] = providers.SecretManager
	}
	return asks
}

// checkCapabilities refuses what the cluster's provider has not declared.
func (d *draft) checkCapabilities() {
	declared := providers.CapabilitiesOf(d.Cluster)
	for path, capability := range d.asks() {
		if !declared.Can(capability) && !d.partial {
			d.refuse(path, "the %s provider cannot %s", declared.Provider, capability)
		}
	}
}

// writtenAt returns those of the paths that the team wrote.
func (d *draft) writtenAt(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		candidates := []string{pattern}
		if field, ofPool := strings.CutPrefix(pattern, "pools.*."); ofPool {
			candidates = nil
			for _, pool := range sortedKeys(d.Pools) {
				candidates = append(candidates, "pools."+pool+"."+field)
			}
		}
		for _, path := range candidates {
			if d.has(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// refuse reports a field that this sort of cluster has no use for.
func (d *draft) refuse(path, format string, args ...any) {
	advice := "; remove it"
	if clusterOf(d.at(path).File) == "" {
		advice = "; have this shared file set it only for the clusters that can use it"
	}
	d.deny(path, format+advice, args...)
	d.bad[path] = true
}
