package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
)

// TestScripts checks what a user sees. Each script has an instant, hollow
// sandbox. UPDATE_GOLDEN=1 rewrites the expected output.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true, UpdateScripts: os.Getenv("UPDATE_GOLDEN") != "",
		Setup: func(env *testscript.Env) error {
			w := hollowWorld(env.T().(testing.TB), "--instant")
			env.Vars = append(env.Vars, w.env...)
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "until": untilPrinted, "hollow": playHollow},
	})
}

// exits runs a command, as in "exits 3 muster validate", and checks its status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if ended, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		status = ended.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", status, args[0])
	}
}

// untilPrinted repeats a command, as in "until 'idle' muster nodes", until its
// output matches a pattern.
func untilPrinted(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...) // A failure may be what is waited for, or out.
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", args[0])
}

// playHollow acts on the simulated scheduler of cluster lab. It takes "submit
// USER NODE...", "finish ID", and "unreadable REASON", which an empty reason ends.
func playHollow(ts *testscript.TestScript, _ bool, args []string) {
	ctx, lab := context.Background(), hollow.NewClient(ts.Getenv("MUSTER_SANDBOX"), "lab")
	switch args[0] {
	case "submit":
		_, err := lab.Submit(ctx, simulated.Submission{Name: "train", User: args[1], On: args[2:]})
		ts.Check(err)
	case "finish":
		ts.Check(lab.Finish(ctx, args[1]))
	case "unreadable":
		ts.Check(lab.SetFaults(ctx, simulated.Faults{Unreadable: args[1]}))
	default:
		ts.Fatalf("hollow machines cannot %s", args[0])
	}
}
