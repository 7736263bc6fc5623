package planner

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

var remedyWords = map[plan.Remedy]string{
	plan.ResetGPU: "a GPU reset", plan.Reboot: "a reboot", plan.ReportHost: "a report of its host as faulty",
	plan.ReplaceMachine: "a new machine", plan.Maintain: "maintenance", plan.Quarantine: "quarantine",
}

// RepairNews says, a line each, which steps of repair lie between two ledgers.
func RepairNews(before, after Ledger) (news []string) {
	say := func(format string, args ...any) { news = append(news, fmt.Sprintf(format, args...)) }
	for _, name := range slices.Sorted(maps.Keys(after.Repairs)) {
		was, is := before.Repairs[name], after.Repairs[name]
		if is.Remedy != "" && (is.Remedy != was.Remedy || is.Instance != was.Instance) {
			say("%s drains for %s: %s", name, remedyWords[is.Remedy], is.Reason)
		}
		switch {
		case is.Away && !was.Away:
			say("%s is left alone while the cloud works on its host", name)
		case !is.Begun.IsZero() && (was.Begun.IsZero() || is.Remedy != was.Remedy):
			say("%s is empty, and gets %s", name, remedyWords[is.Remedy])
		case is.Remedy == "" && was.Remedy != "" && is.Outcome != "":
			say("%s %s", name, is.Outcome)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after.Faults)) {
		if before.Faults[name] != after.Faults[name] {
			say("%s has a fault that muster is not mending: %s", name, after.Faults[name])
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(after.Tripped)) {
		if before.Tripped[pool] == nil {
			say("the breaker has stopped the repairs of pool %s: %s failed together", pool, abridge.Some(after.Tripped[pool]))
		}
	}
	if after.Silence.Reset.After(before.Silence.Reset) {
		say("the head is reset, since it has not reported since %s", stamp(after.Silence.Report))
	}
	return news
}
