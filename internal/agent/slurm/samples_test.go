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

// muster reads nodes from scontrol's text. The samples of other formats have the
// same states, GPUs and reasons, so each is written as scontrol would.
func TestRealNodeStatesAreRead(t *testing.T) {
	for name, want := range map[string][]string{
		"21.08-sinfo.json":         {"down silent 0/1 Not responding", "down drain 0/0 Sanity Check Failed"},
		"23.02-sinfo.json":         {"allocated working 0/0"},
		"24.05-node-down.json":     {"down 0/0 CPU dead"},
		"25.11-node-draining.json": {"mixed drain working 0/0 ECC memory error"},
		"25.11-nodes.json": {
			"idle drain 0/0 ECC memory error", "down 0/0 CPU dead", "allocated working 0/0", "mixed working 0/0",
			"idle 0/4", "idle 0/4", "idle 0/4", "idle 0/4",
		},
		"sinfo-default.txt":    {"idle 0/0", "idle 0/0", "idle 0/0"},
		"sinfo-all-fields.txt": {"idle drain silent 0/8 replace", "idle drain silent 0/8 replace", "allocated working 0/8 none", "allocated working 0/2 none"},
	} {
		var got []string
		for _, fields := range sampleNodes(t, name) {
			n, err := parseNode(fmt.Sprintf("NodeName=n State=%s\n   Gres=%s\n   GresUsed=%s\n   Reason=%s\n", strings.ToUpper(fields[0]), fields[1], fields[2], fields[3]))
			if err != nil {
				t.Fatal(err)
			}
			for i, set := range []bool{n.drain, n.silent, n.working} {
				if set {
					n.state += []string{" drain", " silent", " working"}[i]
				}
			}
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %d/%d %s", n.state, n.gpusUsed, n.gpus, n.reason)))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

// sampleNodes returns each node's state, GPUs, GPUs in use and reason.
func sampleNodes(t *testing.T, name string) (nodes [][4]string) {
	text := sample(t, name)
	if strings.HasSuffix(name, ".txt") {
		for _, line := range strings.Split(strings.TrimSpace(text), "\n")[1:] {
			if row := strings.Split(line, "|"); len(row) > 1 {
				nodes = append(nodes, [4]string{strings.NewReplacer("drain", "idle+drain", "alloc", "allocated").Replace(row[16]), row[27], "", row[25]})
			} else {
				nodes = append(nodes, [4]string{strings.Fields(line)[4]})
			}
		}
		return nodes
	}
	type record struct {
		State        any
		Flags        []string `json:"state_flags"`
		Used         string   `json:"gres_used"`
		Gres, Reason string
	}
	var reply struct {
		Nodes []record
		Sinfo []struct{ Node record }
	}
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatal(err)
	}
	for _, row := range reply.Sinfo {
		reply.Nodes = append(reply.Nodes, row.Node)
	}
	for _, r := range reply.Nodes {
		states := strings.Fields(strings.Trim(fmt.Sprint(r.State), "[]"))
		nodes = append(nodes, [4]string{strings.Join(append(states, r.Flags...), "+"), r.Gres, r.Used, r.Reason})
	}
	return nodes
}
