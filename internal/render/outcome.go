package render

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Outcome prints how an apply ended, given its last plan.
func (p Printer) Outcome(result plan.Plan, took time.Duration) {
	remaining, holding, failed, stalled := 0, 0, false, false
	for _, c := range result.Clusters {
		failed = failed || c.Error != ""
		if plan.Denied(c.Findings) || plan.Denied(result.Findings) {
			p.line(red, "%s: refused, so its changes were not applied", c.Name)
			for _, f := range slices.Concat(result.Findings, c.Findings) {
				if f.Severity == plan.Deny {
					p.finding("  ", f)
				}
			}
			continue
		}
		for _, change := range c.Changes {
			remaining++
			stalled = stalled || change.WaitingFor == plan.WaitStalled
			if held(change.WaitingFor) {
				holding++
			}
		}
		if c.Error == "" {
			p.remaining(c)
		}
	}
	p.errors(result)
	const waysOut = `The manual's "Waits and refusals" has the ways out.`
	switch took = took.Round(100 * time.Millisecond); {
	case failed || result.Denied():
		p.line(red, "Apply is incomplete after %s.", took)
	case stalled:
		p.line(yellow, "Apply stopped after %s with %s to go, since a rollout has stalled. %s", took, count(remaining, "change"), waysOut)
	case remaining > 0 && holding == remaining:
		p.line(yellow, "Apply did what it could in %s, and holds %s back. %s", took, count(holding, "change"), waysOut)
	case remaining > 0:
		p.line(yellow, "Apply stopped after %s with %s to go. Run it again to carry on.", took, count(remaining, "change"))
	default:
		p.line(green, "Apply complete in %s. What exists matches the config.", took)
	}
}

func (p Printer) remaining(c plan.Cluster) {
	for _, g := range groups(bare(c.Changes)) {
		for _, w := range g.reasons() {
			if w.code != plan.WaitDependency {
				p.line(yellow, "%s: still to %s: %s", c.Name, g.deed(w.names), cmp.Or(w.text, "not started"))
			}
		}
	}
	waited, _ := splitJobs(c.Jobs)
	p.jobs(c.Name+": ", waited)
}
