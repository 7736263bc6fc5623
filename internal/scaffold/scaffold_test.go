package scaffold

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task())
	dir, err := os.MkdirTemp("", "muster-cue-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	cueProgram = filepath.Join(dir, "cue")
	m.Run()
}

var cueProgram string

// Unlike go tool, go build shares what make has compiled.
var buildCUE = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-ldflags=-s -w", "-o", cueProgram, "cuelang.org/go/cmd/cue").CombinedOutput()
})

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"

func initRepo(t *testing.T, dir string, o Options, want ...string) {
	t.Helper()
	written, err := Init(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, written); diff != "" {
		t.Errorf("files written: %s", diff)
	}
}

func starterRepo(t *testing.T, dir string, o Options) {
	t.Helper()
	initRepo(t, dir, o, ".gitignore", "clusters/fleet.cue", "clusters/lab/cluster.cue", bindingFile, copyFile, moduleFile)
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	name = filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func text(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := fs.ReadFile(os.DirFS(dir), name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// onlyCluster loads a repo that must have one cluster and no findings.
func onlyCluster(t *testing.T, dir string) schema.Cluster {
	t.Helper()
	repo, err := gitrepo.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := repo.Read("")
	if err != nil {
		t.Fatal(err)
	}
	config, err := load.Files(t.Context(), snapshot.Files)
	if err != nil {
		t.Fatal(err)
	}
	if len(config.Fleet.Clusters) != 1 || len(config.Findings) > 0 || len(config.Sources["lab"].Findings) > 0 {
		t.Fatalf("got %+v", config)
	}
	return config.Fleet.Clusters[0]
}

// cue runs the real cue command in dir, with no registry.
func cue(t *testing.T, dir string, args ...string) (string, error) {
	t.Helper()
	if out, err := buildCUE(); err != nil {
		t.Fatalf("build the cue command: %v\n%s", err, out)
	}
	cmd := exec.Command(cueProgram, args...)
	cmd.Dir, cmd.Env = dir, []string{"CUE_REGISTRY=none", "HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestStarterValidatesWithMusterAndWithCUE(t *testing.T) {
	for name, o := range map[string]Options{
		"defaults": {},
		"no key":   {User: "ada"},
		"awkward":  {Fleet: "research", Project: "acme-ml", Zone: "us-east4-a", User: "ada.l-b", UID: 3000, SSHKey: publicKey + ` "\(x)"` + "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new")
			starterRepo(t, dir, o)
			c := onlyCluster(t, dir)
			if name == "awkward" && (c.Fleet != o.Fleet || c.GCP.Project != o.Project || c.GCP.Zone != o.Zone ||
				c.Users[o.User].UID != o.UID || c.Users[o.User].SSHKeys["first"] != strings.TrimSpace(o.SSHKey)) {
				t.Errorf("got %+v", c)
			}
			for _, command := range []string{"vet ./clusters/...", "fmt --diff --files clusters cue.mod/gen"} {
				if out, err := cue(t, dir, strings.Fields(command)...); err != nil {
					t.Errorf("cue %s: %v\n%s", command, err, out)
				}
			}
			initRepo(t, dir, o)
		})
	}
}

func TestCUECatchesMistakes(t *testing.T) {
	dir := t.TempDir()
	starterRepo(t, dir, Options{})
	for mistake, want := range map[string]string{
		"cluster: pools: gpu: maxSise: 4":           "maxSise: field not allowed",
		"cluster: pools: Big: {}":                   "Big: field not allowed",
		`cluster: pools: gpu: capacity: model: "x"`: "capacity.model",
		`fleet: stor: "x"`:                          "stor: field not allowed",
	} {
		write(t, dir, "clusters/lab/more.cue", "package clusters\n"+mistake)
		if out, err := cue(t, dir, "vet", "./clusters/..."); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s gives %v:\n%s", mistake, err, out)
		}
	}
}

func TestExistingRepoGetsOnlyTheSchema(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "lib/lib.cue", "package lib\npool: {machineType: \"g2-standard-4\", size: 1}\n")
	write(t, dir, "clusters/lab/lab.cue", `package clusters
import "acme.example/infra/lib"
cluster: {gcp: {project: "acme-ml", zone: "us-central1-a"}, pools: gpu: lib.pool}`)
	before := onlyCluster(t, dir)
	initRepo(t, dir, Options{Cluster: "other"}, bindingFile, copyFile, moduleFile)
	if out, err := cue(t, dir, "vet", "./clusters/..."); err != nil {
		t.Errorf("cue vet: %v\n%s", err, out)
	}

	write(t, dir, copyFile, generated+"package schema\n#Cluster: {stale!: true}\n")
	if diff := cmp.Diff(before, onlyCluster(t, dir)); diff != "" {
		t.Error(diff)
	}
	initRepo(t, dir, Options{}, copyFile)
}

func TestTheModuleSuitsAnOlderCUEAndStillComparesStructs(t *testing.T) {
	dir := t.TempDir()
	starterRepo(t, dir, Options{})
	// This is the oldest cue command that the docs promise.
	if got := text(t, dir, moduleFile); !strings.Contains(got, `version: "v0.15.0"`) {
		t.Errorf("the module file is:\n%s", got)
	}
	write(t, dir, "clusters/lab/more.cue", "package clusters\nif ({a: 1} == {a: 1}) {cluster: pools: gpu: maxSize: 9}\n")
	if got := onlyCluster(t, dir).Pools["gpu"].MaxSize; got != 9 {
		t.Errorf("maxSize is %d", got)
	}
}

func TestTeamsFilesAreKept(t *testing.T) {
	dir := t.TempDir()
	const own = "package clusters\n_ours: 1\n"
	write(t, dir, bindingFile, own)
	write(t, dir, ".gitignore", "*.log")
	initRepo(t, dir, Options{}, ".gitignore", "clusters/fleet.cue", "clusters/lab/cluster.cue", copyFile, moduleFile)
	if got := text(t, dir, bindingFile) + text(t, dir, ".gitignore"); got != own+"*.log\n.muster/\n" {
		t.Errorf("got %q", got)
	}
	if _, err := Init(filepath.Join(dir, "clusters/lab"), Options{}); err == nil {
		t.Error("a repo was started inside a cluster's directory")
	}
}

func TestBadOptionsWriteNothing(t *testing.T) {
	for _, o := range []Options{
		{Cluster: "../up"}, {Fleet: "My Fleet"}, {Zone: "us-central1"}, {Project: `x" | "y`},
		{User: "root"}, {User: "_hidden\n"}, {User: "ada", UID: 5}, {SSHKey: "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret"},
	} {
		dir := t.TempDir()
		_, err := Init(dir, o)
		if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gives %v and leaves %v", o, err, left)
		}
	}
}

func TestAPrivateKeyIsAnsweredWithItsPubFile(t *testing.T) {
	_, err := Init(t.TempDir(), Options{SSHKey: "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret"})
	if err == nil || !strings.Contains(err.Error(), "pass the .pub file") || strings.Contains(err.Error(), "exposed") {
		t.Errorf("init: %v", err)
	}
}
