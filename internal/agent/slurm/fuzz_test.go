//go:build linux

package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/hostlist"
	"github.com/muster-hpc/muster/internal/wire"
)

const drainingNode = "NodeName=lab-gpu-001 CoresPerSocket=4\n   CPUAlloc=2 CPUTot=8\n   ActiveFeatures=a,b\n   Gres=gpu:h100:8\n   GresUsed=gpu:h100:2(IDX:0,2)\n" +
	"   NodeAddr=10.0.0.3 Version=22.05.8\n   State=MIXED+CLOUD+DRAIN ThreadsPerCore=2\n   BootTime=5 SlurmdStartTime=6\n   LastBusyTime=7\n   Reason=%s [root@8]\n\n"

// FuzzSnapshot reads anything as scontrol's and squeue's text. Squeue's fields end with a bar.
func FuzzSnapshot(f *testing.F) {
	f.Add(fmt.Sprintf(drainingNode, "fan"), "PartitionName=main State=UP Nodes=lab-gpu-[001-018]\n",
		"7|ada|main|RUNNING|1:00|60|lab-gpu-[001-002]|8|9|ml|None|0|login|2|2|4|4|1|1G|cpu=4,gres/gpu=2|gres:gpu:1|N/A|N/A|N/A|(null)|OK||(null)|0|8|train|\n"+
			"9_[1-5%2]|ada|a,b|PENDING|1:00|60||8|9|ml|Resources|1|login|1.5K|2|4|4|1|1G|cpu=4,mem=2T|N/A|N/A|gres/gpu=1|N/A|[a*2&b]|NO||(null)|0|8|x|\n")
	f.Fuzz(func(t *testing.T, nodes, partitions, jobs string) {
		s, err := parseSnapshot(nodes, partitions, jobs, "|")
		if err != nil {
			return
		}
		if rows := strings.Count(jobs, "|") / len(jobFields); len(s.jobs) != rows {
			t.Errorf("%d rows give %d jobs", rows, len(s.jobs))
		}
		for _, job := range s.jobs {
			if shown := job.Name + job.Reason; printable(job.Name)+printable(job.Reason) != shown {
				t.Errorf("%q is not fit for a terminal", shown)
			}
			if slices.ContainsFunc(job.Nodes, s.unused) || s.empty(strings.Split(job.Partition, ",")[0]) {
				t.Errorf("a node or the partition of %+v passes for empty", job)
			}
		}
		for _, n := range s.nodes {
			if !slices.Contains([]string{"idle", "mixed", "allocated", "completing", "down", "unknown"}, n.state) ||
				s.byName[n.name] == n && s.unused(n.name) && n.state != "idle" && n.state != "down" && n.state != "unknown" {
				t.Errorf("the node is %+v", n)
			}
		}
	})
}

// FuzzFreeText puts anything where Slurm prints a person's words, which must change nothing else.
func FuzzFreeText(f *testing.F) {
	for _, text := range []string{"", "fan [2] | ask ops", "State=IDLE CPUAlloc=0 [a@1]", "a\nJobId=9 UserId=ada(1) JobState=FAILED \x1b[2J", "\n   Nodes=other CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:0-999)\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "MARK") {
			t.Skip("the real mark is random")
		}
		read := func(text string) (*snapshot, []wire.Job) {
			s := queue(t, fmt.Sprintf(drainingNode, strings.ReplaceAll(text, "\n", " ")),
				jobRecord{"JobArrayID": "7", "State": "RUNNING", "NodeList": "lab-gpu-001", "Name": text}, jobRecord{"JobArrayID": "8", "State": "PENDING"})
			s.nodes[0].reason, s.nodes[0].rawReason, s.jobs[0].Name = "", "", ""
			return s, s.jobs
		}
		want, wantJobs := read("plain")
		got, gotJobs := read(text)
		if diff := cmp.Diff(want.nodes, got.nodes, cmp.AllowUnexported(node{})) + cmp.Diff(wantJobs, gotJobs); diff != "" {
			t.Error(diff)
		}

		for name, indexes := range parseDevices("JobId=7 JobName="+text+"\n     Nodes=mine CPU_IDs=0 Mem=1 GRES=gpu:h100:2(IDX:0,2)\n", []string{"mine"}) {
			if name != "mine" || !slices.Equal(indexes, []int{0, 2}) {
				t.Errorf("the job has GPUs %v of %s", indexes, name)
			}
		}

		// Nothing tells a name that holds the end of a record from such an end.
		if !strings.Contains(text, " DerivedExitCode=") {
			jobs := parseCompletions(completion(1, "bob", "first", "COMPLETED", "", "0:0")+completion(2, "ada", text, "FAILED", "", "3:0"), wire.JobsQuery{Limit: 9}).Jobs
			if len(jobs) != 2 || jobs[0].User != "ada" || jobs[0].State != "failed" || *jobs[0].ExitCode != 3 || jobs[0].Name != printable(text) || jobs[1].Name != "first" {
				t.Errorf("the finished jobs are %+v", jobs)
			}
		}
	})
}

func FuzzCompletions(f *testing.F) {
	f.Add(completion(1, "ada", "a", "FAILED", " ArrayJobId=3 ArrayTaskId=7", "0:15") + completion(2, "bob", "b", "REQUEUED", "", "0:0"))
	f.Add(strings.Replace(completion(1, "ada", "a", "FAILED", "", "1:0"), "[001-002]", "[0-65535][0-65535][1-0]", 1))
	f.Fuzz(func(t *testing.T, log string) {
		jobs := parseCompletions(log, wire.JobsQuery{Limit: 2, User: "ada"}).Jobs
		for i, job := range jobs {
			if i >= 2 || job.User != "ada" || job.ExitCode == nil || len(job.Nodes) > hostlist.Most || i > 0 && (job.ID == jobs[0].ID || job.End.After(jobs[0].End)) {
				t.Errorf("job %d is %.300v", i, job)
			}
		}
	})
}

// FuzzExtraConf holds what Slurm is given to what was checked.
func FuzzExtraConf(f *testing.F) {
	f.Add("\ufeffMinJobAge=600\r\nSchedulerParameters=a,\\\n b # why\nDebugFlags=Triggers\nPartitionName=p Nodes=\"a b\"\n")
	f.Add("Auth\\\nType=auth/none")
	f.Fuzz(func(t *testing.T, text string) {
		lines := parseExtra(text)
		if lines.check(nil) != nil {
			return
		}
		// muster's own lines follow it in the file.
		given := parseExtra("\n" + lines.text() + "Next=1\n")
		if err := given.check(nil); err != nil || given[len(given)-1].text != "Next=1" {
			t.Errorf("Slurm is given %q: %v", lines.text(), err)
		}
	})
}
