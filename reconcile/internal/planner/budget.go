package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// A budget paces one pool's replacements, whatever asks for them.
type budget struct {
	// limit and used count machines out of service. atRisk counts those that
	// have been, or are about to be, handed back and not yet granted again.
	limit, used       int
	riskLimit, atRisk int
	// scarce is set if the pool's machines, old or new, may not be granted again.
	scarce bool
	// jobs holds the cohorts some of whose nodes are out of service.
	jobs map[string]bool
	// refusal is the cloud's reason for not granting a successor. While there is
	// one, no further machine is given up.
	refusal string
	// overdue counts the successors that should be ready by now, failure is the
	// reason of one of them, and starved is set when one does not even exist.
	// ungranted counts those of them that are at risk.
	overdue, ungranted int
	failure            string
	starved            bool
	patience           time.Duration
}

// allowance reads a budget, a number or a share that is rounded up. One that
// cannot be read is zero, so that a fault never lets machines go.
func allowance(text string, size int) int {
	digits, share := strings.CutSuffix(cmp.Or(text, "10%"), "%")
	n, err := strconv.Atoi(digits)
	switch {
	case err != nil:
		return 0
	case share:
		return (n*max(size, 1) + 99) / 100
	}
	return n
}

// reckon counts a pool's outages, and brings them up to date.
func (p *planner) reckon(g *group, wanted []*machine, proven bool) budget {
	settings := p.Cluster.Pools[g.name].Rollout
	b := budget{limit: allowance(settings.MaxUnavailable, len(wanted)), riskLimit: len(wanted), jobs: map[string]bool{}}
	b.scarce = g.template.Scarce || slices.ContainsFunc(wanted, func(m *machine) bool { return m.actual != nil && m.actual.Scarce })
	if b.scarce {
		b.riskLimit = max(settings.MaxAtRisk, 1)
	}
	b.patience = duration(settings.ReadyTimeout, 30*time.Minute)
	for _, m := range wanted {
		outage, out := p.ledger.Outages[m.name]
		if !out && m.actual == nil && !m.elastic && b.scarce && proven && p.mode == full && p.ledger.Rolling[g.name] {
			// A cloud that has not granted this one would not grant a successor either.
			outage, out = Outage{Since: p.Now, Shape: g.shape}, true
		}
		if !out {
			if m.ousting() && m.actual != nil && !p.ledger.Repairs[m.name].Away {
				b.used, b.atRisk = b.used+1, b.atRisk+1
			}
			continue
		}
		if m.ready() && !m.closed() {
			delete(p.ledger.Outages, m.name)
			continue
		}
		attempt := *m.desired
		if !proven && outage.Canary {
			attempt.Batch = canaryBatch
		}
		outage = p.follow(g, m, outage, &attempt)
		b.used, b.jobs[outage.Job] = b.used+1, outage.Job != ""
		// The cloud can still fail a machine that it is provisioning.
		risked := 0
		if !m.settled() || m.doomed() || m.ousting() {
			risked = 1
		}
		b.atRisk += risked
		b.refusal = cmp.Or(b.refusal, outage.Error)
		if failure := p.failure(m, outage, b.patience); failure != "" {
			b.overdue, b.failure, b.starved = b.overdue+1, cmp.Or(b.failure, failure), b.starved || m.actual == nil
			b.ungranted += risked
		}
	}
	return b
}

// follow records what has become of an outage. The cloud's refusal is kept
// here, since each apply forgets the failures of the one before.
func (p *planner) follow(g *group, m *machine, outage Outage, attempt *plan.Resource) Outage {
	if outage.Shape != g.shape && p.mode < repairing {
		outage.Shape, outage.Since, outage.Canary, outage.Error = g.shape, p.Now, false, ""
	} else if m.actual == nil {
		outage.Error = cmp.Or(outage.Error, p.attemptToMake(attempt).Error)
	}
	if m.actual != nil {
		outage.Error = ""
	}
	if !m.doomed() {
		outage.Undeleted = ""
	} else if outage.Undeleted == "" {
		outage.Undeleted = p.Attempts[Key(deletion(m.actual, ""))].Error
	}
	p.ledger.Outages[m.name] = outage
	return outage
}

// failure says why a successor should be given up on, if it should.
func (p *planner) failure(m *machine, outage Outage, patience time.Duration) string {
	switch {
	case m.actual == nil && outage.Error != "" && p.Now.Sub(outage.Since) >= patience:
		return fmt.Sprintf("the cloud has not granted %s in %s: %s", m.name, brief(patience), outage.Error)
	case outage.Undeleted != "" && p.Now.Sub(outage.Since) >= patience:
		return fmt.Sprintf("the cloud has not deleted %s in %s: %s", m.name, brief(patience), outage.Undeleted)
	case !m.fresh() || m.ready() || p.unknown != "":
		return ""
	case m.node.Broken || m.node.Condition.Fault != nil && !p.mending(m):
		return fmt.Sprintf("%s has failed: %s", m.name, m.node.Problem)
	case p.Now.Sub(outage.Since) >= patience && p.Now.Sub(m.actual.Created) >= patience:
		return fmt.Sprintf("%s is not ready after %s: %s", m.name, brief(patience), cmp.Or(m.actual.Busy, m.node.Problem, "its agent has not enrolled"))
	}
	return ""
}

// stalled reports whether replacements have stopped for longer than closed
// nodes should wait.
func (b *budget) stalled() bool {
	return b.starved || b.overdue > 0 && (b.overdue >= b.limit || b.ungranted >= b.riskLimit)
}

// spend takes the share of a machine that is to be handed back, or says why it cannot.
func (b *budget) spend(cohort string) obstacle {
	if b.limit > 0 && b.hazard().code != "" {
		return b.hazard()
	}
	hindrance := b.take(cohort)
	if hindrance.code == "" {
		b.atRisk++
	}
	return hindrance
}

// take takes one machine's share, or says why it cannot. A cohort goes together:
// left waiting, its nodes would stand closed and empty.
func (b *budget) take(cohort string) obstacle {
	switch {
	case b.limit == 0:
		return paused
	case b.used >= b.limit && !b.jobs[cohort]:
		return because(plan.WaitBudget, "the pool's disruption budget of %d is in use (rollout.maxUnavailable)", b.limit)
	}
	b.used, b.jobs[cohort] = b.used+1, cohort != ""
	return obstacle{}
}

// risk is spend for a machine that is out of service already. Broken or not, it
// holds its GPUs.
func (b *budget) risk() obstacle {
	hazard := b.hazard()
	if hazard.code == "" {
		b.atRisk++
	}
	return hazard
}

// hazard says why no further machine may be handed back, if none may.
func (b *budget) hazard() obstacle {
	switch {
	case b.refusal != "":
		return because(plan.WaitBudget, "no more machines are given up until the cloud grants the last: %s", b.refusal)
	case b.atRisk >= b.riskLimit:
		return because(plan.WaitBudget, "unreserved GPUs may not come back, so only %d may be handed back at a time (rollout.maxAtRisk)", b.riskLimit)
	}
	return obstacle{}
}

var paused = because(plan.WaitBudget, "rollout.maxUnavailable is 0, which pauses replacements")
