package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

const (
	// briefly is how long a routine wait goes unmentioned. Most end sooner.
	briefly = 2 * time.Second
	// reminder is how often a wait is repeated, so that a log shows life. While
	// its words stay the same the gap doubles, up to longestSilence.
	reminder       = time.Minute
	longestSilence = 16 * time.Minute
	// promptStarts is how many times a pool's step is told at once. Later ones are
	// gathered, and told once a reminder.
	promptStarts = 5
)

// A Ticker prints the progress of an apply or a request: each step as it starts,
// and what is being waited for. However large a pool, it takes a few lines a minute.
type Ticker struct {
	Printer
	Began    time.Time
	clusters map[string]*told
}

// told is what a ticker has said of one cluster.
type told struct {
	waits  map[string]*mention
	starts map[string]*batch
	// untold holds the batches that have changes, oldest first.
	untold []*batch
}

// A mention is one wait, from when it is first seen.
type mention struct {
	since, seen, said time.Time
	text              string
	gap               time.Duration
}

// A batch holds a pool's steps of one sort that have started and are not yet told.
type batch struct {
	changes []plan.Change
	said    time.Time
	times   int
}

func (t *Ticker) say(now time.Time, cluster, color, text string) {
	t.line(color, "%6s  %s: %s", now.Sub(t.Began).Round(time.Second), cluster, text)
}

// Tick prints what is new about one cluster.
func (t *Ticker) Tick(now time.Time, cluster string, started, waiting []plan.Change, obstacle string) {
	if t.clusters == nil {
		t.clusters = map[string]*told{}
	}
	if t.clusters[cluster] == nil {
		t.clusters[cluster] = &told{waits: map[string]*mention{}, starts: map[string]*batch{}}
	}
	t.tellStarts(now, cluster, started)

	mentions := t.clusters[cluster].waits
	tell := func(key, text string, after time.Duration) {
		if mentions[key] == nil {
			mentions[key] = &mention{}
		}
		if mentions[key].due(now, text, after) {
			t.say(now, cluster, plain, text)
		}
	}
	if obstacle != "" {
		tell(obstacle, "waiting: "+obstacle, 0)
	}
	for _, g := range groups(bare(waiting)) {
		g.tellWaits(tell)
	}
	// A wait that comes and goes is remembered for a while, lest it be news each time.
	for key, m := range mentions {
		if !m.seen.Equal(now) {
			if m.since = (time.Time{}); now.Sub(m.said) >= reminder {
				delete(mentions, key)
			}
		}
	}
}

// due reports whether to tell of a wait now, and notes that it was.
func (m *mention) due(now time.Time, text string, after time.Duration) bool {
	m.since, m.seen = cmp.Or(m.since, now), now
	gap := reminder
	if text == m.text {
		gap = m.gap
	}
	if now.Sub(m.since) < after || now.Sub(m.said) < gap {
		return false
	}
	if m.gap = reminder; text == m.text {
		m.gap = min(2*gap, longestSilence)
	}
	m.text, m.said = text, now
	return true
}

// bare strips changes of what a ticker does not print, so that more of them group.
func bare(changes []plan.Change) []plan.Change {
	stripped := make([]plan.Change, len(changes))
	for i, c := range changes {
		stripped[i] = plan.Change{Action: c.Action, Kind: c.Kind, Name: c.Name, Pool: c.Pool, Waiting: c.Waiting, WaitingFor: c.WaitingFor, Remedy: c.Remedy, Fault: c.Fault, Adopted: c.Adopted}
		if restarts(c) || ungranted(c) {
			stripped[i].Cause, stripped[i].Actual = c.Cause, c.Actual
		} else if c.Kind == plan.Lifecycle {
			stripped[i].Fields = c.Fields
		}
	}
	return stripped
}

func stepKey(c plan.Change) string {
	return fmt.Sprint(c.Action, c.Remedy, " ", c.Kind, " ", cmp.Or(c.Pool, "="+c.Name))
}

// tellWaits offers the group's waits to tell, under keys that stay the same while
// machines move from one wait to the next.
func (g *group) tellWaits(tell func(key, text string, after time.Duration)) {
	key, pace := stepKey(g.Change), &group{Change: g.Change}
	for _, w := range g.reasons() {
		text := fmt.Sprintf("waiting for %s: %s", g.part(w.names), w.text)
		switch w.code {
		case plan.WaitRetry, plan.WaitStalled, plan.WaitWindow, plan.WaitHost, plan.WaitBreaker:
			tell(key+w.text, text, 0)
		case plan.WaitHead, plan.WaitNode:
			// A pool's nodes take turns to be behind, each perhaps in words of its own.
			if len(g.waits) > maxReasons {
				tell(key+string(w.code), text, briefly)
			} else {
				tell(key+w.text, text, briefly)
			}
		case plan.WaitJobs, plan.WaitClosing, plan.WaitCanary, plan.WaitBudget, plan.WaitOperation:
			pace.waits = append(pace.waits, &w)
		}
	}
	if len(pace.waits) == 0 {
		return
	}
	after, reason := briefly, pace.waits[0].text
	if len(pace.waits) > 1 {
		reason = pace.tally()
	}
	if slices.ContainsFunc(pace.waits, func(w *wait) bool { return w.code == plan.WaitJobs }) {
		after = 0
		key += string(plan.WaitJobs)
	}
	tell(key, fmt.Sprintf("waiting for %s: %s", g.part(members(pace.waits)), reason), after)
}

func (t *Ticker) tellStarts(now time.Time, cluster string, started []plan.Change) {
	state := t.clusters[cluster]
	for _, c := range bare(started) {
		b := state.starts[stepKey(c)]
		if b == nil {
			b = &batch{}
			state.starts[stepKey(c)] = b
		}
		// The roster follows every machine, which is hardly news each time.
		if c.Kind == plan.Scheduler && now.Sub(b.said) < longestSilence {
			continue
		}
		if len(b.changes) == 0 {
			state.untold = append(state.untold, b)
		}
		if !slices.ContainsFunc(b.changes, func(other plan.Change) bool { return other.Name == c.Name }) {
			b.changes = append(b.changes, c)
		}
	}
	t.tellBatches(now, cluster, func(b *batch) bool { return b.times < promptStarts || now.Sub(b.said) >= reminder })
}

func (t *Ticker) tellBatches(now time.Time, cluster string, due func(*batch) bool) {
	state := t.clusters[cluster]
	var later []*batch
	for _, b := range state.untold {
		if !due(b) {
			later = append(later, b)
			continue
		}
		for _, g := range groups(b.changes) {
			text := g.deed(g.names)
			if len(g.faults) == 1 {
				text += ": " + g.faults[0].text
			}
			t.say(now, cluster, colors[g.Action], text)
		}
		b.changes, b.said, b.times = nil, now, b.times+1
	}
	state.untold = later
}

// Flush prints the steps that have started and are not yet told.
func (t *Ticker) Flush(now time.Time) {
	for _, cluster := range slices.Sorted(maps.Keys(t.clusters)) {
		t.tellBatches(now, cluster, func(*batch) bool { return true })
	}
}
