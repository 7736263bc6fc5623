package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema/plan"
)

// A group is the same change to several machines of a pool, whatever each of
// them waits for, or any one change.
type group struct {
	plan.Change
	names []string
	// waits holds each distinct reason once, in the order first met.
	waits  []*wait
	faults []fault
}

// A wait is what some of a group's members wait for. Its text is empty for
// those that can start.
type wait struct {
	code  plan.Wait
	text  string
	names []string
}

func groups(changes []plan.Change) []*group {
	var ordered []*group
	index, waits := map[string]*group{}, map[[3]string]*wait{}
	for _, c := range changes {
		c.Fields = sharedFields(c)
		key := fmt.Sprint(c.Kind, c.Action, c.Cause, c.Remedy, c.Disruption, c.Existing, effectOf(c), ungranted(c), adoptedDeed(c), c.Fields, cmp.Or(c.Pool, "="+c.Name))
		g := index[key]
		if g == nil {
			g = &group{Change: c}
			index[key], ordered = g, append(ordered, g)
		}
		g.noteFault(c)
		reason := [3]string{key, string(c.WaitingFor), c.Waiting}
		if waits[reason] == nil {
			waits[reason] = &wait{code: c.WaitingFor, text: c.Waiting}
			g.waits = append(g.waits, waits[reason])
		}
		g.names, waits[reason].names = append(g.names, c.Name), append(waits[reason].names, c.Name)
	}
	return ordered
}

// deed says what is done to some of the group's members.
func (g *group) deed(names []string) string {
	switch {
	case remedyDeeds[g.Remedy] != "":
		return remedyDeeds[g.Remedy] + " " + g.part(names)
	case ungranted(g.Change):
		return "be granted " + g.part(names)
	case restarts(g.Change):
		return "restart " + g.part(names)
	case adoptedDeed(g.Change) != "":
		return adoptedDeed(g.Change) + " " + g.part(names)
	case g.Kind == plan.Task:
		return "have the head " + g.Name
	case g.Kind == plan.Lifecycle && len(g.Fields) == 1:
		return "take cluster " + g.Name + " to " + g.Fields[0].To
	case g.Kind == plan.Lifecycle:
		return "change the phase of cluster " + g.Name
	case g.Kind == plan.Records:
		return fmt.Sprintf("%s the records and history of cluster %s", g.Action, g.Name)
	}
	return fmt.Sprintf("%s %s", g.Action, g.part(names))
}

// adoptedDeed words a change to a machine that muster did not make.
func adoptedDeed(c plan.Change) string {
	if !c.Adopted {
		return ""
	}
	return map[plan.Action]string{plan.Create: "take in", plan.Replace: "set up again", plan.Delete: "release"}[c.Action]
}

// ungranted reports whether a change only waits for a machine that is queued.
func ungranted(c plan.Change) bool {
	return c.Action == plan.Update && c.Cause == plan.Pending && c.Actual != nil && c.Actual.Queued
}

// restarts reports whether a change resets a machine, which is the only update
// that a request makes to one.
func restarts(c plan.Change) bool {
	return c.Kind == plan.Machine && c.Action == plan.Update && c.Cause == plan.Requested
}

// kindNouns holds the kinds whose own names would say too little.
var kindNouns = map[plan.Kind]string{
	plan.Builder: "image builder", plan.Placement: "placement policy", plan.Template: "instance template",
	plan.Queue: "Flex-start queue", plan.Peering: "service peering",
}

// part names some of the group's members.
func (g *group) part(names []string) string {
	noun := cmp.Or(kindNouns[g.Kind], string(g.Kind))
	if g.Pool == "" {
		return noun + " " + g.Name
	}
	return fmt.Sprintf("%s of pool %s (%s)", count(len(names), noun), g.Pool, hostlist(names))
}

// awaited says what a code waits for, when its members' own words are too many.
var awaited = map[plan.Wait]string{
	plan.WaitJobs:       "their jobs to end",
	plan.WaitClosing:    "the head to close them",
	plan.WaitCanary:     "the canary",
	plan.WaitBudget:     "room in the pool's budget",
	plan.WaitWindow:     "a maintenance window",
	plan.WaitStalled:    "a stalled rollout",
	plan.WaitOperation:  "the cloud",
	plan.WaitNode:       "their nodes",
	plan.WaitHead:       "the head",
	plan.WaitRetry:      "another attempt",
	plan.WaitDependency: "other changes",
	plan.WaitRejected:   "a mended config",
	plan.WaitDisruptive: "a person",
	plan.WaitName:       "their names",
	plan.WaitHost:       "the cloud's work on their hosts",
	plan.WaitBreaker:    "repairs to be resumed",
	plan.WaitFreeze:     "a freeze to end",
	plan.WaitReported:   "a person, since drift is only reported",
}

func awaiting(code plan.Wait) string {
	return cmp.Or(awaited[code], fmt.Sprintf("the reason %q", code))
}

// maxReasons is how many texts of one code a group spells out.
const maxReasons = 3

// reasons returns the group's waits, cut down to a few for each code.
func (g *group) reasons() []wait {
	var reasons []wait
	for _, same := range g.byCode() {
		code, spelt := same[0].code, len(same)
		switch {
		case spelt == 1:
		case routine(code):
			spelt = 0
		case spelt > maxReasons+1:
			spelt = maxReasons
		}
		for _, w := range same[:spelt] {
			reasons = append(reasons, *w)
		}
		if rest := members(same[spelt:]); len(rest) > 0 {
			text := "for " + awaiting(code)
			if spelt > 0 {
				text += ", with reasons that --json lists"
			}
			reasons = append(reasons, wait{code, text, rest})
		}
	}
	return reasons
}

// byCode sorts the group's waits by code, keeping their order otherwise.
func (g *group) byCode() (sorted [][]*wait) {
	for _, w := range g.waits {
		if i := slices.IndexFunc(sorted, func(same []*wait) bool { return same[0].code == w.code }); i >= 0 {
			sorted[i] = append(sorted[i], w)
		} else {
			sorted = append(sorted, []*wait{w})
		}
	}
	return sorted
}

func members(waits []*wait) (names []string) {
	for _, w := range waits {
		names = append(names, w.names...)
	}
	return names
}

// routine reports whether a wait is part of any healthy rollout, so that how many
// machines have it matters more than each one's words.
func routine(code plan.Wait) bool {
	return slices.Contains([]plan.Wait{plan.WaitJobs, plan.WaitClosing, plan.WaitCanary, plan.WaitBudget, plan.WaitDependency}, code)
}

// held reports whether a wait outlasts any apply: it needs a person, a window, or
// the cloud's work on a host.
func held(code plan.Wait) bool {
	return slices.Contains([]plan.Wait{plan.WaitDisruptive, plan.WaitName, plan.WaitStalled, plan.WaitWindow, plan.WaitHost, plan.WaitBreaker}, code)
}

// tally counts the group's members by what they wait for, in one line.
func (g *group) tally() string {
	var parts []string
	for _, same := range g.byCode() {
		parts = append(parts, fmt.Sprintf("%d for %s", len(members(same)), awaiting(same[0].code)))
	}
	return strings.Join(parts, ", ")
}
