//go:build linux

package node

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/host"
)

func TestAFailedHookStopsAPrologAndNotAnEpilog(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's")
	for name, text := range map[string]string{"team": "echo team", "d/1": "echo one; exit 3", "d/2": "echo two"} {
		if err := host.Write(filepath.Join(dir, name), []byte(noOp+text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{"prolog": "one\n/d/1 failed\n", "epilog": "team\none\n/d/1 failed\ntwo\n"} {
		cmd := exec.Command("sh", "-c", withHooks(name, dir+"/team", dir+"/d"))
		output, err := cmd.Output()
		if got := strings.ReplaceAll(string(output), dir, ""); got != want || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("the %s printed %q, and ended with %v", name, got, err)
		}
	}
}
