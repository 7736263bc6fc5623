package render

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

// golden compares what was printed with a file in testdata, which UPDATE_GOLDEN=1 rewrites.
func golden(t *testing.T, name string, show func(Printer)) {
	t.Helper()
	var got strings.Builder
	show(Printer{Out: &got})
	file := filepath.Join("testdata", name)
	if os.Getenv("UPDATE_GOLDEN") != "" {
		if err := os.WriteFile(file, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func replacement(n int, code plan.Wait, text string) plan.Change {
	return plan.Change{
		Action: plan.Replace, Kind: plan.Machine, Name: fmt.Sprintf("lab-train-%03d", n), Pool: "train", Cause: plan.Changed, Disruption: plan.Release,
		Fields: []plan.Field{{Name: "image", From: "slurm-09", To: "slurm-11", ForcesReplacement: true}}, WaitingFor: code, Waiting: text,
	}
}

func rollout() plan.Plan {
	c := plan.Cluster{Name: "lab"}
	for n := 1; n <= 512; n++ {
		change := replacement(n, plan.WaitJobs, fmt.Sprintf("job %d runs there", 4000+n/8))
		switch {
		case n <= 4:
			change = replacement(n, "", "")
		case n <= 40:
			change = replacement(n, plan.WaitOperation, "it is being deleted")
		case n <= 46:
			change = replacement(n, plan.WaitNode, fmt.Sprintf("it has %d of 8 GPUs", n-40))
		case n <= 100:
			change = replacement(n, plan.WaitBudget, "51 machines are being replaced")
		case n%8 == 0:
			c.Jobs = append(c.Jobs, plan.Job{
				ID: fmt.Sprint(4000 + n/8), Name: "train", User: []string{"ada", "ada", "bob"}[n%3], Partition: "train", Nodes: 8,
				End: noon.Add(time.Duration(n) * time.Minute), Awaited: true,
			})
		}
		c.Changes = append(c.Changes, change)
	}
	return plan.Plan{Rules: 21, Clusters: []plan.Cluster{c}}
}

func TestARolloutOf512MachinesIsAFewLines(t *testing.T) {
	golden(t, "rollout.txt", func(p Printer) {
		p.Plan(rollout())
		p.Outcome(rollout(), time.Hour)
	})
	comment := Markdown(rollout(), 65_000)
	inOrder(t, comment, "#### Destructive", "replace 512 machines", "412 waiting", "| `4064` |", "ada has 34, bob has 18", "until 2027-01-02 20:32 UTC")
	if strings.Contains(comment, "held") || len(comment) > 4000 {
		t.Errorf("it holds something back, or is long:\n%s", comment)
	}
}

func TestOnlyWhatNeedsAPersonOrAWindowIsHeld(t *testing.T) {
	for code, want := range map[plan.Wait]string{
		plan.WaitStalled: "a rollout has stalled", plan.WaitWindow: "holds 1 change back", plan.WaitName: "holds 1 change back",
		plan.WaitDisruptive: "holds 1 change back", plan.WaitJobs: "Run it again", plan.WaitCanary: "Run it again", plan.WaitBudget: "Run it again",
	} {
		var out strings.Builder
		result := plan.Plan{Clusters: []plan.Cluster{{Name: "lab", Changes: []plan.Change{replacement(1, code, "its reason")}}}}
		Printer{Out: &out}.Plan(result)
		Printer{Out: &out}.Outcome(result, time.Second)
		inOrder(t, out.String(), "waiting: its reason", "still to replace", "its reason", want)
		holds := want != "Run it again"
		if strings.Contains(out.String(), "It holds 1") != holds || strings.Contains(Markdown(result, 1<<20), "held back") != holds {
			t.Errorf("%s is held: %v, but the plan says:\n%s", code, holds, &out)
		}
	}
}

// Here a machine starts every seven seconds, and every pass has new words.
func TestTheTickerTellsOfEveryStartWithoutFlooding(t *testing.T) {
	var out strings.Builder
	ticker := Ticker{Printer: Printer{Out: &out}, Began: noon}
	for next := 1; next <= 512; next++ {
		var waiting []plan.Change
		for n := max(next-20, 1); n <= min(next+40, 512); n++ {
			switch {
			case n < next-10:
				waiting = append(waiting, replacement(n, plan.WaitNode, fmt.Sprint("it is at step ", next-n)))
			case n < next:
				waiting = append(waiting, replacement(n, plan.WaitOperation, "it is being made"))
			case n > next:
				waiting = append(waiting, replacement(n, plan.WaitJobs, fmt.Sprint("job ", n, " runs there")))
			}
		}
		ticker.Tick(noon.Add(time.Duration(next)*7*time.Second), "lab", []plan.Change{replacement(next, "", "")}, waiting, "")
	}
	ticker.Flush(noon.Add(time.Hour))
	told := 0
	for line := range strings.Lines(out.String()) {
		var n int
		if _, err := fmt.Sscanf(line, "%s lab: replace %d", new(string), &n); err == nil {
			told += n
		}
	}
	if lines := strings.Count(out.String(), "\n"); told != 512 || lines > 3*60+10 {
		t.Errorf("an hour took %d lines, which tell of %d machines:\n%s", lines, told, clip(out.String(), 3000))
	}
	inOrder(t, out.String(), "9 for the cloud, 40 for their jobs to end")
}

func TestAStallIsToldAtOnceAndALongWaitLessAndLess(t *testing.T) {
	var out strings.Builder
	ticker := Ticker{Printer: Printer{Out: &out}, Began: noon}
	waiting := []plan.Change{replacement(1, plan.WaitJobs, "job 7 runs there")}
	for minute := range time.Duration(24 * 60) {
		ticker.Tick(noon.Add(minute*time.Minute), "lab", nil, waiting, "")
	}
	if lines := strings.Count(out.String(), "\n"); lines < 24*3 || lines > 24*5 {
		t.Errorf("a day took %d lines", lines)
	}
	ticker.Tick(noon.Add(24*time.Hour), "lab", nil, append(waiting, replacement(2, plan.WaitStalled, "the canary has 0 of 8 GPUs")), "")
	inOrder(t, out.String(), "24h0m0s  lab: waiting for 1 machine of pool train (lab-train-002): the canary has 0 of 8 GPUs\n")
}

func TestRequestsAndEndingsAreToldInTheirOwnWords(t *testing.T) {
	restart := plan.Change{Action: plan.Update, Kind: plan.Machine, Name: "lab-head", Cause: plan.Requested, Disruption: plan.Restart}
	var out strings.Builder
	ticker := Ticker{Printer: Printer{Out: &out}}
	ticker.changes(plan.Cluster{Changes: []plan.Change{
		{Action: plan.Create, Kind: plan.Task, Name: "cancel 7", Cause: plan.Requested, Disruption: plan.Restart},
		{Action: plan.Update, Kind: plan.Lifecycle, Name: "lab", Cause: plan.Abandoned, Disruption: plan.Release, Fields: []plan.Field{{Name: "phase", To: "Failed"}}},
		{Action: plan.Delete, Kind: plan.Records, Name: "lab", Cause: plan.Removed},
		{Action: plan.Create, Kind: plan.Machine, Name: "lab-gpu-009", Pool: "gpu", Cause: plan.Demand},
	}})
	ticker.Tick(noon, "lab", []plan.Change{restart}, nil, "")
	inOrder(t, out.String(), "+ have the head cancel 7, on request\n", "ends jobs", "~ take cluster lab to Failed, since the cluster has failed\n",
		"cannot be undone", "- delete the records and history of cluster lab\n", "(lab-gpu-009), to follow the queue\n", "lab: restart machine lab-head\n")
}

func TestARepeatedOrMovedLineOfAScriptIsShown(t *testing.T) {
	for to, want := range map[string]string{"a\nb\na": "        + a\n", "b\na": "only the order"} {
		var out strings.Builder
		Printer{Out: &out}.field(plan.Update, plan.Field{Name: "prolog", From: "a\nb", To: to})
		inOrder(t, out.String(), want)
	}
}

func busyCluster() plan.ClusterStatus {
	worker := func(n int, node plan.NodeStatus) plan.NodeStatus {
		node.Name, node.Pool, node.MachineType, node.Address, node.GPUs = fmt.Sprintf("lab-gpu-%03d", n), "gpu", "a3-highgpu-8g", fmt.Sprint("10.0.0.", 10+n), 8
		return node
	}
	const script = "the lifecycle script exited with 1:\n::error::pip failed\n\x1b[2JApply complete"
	return plan.ClusterStatus{
		Name: "lab", Phase: plan.PhaseDegraded, Scheduler: "slurm 24.11", Jobs: &plan.JobCounts{Running: 2}, Partitions: []string{"old", "train"},
		Pools: []plan.PoolStatus{{Name: "gpu", MachineType: "a3-highgpu-8g", Size: 6, Machines: 6, Ready: 4, GPUs: 48, GPUsUsed: 12}},
		Nodes: []plan.NodeStatus{
			{Name: "lab-head", MachineType: "n2-standard-4", Address: "10.0.0.2", Ready: true},
			{Name: "lab-login-001", MachineType: "n2-standard-4", Address: "10.0.0.3", ExternalAddress: "203.0.113.7", Ready: true},
			worker(1, plan.NodeStatus{Ready: true, State: "mixed", GPUsUsed: 4, Jobs: []string{"7"}}),
			worker(2, plan.NodeStatus{Ready: true, State: "allocated", GPUsUsed: 8, Jobs: []string{"8"}, Drain: true, Closed: "rollout", Reason: "muster: rollout"}),
			worker(3, plan.NodeStatus{Ready: true, State: "idle", Drain: true, Closed: "rollout", Reason: "ada: bad\ncable"}),
			worker(4, plan.NodeStatus{Ready: true, State: "idle", Problem: "mount /data: timed out"}),
			worker(5, plan.NodeStatus{Problem: script}), worker(6, plan.NodeStatus{Problem: script}),
		},
		Queues: []plan.PartitionStatus{
			{Name: "old", Pools: []string{"gpu"}, Closing: true, MaxMinutes: 90, Nodes: 6, GPUs: 48, GPUsUsed: 12, Jobs: plan.JobCounts{Running: 1}},
			{Name: "train", Pools: []string{"gpu"}, Default: true, Nodes: 6, Open: 2, GPUs: 48, GPUsUsed: 12, Jobs: plan.JobCounts{Running: 1, Pending: 3}},
		},
	}
}

func someVolumes() []plan.VolumeStatus {
	return []plan.VolumeStatus{
		{Name: "old-home", Cluster: "old", Location: "p/z", Kind: "filestore", Type: "BASIC_HDD", SizeGiB: 1024, Kept: true, Protected: true, UsedBy: []string{"lab"}, Monthly: new(163.84)},
		{Name: "old-state", Cluster: "old", Location: "p/z", Kind: "disk", Type: "pd-new", SizeGiB: 50, Kept: true},
	}
}

func TestStatusShowsClosuresScriptsAndEndedClusters(t *testing.T) {
	pools := []plan.PoolStatus{{Name: "gpu", MachineType: "a3-highgpu-8g", Size: 6, Machines: 2}, {Name: "cpu", Size: 4}}
	golden(t, "status.txt", func(p Printer) {
		p.Status(plan.Status{Clusters: []plan.ClusterStatus{
			busyCluster(),
			{Name: "going", Phase: plan.PhaseTerminating, Pools: pools},
			{Name: "old", Phase: plan.PhaseFailed, Cause: "no pool came up in 2h", Pools: pools[1:], Volumes: someVolumes()},
		}}, nil)
	})
}

func TestListsShowTheUnknownAsUnknown(t *testing.T) {
	golden(t, "lists.txt", func(p Printer) {
		c := busyCluster()
		p.Nodes(c, nil, "")
		p.Partitions(c, "")
		p.Volumes(someVolumes())
		c.Nodes, c.Queues = []plan.NodeStatus{{Name: "lab-gpu-001", Pool: "gpu"}}, nil
		p.Nodes(c, nil, "the head is silent")
		p.Partitions(c, "the head is silent")
	})
}

func TestARequestSaysWhatBecomesOfEachJob(t *testing.T) {
	jobs := func(awaited bool) []plan.Job {
		return []plan.Job{
			{ID: "7", Name: "llama\n::error::x", User: "ada", Partition: "train", Nodes: 2, End: noon, Awaited: awaited},
			{ID: "8", Name: "eval", User: "bob", Partition: "train", Nodes: 1, End: noon.Add(time.Hour), Awaited: awaited},
		}
	}
	nodes := []string{"lab-gpu-002", "lab-cpu-009", "lab-gpu-001"}
	golden(t, "requests.txt", func(p Printer) {
		for _, r := range []plan.Receipt{
			{Request: plan.Request{Verb: plan.VerbCordon, Nodes: nodes, Reason: "bad cable"}, Jobs: jobs(false), Done: true},
			{Request: plan.Request{Verb: plan.VerbReplace, Nodes: nodes}, Jobs: jobs(true), Warnings: []string{"its GPUs may not come back"}, Waiting: "jobs 7 and 8"},
			{Request: plan.Request{Verb: plan.VerbDrain, Nodes: nodes, Force: true}, Jobs: jobs(false), Done: true},
			{Request: plan.Request{Verb: plan.VerbRestart, All: true}, JobsUnknown: "the head is silent"},
			{Request: plan.Request{Verb: plan.VerbCancel, Jobs: []string{"9"}}, Done: true, Error: "there is no job 9"},
		} {
			r.Cluster = "lab"
			p.Request(r)
			p.Receipt(r, time.Second)
		}
	})
}

func TestHistoryNamesWhoAskedAndWhyAStepWasTaken(t *testing.T) {
	var out strings.Builder
	Printer{Out: &out}.History([]store.Entry{
		{Time: noon, Event: store.Entered, Actor: "ada", Note: "Running"},
		{Time: noon, Event: store.Requested, Actor: "ada", Note: "replace lab-gpu-001"},
		{Time: noon, Event: store.Started, Actor: "loop", Steps: []store.Step{{Action: plan.Replace, Kind: plan.Machine, Name: "lab-gpu-001", Pool: "gpu", Cause: plan.Requested}}},
		{Time: noon, Event: store.Served, Actor: "loop", Note: "replace lab-gpu-001"},
	}, ".muster")
	inOrder(t, out.String(), "phase (ada): Running\n", "requested (ada): replace lab-gpu-001\n", "(lab-gpu-001), on request (loop)\n", "served: replace lab-gpu-001\n")
}

func TestHistoryJoinsTheStepsOfARolloutButNotARepeatedRepair(t *testing.T) {
	var entries []store.Entry
	started := func(minute int, action plan.Action, n int) {
		entries = append(entries, store.Entry{Time: noon.Add(time.Duration(minute) * time.Minute), Event: store.Started, Steps: []store.Step{
			{Action: action, Kind: plan.Machine, Name: fmt.Sprintf("lab-gpu-%03d", n), Pool: "gpu"}, {Action: plan.Update, Kind: plan.Scheduler, Name: "lab"},
		}})
	}
	for n := 1; n <= 12; n++ {
		started(n, plan.Replace, n)
		started(n, plan.Create, n)
	}
	started(13, plan.Create, 12)
	golden(t, "history.txt", func(p Printer) { p.History(entries, ".muster") })
}
