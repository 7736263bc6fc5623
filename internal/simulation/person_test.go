package simulation

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema/plan"
)

// lendHand does the first thing in a plan that only a person can.
func (w *world) lendHand(p plan.Plan) {
	for _, c := range p.Clusters {
		for _, change := range c.Changes {
			switch m := w.check.byName(change.Name); {
			case w.count("request") > 0:
			case change.WaitingFor == plan.WaitBreaker:
				w.request(0, c.Name, plan.Request{Verb: plan.VerbResume}, 0)
			case strings.Contains(change.Waiting, "run muster node replace"):
				force := strings.HasSuffix(change.Waiting, "--force")
				w.request(0, c.Name, plan.Request{Verb: plan.VerbReplace, Nodes: []string{change.Name}, Force: force}, 0)
			case strings.HasPrefix(change.Waiting, "the earlier machine was brought back") && m != nil:
				w.edit(c.Name, func(d *design) {
					if m.name == c.Name+"-head" {
						d.headDisk = m.disk
					} else {
						d.loginDisk = m.disk
					}
				})
			case change.Kind == plan.Node && w.cordoned(c.Name, change.Name):
				// muster mends no node that a person has in hand.
				w.request(0, c.Name, plan.Request{Verb: plan.VerbUncordon, Nodes: []string{change.Name}}, 0)
			case change.Kind == plan.Node && m != nil && m.ailing && w.check.unproven(m):
				// muster cannot tell the first machine of a shape from a broken shape.
				w.request(0, c.Name, plan.Request{Verb: plan.VerbReplace, Nodes: []string{change.Name}}, 0)
			case change.WaitingFor == plan.WaitJobs:
				w.cancelWaitingJobs(c.Name)
			}
		}
	}
}

func (w *world) cordoned(cluster, node string) bool {
	view, _ := w.site(cluster).Observe(context.Background()) // One that cannot be read has no nodes.
	return view.Workers[node].Cordoned
}

// unproven reports whether a pool has no healthy machine of the same shape.
func (c *checker) unproven(m *instance) bool {
	return !slices.ContainsFunc(c.pool(m.cluster, m.pool), func(other *instance) bool { return other.shape == m.shape && !other.ailing })
}

// cancelWaitingJobs lets go a partition or a login node that they hold up.
func (w *world) cancelWaitingJobs(cluster string) {
	request := plan.Request{Verb: plan.VerbCancel}
	for _, job := range w.site(cluster).Jobs() {
		if job.State == "pending" {
			request.Jobs = append(request.Jobs, job.ID)
		}
	}
	if request.Jobs != nil {
		w.request(0, cluster, request, 0)
	}
}
