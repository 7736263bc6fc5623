package render

import (
	"slices"

	"github.com/muster-hpc/muster/schema/plan"
)

// remedyDeeds go before the machines that get a remedy.
var remedyDeeds = map[plan.Remedy]string{
	plan.Quarantine: "quarantine", plan.ResetGPU: "reset the GPUs of", plan.Reboot: "reboot", plan.ReportHost: "report as faulty the host of",
	plan.ReplaceMachine: "replace", plan.Maintain: "start the maintenance of",
}

// sharedFields leaves out what a repair says of each machine alone, so that the
// machines with one remedy make one group.
func sharedFields(c plan.Change) []plan.Field {
	if c.Remedy == "" {
		return c.Fields
	}
	return slices.DeleteFunc(slices.Clone(c.Fields), func(f plan.Field) bool { return f.Name == "remedy" || f.Name == "reason" })
}

// A fault is why some of a group's members get their remedy.
type fault struct {
	text  string
	names []string
}

func (g *group) noteFault(c plan.Change) {
	if i := slices.IndexFunc(g.faults, func(f fault) bool { return f.text == c.Fault }); i >= 0 {
		g.faults[i].names = append(g.faults[i].names, c.Name)
	} else if c.Fault != "" {
		g.faults = append(g.faults, fault{c.Fault, []string{c.Name}})
	}
}

func (p Printer) faults(g *group) {
	for i, f := range g.faults {
		switch {
		case len(f.names) == len(g.names):
			p.line(plain, "      reason: %s", f.text)
		case i < maxTroubles:
			p.line(plain, "      %s: %s", hostlist(f.names), f.text)
		case i == maxTroubles:
			p.line(plain, "      and %s, which --json lists", count(len(g.faults)-i, "more reason"))
		}
	}
}
