//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// scripted runs lifecycle scripts below a directory, which they know as $DIR.
type scripted struct {
	*testing.T
	*lifecycle
}

func newScripted(t *testing.T) scripted {
	s := scripted{t, newLifecycle()}
	s.process.Root = t.TempDir()
	return s
}

func (s scripted) step(text string, prepared bool) error {
	return s.converge(s.Context(), text, prepared, []string{"DIR=" + s.process.Root})
}

// reaches converges until the outcome ends with want.
func (s scripted) reaches(text, want string) {
	s.Helper()
	err := host.Await(s.Context(), time.Minute, func() error {
		if got := fmt.Sprint(s.step(text, true)); !strings.HasSuffix(got, want) {
			return errors.New(got)
		}
		return nil
	})
	if err != nil {
		s.Fatalf("got %q, want %q", err, want)
	}
}

func TestLifecycleScriptRunsOncePerText(t *testing.T) {
	const text = "\ufeffwords=(a b)\r\necho ${words[1]} >>$DIR/runs\r\n"
	s := newScripted(t)
	if err := s.step(text, false); err == nil || !strings.Contains(err.Error(), "waits for users and mounts") {
		t.Errorf("got %v", err)
	}
	for _, text := range []string{text, text, " \n", text} {
		s.reaches(text, "<nil>")
	}
	if runs, _ := os.ReadFile(s.process.Root + "/runs"); string(runs) != "b\nb\n" {
		t.Errorf("it wrote %q", runs)
	}
}

func TestLifecycleScriptIsRetried(t *testing.T) {
	const text = "#!/bin/sh\n[ -e $DIR/tried ] && exit\ntouch $DIR/tried; echo one; echo two >&2; exit 3"
	s := newScripted(t)
	s.retry = time.Hour
	s.reaches("echo earlier", "<nil>")
	s.reaches(text, "failed with exit status 3: one; two")
	if _, broken := errors.AsType[scriptFailure](s.step(text, true)); !broken {
		t.Error("the failure did not stand")
	}
	s.retry = 0
	s.reaches(text, "<nil>")
}

func TestLifecycleScriptThatHangsIsStopped(t *testing.T) {
	const text = "touch $DIR/began; sleep 600"
	s := newScripted(t)
	s.grace = 0
	s.reaches(text, "running the lifecycle script")
	if err := host.Await(t.Context(), time.Minute, func() error { return os.Remove(s.process.Root + "/began") }); err != nil {
		t.Fatal(err)
	}
	s.reaches("true", "<nil>")
	s.limit = 50 * time.Millisecond
	s.reaches(text, "was stopped after 50ms, and printed nothing")
}

func TestAnIndentedInterpreterLineCounts(t *testing.T) {
	if got := executable("\r\n  #!/usr/bin/python3\r\npass"); got != "#!/usr/bin/python3\npass" {
		t.Errorf("got %q", got)
	}
}

func TestWrapperKeepsAFailuresOutput(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's here")
	script, failure := dir+"/script", dir+"/failure"
	try := func(text string, forgive bool) (status int, record string) {
		if err := host.Write(script, []byte(executable(text)), 0o700); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("/bin/sh", "-c", wrapper(script, failure, dir, forgive))
		cmd.Env = []string{"SLURM_JOB_ID=12"}
		_ = cmd.Run()
		kept, _ := os.ReadFile(failure)
		return cmd.ProcessState.ExitCode(), string(kept)
	}
	status, record := try("seq 100000\r\necho bad >&2\r\nexit 9\r\n", false)
	got := describeFailure("controller-prolog", record).Error()
	if status != 9 || !strings.HasPrefix(got, "the controller prolog of job 12 failed with exit status 9: 99992;") || !strings.HasSuffix(got, "100000; bad") {
		t.Errorf("got %d, %q", status, got)
	}
	if status, kept := try("true", false); status != 0 || kept != record {
		t.Errorf("another job's success gave %d, and left %q", status, kept)
	}
	try("true", true)
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("%v are left", left)
	}
}

func TestLoggingOutSparesJobs(t *testing.T) {
	all := map[int]host.Process{}
	for _, p := range []host.Process{
		{ID: 1, Name: "init"}, {ID: 2, Parent: 1, Name: "sshd-session"}, {ID: 3, Parent: 1, Name: "slurmstepd"},
		{ID: 10, Parent: 2, UID: 7, Name: "bash"}, {ID: 11, Parent: 1, UID: 7, Name: "tmux"}, {ID: 12, Parent: 2, UID: 8, Name: "bash"},
		{ID: 20, Parent: 3, UID: 7, Name: "bash"}, {ID: 21, Parent: 20, UID: 7, Name: "python"}, {ID: 22, Parent: 1, UID: 7, Name: "ray"},
	} {
		all[p.ID] = p
	}
	ends := func(want ...int) {
		t.Helper()
		var got []int
		for _, p := range sessionProcesses(all, map[int]string{7: "bob"}, func(pid int) bool { return pid == 22 || pid == 10 }) {
			got = append(got, p.ID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	ends(10, 11)
	delete(all, 3)
	ends(10, 11, 20, 21, 22)
}

func TestMountsBelowAChangingOneComeOffFirst(t *testing.T) {
	have := map[string]string{"/data": "a", "/data/sets": "b", "/data2": "c", "/new/below": "d", "/old": "e"}
	want := map[string]string{"/data": "z", "/data/sets": "b", "/data2": "c", "/new/below": "d", "/new": "f"}
	if got := stale(have, want); !slices.Equal(got, []string{"/old", "/new/below", "/data/sets", "/data"}) {
		t.Errorf("got %v", got)
	}
}
