package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// describeKubernetes adds the control plane, if there is one, and gives labels
// in full in place of Slurm's features.
func (p *planner) describeKubernetes(next *wire.Orders) {
	k := p.Cluster.Kubernetes
	if k == nil {
		return
	}
	next.Kubernetes = &wire.Kubernetes{Fleet: p.Cluster.Fleet, Kubeconfig: k.Kubeconfig, ClusterDNS: k.ClusterDNS, SandboxImage: k.SandboxImage, Downloads: k.Downloads}
	for name, described := range p.Cluster.Pools {
		pool := next.Pools[name]
		pool.Features, pool.Labels, pool.Taints = nil, described.Labels, map[string]wire.Taint{}
		for key, taint := range described.Taints {
			pool.Taints[key] = wire.Taint(taint)
		}
		next.Pools[name] = pool
	}
	next.Labels = map[string]map[string]string{}
	for name := range next.Features {
		next.Labels[name] = p.Cluster.Nodes[name].Labels
	}
	next.Features = nil
}

// kubernetesFields returns what describeKubernetes puts in orders.
func kubernetesFields(orders wire.Orders) map[string]string {
	k := orders.Kubernetes
	if k == nil {
		return nil
	}
	fields := map[string]string{
		"kubernetes.kubeconfig": k.Kubeconfig, "kubernetes.clusterDNS": k.ClusterDNS, "kubernetes.sandboxImage": k.SandboxImage, "kubernetes.downloads": k.Downloads,
	}
	spell := func(labels map[string]string) string {
		var words []string
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			words = append(words, key+"="+labels[key])
		}
		return strings.Join(words, ", ")
	}
	for name, pool := range orders.Pools {
		taints := map[string]string{}
		for key, taint := range pool.Taints {
			taints[key] = taint.Value + ":" + taint.Effect
		}
		fields["pools."+name+".labels"], fields["pools."+name+".taints"] = spell(pool.Labels), spell(taints)
	}
	for name, labels := range orders.Labels {
		fields["nodes."+name+".labels"] = spell(labels)
	}
	return fields
}

// warnOfLabels names the running jobs that select on a label which their node is
// to lose, or have with another value.
func (p *planner) warnOfLabels(next wire.Orders) {
	type label struct{ path, key string }
	selecting := map[label][]*wire.Job{}
	for _, member := range next.Roster {
		before, after := p.orders.LabelsOf(member), next.LabelsOf(member)
		for _, job := range p.machines[member.Name].jobs {
			for _, key := range job.Selects {
				was, had := before[key]
				if is, has := after[key]; !had || has && is == was {
					continue
				}
				l := label{"pools." + member.Pool + ".labels", key}
				if _, own := p.orders.Labels[member.Name][key]; own {
					l.path = "nodes." + member.Name + ".labels"
				}
				selecting[l] = append(selecting[l], job)
			}
		}
	}
	for _, l := range slices.SortedFunc(maps.Keys(selecting), func(a, b label) int { return strings.Compare(a.path+a.key, b.path+b.key) }) {
		p.find(plan.Warn, "label-in-use", l.path, "the label %s goes or changes, and is selected on by %s; what runs stays, but may find no node when it next starts",
			l.key, strings.TrimSuffix(jobList(selecting[l]), ", with no time limit"))
	}
}
