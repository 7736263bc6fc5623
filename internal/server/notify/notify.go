// Package notify tells people, through a Slack-compatible webhook, when a
// cluster is denied, has failed, has drifted or is stuck, when its repairs have
// stopped, and when a reservation nears its end.
//
// Each is told once per episode: from when the condition appears until a pass
// shows it gone. Episodes and unsent messages are kept in the fleet's store, so
// that a restart, a take-over or the next run from cron neither repeats a
// message nor loses one.
package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/server/secret"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Kind is a reason to tell someone.
type Kind string

// The kinds.
const (
	Denied  Kind = "denied"
	Failed  Kind = "failed"
	Drifted Kind = "drifted"
	Stuck   Kind = "stuck"
)

// maxOutbox bounds what a webhook that stays broken makes muster keep.
const maxOutbox = 100

// A Notifier follows one fleet. It is safe for concurrent use.
type Notifier struct {
	// URL gives the webhook. While there is none, nothing is queued.
	URL secret.Value
	// Hide removes secrets from a text.
	Hide func(string) string
	// StuckAfter is how long a cluster may be progressing or held unremarked.
	StuckAfter time.Duration

	mu    sync.Mutex
	state state
	dirty bool
	// delivering lets one Deliver run at a time.
	delivering sync.Mutex
}

// An episode is one unbroken spell of a condition.
type episode struct {
	Since time.Time `json:"since"`
	Told  bool      `json:"told"`
	// Cause tells apart two spells with no gap between them.
	Cause string `json:"cause,omitempty"`
}

// Round takes note of a pass. Unless partial is set, the pass covered the whole
// fleet, and clusters that are not in it are forgotten.
func (n *Notifier) Round(now time.Time, fleet string, round plan.Round, partial bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	present := map[string]bool{}
	// What stops every cluster is told once, and not for each of them.
	shared := denials(round.Plan.Findings)
	n.track(now, "fleet/config/denied", len(shared) > 0, rules(shared), func() string {
		return n.message(Denied, fleet, "", round.Plan.Commit, describe(shared))
	})
	for i, o := range round.Outcomes {
		present[o.Cluster] = true
		n.trackEndings(now, fleet, round, i)
		n.trackBreakers(now, fleet, round, i)
		key := func(kind Kind) string { return "cluster/" + o.Cluster + "/" + string(kind) }
		say := func(kind Kind, detail string) func() string {
			return func() string { return n.message(kind, fleet, o.Cluster, round.Plan.Commit, detail) }
		}
		// A cluster that is being retried moves between these two states, and
		// one that cannot be read shows no drift. Neither ends an episode.
		retrying := o.State == plan.Failed || o.State == plan.Progressing
		own := denials(round.Plan.Clusters[i].Findings)
		if len(shared) == 0 && (len(own) > 0 || o.State != plan.Failed) {
			n.track(now, key(Denied), o.State == plan.Refused && len(own) > 0, rules(own), say(Denied, describe(own)))
		}
		if o.State != plan.Progressing {
			n.track(now, key(Failed), o.State == plan.Failed, "", say(Failed, o.Reason))
		}
		if len(o.Drift) > 0 || !retrying {
			n.track(now, key(Drifted), len(o.Drift) > 0, "", say(Drifted, drift(o)))
		}
		if o.State != plan.Failed {
			unfinished := o.State == plan.Progressing || o.State == plan.Held
			n.trackAfter(now, n.StuckAfter, key(Stuck), unfinished && !Biding(round.Plan.Clusters[i].Changes), "",
				say(Stuck, fmt.Sprintf("%s for over %s: %s", o.State, n.StuckAfter, o.Reason)))
		}
	}
	maps.DeleteFunc(n.state.Episodes, func(key string, _ episode) bool {
		rest, ofCluster := strings.CutPrefix(key, "cluster/")
		name, _, _ := strings.Cut(rest, "/")
		gone := ofCluster && !partial && !present[name]
		n.dirty = n.dirty || gone
		return gone
	})
}

// Fleet takes note of a condition of the loop itself, such as a repo that
// cannot be fetched. An empty detail ends the topic's episode.
func (n *Notifier) Fleet(now time.Time, kind Kind, topic, fleet, commit, detail string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	cause := ""
	if kind == Denied {
		cause = commit
	}
	n.track(now, "fleet/"+topic+"/"+string(kind), detail != "", cause, func() string {
		return n.message(kind, fleet, "", commit, detail)
	})
}

func (n *Notifier) track(now time.Time, key string, holds bool, cause string, text func() string) {
	n.trackAfter(now, 0, key, holds, cause, text)
}

// trackAfter queues text once the condition has held for a delay.
func (n *Notifier) trackAfter(now time.Time, delay time.Duration, key string, holds bool, cause string, text func() string) {
	before, open := n.state.Episodes[key]
	if url, err := n.URL(); !holds || url == "" && err == nil {
		delete(n.state.Episodes, key)
		n.dirty = n.dirty || open
		return
	}
	e := before
	if !open || e.Cause != cause {
		e = episode{Since: now, Cause: cause}
	}
	if !e.Told && now.Sub(e.Since) >= delay {
		e.Told = true
		n.state.Outbox = append(n.state.Outbox, text())
		n.state.Outbox = n.state.Outbox[max(len(n.state.Outbox)-maxOutbox, 0):]
	}
	if n.state.Episodes == nil {
		n.state.Episodes = map[string]episode{}
	}
	n.state.Episodes[key], n.dirty = e, n.dirty || e != before
}

func denials(findings []plan.Finding) []plan.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f plan.Finding) bool { return f.Severity != plan.Deny })
}

// rules leaves out messages and lines, which change while the mistake stays.
func rules(findings []plan.Finding) string {
	var names []string
	for _, f := range findings {
		names = append(names, f.Rule+" "+cmp.Or(f.Path, f.File))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

func describe(findings []plan.Finding) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, Describe(f))
	}
	return some(parts)
}

// Describe returns a finding as one line, with its place first.
func Describe(f plan.Finding) string {
	switch {
	case f.File == "":
		return f.Message
	case f.Line == 0:
		return f.File + ": " + f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

func drift(o plan.Outcome) string {
	var parts []string
	for _, c := range o.Drift {
		what := "was changed"
		if c.Cause == plan.Missing {
			what = "is missing"
		}
		parts = append(parts, fmt.Sprintf("%s %s %s", c.Kind, c.Name, what))
	}
	return fmt.Sprintf("%s (the cluster is %s)", some(parts), o.State)
}

func some(parts []string) string {
	const shown = 3
	if len(parts) > shown {
		parts = append(parts[:shown:shown], fmt.Sprintf("and %d more", len(parts)-shown))
	}
	return strings.Join(parts, "; ")
}
