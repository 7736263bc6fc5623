package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// History prints a cluster's journal, under a heading for each commit. location
// names the store that it came from.
func (p Printer) History(entries []store.Entry, location string) {
	if len(entries) == 0 {
		p.line(plain, "The journal in %s has nothing on this cluster.", location)
	}
	commit, actor := "", ""
	for i, e := range condense(firstStages(entries)) {
		heading := fmt.Sprintf("commit %.12s", e.Commit)
		if e.Edited {
			heading += ", with uncommitted edits"
		}
		if heading != commit && e.Commit != "" {
			if commit, actor = heading, ""; i > 0 {
				p.line(plain, "")
			}
			p.line(bold, "%s%s", heading, strings.TrimSuffix(", by "+e.Author, ", by "))
		}
		when := e.Time.UTC().Format("2006-01-02 15:04:05Z")
		by := ""
		// Who asked for something is worth repeating.
		if e.Actor != actor && e.Event != store.Paused || e.Event == store.Requested || e.Event == store.Proposed {
			actor, by = e.Actor, " ("+e.Actor+")"
		}
		switch e.Event {
		case store.Started:
			for _, g := range groups(stepChanges(e.Steps)) {
				p.line(colors[g.Action], "  %s  %s%s%s", when, g.deed(g.names), g.pastCause(), by)
				by = ""
			}
		case store.Paused:
			p.line(yellow, "  %s  %s", when, e.Note)
		default:
			p.line(eventColors[e.Event], "  %s  %s%s%s", when, e.Event, by, strings.TrimSuffix(": "+e.Note, ": "))
		}
		for _, f := range e.Findings {
			p.finding("      ", f)
		}
	}
}

// stretch is the longest time over which history shows like steps as one.
const stretch = 10 * time.Minute

// firstStages leaves out the later steps of a creation that takes several: an
// image's, however long its build, and a Flex-start request's.
func firstStages(entries []store.Entry) (kept []store.Entry) {
	type stage struct {
		store.Step
		at time.Time
	}
	last := map[[2]string]stage{}
	for _, e := range entries {
		if e.Event == store.Failed {
			clear(last)
		}
		steps := e.Steps
		e.Steps = nil
		for _, step := range steps {
			key := [2]string{string(step.Kind), step.Name}
			before := last[key]
			staged := step.Kind == plan.Image || step.FlexStart && before.Step == step && e.Time.Sub(before.at) < stretch
			if !staged || step.Action != plan.Create || before.Action != plan.Create {
				e.Steps = append(e.Steps, step)
			}
			last[key] = stage{step, e.Time}
		}
		if len(steps) == 0 || len(e.Steps)+len(e.Findings) > 0 {
			kept = append(kept, e)
		}
	}
	return kept
}

// condense moves each step of a rollout up to the first like it, and drops repeated
// updates of the roster. It joins only steps of one commit and actor, with no
// other event between them.
func condense(entries []store.Entry) []store.Entry {
	var condensed []store.Entry
	var began store.Entry
	first, named := map[store.Step]int{}, map[store.Step]bool{}
	for _, e := range entries {
		// A machine that has the same step twice is no part of a steady rollout.
		again := slices.ContainsFunc(e.Steps, func(step store.Step) bool { return step.Pool != "" && named[step] })
		if again || e.Event != store.Started || began.Event != store.Started || e.Commit != began.Commit || e.Edited != began.Edited ||
			e.Actor != began.Actor || e.Time.Sub(began.Time) > stretch {
			began = e
			clear(first)
			clear(named)
		}
		steps, own := e.Steps, len(condensed)
		e.Steps = nil
		condensed = append(condensed, e)
		for _, step := range steps {
			like := step
			if step.Pool != "" {
				like.Name = ""
			} else if step.Kind == plan.Scheduler {
				like.Cause = ""
			}
			at, met := first[like]
			if met && step.Kind == plan.Scheduler {
				continue
			} else if !met || step.Pool == "" {
				at, first[like] = own, own
			}
			condensed[at].Steps, named[step] = append(condensed[at].Steps, step), true
		}
		if len(steps) > 0 && len(condensed[own].Steps) == 0 && len(e.Findings) == 0 {
			condensed = condensed[:own]
		}
	}
	return condensed
}

var eventColors = map[store.Event]string{
	store.Refused: red, store.Failed: red, store.Applied: green, store.Overridden: yellow,
	store.Requested: yellow, store.Proposed: yellow, store.Served: green, store.Entered: bold, store.Repaired: yellow,
}

// pastCause leaves out that a step was under way, which says nothing afterwards.
func (g *group) pastCause() string {
	if g.Cause == plan.Pending {
		return ""
	}
	return g.cause()
}

func stepChanges(steps []store.Step) []plan.Change {
	changes := make([]plan.Change, len(steps))
	for i, step := range steps {
		changes[i] = plan.Change{Action: step.Action, Kind: step.Kind, Name: step.Name, Pool: step.Pool, Cause: step.Cause, Remedy: step.Remedy, Adopted: step.Adopted}
		if step.FlexStart {
			changes[i].Desired = &plan.Resource{Fields: map[string]string{"capacity.model": schema.ModelFlexStart}}
		}
	}
	return changes
}
