package planner

import (
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// muster is a pass of the real planner. It checks that machines go only while
// some of the budget remains, and scarce ones only when the last was granted.
func (r *replay) muster() (done bool) {
	r.Actual = []plan.Resource{r.Desired[0]}
	out, atRisk := r.size, r.size
	for _, name := range slices.Sorted(maps.Keys(r.machines)) {
		m := r.machines[name]
		if r.Actual = append(r.Actual, m.Resource); m.Pool != "" && !m.deleting && !m.up.After(r.Now) {
			out--
		}
		if m.Pool != "" && m.Busy == "" {
			atRisk--
		}
	}
	if r.Report != nil {
		r.Report.Time = r.Now
	}
	planned := Plan(r.Input)
	if planned.Orders != nil {
		r.order(planned.Orders)
	}
	for _, c := range planned.Changes {
		switch {
		case c.Waiting != "" || Ordered(c):
		case c.Kind != plan.Machine || c.Action == plan.Update:
			r.fatalf("the planner would %s %s %s", c.Action, c.Kind, c.Name)
		case c.Actual == nil:
			r.create(*c.Desired)
		case out >= (r.size+9)/10:
			r.fatalf("%s goes while %d machines are out", c.Name, out)
		case r.scarce && atRisk > 0:
			r.fatalf("%s goes while the GPUs of %d machines are at risk", c.Name, atRisk)
		default:
			r.delete(c.Name)
			atRisk++
		}
	}
	return len(planned.Changes) == 0
}

// inBatches is a baseline. It closes the nodes that choose returns, replaces
// them when all are empty, opens them when all are ready, and goes on.
func (r *replay) inBatches(choose func(old []string) []string) func() bool {
	var batch []string
	return func() bool {
		next := *r.Orders
		next.Generation, next.Roster = next.Generation+1, slices.Clone(next.Roster)
		var old []string
		empty, ready := true, true
		for i, member := range next.Roster {
			m, n := r.machines[member.Name], r.Report.Nodes[i]
			if r.images[member.InstanceID] == "old" {
				old = append(old, member.Name)
			}
			if member.Close.Order == 0 {
				continue
			}
			switch {
			case m == nil:
				desired := r.Desired[2]
				desired.Name = member.Name
				r.create(desired)
			case m.Busy == "":
				next.Roster[i].InstanceID = m.ID
			}
			empty = empty && n.Ack.Empty && r.images[member.InstanceID] == "old" && m != nil && m.ID == member.InstanceID && !m.deleting
			ready = ready && n.Ready && r.images[n.InstanceID] == "new"
		}
		switch {
		case len(batch) == 0 && len(old) == 0:
			return r.Report.Generation == r.Orders.Generation
		case ready:
			if batch = nil; len(old) > 0 {
				batch = choose(old)
			}
			for i, member := range next.Roster {
				if next.Roster[i].Close = (wire.Closure{}); slices.Contains(batch, member.Name) {
					next.Roster[i].Close = wire.Closure{Order: next.Generation, Reason: "rollout"}
				}
			}
		case empty:
			for _, name := range batch {
				r.delete(name)
			}
		}
		if !slices.EqualFunc(next.Roster, r.Orders.Roster, wire.Member.Equal) {
			r.order(&next)
		}
		return false
	}
}

func (r *replay) stopTheFleet() func() bool {
	return r.inBatches(func(old []string) []string { return old })
}

// oneAtATime always takes the node whose jobs' time limits pass soonest.
func (r *replay) oneAtATime() func() bool {
	return r.inBatches(func(old []string) []string {
		free := map[string]int64{}
		for _, job := range r.Report.Jobs {
			for _, name := range job.Nodes {
				free[name] = max(free[name], job.End.Unix())
			}
		}
		return []string{slices.MinFunc(old, func(a, b string) int { return int(free[a] - free[b]) })}
	})
}

func (r *replay) rollout() func() bool { return r.muster }

// A replayResult is the cost of one rollout.
type replayResult struct {
	// lost is the node-time closed and empty, and floor the least that it can be.
	lost, floor time.Duration
	// longest is how long the jobs that ran at the start still had to run.
	duration, longest time.Duration
	mixed, killed     int
	// busy is the share of the nodes that had a job at the start.
	busy float64
}

// roll changes the image, and measures how a strategy carries that out.
func (r *replay) roll(strategy func(*replay) func() bool) replayResult {
	start, busy := r.Now, 0
	for _, n := range r.Report.Nodes {
		busy += min(n.GPUsUsed, 1)
	}
	r.describe("new")
	r.run(strategy(r))
	result := replayResult{lost: r.lost, floor: time.Duration(r.size) * replayOne, duration: r.Now.Sub(start)}
	result.busy = float64(busy) / float64(r.size)
	for name, m := range r.machines {
		if _, closed := r.closed[name]; closed || m.Pool != "" && r.images[m.ID] != "new" {
			r.tb.Errorf("%s is left closed, or on the old image", name)
		}
	}
	for _, job := range r.queue.Jobs() {
		if job.Requeues > 0 || job.Ended() && job.State != "completed" {
			result.killed++
		}
		if job.Ended() && !job.Started.After(start) {
			result.longest = max(result.longest, job.End.Sub(start))
		}
		for _, run := range job.Runs {
			if slices.ContainsFunc(run, func(id string) bool { return r.images[id] != r.images[run[0]] }) {
				result.mixed++
			}
		}
	}
	return result
}

// replaySeeds rolls a pool once for each seed, side by side.
func replaySeeds(tb testing.TB, size int, scarce bool, seeds int, strategy func(*replay) func() bool) []replayResult {
	results := make([]replayResult, seeds)
	var group sync.WaitGroup
	for seed := range results {
		group.Go(func() { results[seed] = newReplay(tb, size, scarce, uint64(seed)).roll(strategy) })
	}
	if group.Wait(); tb.Failed() {
		tb.FailNow()
	}
	return results
}

func TestARolloutUnderLoadKillsAndMixesNoJob(t *testing.T) {
	for _, got := range append(replaySeeds(t, 32, false, 3, (*replay).rollout), replaySeeds(t, 32, true, 1, (*replay).rollout)...) {
		if got.mixed > 0 || got.killed > 0 || got.lost < got.floor*9/10 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestAReplayShowsTheFaultsOfTheBaselines(t *testing.T) {
	if got := replaySeeds(t, 32, false, 1, (*replay).oneAtATime)[0]; got.mixed == 0 || got.killed > 0 || got.lost < got.floor*9/10 || got.lost > got.floor*5/4 {
		t.Errorf("one at a time: %+v", got)
	}
	if got := replaySeeds(t, 32, false, 1, (*replay).stopTheFleet)[0]; got.mixed > 0 || got.killed > 0 || got.lost < 10*got.floor {
		t.Errorf("stopping the fleet: %+v", got)
	}
}

// BenchmarkRolloutReplay rolls an image over 512 saturated nodes, and reports
// medians over seeds. They are the same on any computer, so each row is
// replayed once, however often it is asked for.
func BenchmarkRolloutReplay(b *testing.B) {
	// The heap is small and the garbage plentiful, so collecting it would take a third of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	for _, row := range []struct {
		name     string
		strategy func(*replay) func() bool
		seeds    int
	}{
		{"muster", (*replay).rollout, 5},
		{"stop-the-fleet", (*replay).stopTheFleet, 5},
		{"one-at-a-time", (*replay).oneAtATime, 3},
		{"muster-unreserved", (*replay).rollout, 1},
	} {
		var results []replayResult
		b.Run(row.name, func(b *testing.B) {
			if results == nil {
				results = replaySeeds(b, 512, strings.HasSuffix(row.name, "unreserved"), row.seeds, row.strategy)
			}
			median := func(unit string, of func(replayResult) float64) (middle, worst float64) {
				var values []float64
				for _, result := range results {
					values = append(values, of(result))
				}
				slices.Sort(values)
				b.ReportMetric(values[len(values)/2], unit)
				return values[len(values)/2], values[len(values)-1]
			}
			b.ReportMetric(0, "ns/op")
			median("%busy", func(r replayResult) float64 { return 100 * r.busy })
			median("lost-node-h", func(r replayResult) float64 { return r.lost.Hours() })
			median("duration-h", func(r replayResult) float64 { return r.duration.Hours() })
			median("longest-job-h", func(r replayResult) float64 { return r.longest.Hours() })
			loss, worst := median("x-floor", func(r replayResult) float64 { return float64(r.lost) / float64(r.floor) })
			b.ReportMetric(worst, "worst-x-floor")
			over, _ := median("replacements-over", func(r replayResult) float64 { return float64(r.duration-r.longest) / float64(replayOne) })
			_, mixed := median("mixed-jobs", func(r replayResult) float64 { return float64(r.mixed) })
			_, killed := median("killed-jobs", func(r replayResult) float64 { return float64(r.killed) })
			if killed > 0 || row.name == "muster" && (loss > 1.25 || over > 4 || mixed > 0) {
				b.Errorf("the median loss is %.2f times the floor and the overrun %.1f replacements, in %+v", loss, over, results)
			}
		})
	}
}
