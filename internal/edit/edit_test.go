package edit

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/policy"
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task(), policy.Task())
	// The git that is under test reads the settings of whoever runs it.
	_ = os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	_ = os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Exit(m.Run())
}

const (
	labFile    = "clusters/lab/cluster.cue"
	otherFile  = "clusters/other/cluster.cue"
	sharedFile = "clusters/shared.cue"
	header     = "package clusters\n"
	plainPool  = "cluster: pools: gpu: size: 2\n"
)

// files holds CUE without its package clause, other files, or "-> " and a link's target.
type files map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRepo(t testing.TB, given files) string {
	t.Helper()
	dir := t.TempDir()
	populate(t, dir, given)
	return dir
}

func populate(t testing.TB, dir string, given files) {
	t.Helper()
	all := files{"clusters/fleet.cue": `fleet: name: "test"
cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}
cluster: pools: [_]: machineType: *"g2-standard-4" | string
`}
	maps.Copy(all, given)
	for name, text := range all {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			must(t, os.Symlink(target, name))
			continue
		}
		if filepath.Ext(name) == ".cue" && !strings.Contains(text, "package ") {
			text = header + text
		}
		must(t, os.WriteFile(name, []byte(text), 0o644))
	}
}

func contents(t testing.TB, dir string) files {
	t.Helper()
	found := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			found[name] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		found[name] = string(data)
		return err
	}))
	return found
}

func report(r Result) string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%s:%d: %s [%s]\n", f.File, f.Line, f.Message, f.Rule)
	}
	return text.String()
}

// becomes makes an edit, and checks that the files in want, and no others, changed.
func becomes(t *testing.T, dir string, req Request, changed files) Result {
	t.Helper()
	want := contents(t, dir)
	for name, text := range changed {
		want[name] = header + text
	}
	result, err := Write(t.Context(), dir, req)
	must(t, err)
	if diff := cmp.Diff(want, contents(t, dir)); diff != "" {
		t.Errorf("files (-want +got):\n%s%s", diff, report(result))
	}
	return result
}

func TestScalingChangesOnlyTheClustersOwnValue(t *testing.T) {
	const byDefault = "cluster: pools: gpu: size: *2 | int\n"
	// In the lab's own file, ‹a›«b» is a before the edit and b after it.
	for name, c := range map[string]struct{ own, shared string }{
		"literal":              {own: "// 2 are enough.\ncluster: pools: gpu: {\n\tsize:   ‹2›«5» // not 2\n}\n"},
		"quoted labels":        {own: `"cluster": "pools": "gpu": "size": ‹2›«5»`},
		"other spelling":       {own: "cluster: pools: gpu: size: ‹0x2›«5»\n"},
		"written twice":        {own: "cluster: pools: gpu: size: ‹2›«5»\ncluster: pools: gpu: size: ‹2›«5»\n"},
		"beside an equal pool": {own: "cluster: pools: {cpu: size: 2, gpu: size: ‹2›«5»}\n"},
		"own default":          {own: "cluster: pools: gpu: size: *‹2›«5» | int\n"},
		"within a bound":       {own: "cluster: pools: gpu: size: >=2 & (‹2›«5») & <=8\n"},
		"under an if":          {own: "_big: false\nif _big {cluster: pools: gpu: size: 9}\nif !_big {cluster: pools: gpu: size: ‹2›«5»}\n"},
		"hidden field":         {own: "_spare: 2\n_n: ‹2›«5»\ncluster: pools: gpu: size: _n\n"},
		"let":                  {own: "let n = ‹2›«5»\ncluster: pools: gpu: size: n\n"},
		"loop over a struct":   {own: "for name, n in {cpu: 2, gpu: ‹2›«5»} {cluster: pools: (name): size: n}\n"},
		"loop over a list":     {own: "for i, n in [2, ‹2›«5»] {cluster: pools: ([\"cpu\", \"gpu\"][i]): size: n}\n"},
		"template's parameter": {own: "cluster: pools: gpu: (#Pool & {nodes: ‹2›«5»}).out\n", shared: "#Pool: {nodes: int, out: size: nodes}\n"},
		"template's default":   {own: "cluster: pools: gpu: _pool & {‹›«size: 5»}\n", shared: "_pool: size: *2 | int\n"},
		"template, no braces":  {own: "cluster: pools: gpu: _pool‹›«\ncluster: pools: gpu: size: 5\n»", shared: "_pool: size: *2 | int\n"},
		"shared default":       {own: "cluster: pools: gpu: {\n    machineType: \"g2-standard-8\" // big\n‹›«    size:        5\n»}\n", shared: byDefault},
		"default, on one line": {own: "cluster: pools: gpu: { labels: a: \"b\"‹›«, size: 5» }\n", shared: byDefault},
		"default, no pool":     {own: "cluster: {\n\t// Nothing yet.\n‹›«\tpools: gpu: size: 5\n»}\n", shared: byDefault},
		"default, empty file":  {own: "// Nothing yet.\n‹›«cluster: pools: gpu: size: 5\n»", shared: byDefault},
		"default from a loop":  {own: "‹›«cluster: pools: gpu: size: 5\n»", shared: "for p in [\"cpu\", \"gpu\"] {cluster: pools: (p): size: *2 | int}\n"},
		"name would shadow":    {own: "let size = \"a\"\ncluster: pools: gpu: {labels: x: size‹›«, \"size\": 5»}\n", shared: byDefault},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, after := variants(c.own)
			dir := newRepo(t, files{labFile: before, sharedFile: c.shared, otherFile: plainPool})
			result := becomes(t, dir, Scale("lab", "gpu", 5), files{labFile: after})
			if got, want := fmt.Sprint(result.Changes), "[pools.gpu.size: 2 -> 5 pools.gpu.maxSize: 2 -> 5]"; got != want {
				t.Errorf("changes are %s, want %s", got, want)
			}
		})
	}
}

