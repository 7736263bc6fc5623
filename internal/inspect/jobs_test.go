package inspect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAJobIsFoundByItsIDOrWithinItsArray(t *testing.T) {
	var known JobList
	for id := range strings.FieldsSeq("70 7_1 7_[2,4-10:2%3] 8_3 9+0 9+1") {
		known.Jobs = append(known.Jobs, plan.JobStatus{ID: id})
	}
	for id, want := range map[string]string{
		"70": "70", "7_1": "7_1", "7_2": "7_[2,4-10:2%3]", "7_10": "7_[2,4-10:2%3]", "8": "8_3", "9+1": "9+1",
		"7": "several parts", "9": "several parts", "7_3": "no record", "7_5": "no record", "7_12": "no record", "1": "no record",
	} {
		if job, err := known.Pick("lab", id); job.ID != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gives %q and %v, want %s", id, job.ID, err, want)
		}
	}
}

func TestAFinishedJobsGPUsComeFromItsReadings(t *testing.T) {
	table := query.Table{Rows: []query.Row{{Node: "n-001"}, {Node: "n-001", GPU: new(2)}, {Node: "n-001", GPU: new(5)}}}
	for recorded, want := range map[int]string{0: "2 map[n-001:[2 5]]", 3: "3 map[n-001:[2 5]]"} {
		if job := WithDevices(plan.JobStatus{GPUs: recorded}, table); fmt.Sprint(job.GPUs, job.Devices) != want {
			t.Errorf("got %d %v, want %s", job.GPUs, job.Devices, want)
		}
	}
}

func TestQueueTimeAndRunTime(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	nodes, over := []string{"n-001"}, new(0)
	for want, job := range map[string]plan.JobStatus{
		"90 -":  {Submitted: at(10), Started: at(500)},
		"20 70": {Submitted: at(10), Started: at(30), End: at(900), Nodes: nodes},
		"20 15": {Submitted: at(10), Started: at(30), End: at(45), Nodes: nodes, ExitCode: over},
		"35 -":  {Submitted: at(10), Started: at(45), End: at(45), ExitCode: over},
		"- 0":   {Started: at(103), Nodes: nodes},
	} {
		d, got := Time(job, at(100)), []string{"-", "-"}
		for i, seconds := range []*int64{d.QueueSeconds, d.RunSeconds} {
			if seconds != nil {
				got[i] = fmt.Sprint(*seconds)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestEachJobIsListedOnce(t *testing.T) {
	at := func(minute int64) time.Time { return time.Unix(60*minute, 0) }
	c := plan.ClusterStatus{Name: "lab", Nodes: []plan.NodeStatus{{Name: "lab-head"}}, Queue: []plan.JobStatus{
		{ID: "1", User: "ada", State: "running", Submitted: at(1)},
		{ID: "2", User: "ada", State: "pending", Submitted: at(5)},
		{ID: "3", User: "bob", State: "running"},
	}}
	var list JobList
	if err := list.AddQueue(c, "ada"); err == nil || !strings.Contains(err.Error(), "unknown") {
		t.Errorf("a silent head gave %v", err)
	}
	c.Jobs = &plan.JobCounts{}
	if err := list.AddQueue(c, "ada"); err != nil {
		t.Fatal(err)
	}
	list.AddFinished(wire.FinishedJobs{Jobs: []wire.Job{
		{ID: "1", State: "completed", Submitted: at(1), End: at(9)}, {ID: "2", State: "node_fail", Submitted: at(2), End: at(5)},
	}})
	if jobs := list.Jobs; len(jobs) != 2 || jobs[0].State != "pending" || jobs[1].State != "completed" {
		t.Errorf("got %+v", jobs)
	}
}
