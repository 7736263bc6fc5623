package render

import (
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Step is like changes in words, for a page to lay out.
type Step struct {
	Action plan.Action `json:"action"`
	Kind   plan.Kind   `json:"kind"`
	// Deed is what is done, such as "replace 8 machines of pool train".
	Deed       string          `json:"deed"`
	Count      int             `json:"count"`
	Cause      plan.Cause      `json:"cause"`
	Disruption plan.Disruption `json:"disruption"`
	// Existing is set, in a preview, on a step that is needed without the edit too.
	Existing bool         `json:"existing,omitempty"`
	Fields   []plan.Field `json:"fields"`
	Waits    []StepWait   `json:"waits"`
}

// A StepWait is what some of a step's changes wait for.
type StepWait struct {
	For    plan.Wait `json:"for"`
	Reason string    `json:"reason"`
	// Who names them, as a range.
	Who   string `json:"who"`
	Count int    `json:"count"`
}

// maxStepWaits bounds a step's waits, of which each busy node can have its own.
const maxStepWaits = 50

// Steps groups changes as a printed plan does.
func Steps(changes []plan.Change) []Step {
	steps := []Step{}
	for _, g := range groups(changes) {
		step := Step{
			Action: g.Action, Kind: g.Kind, Deed: g.deed(g.names), Count: len(g.names), Cause: g.Cause, Disruption: g.Disruption,
			Existing: g.Existing, Fields: append([]plan.Field{}, g.Fields...), Waits: []StepWait{},
		}
		others := 0
		for _, w := range g.waits {
			switch {
			case w.text == "":
			case len(step.Waits) == maxStepWaits:
				others += len(w.names)
			default:
				step.Waits = append(step.Waits, StepWait{w.code, w.text, hostlist(w.names), len(w.names)})
			}
		}
		if others > 0 {
			step.Waits = append(step.Waits, StepWait{Reason: "reasons of their own, which muster plan lists", Who: "the others", Count: others})
		}
		steps = append(steps, step)
	}
	return steps
}

// An Event is an entry of the journal in words.
type Event struct {
	Time   time.Time   `json:"time"`
	Event  store.Event `json:"event"`
	Actor  string      `json:"actor"`
	Commit string      `json:"commit,omitempty"`
	Author string      `json:"author,omitempty"`
	// Lines holds its note, or each of the steps that it started.
	Lines    []string       `json:"lines"`
	Findings []plan.Finding `json:"findings,omitempty"`
}

// Events condenses a journal as History does.
func Events(entries []store.Entry) []Event {
	events := []Event{}
	for _, e := range condense(firstStages(entries)) {
		event := Event{Time: e.Time, Event: e.Event, Actor: e.Actor, Commit: e.Commit, Author: e.Author, Lines: []string{}, Findings: e.Findings}
		if e.Note != "" {
			event.Lines = append(event.Lines, e.Note)
		}
		for _, g := range groups(stepChanges(e.Steps)) {
			event.Lines = append(event.Lines, g.deed(g.names)+g.pastCause())
		}
		events = append(events, event)
	}
	return events
}