func variants(text string) (before, after string) {
	for {
		same, rest, more := strings.Cut(text, "‹")
		before, after = before+same, after+same
		if !more {
			return before, after
		}
		old, rest, _ := strings.Cut(rest, "›«")
		changed, rest, _ := strings.Cut(rest, "»")
		before, after, text = before+old, after+changed, rest
	}
}

func TestARefusalWritesNothingAndSaysWhere(t *testing.T) {
	for name, c := range map[string]struct {
		files     files
		want, not string
	}{
		"fixed in a shared file": {files: files{labFile: "", sharedFile: "\n" + plainPool},
			want: sharedFile + ":3: pools.gpu.size is fixed at 2 here, in a way that cluster lab cannot override; make it a default by writing *2 | int"},
		"fixed in both": {files: files{labFile: plainPool, sharedFile: plainPool}, want: sharedFile + ":2); keep one, or make the shared value a default"},
		"fixed in a template": {files: files{labFile: "cluster: pools: gpu: _pool\n", sharedFile: "_pool: size: 2\n"},
			want: sharedFile + ":2: pools.gpu.size is fixed at 2"},
		"shared reference": {files: files{labFile: "cluster: pools: gpu: size: _n\n", sharedFile: "_n: 2\n"},
			want: labFile + ":2: pools.gpu.size is worked out here from _n, which is set at " + sharedFile + ":2"},
		"arithmetic": {files: files{labFile: "_racks: 1\ncluster: pools: gpu: size: _racks * 2\n"},
			want: labFile + ":3: pools.gpu.size is worked out here"},
		"one value for two pools": {files: files{labFile: "_n: 2\ncluster: pools: {cpu: size: _n, gpu: size: _n}\n"}, want: "would also change pools.cpu"},
		"another pool follows":    {files: files{labFile: "cluster: pools: {cpu: size: gpu.size, gpu: size: 2}\n"}, want: "would also change pools.cpu"},
		"another cluster links to it": {files: files{labFile: plainPool, otherFile: "-> ../lab/cluster.cue"},
			want: "would also change cluster other"},
		"a broken cluster links to it": {files: files{labFile: plainPool, otherFile: "-> ../lab/cluster.cue", "clusters/other/bad.cue": "cluster: oops: 1\n"},
			want: "would also change cluster other"},
		"a linked directory":   {files: files{labFile: plainPool, "clusters/other": "-> lab"}, want: "that another cluster shares"},
		"the team's bound":     {files: files{labFile: "", sharedFile: "cluster: pools: gpu: size: *2 | int & <=4\n"}, want: sharedFile + ":2:", not: "make it a default"},
		"a bound beside it":    {files: files{labFile: plainPool, sharedFile: "cluster: pools: [_]: size: <=4\n"}, want: sharedFile + ":2", not: "[edit]"},
		"a list of choices":    {files: files{labFile: "cluster: pools: gpu: size: *2 | 4 | 8\n"}, want: labFile + ":2:", not: "make it a default"},
		"over maxSize":         {files: files{labFile: "cluster: pools: gpu: {size: 2, maxSize: 4}\n"}, want: "maxSize", not: "[edit]"},
		"default, maxSize":     {files: files{labFile: "cluster: pools: gpu: maxSize: 4\n", sharedFile: "cluster: pools: gpu: size: *2 | int\n"}, want: "maxSize", not: "[edit]"},
		"reference, maxSize":   {files: files{labFile: "_n: 2\ncluster: pools: gpu: {size: _n, maxSize: 4}\n"}, want: "maxSize", not: "[edit]"},
		"mistaken already":     {files: files{labFile: plainPool + "cluster: oops: 1\n"}, want: "correct them first"},
		"link out of the repo": {files: files{labFile: "-> ../../../outside.cue"}, want: "leads out of the repo"},
		"the team's policy": {files: files{labFile: plainPool, "policies/small.rego": `# METADATA
# title: Pools are small
package muster.small

deny contains {"path": "pools.gpu.size", "message": "too large"} if input.cluster.pools.gpu.size > 4
`}, want: labFile + ":2: too large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := becomes(t, newRepo(t, c.files), Scale("lab", "gpu", 5), nil)
			got := report(result)
			t.Log(got)
			if !result.Refused() || len(result.Files)+len(result.Changes) > 0 || !strings.Contains(got, c.want) || c.not != "" && strings.Contains(got, c.not) {
				t.Errorf("want a refusal with %q and without %q", c.want, c.not)
			}
		})
	}
}

