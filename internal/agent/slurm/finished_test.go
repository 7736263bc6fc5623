//go:build linux

package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func completion(id int, user, name, state, extra, exit string) string {
	return fmt.Sprintf("JobId=%d UserId=%s(2001) GroupId=ml(2001) Name=%s JobState=%s Partition=main TimeLimit=UNLIMITED "+
		"StartTime=2026-03-01T10:00:00 EndTime=2026-03-01T11:00:00 NodeList=lab-gpu-[001-002] NodeCnt=2 ProcCnt=4 "+
		"WorkDir=/home/a b/Account=x ReservationName= Tres=cpu=4,node=2,gres/gpu=16 Account= QOS= WcKey= Cluster=unknown "+
		"SubmitTime=2026-03-01T09:00:00 EligibleTime=2026-03-01T09:00:00%s DerivedExitCode=0:0 ExitCode=%s \n", id, user, name, state, extra, exit)
}

func TestCompletionsAreReadWhateverJobsAreCalled(t *testing.T) {
	log := "f a record DerivedExitCode=0:0 ExitCode=0:0 \n" +
		completion(1, "ada", "first", "NODE_FAIL", "", "0:0") +
		completion(2, "bob", "a\nJobId=9 UserId=ada(1) JobState=FAILED \x1b[2J", "COMPLETED", "", "0:0") +
		completion(1, "ada", "again", "CANCELLED", "", "0:15") +
		completion(5, "ada", "", "FAILED", " ArrayJobId=3 ArrayTaskId=7", "2:0") +
		completion(6, "ada", "waits again", "REQUEUED", "", "0:0") +
		"JobId=7 UserId=ada(2001) Gro"
	const (
		array = "3_7 ada  failed 2 16 2;"
		again = "1 ada again cancelled 143 16 2;"
		odd   = "2 bob a JobId=9 UserId=ada(1) JobState=FAILED  [2J completed 0 16 2;"
	)
	for q, want := range map[wire.JobsQuery]string{
		{Limit: 3}:              array + again + odd + "false",
		{Limit: 1}:              array + "true",
		{Limit: 9, User: "ada"}: array + again + "false",
	} {
		var got strings.Builder
		found := parseCompletions(log, q)
		for _, job := range found.Jobs {
			fmt.Fprintf(&got, "%s %s %s %s %d %d %d;", job.ID, job.User, job.Name, job.State, *job.ExitCode, job.GPUs, len(job.Nodes))
		}
		if fmt.Fprint(&got, found.More); got.String() != want {
			t.Errorf("%+v gave\n%s, want\n%s", q, &got, want)
		}
	}
}

func TestFinishedJobsAreUnknownWithoutACompletionLog(t *testing.T) {
	conf := filepath.Join(t.TempDir(), "slurm.conf")
	if err := os.WriteFile(conf, []byte("JobCompLoc=/x\njobcomptype=jobcomp/none\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Finished(conf, wire.JobsQuery{Limit: 1}); err == nil || !strings.Contains(err.Error(), "slurm.extraConf") {
		t.Errorf("got %v", err)
	}
}
