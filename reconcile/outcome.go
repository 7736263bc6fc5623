package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// stalled reports whether waiting longer is of no use, and the refusal behind
// that, if there is one.
func (v *view) stalled() (stalled bool, refusal error) {
	settling := false
	for _, c := range v.work.Changes {
		switch c.WaitingFor {
		case "", plan.WaitOperation, plan.WaitClosing:
			return false, nil
		case plan.WaitRetry:
			if v.attempts[planner.Key(c)].Refused {
				refusal = fmt.Errorf("%s %s %s: %s", c.Action, c.Kind, c.Name, c.Waiting)
			} else if c.Cause != plan.Demand && !v.waitsFor(plan.WaitStalled) {
				// The queue can ask for ever for what the cloud lacks.
				return false, nil
			}
		case plan.WaitRejected, plan.WaitStalled:
			refusal = errors.New(c.Waiting)
		case plan.WaitHead, plan.WaitNode, plan.WaitJobs:
			settling = true
		}
	}
	return !settling || refusal != nil, refusal
}

func (v *view) waitsFor(reasons ...plan.Wait) bool {
	return slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool { return slices.Contains(reasons, c.WaitingFor) })
}

// outcome sums a cluster up, given the changes that its plan shows, and says
// whether another pass soon would get further.
func (v *view) outcome(shown []plan.Change, obstacle error) (o plan.Outcome, busy bool) {
	o = plan.Outcome{Cluster: v.name, Drift: []plan.Change{}}
	for _, c := range shown {
		if c.Cause.Outside() {
			o.Drift = append(o.Drift, c)
		}
	}
	stalled, refusal := v.stalled()
	// Nodes would wait for ever on a head whose loss is only reported.
	settling := v.waitsFor(plan.WaitHead, plan.WaitNode, plan.WaitJobs) && planner.Silence(v.report, v.head(), time.Now()) == ""
	reported := v.waitsFor(plan.WaitReported) && !v.waitsFor("", plan.WaitOperation, plan.WaitRetry) && !settling
	busy = !stalled && !reported && v.waitsFor("", plan.WaitOperation, plan.WaitRetry, plan.WaitHead, plan.WaitNode, plan.WaitClosing)
	// A cluster that is backing off gets no further by being looked at, even if
	// its state is that of a refusal.
	busy = busy && (obstacle == nil || contended(obstacle))
	denial := slices.IndexFunc(v.findings, func(f plan.Finding) bool { return f.Severity == plan.Deny })
	switch {
	case denial >= 0:
		f := v.findings[denial]
		o.State, o.Reason = plan.Refused, strings.TrimSuffix(fmt.Sprintf("%s:%d", f.File, f.Line), ":0")+": "+f.Message
	case v.unknown != nil:
		o.State, o.Reason = plan.Failed, v.unknown.Error()
	case obstacle != nil && contended(obstacle):
		o.State, o.Reason, busy = plan.Progressing, obstacle.Error(), true
	case obstacle != nil:
		o.State, o.Reason = plan.Failed, obstacle.Error()
	case v.ledger.Phase == plan.PhaseFailed && !v.forgetting:
		// It is an alarm while it is news, and must not fail every later commit.
		if o.State, o.Reason = plan.Failed, "the cluster has failed: "+v.ledger.Cause; len(v.work.Changes) == 0 {
			o.State = plan.Held
		}
	case refusal != nil:
		o.State, o.Reason = plan.Failed, refusal.Error()
	case v.hold.State != "":
		o.State, o.Reason = v.hold.State, v.hold.Reason
	case len(v.work.Changes) == 0:
		o.State = plan.Converged
	case reported && !slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool { return c.Cause.Edit() }):
		o.State, o.Reason = plan.Drifted, v.describe(o.Drift)
	case stalled || reported:
		o.State, o.Reason = plan.Held, v.describe(v.work.Changes)
	default:
		o.State, o.Reason = plan.Progressing, v.describe(v.work.Changes)
	}
	return o, busy
}

// describe names the change that says most about why others remain.
func (v *view) describe(changes []plan.Change) string {
	if len(changes) == 0 {
		return ""
	}
	telling := []plan.Wait{
		plan.WaitStalled, plan.WaitBreaker, plan.WaitRetry, plan.WaitJobs, plan.WaitHead, plan.WaitNode, plan.WaitOperation, "", plan.WaitClosing,
		plan.WaitWindow, plan.WaitHost, plan.WaitCanary, plan.WaitBudget, plan.WaitName, plan.WaitDisruptive, plan.WaitReported,
	}
	rank := func(c plan.Change) uint { return uint(slices.Index(telling, c.WaitingFor)) }
	c := slices.MinFunc(changes, func(a, b plan.Change) int { return cmp.Compare(rank(a), rank(b)) })
	text := fmt.Sprintf("%s %s %s", c.Action, c.Kind, c.Name)
	if len(changes) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(changes)-1)
	}
	if attempt := v.attempts[planner.Key(c)]; c.Waiting == "" && attempt.Error != "" && len(attempt.Operations) == 0 {
		return text + ": " + attempt.Error // The call has just failed.
	}
	return text + ": " + cmp.Or(c.Waiting, "started")
}