func TestALinkedFileIsOverriddenAndNotEdited(t *testing.T) {
	dir := newRepo(t, files{otherFile: "cluster: pools: gpu: size: *2 | int\n", labFile: "-> ../other/cluster.cue"})
	becomes(t, dir, Scale("lab", "gpu", 5), files{"clusters/lab/overrides.cue": "cluster: pools: gpu: size: 5\n"})
	becomes(t, dir, Scale("lab", "gpu", 0), files{"clusters/lab/overrides.cue": "cluster: pools: gpu: size: 0\n"})
}

func TestAnotherClustersMistakeIsNoObstacle(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool, otherFile: "cluster: {"})
	becomes(t, dir, Scale("lab", "gpu", 3), files{labFile: "cluster: pools: gpu: size: 3\n"})
}

func TestTheSameValueIsNoEdit(t *testing.T) {
	dir := newRepo(t, files{labFile: "", sharedFile: plainPool})
	if result := becomes(t, dir, Scale("lab", "gpu", 2), nil); result.Refused() || len(result.Changes) > 0 {
		t.Errorf("got %+v", result)
	}
}

func TestUnknownNamesGetAGuess(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool, otherFile: plainPool})
	for want, req := range map[string]Request{
		`there is no cluster "lba"; did you mean "lab"?`:      Scale("lba", "gpu", 1),
		`there is no cluster "../x"; choose from lab, other`:  Scale("../x", "gpu", 1),
		`cluster lab has no pool "GPUs"; did you mean "gpu"?`: Scale("lab", "GPUs", 1),
		// What cannot be undone gets none.
		`the config has no cluster "lba"; if clusters/lba was removed, restore it from Git first`: Terminate("lba", false),
	} {
		if _, err := Write(t.Context(), dir, req); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestScalingATerminatedClusterIsRemarkedOn(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool + "\ncluster: state: \"terminated\"\n"})
	result, err := Write(t.Context(), dir, Scale("lab", "gpu", 1))
	if err != nil || len(result.Notes) != 1 || !strings.Contains(result.Notes[0], "is terminated") {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestOtherKindsOfField(t *testing.T) {
	const image = "projects/acme-ml/global/images/"
	for name, c := range map[string]struct {
		setting Setting
		own     string
	}{
		"a new label": {Setting{Path: []string{"pools", "gpu", "labels", "cost-centre"}, Value: "ml"},
			`cluster: pools: gpu: {size: 2‹›«, labels: "cost-centre": "ml"»}`},
		"a respelt image": {Setting{Path: []string{"pools", "gpu", "image"}, Value: image + "new", Respell: func(name string) string { return image + name }},
			`cluster: pools: gpu: {size: 2, image: ‹"old"›«"` + image + `new"»}`},
		"text that looks like CUE": {Setting{Path: []string{"slurm", "extraConf"}, Value: "# \\(x)\"}\n# y"},
			plainPool + `cluster: slurm: extraConf: ‹"""` + "\n\t# old\n\t" + `"""›«"# \\(x)\"}\n# y"»` + "\n"},
		"a bool that muster defaults": {Setting{Path: []string{"volumes", "data", "deletionProtection"}, Value: false},
			plainPool + `cluster: volumes: data: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/data"‹›«, deletionProtection: false»}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, after := variants(c.own)
			req := Request{cluster: "lab", work: func(ctx context.Context, s *session) error { return s.set(ctx, "lab", c.setting) }}
			becomes(t, newRepo(t, files{labFile: before}), req, files{labFile: after})
		})
	}
}
