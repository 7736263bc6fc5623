package nccl

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	whole, err := os.ReadFile("testdata/gather.txt")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(whole))
	f.Add(" 3: 1000000 1 float none -1 100 10 1e308 0 100 10 1e308 N/A\n")
	f.Add("1000000 1 float none -1 100 10 9 0 100 10 9 0\n# Avg bus bandwidth : " + strings.Repeat("9", 400))
	f.Fuzz(func(t *testing.T, text string) {
		report, err := Parse(text)
		if err != nil {
			return
		}
		// JSON has no infinity and no NaN, and the head sends these on as JSON.
		if _, err := json.Marshal([]any{report, report.BusBandwidth()}); err != nil {
			t.Fatal(err)
		}
		var readings []float64
		for _, row := range report.Rows {
			readings = append(readings, row.InPlace.Bus, row.OutOfPlace.Bus)
		}
		if bus := report.BusBandwidth(); bus < slices.Min(readings) || bus > slices.Max(readings) || bus < 0 || report.Wrong < 0 {
			t.Errorf("the bandwidth is %v, of %+v", bus, report)
		}
		if noisy, _ := Parse("lab:1:1 [0] NCCL INFO 1000000 1 float none -1 100 10 9 7 100 10 9 7\n" + text); len(noisy.Rows) != len(report.Rows) || noisy.Wrong != report.Wrong {
			t.Errorf("a line of NCCL's log turns %+v into %+v", report, noisy)
		}
	})
}
