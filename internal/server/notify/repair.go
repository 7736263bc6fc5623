package notify

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Breaker is the Kind for a pool whose repairs have stopped.
const Breaker Kind = "breaker"

// Quarantine is the Kind for a machine that muster can neither mend nor replace.
const Quarantine Kind = "quarantine"

// Breakers returns a finding for each of a cluster's pools whose breaker has
// tripped. The answer is not known if the pass did not plan the cluster.
func Breakers(c plan.Cluster, state plan.State) (tripped []plan.Finding, known bool) {
	tripped = slices.DeleteFunc(slices.Clone(c.Findings), func(f plan.Finding) bool { return f.Rule != "repair-breaker" })
	return tripped, len(tripped) > 0 || c.Error == "" && state != plan.Refused
}

// trackBreakers tells of each pool's trip, and of each quarantine, once.
func (n *Notifier) trackBreakers(now time.Time, fleet string, round plan.Round, i int) {
	c := round.Plan.Clusters[i]
	tripped, known := Breakers(c, round.Outcomes[i].State)
	if !known {
		return
	}
	n.trackEach(now, fleet, c.Name, Breaker, tripped)
	n.trackEach(now, fleet, c.Name, Quarantine, slices.DeleteFunc(slices.Clone(c.Findings), func(f plan.Finding) bool { return f.Rule != "node-quarantined" }))
}

// trackEach tells of the findings once each, by their paths.
func (n *Notifier) trackEach(now time.Time, fleet, cluster string, kind Kind, tripped []plan.Finding) {
	prefix := "cluster/" + cluster + "/" + string(kind) + "/"
	for key := range n.state.Episodes {
		if strings.HasPrefix(key, prefix) && !slices.ContainsFunc(tripped, func(f plan.Finding) bool { return prefix+f.Path == key }) {
			n.track(now, key, false, "", nil)
		}
	}
	for _, f := range tripped {
		n.track(now, prefix+f.Path, true, "", func() string { return n.message(kind, fleet, cluster, "", f.Message) })
	}
}

// Biding reports whether changes remain only for reasons that may rightly last
// for days: running jobs, a maintenance window, the cloud's work on a host or its
// Flex-start queue. A breaker counts too, since it has an alert of its own.
// Changes that only wait their turn behind those are no sign of trouble either.
func Biding(changes []plan.Change) bool {
	biding := false
	for _, c := range changes {
		switch c.WaitingFor {
		case plan.WaitJobs, plan.WaitWindow, plan.WaitHost, plan.WaitBreaker:
			biding = true
		case plan.WaitOperation:
			if c.Actual == nil || !c.Actual.Queued && !c.Actual.Repairing {
				return false
			}
			biding = true
		case plan.WaitBudget, plan.WaitCanary, plan.WaitDependency:
		default:
			return false
		}
	}
	return biding
}
