package nccl

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestOutputsGiveTheirValues(t *testing.T) {
	want := map[string]struct {
		rows         int
		last         Row
		bus, average float64
	}{
		"gather.txt":                            {5, Row{8e9, Timing{25000, 320, 300}, Timing{20000, 400, 375}}, 300, 162.188},
		"nccl-allgather-a3-high.txt":            {10, Row{512 << 20, Timing{7098.6, 75.63, 70.90}, Timing{7054.3, 76.11, 71.35}}, 70.17, 30.9622},
		"nccl-allgather-a3-mega.txt":            {31, Row{8 << 30, Timing{42668.7, 201.32, 188.73}, Timing{42630.7, 201.50, 188.90}}, 187.965, 53.8932},
		"nccl-allgather-a3-ultra.txt":           {24, Row{8 << 30, Timing{24489, 350.77, 328.85}, Timing{23991, 358.05, 335.67}}, 330.245, 120.248},
		"nccl-allreduce-a100x8-old-columns.txt": {34, Row{8 << 30, Timing{63896, 134.44, 235.26}, Timing{63959, 134.30, 235.03}}, 234.435, 68.4048},
	}
	samples, _ := filepath.Glob("../../../shared/samples/telemetry/nccl-*")
	for _, path := range append(samples, "testdata/gather.txt") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got, err := Parse(read(t, path))
			if err != nil {
				t.Fatal(err)
			}
			w, last := want[filepath.Base(path)], got.Rows[len(got.Rows)-1]
			if len(got.Rows) != w.rows || last != w.last || math.Abs(got.BusBandwidth()-w.bus) > 1e-6 || got.Average != w.average || !got.Complete || got.Wrong != 0 {
				t.Errorf("%d rows to %v, %v GB/s, average %v, complete %v, %d wrong; want %v", len(got.Rows), last, got.BusBandwidth(), got.Average, got.Complete, got.Wrong, w)
			}
		})
	}
}

func TestTheLayoutChangesNoValue(t *testing.T) {
	text := read(t, "testdata/gather.txt")
	want, _ := Parse(text)
	const info = "lab-gpu-001:4242:4250 [0] NCCL INFO Connected all rings 1 2.00 3.00 4\n"
	for name, edits := range map[string][]string{
		"mpirun's tags":         {`(?m)^`, "[1,0]<stdout>:"},
		"srun's labels":         {`(?m)^`, " 0: "},
		"carriage returns":      {`\n`, "\r\n"},
		"squeezed":              {` +`, " "},
		"no root":               {` -1 `, " "},
		"no operation":          {`none +-1 `, " "},
		"a root of one":         {` -1 `, " 1 "},
		"unchecked":             {`(\.\d\d) +0(\s)`, "$1 N/A$2"},
		"old rounding errors":   {`(\.\d\d) +0(\s)`, "$1 2e-07$2"},
		"more columns":          {`(\.\d\d +0)(\s)`, "$1 7.25 9.50 1.5$2", `(?m)1\.5$`, "1.5 2026-01-02 03:04:05"},
		"a log within each row": {` -1 `, " -1" + info},
		"a log between halves":  {`(\.\d\d +0) `, "${1}" + info + " "},
		"logs and tags":         {` -1 `, " -1[2026-01-02 03:04:05] " + info, `(?m)^`, "[1,0]<stdout>:"},
	} {
		edited := text
		for edit := range slices.Chunk(edits, 2) {
			edited = regexp.MustCompile(edit[0]).ReplaceAllString(edited, edit[1])
		}
		got, err := Parse(edited)
		if diff := cmp.Diff(want, got); err != nil || diff != "" || edited == text {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestTruncatedOutputGivesOnlyWholeRows(t *testing.T) {
	text := read(t, "testdata/gather.txt")
	whole, _ := Parse(text)
	for end := range strings.Index(text, ": 162") {
		if got, _ := Parse(text[:end]); got.Complete || !slices.Equal(got.Rows, whole.Rows[:len(got.Rows)]) {
			t.Fatalf("cut at %d: %+v", end, got)
		}
	}
}

func TestCorruptedValuesAreCounted(t *testing.T) {
	text := read(t, "testdata/gather.txt")
	for _, edit := range [][2]string{{"375.00      0", "375.00      7"}, {": 0 OK", ": 7 FAILED"}} {
		if got, _ := Parse(strings.Replace(text, edit[0], edit[1], 1)); got.Wrong != 7 {
			t.Errorf("%q gives %d", edit[1], got.Wrong)
		}
	}
}

func TestForeignTextIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "\x00\xff", "# Avg bus bandwidth : 300", "12 34 lab 1 2 3 4 5 6 7 8 9", strings.Repeat("1 ", 1<<14),
		"1000 1 float NaN NaN NaN 0 Inf Inf Inf 0", "1000 1 float 1 1 -5 0 1 1 -5 0",
	} {
		if got, err := Parse(text); !errors.Is(err, ErrNoRows) {
			t.Errorf("%.40q gives %+v", text, got)
		}
	}
}
