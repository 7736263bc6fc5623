package schema

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	"github.com/google/go-cmp/cmp"
)

func TestEveryEntryIsCompleteAndFitsTheSchema(t *testing.T) {
	ctx := cuecontext.New()
	definition := ctx.CompileString(Definitions()).LookupPath(cue.ParsePath("#MachineType"))
	for name, m := range Catalogue() {
		data, err := json.Marshal(m)
		if err != nil {
			t.Fatal(err)
		}
		if err := definition.Unify(ctx.CompileBytes(data)).Validate(cue.Concrete(true)); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if m.Family == "" || len(m.BootDiskTypes) == 0 || len(m.Models) == 0 || m.CPUs%m.ThreadsPerCore != 0 {
			t.Errorf("%s is incomplete: %+v", name, m)
		}
		if m.GPUs > 0 && (m.Accelerator == "" || m.GPUType == "" || m.GPUMemoryGiB == 0 || m.CPUPlatform == "" || !m.NoLiveMigration) {
			t.Errorf("%s lacks a GPU fact: %+v", name, m)
		}
		if m.HyperdiskOnly != slices.Equal(m.BootDiskTypes, []string{"hyperdisk-balanced"}) {
			t.Errorf("%s: hyperdiskOnly disagrees with %v", name, m.BootDiskTypes)
		}
	}
}

// A misspelt fact would otherwise be dropped in decoding, and a type that is
// listed twice would keep only its last entry.
func TestSourceHasOnlyKnownFactsAndNoRepeats(t *testing.T) {
	ctx := cuecontext.New()
	definition := ctx.CompileString(Definitions()).LookupPath(cue.ParsePath("#MachineType"))
	var source struct {
		Series []struct {
			Facts map[string]any            `json:"facts"`
			Types map[string]map[string]any `json:"types"`
		} `json:"series"`
	}
	if err := ctx.CompileString(catalogueSource).Decode(&source); err != nil {
		t.Fatal(err)
	}
	count := 0
	for _, series := range source.Series {
		for name, own := range series.Types {
			count++
			for _, facts := range []map[string]any{series.Facts, own} {
				for fact := range facts {
					if !definition.Allows(cue.Str(fact)) {
						t.Errorf("%s: unknown fact %s", name, fact)
					}
				}
			}
		}
	}
	if count != len(Catalogue()) {
		t.Errorf("%d entries give %d types", count, len(Catalogue()))
	}
}

func TestComputedShapesMatchGooglesTables(t *testing.T) {
	type shape struct{ CPUs, GiB, GPUs int }
	for name, want := range map[string]shape{
		"a2-ultragpu-8g":  {96, 1360, 8},
		"a2-highgpu-4g":   {48, 340, 4},
		"g2-standard-24":  {24, 96, 2},
		"g2-standard-32":  {32, 128, 1},
		"g2-standard-96":  {96, 384, 8},
		"c3d-highcpu-16":  {16, 32, 0},
		"c3d-highcpu-30":  {30, 59, 0},
		"c3d-highcpu-360": {360, 708, 0},
		"c4-standard-4":   {4, 15, 0},
		"c4-highmem-288":  {288, 2232, 0},
		"n2-highmem-128":  {128, 864, 0},
	} {
		m := Catalogue()[name]
		if diff := cmp.Diff(want, shape{m.CPUs, int(m.MemoryMiB / 1024), m.GPUs}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestATypeOverridesItsSeriesAlone(t *testing.T) {
	types := Catalogue()
	if got := types["a3-highgpu-1g"].Models; !slices.Equal(got, []string{ModelSpot, ModelFlexStart}) {
		t.Errorf("a3-highgpu-1g is offered as %v", got)
	}
	if large := types["a3-highgpu-8g"]; len(large.Models) != 4 || large.ConfidentialType != "" {
		t.Errorf("a3-highgpu-8g took a smaller type's facts: %+v", large)
	}
}

func TestDocumentExportedFromTheCatalogueIsCurrent(t *testing.T) {
	e, err := exportCatalogue(catalogueSource)
	if err != nil {
		t.Fatal(err)
	}
	// A series to a line keeps it quick to read, and its changes apart.
	var lines []string
	for _, series := range e.Series {
		line, err := json.Marshal(series)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line))
	}
	want := fmt.Sprintf("{\"source\":%q,\"series\":[\n%s\n]}\n", e.Source, strings.Join(lines, ",\n"))
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile("catalogue.json", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(catalogueExport) != want {
		t.Error("catalogue.json is stale; run UPDATE_DOCS=1 go test ./schema -run Doc")
	}
}

func TestAnEditedCatalogueIsReadDespiteItsExport(t *testing.T) {
	types, err := readCatalogue(strings.Replace(catalogueSource, `"a4-highgpu-8g"`, `"a5-highgpu-8g"`, 1), catalogueExport)
	if err != nil {
		t.Fatal(err)
	}
	if types["a5-highgpu-8g"].GPUs != 8 {
		t.Error("the new type is missing")
	}
}

func TestTypesOfASeriesShareNothing(t *testing.T) {
	types := Catalogue()
	one, other := reflect.ValueOf(types["a3-highgpu-8g"]), reflect.ValueOf(types["a3-highgpu-8g"].clone())
	for i := range one.NumField() {
		a, b := one.Field(i), other.Field(i)
		filled := a.Kind() == reflect.Pointer && !a.IsNil() || (a.Kind() == reflect.Slice || a.Kind() == reflect.Map) && a.Len() > 0
		if filled && a.Pointer() == b.Pointer() {
			t.Errorf("clone does not copy %s", one.Type().Field(i).Name)
		}
	}
}

func BenchmarkCatalogue(b *testing.B) {
	for b.Loop() {
		if _, err := readCatalogue(catalogueSource, catalogueExport); err != nil {
			b.Fatal(err)
		}
	}
}
