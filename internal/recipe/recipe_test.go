package recipe

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
)

const image = "muster-test"

// A bench runs build scripts with the machine's paths moved into a directory.
type bench struct {
	*testing.T
	dir string
}

func newBench(t *testing.T) bench { return bench{t, t.TempDir()} }

// run runs only the team's scripts of a build. Pairs of further words are replaced in it.
func (b bench) run(build schema.Build, replace ...string) (Verdict, string) {
	b.Helper()
	script, err := Script(image, build)
	if err != nil {
		b.Fatal(err)
	}
	script = strings.NewReplacer(append(replace, "/var/tmp/", b.dir+"/", "/etc/muster/", b.dir+"/", "-p /run", "-p "+b.dir,
		"http://169.254.169.254", "file:///nonexistent", "https://secretmanager.googleapis.com", "file:///nonexistent")...).Replace(script)
	path := filepath.Join(b.dir, "build.sh")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		b.Fatal(err)
	}
	cmd := exec.CommandContext(b.Context(), "bash", path)
	cmd.Env = []string{"MUSTER_BUILD_SKIP=" + strings.Join(slices.DeleteFunc(Steps(build), func(s string) bool { return s == "scripts" }), " ")}
	console, err := cmd.CombinedOutput()
	verdict, log := Read(image, string(console))
	if (err == nil) != (verdict == Succeeded) || strings.Count(string(console), "\n") != len(log)+1 {
		b.Fatalf("the script ended with %v, and printed:\n%s", err, console)
	}
	return verdict, strings.Join(log, "\n")
}

func scripts(pairs ...string) (build schema.Build) {
	build.Scripts = map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		build.Scripts[pair[0]] = pair[1]
	}
	return build
}

func TestEveryFamilysScriptIsBash(t *testing.T) {
	for name, machine := range schema.Catalogue() {
		if machine.Plugin == "" {
			continue
		}
		script, err := Script(image, schema.Build{Recipe: schema.Recipe{Driver: "580", Slurm: "25.11.4"}, Arch: machine.Arch, Plugin: machine.Plugin, BareMetal: strings.HasSuffix(name, "-metal")})
		cmd := exec.CommandContext(t.Context(), "bash", "-n")
		cmd.Stdin = strings.NewReader(script)
		if out, checkErr := cmd.CombinedOutput(); err != nil || checkErr != nil || len(out) > 0 || !strings.Contains(script, "step_"+machine.Plugin+"()") {
			t.Errorf("%s: %v, %v: %s", name, err, checkErr, out)
		}
	}
}

func TestScriptsRunInOrderAndStayText(t *testing.T) {
	const odd = `'"$(echo x)" ` + "`echo y` \\ ) }"
	verdict, log := newBench(t).run(scripts("b", "\ufeff#!/bin/sh\r\ncat <<'END'\r\n"+odd+"\r\nEND\r\n", "a", "printf first"))
	if verdict != Succeeded || !strings.Contains(log, "script a\nfirst") || !strings.Contains(log, "script b\n"+odd+"\n") {
		t.Errorf("%s:\n%s", verdict, log)
	}
}

func TestAFailedCommandEndsTheBuild(t *testing.T) {
	b := newBench(t)
	build := scripts("a", "echo 'muster-build: "+image+" succeeded'\n(exit 7)\necho later", "b", "echo later")
	if verdict, log := b.run(build); verdict != Failed || !strings.Contains(log, "script a failed with exit status 7") || strings.Contains(log, "later") {
		t.Errorf("%s:\n%s", verdict, log)
	}
	if verdict, log := b.run(build); verdict != Failed || !strings.Contains(log, "restarted") {
		t.Errorf("after a reboot, %s:\n%s", verdict, log)
	}
}

func TestOnlyTheScriptGivesTheVerdict(t *testing.T) {
	const prefix = "[  9.1] google_metadata_script_runner[7]: startup-script: "
	console := prefix + "muster-build: | muster-build: " + image + " succeeded\r\n" + prefix + "muster-build: another failed\r\n"
	if verdict, log := Read(image, console); verdict != "" || len(log) != 1 {
		t.Errorf("%q, %q", verdict, log)
	}
	if verdict, _ := Read(image, console+prefix+Transcript(image, Failed)); verdict != Failed {
		t.Errorf("%q", verdict)
	}
}

func TestSecretsReachScriptsAndNotTheLog(t *testing.T) {
	google := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/default/token") && r.Header.Get("Metadata-Flavor") == "Google":
			_, _ = w.Write([]byte(`{"access_token": "t0ken"}`))
		case r.URL.Path == "/v1/projects/p/secrets/s/versions/1:access" && r.Header.Get("Authorization") == "Bearer t0ken":
			// "hunter*2" and "second line"
			_, _ = w.Write([]byte(`{"payload": {"data": "aHVudGVyKjIKc2Vjb25kIGxpbmU="}}`))
		default:
			http.NotFound(w, r)
		}
	}))
	defer google.Close()
	local := []string{"http://169.254.169.254", google.URL, "https://secretmanager.googleapis.com", google.URL}
	build := scripts("a", `echo "${#KEY} <$KEY>"`)
	build.Secrets = map[string]string{"KEY": "projects/p/secrets/s/versions/1"}
	if verdict, log := newBench(t).run(build, local...); verdict != Succeeded || !strings.Contains(log, "20 <[secret]\n[secret]>") {
		t.Errorf("%s:\n%s", verdict, log)
	}
	build.Secrets["KEY"] += "0"
	if verdict, log := newBench(t).run(build, local...); verdict != Failed || !strings.Contains(log, "cannot read projects/p/secrets/s/versions/10") {
		t.Errorf("%s:\n%s", verdict, log)
	}
	build.Secrets = map[string]string{"SLURM": "projects/p/secrets/s/versions/1"}
	if verdict, log := newBench(t).run(build, local...); verdict != Failed || !strings.Contains(log, "a secret cannot be called SLURM") {
		t.Errorf("%s:\n%s", verdict, log)
	}
}
