package edit

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestDeletingLosesNothingUnasked(t *testing.T) {
	for name, c := range map[string]struct {
		phase                    plan.Phase
		committed, later         files
		noGit, discard, refusing bool
		want                     string
	}{
		"terminated, uncommitted": {committed: files{"clusters/lab/notes/README.md": "Notes.", "clusters/lab/empty.md": "", "clusters/lab/link.md": "-> ../fleet.cue"}},
		"running":                 {phase: plan.PhaseRunning, refusing: true, want: "run muster terminate lab first"},
		"unknown":                 {phase: plan.PhaseUnknown, refusing: true, want: "may be running"},
		"an untracked file":       {later: files{"clusters/lab/README.md": "Mine."}, refusing: true, want: "clusters/lab/README.md"},
		"an ignored file":         {committed: files{".gitignore": "*.md\n"}, later: files{"clusters/lab/x.md": "Mine."}, refusing: true, want: "--discard"},
		"an edited comment":       {later: files{labFile: plainPool + "// Mine.\n"}, refusing: true, want: labFile},
		"no repository":           {noGit: true, refusing: true, want: "--discard"},
		"told":                    {later: files{"clusters/lab/README.md": "Mine."}, discard: true},
		"another links to it": {committed: files{"clusters/lab/more.cue": "", "clusters/other/more.cue": "-> ../lab/more.cue"},
			refusing: true, want: "clusters/other/more.cue:1: this leads through a link"},
		"the fleet names it": {committed: files{sharedFile: "fleet: limits: clusters: lab: monthlyBudget: 99999\n"}, want: "fleet.limits.clusters.lab (" + sharedFile + ":2)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			given := files{labFile: plainPool, otherFile: plainPool}
			maps.Copy(given, c.committed)
			dir := newRepo(t, given)
			for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "Start"}} {
				if !c.noGit {
					_, err := checkout{dir: dir}.git(t.Context(), args...)
					must(t, err)
				}
			}
			populate(t, dir, c.later)
			_, err := Write(t.Context(), dir, Terminate("lab", true))
			must(t, err)

			want := contents(t, filepath.Join(dir, "clusters"))
			maps.DeleteFunc(want, func(name, _ string) bool { return !c.refusing && strings.HasPrefix(name, "lab/") })
			status := plan.ClusterStatus{Name: "lab", Phase: c.phase}
			if c.phase == "" {
				status.Phase = plan.PhaseTerminated
			}
			result, err := Write(t.Context(), dir, Delete(status, c.discard))
			must(t, err)
			if got := fmt.Sprint(report(result), result.Notes); result.Refused() != c.refusing || !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if diff := cmp.Diff(want, contents(t, filepath.Join(dir, "clusters"))); diff != "" {
				t.Errorf("files (-want +got):\n%s", diff)
			}
			if _, err := os.Stat(filepath.Join(dir, "clusters/lab")); (err == nil) != c.refusing {
				t.Errorf("the directory: %v", err)
			}
		})
	}
}

func TestNothingIsWrittenWithoutConsent(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool})
	want, no := contents(t, dir), errors.New("no")
	req := Terminate("lab", false)
	req.Confirm = func(Result) error { return no }
	if _, err := Write(t.Context(), dir, req); !errors.Is(err, no) || !maps.Equal(want, contents(t, dir)) {
		t.Errorf("got %v and %v", err, contents(t, dir))
	}
}
