package load

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

func (d *draft) onKubernetes() bool { return d.Scheduler == schema.SchedulerKubernetes }

// checkScheduler refuses what belongs to the other scheduler.
func (d *draft) checkScheduler() {
	switch {
	case d.partial || d.unsure("scheduler"):
	case d.onKubernetes():
		for _, path := range d.writtenAt("slurm", "partitions", "login", "hosts.login", "pools.*.maxSize", "pools.*.idleTimeout") {
			d.refuse(path, "is for Slurm, and this cluster runs Kubernetes")
		}
		d.checkKubernetes()
	case d.has("kubernetes") && !d.has("scheduler") && clusterOf(d.at("kubernetes").File) != "":
		d.deny("kubernetes", `has no effect while the cluster runs Slurm; add scheduler: "kubernetes"`)
	default:
		for _, path := range d.writtenAt("kubernetes", "pools.*.taints", "pools.*.gpuDriver") {
			d.refuse(path, "is for Kubernetes, and this cluster runs Slurm")
		}
	}
}

func (d *draft) checkKubernetes() {
	k := d.Kubernetes
	if k == nil {
		if !d.unsure("kubernetes") {
			d.deny("scheduler", `needs a control plane to join; add kubernetes: kubeconfig: "projects/PROJECT/secrets/NAME", or a path on the head`)
		}
		return
	}
	if strings.HasPrefix(k.Kubeconfig, "projects/") && !strings.Contains(k.Kubeconfig, "/versions/") {
		k.Kubeconfig += "/versions/latest"
	}
	if _, err := netip.ParseAddr(k.ClusterDNS); err != nil && k.ClusterDNS != "" {
		d.deny("kubernetes.clusterDNS", `%s is not an IP address; write one like "10.96.0.10"`, quote(k.ClusterDNS))
	}
	k.Downloads = strings.TrimSuffix(cmp.Or(k.Downloads, "https://dl.k8s.io/release"), "/")
	for name, p := range d.Pools {
		at, values := "pools."+name, map[string]string{}
		if room := maxName - len("-255-255-255-255"); len(name) > room {
			d.deny(at, "a node is named for its pool and address, which leaves the pool %d characters; shorten its name", room)
		}
		for key, taint := range p.Taints {
			taint.Effect = cmp.Or(taint.Effect, "NoSchedule")
			p.Taints[key], values[key] = taint, taint.Value
		}
		d.checkLabels(at+".taints", values)
		switch t, known := d.MachineTypes[p.MachineType]; {
		case p.GPUDriver == nil || d.unsure(at+".gpuDriver"):
		case d.has(at + ".image"):
			d.deny(at+".gpuDriver", "the pool's image (%s) brings its own driver; remove one of the two", d.at(at+".image"))
		case known && t.GPUs == 0:
			d.deny(at+".gpuDriver", "%s has no GPUs; remove it", p.MachineType)
		}
	}
}
