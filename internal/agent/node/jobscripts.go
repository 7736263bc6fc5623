//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// scriptsDir holds what slurm.conf names. The team's own text is in textDir.
	scriptsDir = host.ConfDir + "/scripts"
	textDir    = scriptsDir + "/text"
	// failuresDir holds the latest failure of each prolog and epilog: a line
	// with the exit status and the job, and then the end of the output.
	failuresDir = host.RunDir + "/failures"

	noOp = "#!/bin/sh\n"
	// outputLines is how much of a failed script's output is reported.
	outputLines = 10
)

// executable returns a script as the kernel can run it.
func executable(text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if trimmed := strings.TrimLeft(text, " \t\n"); strings.HasPrefix(trimmed, "#!") {
		return trimmed
	}
	return "#!/bin/bash\n" + text
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// keepFailure is the body of a wrapper. The output goes to a file, since a pipe
// would be held open by any daemon that the script starts. A script whose
// output cannot be kept still runs.
const keepFailure = `output=$(mktemp "$scratch/.output.XXXXXX") || exec "$script" "$@"
"$script" "$@" >"$output" 2>&1
status=$?
if [ "$status" -ne 0 ]; then
	draft=$(mktemp "${failure%/*}/.draft.XXXXXX") &&
		{ echo "$status $SLURM_JOB_ID"; tail -c 4096 "$output"; } >"$draft" && mv -f "$draft" "$failure"
elif [ -n "$forgive" ]; then
	rm -f "$failure"
fi
rm -f "$output"
exit "$status"
`

// wrapper returns a program that runs a script and records its failure. With
// forgive, a success removes the record.
func wrapper(script, failure, scratch string, forgive bool) string {
	flag := ""
	if forgive {
		flag = "yes"
	}
	// Slurm gives these scripts no PATH.
	return fmt.Sprintf("%s%sexport PATH=%s\nscript=%s failure=%s scratch=%s forgive=%s\n%s",
		noOp, host.Banner, quote(os.Getenv("PATH")), quote(script), quote(failure), quote(scratch), flag, keepFailure)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// withHooks returns a program that runs a script inside the image's hooks. A
// prolog stops at its first failure. An epilog goes on, since each part cleans
// up after its own prolog.
func withHooks(name, script, hooks string) string {
	programs, failed := quote(hooks)+"/* "+quote(script), "break"
	if name == "epilog" {
		programs, failed = quote(script)+" "+quote(hooks)+"/*", "continue"
	}
	return fmt.Sprintf(`%sstatus=0
for program in %s; do
	[ -f "$program" ] && [ -x "$program" ] || continue
	"$program" "$@" && continue
	status=$?
	[ "$program" = %s ] || echo "$program failed"
	%s
done
exit "$status"
`, noOp, programs, quote(script), failed)
}

func onController(name string) bool { return strings.HasPrefix(name, "controller-") }

// writeJobScripts installs the four programs that Slurm runs around each job.
// One that cannot be replaced leaves the machine fit, since the old one is whole.
func writeJobScripts(scripts wire.Scripts) error {
	err := errors.Join(os.MkdirAll(failuresDir, 0o700), os.MkdirAll(host.LogDir, 0o755))
	missing := false
	for _, script := range []struct{ name, text string }{
		{"prolog", scripts.Prolog}, {"epilog", scripts.Epilog},
		{"controller-prolog", scripts.ControllerProlog}, {"controller-epilog", scripts.ControllerEpilog},
	} {
		if writeErr := writeJobScript(script.name, script.text); writeErr != nil {
			_, statErr := os.Stat(filepath.Join(scriptsDir, script.name))
			err, missing = errors.Join(err, writeErr), missing || statErr != nil
		}
	}
	if err != nil && !missing {
		return harmless{err}
	}
	return err
}

func writeJobScript(name, text string) error {
	path, failure := filepath.Join(textDir, name), filepath.Join(failuresDir, name)
	// The text is never removed, since a wrapper may be about to run it.
	program, outer := noOp, noOp
	if !blank(text) {
		program, outer = executable(text), wrapper(path, failure, host.LogDir, onController(name))
	}
	hooks := filepath.Join(host.ConfDir, name+".d")
	_, absent := os.Stat(hooks)
	if current, _ := os.ReadFile(path); onController(name) && string(current) != program {
		_ = os.Remove(failure) // There is usually none.
	}
	if err := host.Write(path, []byte(program), 0o700); err != nil {
		return err
	}
	if absent == nil && !onController(name) {
		if err := host.Write(path+"-with-hooks", []byte(withHooks(name, path, hooks)), 0o700); err != nil {
			return err
		}
		outer = wrapper(path+"-with-hooks", failure, host.LogDir, false)
	}
	return host.Write(filepath.Join(scriptsDir, name), []byte(outer), 0o755)
}

func failureRecords() []string {
	paths, _ := filepath.Glob(filepath.Join(failuresDir, "[a-z]*"))
	return paths
}

func jobScriptFailed() bool { return len(failureRecords()) > 0 }

// jobScriptFailures returns the failures that still matter. Slurm drains a
// worker whose prolog or epilog fails, so that failure stands until the drain is
// lifted. The controller's stands until the script succeeds or changes, or for
// ten minutes.
func (m *machine) jobScriptFailures(ctx context.Context) (failures error) {
	for _, path := range failureRecords() {
		info, statErr := os.Stat(path)
		record, readErr := os.ReadFile(path)
		if statErr != nil || readErr != nil {
			continue
		}
		name, age := filepath.Base(path), time.Since(info.ModTime())
		over := age > 10*time.Minute
		if !onController(name) {
			// Slurm needs a moment to learn of the failure.
			closed, err := m.closed(ctx)
			over = age > 10*time.Second && err == nil && !closed
		}
		if over {
			_ = os.Remove(path) // The next pass tries again.
			continue
		}
		failures = errors.Join(failures, harmless{describeFailure(name, string(record))})
	}
	return failures
}

func describeFailure(name, record string) error {
	first, output, _ := strings.Cut(record, "\n")
	status, job, _ := strings.Cut(first, " ")
	return fmt.Errorf("the %s of job %s failed with exit status %s%s", strings.ReplaceAll(name, "-", " "), job, status, quoteOutput(output))
}

func quoteOutput(output string) string {
	if tail := host.Tail(output, outputLines); tail != "" {
		return ": " + tail
	}
	return ", and printed nothing"
}

// askLimit bounds a question to the controller, which a pass waits for.
const askLimit = 5 * time.Second

// closed reports whether the controller starts no job on this worker.
func (m *machine) closed(ctx context.Context) (bool, error) {
	node, err := host.Run(ctx, askLimit, "scontrol", "show", "node", m.Name)
	for field := range strings.FieldsSeq(node) {
		if state, ok := strings.CutPrefix(field, "State="); ok {
			return strings.Contains(state, "DRAIN") || strings.HasPrefix(state, "DOWN"), nil
		}
	}
	return false, errors.Join(err, errors.New("scontrol shows no state"))
}
