package notify

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestEachPoolsBreakerIsToldOnce(t *testing.T) {
	n := newRoom(t).notifier()
	for i, step := range []struct {
		state, pools string
		told         int
	}{{"held", "a", 1}, {"held", "a b", 2}, {"refused", "", 2}, {"held", "b", 2}, {"held", "a b", 3}, {"converged", "", 3}, {"held", "b", 4}} {
		pass := round(step.state)
		for pool := range strings.FieldsSeq(step.pools) {
			c := &pass.Plan.Clusters[0]
			c.Findings = append(c.Findings, plan.Finding{Rule: "repair-breaker", Severity: plan.Warn, Path: "pools." + pool, Message: "run muster repair resume"})
			c.Changes = append(c.Changes, plan.Change{WaitingFor: plan.WaitBreaker})
		}
		n.Round(time.Unix(int64(3600*i), 0), "test", pass, false)
		if all := strings.Join(n.state.Outbox, "\n"); len(n.state.Outbox) != step.told || strings.Count(all, "*breaker*") != step.told {
			t.Fatalf("after pass %d, want %d messages:\n%s", i, step.told, all)
		}
	}
}

func TestALongWaitIsNotStuck(t *testing.T) {
	actuals := map[string]*plan.Resource{"queued": {Queued: true}, "repairing": {Repairing: true}}
	for waits, stuck := range map[string]bool{
		"jobs": false, "jobs budget canary": false, "host": false, "window": false, "queued dependency": false, "repairing": false,
		"budget": true, "operation": true, "jobs node": true, "host retry": true, "queued head": true,
	} {
		n, pass := newRoom(t).notifier(), round("progressing")
		for word := range strings.FieldsSeq(waits) {
			c := plan.Change{WaitingFor: plan.Wait(word), Actual: actuals[word]}
			if c.Actual != nil {
				c.WaitingFor = plan.WaitOperation
			}
			pass.Plan.Clusters[0].Changes = append(pass.Plan.Clusters[0].Changes, c)
		}
		n.Round(time.Unix(0, 0), "test", pass, false)
		n.Round(time.Unix(0, 0).AddDate(0, 0, 14), "test", pass, false)
		if got := len(n.state.Outbox) > 0; got != stuck {
			t.Errorf("two weeks of %q gave %q", waits, n.state.Outbox)
		}
	}
}
