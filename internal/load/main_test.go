package load

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestMain(m *testing.M) {
	isolate.Serve(Task())
	os.Exit(m.Run())
}

const (
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
	labFile   = "clusters/lab/cluster.cue"
	// minimal is a valid cluster on two lines, so that what follows is on line 3.
	minimal = "package clusters\n" +
		`cluster: {gcp: {project: "acme-ml", zone: "us-central1-a"}, pools: gpu: {machineType: "g2-standard-4", size: 2}}` + "\n"
)

type files map[string]string

func (f files) bytes() map[string][]byte {
	data := map[string][]byte{}
	for name, text := range f {
		data[name] = []byte(text)
	}
	return data
}

// load evaluates files in this process, and checks what holds of every result.
func load(t testing.TB, f files) Config {
	t.Helper()
	config := evaluate(request{Files: f.bytes()}, readShapes())
	for name, source := range config.Sources {
		loaded := slices.ContainsFunc(config.Fleet.Clusters, func(c schema.Cluster) bool { return c.Name == name })
		if loaded && plan.Denied(source.Findings) || !loaded && !plan.Denied(source.Findings) && !plan.Denied(config.Findings) {
			t.Errorf("cluster %s: loaded is %v with these findings:\n%s\nin %q", name, loaded, report(config), f)
		}
	}
	if config.Fleet.Name == "" && !plan.Denied(config.Findings) {
		t.Errorf("the fleet has no name, and nothing says why, in %q", f)
	}
	for _, finding := range allFindings(config) {
		text, ok := f[finding.File]
		if finding.File != clustersDir && (!ok || finding.Line < 1 || finding.Line > 1+strings.Count(text, "\n")+strings.Count(text, "\r")) {
			t.Errorf("not a line of the repo: %+v", finding)
		}
		if containsAny(finding.Message, "disjunction", "conjunct", "non-concrete", "incomplete value", "%!", "\n", standIns) {
			t.Errorf("not in plain words: %s", finding.Message)
		}
	}
	return config
}

func allFindings(c Config) []plan.Finding {
	findings := slices.Clone(c.Findings)
	for _, name := range sortedKeys(c.Sources) {
		findings = append(findings, c.Sources[name].Findings...)
	}
	return findings
}

func report(c Config) string {
	var text strings.Builder
	for _, f := range allFindings(c) {
		fmt.Fprintf(&text, "%s %s:%d: %s\n", f.Severity, f.File, f.Line, f.Message)
	}
	return text.String()
}

// valid loads files that must have no findings.
func valid(t testing.TB, f files) Config {
	t.Helper()
	config := load(t, f)
	if got := report(config); got != "" {
		t.Fatalf("unexpected findings:\n%s", got)
	}
	return config
}

// lab returns the minimal cluster with more CUE added.
func lab(t testing.TB, more string) schema.Cluster {
	t.Helper()
	return valid(t, files{labFile: minimal + more}).Fleet.Clusters[0]
}

// updated compares a file with what it should hold, or rewrites it when the
// variable is set to 1.
func updated(t *testing.T, variable, name string, want []byte) (old []byte, ok bool) {
	t.Helper()
	if os.Getenv(variable) == "1" {
		if err := os.WriteFile(name, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	old, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return old, string(old) == string(want)
}

// openAll reads the whole schema below s.
func openAll(s *shape) *shape {
	for _, field := range s.open().fields {
		openAll(field)
	}
	if s.element != nil {
		openAll(s.element)
	}
	return s
}
