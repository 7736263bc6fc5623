package recipe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// standIn answers for the programs of a node, and notes each call that changes something.
const standIn = `#!/bin/bash
case "${0##*/} $*" in
"scontrol show hostnames "*) tr , '\n' <<<"$3" ;;
"scontrol "*) for node in ${5//,/ }; do echo "NodeName=$node NodeAddr=at-$node NodeHostName=$node"; done ;;
"squeue "*) echo RUNNING ;;
"docker images "*) echo tcpxo ;;
"docker inspect "*) cat "$DIR/running" ;;
"docker logs "*) echo "Buffer manager initialization complete" ;;
"docker run "*) echo true >"$DIR/running" && echo run >>"$DIR/calls" ;;
"docker stop "*) rm "$DIR/running" && echo stop >>"$DIR/calls" ;;
"systemctl "*) echo "$1" >>"$DIR/calls" ;;
esac
`

func TestHooksServeOnlyJobsOfSeveralNodes(t *testing.T) {
	type event struct{ part, job, nodes, calls string }
	for name, events := range map[string][]event{
		"rxdm": {
			{"prolog", "1", "a", ""}, {"prolog", "2", "a,b", "run"}, {"prolog", "3", "a,c", ""},
			{"epilog", "1", "a", ""}, {"epilog", "2", "a,b", ""}, {"epilog", "3", "a,c", "stop"},
		},
		"imex": {
			{"prolog", "1", "a", ""}, {"prolog", "2", "a,b", "stop start"}, {"prolog", "3", "a,c", ""},
			{"epilog", "1", "a", ""}, {"epilog", "3", "a,c", ""}, {"epilog", "2", "a,b", "stop"},
		},
	} {
		dir := t.TempDir()
		text, err := files.ReadFile("hooks/" + name + ".sh")
		if err != nil {
			t.Fatal(err)
		}
		hook := strings.NewReplacer("/etc/nvidia-imex", dir, "/run/muster-hooks", dir, "/sys/bus/pci", dir).Replace(string(text))
		for path, text := range map[string]string{
			"prolog.d/hook": hook, "epilog.d/hook": hook, "config.cfg": "SERVER_PORT=50000\n",
			"bin/scontrol": standIn, "bin/squeue": standIn, "bin/docker": standIn, "bin/systemctl": standIn,
		} {
			if err = os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700); err == nil {
				err = os.WriteFile(filepath.Join(dir, path), []byte(text), 0o700)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		read := func(file string) string {
			text, _ := os.ReadFile(filepath.Join(dir, file))
			return strings.Join(strings.Fields(string(text)), " ")
		}
		for _, e := range events {
			cmd := exec.CommandContext(t.Context(), filepath.Join(dir, e.part+".d/hook"))
			cmd.Env = []string{"PATH=" + dir + "/bin:/usr/bin:/bin", "DIR=" + dir, "SLURM_JOB_ID=" + e.job, "SLURM_JOB_NODELIST=" + e.nodes}
			if out, err := cmd.CombinedOutput(); err != nil || read("calls") != e.calls {
				t.Fatalf("%s %+v: %v, with the calls %q: %s", name, e, err, read("calls"), out)
			}
			_ = os.Remove(filepath.Join(dir, "calls"))
		}
		if got := read("nodes_config.cfg") + " " + read("config.cfg"); name == "imex" && got != "at-a at-b SERVER_PORT=1101" {
			t.Errorf("IMEX was set up with %q", got)
		}
	}
}
