package openssh

import (
	"os/exec"
	"strings"
	"testing"
)

func TestArgumentsReachARemoteShellAsData(t *testing.T) {
	args := []string{"", "it's", "$(echo run) `echo run`; exit 9", "a\nb", `\'"`, "*", "-n"}
	line := Command{Script: `printf '%s\0' "$@"`, Args: args}.line(true)
	if out, err := exec.Command("sh", "-c", line).Output(); err != nil || string(out) != strings.Join(args, "\x00")+"\x00" {
		t.Errorf("%s printed %q, %v", line, out, err)
	}
}
