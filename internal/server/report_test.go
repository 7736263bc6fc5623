package server

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/schema/plan"
)

// posts enters words such as "cba:pending", which is commit c after b after a,
// and returns what each has posted.
func posts(words ...string) (posted []string) {
	r := newReporter(nil, nil)
	for _, text := range words {
		lineage, state, _ := strings.Cut(text, ":")
		r.enter(time.Time{}, word{strings.Split(lineage, ""), status(forge.State(state), "")})
		for _, commit := range strings.Split("abcx", "") {
			if owed, found := r.ledger.Owed[commit]; found {
				posted = append(posted, commit+":"+string(owed.State))
			}
		}
		clear(r.ledger.Owed)
	}
	return posted
}

func TestEveryCommitGetsAnOutcome(t *testing.T) {
	for words, want := range map[string]string{
		"a:pending a:pending a:success a:pending a:error": "a:pending a:success",
		"a:pending ba:pending ba:success":                 "a:pending a:error b:pending a:success b:success",
		"a:success cba:pending cba:failure":               "a:success c:pending b:failure c:failure",
		"a:error ba:success":                              "a:error a:success b:success",
		"a:failure ba:success":                            "a:failure b:success",
		"ba:pending xa:pending xa:success":                "b:pending b:error x:pending x:success",
	} {
		if diff := cmp.Diff(strings.Fields(want), posts(strings.Fields(words)...)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", words, diff)
		}
	}
}

func TestACommitThatFailsAtEveryRetryHasFewStatuses(t *testing.T) {
	posted := posts(strings.Fields(strings.Repeat("a:pending a:error ", 1000) + "a:success")...)
	if len(posted) > maxRewordings+2 || posted[len(posted)-1] != "a:success" {
		t.Errorf("posted %v", posted)
	}
}

func TestAPassIsSummedUpByItsWorstCluster(t *testing.T) {
	for states, want := range map[string]forge.State{
		"": forge.Success, "converged drifted suspended": forge.Success,
		"converged progressing held": forge.Pending, "frozen": forge.Pending, "paused": forge.Pending,
		"held frozen": forge.Failure, "failed refused": forge.Failure, "progressing failed": forge.Errored,
	} {
		var round plan.Round
		for state := range strings.FieldsSeq(states) {
			round.Outcomes = append(round.Outcomes, plan.Outcome{Cluster: state, State: plan.State(state)})
			round.Plan.Clusters = append(round.Plan.Clusters, plan.Cluster{Changes: []plan.Change{{Cause: plan.Added}}})
		}
		if got := judge(round, false); got.State != want {
			t.Errorf("%q gives %+v, want %s", states, got, want)
		}
	}
}

func TestPassesSlowDownUntilSomethingHappens(t *testing.T) {
	var p pacer
	var got []time.Duration
	for _, step := range []struct{ second, changes int }{{0, 2}, {1, 2}, {5, 2}, {20, 2}, {1000, 2}, {1015, 1}} {
		round := plan.Round{Plan: plan.Plan{Clusters: []plan.Cluster{{Changes: make([]plan.Change, step.changes)}}}}
		got = append(got, p.after(time.Unix(int64(step.second), 0), round))
	}
	if diff := cmp.Diff([]time.Duration{25 * time.Millisecond, time.Second / 3, time.Second, 2 * time.Second, 15 * time.Second, 25 * time.Millisecond}, got); diff != "" {
		t.Errorf("pauses (-want +got):\n%s", diff)
	}
}
