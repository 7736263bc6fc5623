//go:build linux

package check

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestWhatAJobsProgramsSayBecomesItsVerdict(t *testing.T) {
	const (
		gpu    = "echo 'GPU 0: H200 (UUID: GPU-1)'"
		footer = "; echo '# Avg bus bandwidth : 1'"
	)
	row := func(bus, wrong string) string {
		return "echo ' 8000000000 1 float none -1" + strings.Repeat(" 25000 320.00 "+bus+" "+wrong, 2) + "'" + footer
	}
	for _, c := range []struct {
		// A program with no text is absent. With srun, the job is an all-gather.
		smi, dcgmi, srun string
		verdict          wire.Verdict
		says             string
	}{
		{gpu, "echo '| software | Pass |'", "", wire.VerdictPassed, ""},
		{gpu, "echo '| memory | Fail |'; exit 226", "", wire.VerdictFailed, "memory Fail"},
		{gpu, "echo 'Unable to connect to host engine'; exit 255", "", wire.VerdictUntestable, "host engine"},
		{gpu, "true", "", wire.VerdictUntestable, "a result from dcgmi"},
		{gpu, "", "", wire.VerdictUntestable, "install datacenter-gpu-manager-4"},
		{"echo 'Unknown Error'", "", "", wire.VerdictFailed, "0 of its 1 GPUs answer; Unknown Error"},
		{"", "", "", wire.VerdictUntestable, "NVIDIA's driver"},
		{"", "", row("300.00", "0"), wire.VerdictPassed, ""},
		{"", "", row("119.00", "0"), wire.VerdictSlow, ""},
		{"", "", row("0.00", "0"), wire.VerdictUntestable, "MPI=1"},
		{"", "", row("300.00", "2") + "; exit 1", wire.VerdictFailed, "4 values arrived corrupted"},
		{"", "", "echo 'a:1:1 [0] NCCL WARN NET/IB: link down'; exit 3", wire.VerdictFailed, "link down"},
		{"", "", "echo 'x: error while loading shared libraries: libnccl.so.2'; exit 127", wire.VerdictUntestable, "libnccl.so.2"},
	} {
		dir := t.TempDir()
		// Only these are on the PATH, so that no test reaches a real GPU or Slurm.
		for _, tool := range []string{"grep", "head", "tail", "tr", "sed", "base64"} {
			path, _ := exec.LookPath(tool)
			if err := os.Symlink(path, filepath.Join(dir, tool)); err != nil {
				t.Fatal(err)
			}
		}
		for name, text := range map[string]string{"nvidia-smi": c.smi, "dcgmi": c.dcgmi, "srun": c.srun, "scontrol": `printf %s "$3"`} {
			if text == "" {
				continue
			}
			if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+text+"\n"), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		job, args := &test{Nodes: []string{"a"}}, []string{"job.sh", "diagnose", "1", "1", "false"}
		if c.srun != "" {
			job.Nodes, args = []string{"a", "b"}, []string{"job.sh", "gather", "1", "none"}
		}
		cmd := exec.Command("bash", args...)
		cmd.Env, job.listed = []string{"PATH=" + dir}, listed{state: "COMPLETED"}
		comment, err := cmd.Output()
		if err != nil {
			job.listed.state = "FAILED"
		}
		encoded, spoken := strings.CutPrefix(string(comment), "Comment=gist:")
		gist, err := base64.RawStdEncoding.DecodeString(encoded)
		job.listed.gist, job.listed.spoken = string(gist), spoken && err == nil
		if job.judge(120, false); job.Verdict != c.verdict || !strings.Contains(job.Reason, c.says) {
			t.Errorf("%+v gives %s: %s", c, job.Verdict, job.Reason)
		}
	}
}
