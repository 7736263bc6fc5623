//go:build linux

package check

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// A queue runs jobs.
type queue interface {
	// list returns muster's jobs by name, those that have lately ended included.
	list(ctx context.Context) (map[string]listed, error)
	submit(ctx context.Context, job submission) error
	cancel(ctx context.Context, ids []string) error
	// preempts reports whether a job of muster's could push another aside.
	preempts(ctx context.Context) (bool, error)
}

// A listed job is one that the queue knows.
type listed struct {
	id, state, reason string
	// gist is what the job's script has said, if it has spoken.
	gist   string
	spoken bool
}

func (l listed) ended() bool {
	return slices.Contains([]string{"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}, l.state)
}

type submission struct {
	name, partition string
	nodes           []string
	gpus, minutes   int
	// patience is how long it may wait to start.
	patience time.Duration
	args     []string
}

//go:embed job.sh
var script []byte

// slurm implements queue. Its jobs are root's, the one user that is on every
// machine, in every partition's groups and, with accounting, has an association.
type slurm struct{ dir, conf string }

// run gives a command none of the agent's environment, which a job would inherit.
func (s slurm) run(ctx context.Context, argv ...string) (string, error) {
	out, err := host.Run(ctx, 30*time.Second, append([]string{"env", "-i", "PATH=" + os.Getenv("PATH"), "HOME=/root", "LC_ALL=C", "SLURM_CONF=" + s.conf}, argv...)...)
	if err != nil {
		return "", fmt.Errorf("%s%s", argv[0], strings.TrimPrefix(err.Error(), "env"))
	}
	return out, nil
}

func (s slurm) list(ctx context.Context) (map[string]listed, error) {
	out, err := s.run(ctx, "squeue", "--noheader", "--all", "--states=all", "--user=root", "--format=%j|%i|%T|%r|%k")
	jobs := map[string]listed{}
	for line := range strings.Lines(out) {
		if fields := strings.Split(strings.TrimSpace(line), "|"); len(fields) == 5 && strings.HasPrefix(line, jobPrefix) {
			encoded, spoken := strings.CutPrefix(fields[4], "gist:")
			gist, err := base64.RawStdEncoding.DecodeString(encoded)
			job := listed{id: fields[1], state: fields[2], reason: fields[3], gist: strings.ToValidUTF8(string(gist), ""), spoken: spoken && err == nil}
			// A submission whose reply was lost may have been repeated.
			if other, twice := jobs[fields[0]]; !twice || other.ended() {
				jobs[fields[0]] = job
			}
		}
	}
	return jobs, err
}

func (s slurm) submit(ctx context.Context, job submission) error {
	path := filepath.Join(s.dir, "job.sh")
	if err := host.Write(path, script, 0o600); err != nil {
		return err
	}
	_, err := s.run(ctx, append([]string{
		"sbatch", "--job-name=" + job.name, "--partition=" + job.partition, "--nodelist=" + strings.Join(job.nodes, ","),
		fmt.Sprint("--nodes=", len(job.nodes)), fmt.Sprint("--gres=gpu:", job.gpus), "--exclusive", "--mem=0",
		// Root's fair share would otherwise put it first.
		"--nice=1000000000",
		fmt.Sprint("--time=", job.minutes),
		// Slurm drops the job by itself if the agent is not there to.
		fmt.Sprintf("--deadline=now+%dminutes", int(job.patience.Minutes())+job.minutes+2),
		"--no-requeue", "--chdir=/", "--output=/dev/null", path,
	}, job.args...)...)
	return err
}

func (s slurm) cancel(ctx context.Context, ids []string) error {
	for some := range slices.Chunk(ids, 500) {
		if _, err := s.run(ctx, append([]string{"scancel", "--quiet"}, some...)...); err != nil {
			return err
		}
	}
	return nil
}

var preemptType = regexp.MustCompile(`(?m)^PreemptType\s*= *preempt/(\w+)`)

func (s slurm) preempts(ctx context.Context) (bool, error) {
	config, err := s.run(ctx, "scontrol", "show", "config")
	match := preemptType.FindStringSubmatch(config)
	if match == nil || match[1] != "qos" {
		return match != nil && match[1] != "none", err
	}
	// While the database is away, it is taken that they could.
	victims, err := s.run(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "qos", "normal", "format=preempt")
	return err != nil || strings.TrimSpace(victims) != "", nil
}
