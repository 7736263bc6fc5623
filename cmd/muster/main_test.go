package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task())
	m.Run()
}

func TestAnEmptyRefIsNotTheWorkingTree(t *testing.T) {
	for _, command := range []string{"apply --yes", "reconcile", "plan", "validate", "node drain lab lab-gpu-001"} {
		root := rootCommand()
		root.SetArgs(append(strings.Fields(command), "-C", filepath.Join(t.TempDir(), "none"), "--ref", ""))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "--ref is empty") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}

func TestAMistypedSubcommandIsAnError(t *testing.T) {
	for _, parent := range rootCommand().Commands() {
		if !parent.HasSubCommands() || strings.Contains(parent.Use, "CLUSTER") {
			continue
		}
		root := rootCommand()
		root.SetArgs([]string{parent.Name(), "frob", "-C", filepath.Join(t.TempDir(), "none")})
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "frob") {
			t.Errorf("%s: got %v", parent.Name(), err)
		}
	}
}

func TestAnImagesScriptCanBeHadAsJSON(t *testing.T) {
	namedSandbox(t)
	script := func(flags ...string) string {
		var out strings.Builder
		root := rootCommand()
		root.SetOut(&out)
		root.SetArgs(append([]string{"-C", "../..", "images", "script", "a3-high", "train"}, flags...))
		if err := root.ExecuteContext(t.Context()); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		return out.String()
	}
	var got imageScript
	if err := json.Unmarshal([]byte(script("--json")), &got); err != nil || got.Image == "" || got.Script != script() {
		t.Errorf("got %+v, %v", got, err)
	}
}
