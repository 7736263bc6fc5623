package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAJobIsFoundByItsIDOrWithinItsArray(t *testing.T) {
	var known jobListing
	for id := range strings.FieldsSeq("70 7_1 7_[2,4-10:2%3] 8_3 9+0 9+1") {
		known.Jobs = append(known.Jobs, plan.JobStatus{ID: id})
	}
	for id, want := range map[string]string{
		"70": "70", "7_1": "7_1", "7_2": "7_[2,4-10:2%3]", "7_10": "7_[2,4-10:2%3]", "8": "8_3", "9+1": "9+1",
		"7": "several parts", "9": "several parts", "7_3": "no record", "7_5": "no record", "7_12": "no record", "1": "no record",
	} {
		if job, err := known.pick("lab", id); job.ID != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gives %q and %v, want %s", id, job.ID, err, want)
		}
	}
}

func TestAFinishedJobsGPUsComeFromItsReadings(t *testing.T) {
	table := query.Table{Rows: []query.Row{{Node: "n-001"}, {Node: "n-001", GPU: new(2)}, {Node: "n-001", GPU: new(5)}}}
	for recorded, want := range map[int]string{0: "2 map[n-001:[2 5]]", 3: "3 map[n-001:[2 5]]"} {
		if job := withDevices(plan.JobStatus{GPUs: recorded}, table); fmt.Sprint(job.GPUs, job.Devices) != want {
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
		d, got := timeJob(job, at(100)), []string{"-", "-"}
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
