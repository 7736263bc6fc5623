package load

import (
	"strings"

	"github.com/muster-hpc/muster/internal/capabilities"
	"github.com/muster-hpc/muster/schema"
)

// needs lists the fields that ask for each capability. A star stands for any pool.
var needs = map[capabilities.Capability][]string{
	capabilities.MakeMachines: {
		"head", "login", "pools.*.machineType", "pools.*.size", "pools.*.bootDisk", "pools.*.minCpuPlatform", "pools.*.soleTenant", "pools.*.confidential",
	},
	capabilities.Autoscaling:    {"pools.*.maxSize", "pools.*.idleTimeout"},
	capabilities.CapacityModels: {"pools.*.capacity", "pools.*.commitment"},
	capabilities.BuildImages:    {"recipes", "slurm.version", "pools.*.image", "pools.*.gpuDriver"},
	capabilities.AdoptInstances: {"pools.*.adopt"},
	capabilities.ExistingHosts:  {"pools.*.hosts"},
	capabilities.SetupScripts:   {"pools.*.setup"},
	capabilities.Networks:       {"firewall", "ssh", "pools.*.subnet"},
}

// asks returns the capability that each of the config's fields asks for.
func (d *draft) asks() map[string]capabilities.Capability {
	asks := map[string]capabilities.Capability{"scheduler": capabilities.RunSlurm}
	if d.onKubernetes() {
		asks["scheduler"] = capabilities.RunKubernetes
	}
	for capability, patterns := range needs {
		for _, path := range d.writtenAt(patterns...) {
			asks[path] = capability
		}
	}
	for name, v := range d.Volumes {
		if asks["volumes."+name] = capabilities.CloudVolumes; v.Kind == schema.VolumeNFS || v.Source != "" {
			asks["volumes."+name] = capabilities.NetworkMounts
		}
	}
	for name, n := range d.Nodes {
		if n.Lost {
			asks["nodes."+name+".lost"] = capabilities.ExistingHosts
		}
	}
	if d.Kubernetes != nil && strings.HasPrefix(d.Kubernetes.Kubeconfig, "projects/") {
		asks["kubernetes.kubeconfig"] = capabilities.SecretManager
	}
	return asks
}

// checkCapabilities refuses what the cluster's provider has not declared.
func (d *draft) checkCapabilities() {
	declared := capabilities.Of(d.Cluster)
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
