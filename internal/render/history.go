package render

import (
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

// History prints a cluster's journal, under a heading for each commit. location
// names the store that it came from.
func (p Printer) History(entries []store.Entry, location string) {
	if len(entries) == 0 {
		p.line(plain, "The journal in %s has nothing on this cluster.", location)
	}
	commit, actor := "", ""
	for i, e := range entries {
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
		if e.Actor != actor && e.Event != store.Paused || e.Event == "requested" {
			actor, by = e.Actor, " ("+e.Actor+")"
		}
		switch e.Event {
		case store.Started:
			for _, g := range groups(stepChanges(e.Steps)) {
				p.line(colors[g.Action], "  %s  %s%s%s", when, g.deed(g.names), stepCause(g.Cause), by)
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

var eventColors = map[store.Event]string{
	store.Refused: red, store.Failed: red, store.Applied: green, store.Overridden: yellow,
	"requested": yellow, "served": green, "phase": bold,
}

// stepCause leaves out that a step was under way, which says nothing afterwards.
func stepCause(cause plan.Cause) string {
	if cause == plan.Pending {
		return ""
	}
	return causes[cause]
}

func stepChanges(steps []store.Step) []plan.Change {
	changes := make([]plan.Change, len(steps))
	for i, step := range steps {
		changes[i] = plan.Change{Action: step.Action, Kind: step.Kind, Name: step.Name, Pool: step.Pool, Cause: step.Cause}
	}
	return changes
}
