//go:build linux

package slurm

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sample returns what a real Slurm once printed, where such samples are at hand.
func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../../shared/samples/telemetry/slurm-" + name)
	if err != nil {
		t.Skip(err)
	}
	return string(text)
}

func TestRealNodesAndPartitionsAreRead(t *testing.T) {
	s, err := parseSnapshot(sample(t, "20.11-scontrol-node.txt"), sample(t, "scontrol-partitions.txt"), "", "MARK")
	if err != nil {
		t.Fatal(err)
	}
	want := []*node{{name: "test-node", address: "test-node", state: "mixed", working: true, gpus: 8, release: 2011, features: []string{"48gb", "turing", "x86_64"}}}
	if diff := cmp.Diff(want, s.nodes, cmp.AllowUnexported(node{})); diff != "" {
		t.Error(diff)
	}
	var got []string
	for _, p := range s.partitions {
		got = append(got, fmt.Sprintln(p.name, p.settings["Default"], p.settings["MaxTime"], p.settings["PriorityTier"], p.settings["State"], len(expand(p.settings["Nodes"]))))
	}
	if diff := cmp.Diff("partition1 YES 3-00:00:00 10 UP 3140\npartition2 NO 14-00:00:00 25 UP 1469\npartition3 NO 3-00:00:00 1 UP 3140\n", strings.Join(got, "")); diff != "" {
		t.Error(diff)
	}
}

// The sample has other columns than those that muster asks for, spelt the same.
func TestRealJobsAreRead(t *testing.T) {
	var records []jobRecord
	for line := range strings.Lines(sample(t, "squeue-delimited.txt")) {
		row, record := strings.Split(line, "|#"), jobRecord{}
		for field, column := range map[string]int{
			"tres-per-node": 0, "JobArrayID": 2, "Name": 4, "State": 9, "NumNodes": 12, "NodeList": 15, "Reason": 27, "tres-alloc": 28,
		} {
			record[field] = row[column]
		}
		records = append(records, record)
	}
	s := queue(t, "", records...)
	var got []string
	for _, job := range s.jobs {
		got = append(got, fmt.Sprintf("%s %s %s %d/%d %d %s", job.ID, job.Name, job.State, len(job.Nodes), job.NodeCount, job.GPUs, job.Reason))
	}
	want := []string{
		"45704744 bash running 1/1 2 ", "42953390_320 run1 running 1/1 1 ", "42956774_3 run3 running 32/32 256 ",
		"22783212 run4 pending 0/1 0 DependencyNeverSatisfied", "42271120_[7-8%1] run5 pending 0/20 160 JobArrayTaskLimit",
	}
	if diff := cmp.Diff(want, got); diff != "" || len(s.needs) > 0 {
		t.Errorf("needs %v\n%s", s.needs, diff)
	}
}

// JSON is never read, but it has the very texts that scontrol prints for GPUs.
func TestRealGPUIndexesAreRead(t *testing.T) {
	var reply struct {
		Jobs []struct {
			Detail []string `json:"gres_detail"`
		}
	}
	if err := json.Unmarshal([]byte(sample(t, "25.11-job-gpus.json")), &reply); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, job := range reply.Jobs {
		for _, gres := range job.Detail {
			got = append(got, fmt.Sprint(countGPUs(gres), indexesOf(gres)))
		}
	}
	if diff := cmp.Diff([]string{"4 [0 1 2 3]", "4 [0 1 2 3]"}, got); diff != "" {
		t.Error(diff)
	}
}
