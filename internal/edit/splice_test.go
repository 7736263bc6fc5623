package edit

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/load/cuefile"
)

func savings() map[string]func(string) string {
	endings := func(ending string) func(string) string {
		return func(text string) string { return strings.ReplaceAll(text, "\n", ending) }
	}
	crlf := endings("\r\n")
	return map[string]func(string) string{
		"CRLF":            crlf,
		"CR":              endings("\r"),
		"converted twice": endings("\r\r\n"),
		"BOM":             func(text string) string { return "\ufeff" + crlf(text) },
		"mixed":           func(text string) string { return strings.Replace(text, "\n", "\r\n", 1) },
		"Ctrl-Z":          func(text string) string { return crlf(text) + "\x1a" },
		"Latin-1":         func(text string) string { return strings.ReplaceAll(text, "é", "\xe9") },
		"UTF-16LE":        func(text string) string { return string(encode("\ufeff"+crlf(text), binary.LittleEndian)) },
		"UTF-16BE":        func(text string) string { return string(encode(text, binary.BigEndian)) },
	}
}

func TestAFileStaysAsItWasSaved(t *testing.T) {
	for name, save := range savings() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, after := variants(header + "// Créée 🚀\n\n\ncluster: pools: {\n\tgpu: size: ‹2›«10»  \n\tcpu: {\n\t\t// é\n‹›«\t\tsize: 3\n»\t}\n}\n")
			dir := newRepo(t, files{sharedFile: "cluster: pools: [_]: size: *1 | int\n", labFile: ""})
			file := filepath.Join(dir, labFile)
			must(t, os.WriteFile(file, []byte(save(before)), 0o644))
			for _, req := range []Request{Scale("lab", "gpu", 10), Scale("lab", "cpu", 3)} {
				result, err := Write(t.Context(), dir, req)
				if err != nil || result.Refused() {
					t.Fatal(err, report(result))
				}
			}
			if diff := cmp.Diff(save(after), contents(t, dir)[labFile]); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestASpliceFindsItsPlaceAmongAnyDebris(t *testing.T) {
	debris := []string{"\n", "\r\n", "\r", "\r\r\n", "\ufeff", "\xe9", "\xff\xfe", "\ufffd", "é", "🚀", " ", "\t", `"""`, "2", "x"}
	random := rand.New(rand.NewPCG(1, 2))
	some := func() string {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString(debris[random.IntN(len(debris))])
		}
		return text.String()
	}
	for range 5000 {
		head, tail := "p "+some()+"size: ", some()
		stored := []byte(head + "2" + tail)
		at := strings.Index(string(cuefile.Text(stored)), "size: ") + len("size: ")
		if got, want := string(apply(stored, []splice{{at, at + 1, "16"}})), head+"16"+tail; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestAFileChangedMeanwhileIsNotOverwritten(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool, otherFile: plainPool})
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	want := contents(t, dir)
	sound := File{Path: otherFile, before: []byte(want[otherFile]), after: []byte("edited")}
	for name, f := range map[string]File{
		"changed": {Path: labFile, before: []byte("as it was read")},
		"created": {Path: labFile},
		"removed": {Path: "clusters/lab/gone.cue", before: []byte("as it was read")},
	} {
		if err := (disk{root}).write([]File{sound, f}); !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if diff := cmp.Diff(want, contents(t, dir)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoWriteFollowsALinkOutOfTheConfig(t *testing.T) {
	top := t.TempDir()
	populate(t, filepath.Join(top, "config"), files{"clusters/lab": "-> ../../elsewhere", "../elsewhere/cluster.cue": plainPool})
	git(t, top, "init", "-q")
	before := contents(t, filepath.Join(top, "elsewhere"))
	if result := becomes(t, filepath.Join(top, "config"), Scale("lab", "gpu", 3), nil); !strings.Contains(report(result), "leads out of the config") {
		t.Errorf("got %s", report(result))
	}
	// The link may also appear after the edit was proved.
	root, err := os.OpenRoot(filepath.Join(top, "config"))
	must(t, err)
	defer root.Close()
	if err := (disk{root}).write([]File{{Path: labFile, before: []byte(header + plainPool)}}); err == nil {
		t.Error("wrote through the link")
	}
	if diff := cmp.Diff(before, contents(t, filepath.Join(top, "elsewhere"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPermissionsAreKeptAndObeyed(t *testing.T) {
	dir := newRepo(t, files{labFile: plainPool})
	file := filepath.Join(dir, labFile)
	must(t, os.Chmod(file, 0o660))
	becomes(t, dir, Scale("lab", "gpu", 3), files{labFile: "cluster: pools: gpu: size: 3\n"})
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("got %v, %v", info.Mode(), err)
	}
	must(t, os.Chmod(file, 0o444))
	if _, err := Write(t.Context(), dir, Scale("lab", "gpu", 4)); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("got %v", err)
	}
}

func TestEditsAtOnceAllLand(t *testing.T) {
	dir := newRepo(t, files{labFile: "cluster: pools: {a: size: 1, b: size: 1, c: size: 1}\n"})
	var edits sync.WaitGroup
	for i, pool := range []string{"a", "b", "c"} {
		edits.Go(func() {
			if _, err := Write(t.Context(), dir, Scale("lab", pool, i+2)); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if got := contents(t, dir)[labFile]; got != header+"cluster: pools: {a: size: 2, b: size: 3, c: size: 4}\n" {
		t.Errorf("got %s", got)
	}
}
