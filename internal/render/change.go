package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

var (
	symbols = map[plan.Action]string{plan.Create: "+", plan.Update: "~", plan.Replace: "-/+", plan.Delete: "-"}
	colors  = map[plan.Action]string{plan.Create: green, plan.Update: yellow, plan.Replace: red, plan.Delete: red}
	causes  = map[plan.Cause]string{
		plan.Missing:   ", which disappeared outside muster",
		plan.Drift:     ", changed outside muster",
		plan.Pending:   ", already under way",
		plan.Requested: ", on request",
		plan.Demand:    ", to follow the queue",
		plan.Abandoned: ", since the cluster has failed",
		plan.Faulted:   ", to mend a fault",
		plan.Announced: ", which the cloud has announced",
	}
	disruptions = map[plan.Disruption]string{
		plan.Restart: "interrupts whatever still runs there",
		plan.Release: "given back to the cloud",
		plan.Destroy: "destroys its data",
	}
)

// effectOf says what a change disturbs, if anything.
func effectOf(c plan.Change) string {
	switch {
	case c.Kind == plan.Lifecycle && c.Disruption == plan.Release:
		return "cannot be undone, and keeps only the volumes and their network"
	case c.Kind == plan.Task && c.Disruption == plan.Restart:
		return "ends jobs"
	case c.Remedy != "" && c.Disruption == plan.Restart && c.Pool == "":
		return "the controller is away meanwhile, and jobs run on"
	case c.Remedy != "" && c.Disruption == plan.Restart:
		return "closed to new jobs until it is back and has passed its checks"
	case adoptedDeed(c) != "" && c.Action != plan.Create:
		return "closed to new jobs, and left alone until its jobs have ended"
	case c.Kind == plan.Machine && c.Disruption == plan.Release && c.Actual != nil && c.Actual.Fields["capacity.reservation"] != "":
		return "given back to its reservation"
	}
	return disruptions[c.Disruption]
}

// cause says why a group's changes are needed. What follows from earlier steps
// is under way only once something waits for it to take effect.
func (g *group) cause() string {
	begun := slices.ContainsFunc(g.waits, func(w *wait) bool { return w.code != "" && w.code != plan.WaitDependency })
	switch {
	case g.Cause == plan.Pending && !begun:
		return ", following earlier steps"
	case g.Cause == plan.Missing && g.FlexStart():
		return ", to queue again after a Flex-start run or request ended"
	case g.Cause == plan.Announced && g.Remedy == "":
		return ", for the cloud's maintenance"
	}
	return causes[g.Cause]
}

func (p Printer) group(g *group) {
	p.line(colors[g.Action], "%3s %s%s", symbols[g.Action], g.deed(g.names), g.cause())
	p.faults(g)
	for _, f := range g.Fields {
		if g.Kind != plan.Lifecycle || len(g.Fields) > 1 {
			p.field(g.Action, f)
		}
	}
	if effect := effectOf(g.Change); effect != "" {
		p.line(red, "      disruption: %s", effect)
	}
	for _, w := range g.reasons() {
		switch whole := len(w.names) == len(g.names); {
		// That a subnet follows its network goes without saying.
		case whole && (w.text == "" || w.code == plan.WaitDependency):
		case whole:
			p.line(yellow, "      waiting: %s", w.text)
		case w.text == "":
			p.line(plain, "      %d now (%s)", len(w.names), hostlist(w.names))
		default:
			p.line(yellow, "      %d waiting (%s): %s", len(w.names), hostlist(w.names), w.text)
		}
	}
}

func (p Printer) field(action plan.Action, f plan.Field) {
	switch {
	case strings.Contains(f.From+f.To, "\n"):
		from, to := strings.Split(f.From, "\n"), strings.Split(f.To, "\n")
		p.line(plain, "      %s:", f.Name)
		// In a script, the order of the lines matters too.
		if p.onlyIn(from, to, red, "-")+p.onlyIn(to, from, green, "+") == 0 {
			p.line(plain, "        (only the order of its lines, or their spacing, changes)")
		}
	case action == plan.Create:
		p.line(plain, "      %s: %s", f.Name, f.To)
	case f.ForcesReplacement:
		p.line(plain, "      %s: %s -> %s (forces replacement)", f.Name, cmp.Or(f.From, "(none)"), cmp.Or(f.To, "(none)"))
	default:
		p.line(plain, "      %s: %s -> %s", f.Name, cmp.Or(f.From, "(none)"), cmp.Or(f.To, "(none)"))
	}
}

// onlyIn prints the lines that others has fewer of, and counts them.
func (p Printer) onlyIn(lines, others []string, color, symbol string) (printed int) {
	unmatched := map[string]int{}
	for _, line := range others {
		unmatched[line]++
	}
	for _, line := range lines {
		if unmatched[line]--; unmatched[line] < 0 && line != "" {
			p.line(color, "        %s %s", symbol, line)
			printed++
		}
	}
	return printed
}

// jobs names the jobs that a cluster's changes wait for, and then the others that they touch.
func (p Printer) jobs(indent string, jobs []plan.Job) {
	waited, others := splitJobs(jobs)
	if len(waited) > 0 {
		p.line(yellow, "%swaits for %s", indent, nameJobs(waited))
		p.line(yellow, "%sexpected wait: %s", indent, jobWait(waited))
	}
	if len(others) > 0 {
		p.line(yellow, "%saffects, and does not wait for, %s", indent, nameJobs(others))
	}
}

// splitJobs separates the awaited jobs from the others. In each, the last to end comes first.
func splitJobs(jobs []plan.Job) (waited, others []plan.Job) {
	for _, job := range slices.SortedStableFunc(slices.Values(jobs), func(a, b plan.Job) int {
		if a.End.IsZero() || b.End.IsZero() {
			return a.End.Compare(b.End)
		}
		return b.End.Compare(a.End)
	}) {
		if job.Awaited {
			waited = append(waited, job)
		} else {
			others = append(others, job)
		}
	}
	return waited, others
}

// nameJobs lists the first few jobs and, if that leaves some out, the owners of all.
func nameJobs(jobs []plan.Job) string {
	const named = 8
	var names []string
	for _, job := range jobs {
		names = append(names, job.ID+" ("+job.User+")")
	}
	text := count(len(jobs), "job") + ": " + abridge.List(names, named)
	if len(jobs) > named {
		text += "; " + owners(jobs)
	}
	return text
}

// owners says how many of the jobs each user has, the most first.
func owners(jobs []plan.Job) string {
	owned := map[string]int{}
	for _, job := range jobs {
		owned[job.User]++
	}
	users := slices.SortedFunc(maps.Keys(owned), func(a, b string) int { return cmp.Or(cmp.Compare(owned[b], owned[a]), cmp.Compare(a, b)) })
	for i, user := range users {
		users[i] = fmt.Sprintf("%s has %d", user, owned[user])
	}
	return abridge.List(users, 12)
}
