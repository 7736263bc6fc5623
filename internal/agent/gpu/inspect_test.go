package gpu

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster-hpc/muster/internal/wire"
)

// Every input that is written out in these tests is synthetic.

type metrics = map[Metric]float64

var nearly = cmp.Options{cmpopts.EquateApprox(1e-12, 0), cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Xid{}, "Meaning"), cmpopts.IgnoreFields(Inspection{}, "Reason")}

func inspected(t *testing.T, text string) Inspection {
	t.Helper()
	found, err := Inspect(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestPublishedSamplesGiveTheirValues(t *testing.T) {
	const dir = "../../../../shared/samples/telemetry"
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no samples beside the repository")
	}
	h100 := func(index int, uuid, slot string, celsius, watts float64) Reading {
		return Reading{"GPU-" + uuid, index, "0000:" + slot + ":00", "NVIDIA H100 80GB HBM3", metrics{Utilization: 0, Temperature: celsius, Power: watts}}
	}
	want := map[string]Inspection{
		"dcgm-l4-full.prom": {Action: "none", GPUs: []Reading{{"GPU-c2f76b33-7953-256e-8f33-1343419b1a1c", 0, "0000:31:00", "NVIDIA L4", metrics{
			SMClock: 210e6, MemoryClock: 405e6, Temperature: 31, Power: 16.365, Energy: 4742.776, PCIeReplays: 0, Utilization: 0,
			MemoryUsed: 0, MemoryTotal: 23033 << 20, UncorrectedRemaps: 0, CorrectedRemaps: 0, RemapFailed: 0, PCIeTransmit: 112603, PCIeReceive: 17544,
		}}}},
		"dcgm-a100-vgpu.prom": {Action: "none", GPUs: []Reading{{"GPU-0946f70c-659b-4c39-8b78-7e7600000000", 0, "0000:03:00", "GRID A100-40C", metrics{
			SMClock: 1410e6, MemoryClock: 1215e6, Utilization: 0, MemoryUsed: 0, MemoryTotal: 40959 << 20,
		}}}},
		"dcgm-h100x8-pod-labels.prom": {Action: "none", GPUs: []Reading{
			h100(0, "c4529c8d-69c4-b61d-e0bc-7b2460096005", "53", 30, 113.611), h100(1, "bc5610b9-79c8-fedd-8899-07539c7f868a", "64", 29, 68.347),
			h100(2, "fbc2c554-4d37-8938-0032-f923bad0f716", "75", 26, 65.709), h100(3, "a65a773d-52bb-bcc1-a8ee-f78c3faa2e2d", "86", 29, 67.316),
			h100(4, "82e45d1b-1618-559f-144c-eab51545030b", "97", 28, 68.717), h100(5, "39e28159-8c62-ee71-64db-b748edd61e15", "a8", 26, 65.742),
			h100(6, "e64d69ca-b4b3-59b2-e78c-94f26c4db365", "b9", 28, 67.328), h100(7, "04d228d3-3b5a-3534-f5cf-969706647d56", "ca", 26, 66.997),
		}},
		"amd-clock-xgmi.prom": {Action: "none", GPUs: []Reading{
			{Index: 0, Model: "xxxx", Values: metrics{SMClock: 132e6, MemoryClock: 900e6}}, {Index: 3, Model: "xxxx"}, {Index: 5, Model: "xxxx"},
		}},
		"amd-early-uppercase-labels.prom": {Action: "none", GPUs: []Reading{
			{UUID: "6699c0a8-4200-4242-037f-f97e6cae0f09", Index: -1, Values: metrics{Power: 41, MemoryTotal: 68702e6, Utilization: 0}},
		}},
		"amd-slurm-job-label.prom":      {Action: "none", GPUs: []Reading{{UUID: "0beb0a09-4200-4242-0e05-67bf583b4c72", Model: "0xc34", Values: metrics{Temperature: 32}}}},
		"kernel-xid119-gsp-timeout.log": {Action: "reset", Xids: []Xid{{119, "0000:9b:00", 5, "reset", ""}}},
		"kernel-xid13-application.log":  {Action: "none", Xids: []Xid{{13, "0000:38:00", 16, "none", ""}, {43, "0000:38:00", 1, "none", ""}}},
		"kernel-xid149-154-nvlink5.log": {Action: "reset", Xids: []Xid{
			{149, "0009:01:00", 3, "none", ""}, {154, "0009:01:00", 1, "reset", ""}, {149, "0008:01:00", 2, "none", ""},
			{154, "0019:01:00", 1, "reset", ""}, {154, "0018:01:00", 1, "reset", ""}, {154, "0008:01:00", 1, "reset", ""},
		}},
	}
	paths, _ := filepath.Glob(dir + "/*")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		name := filepath.Base(path)
		got, err := Inspect(bytes.NewReader(text))
		if kind, _, _ := strings.Cut(name, "-"); kind != "dcgm" && kind != "amd" && kind != "kernel" {
			if err == nil {
				t.Errorf("%s was taken for GPU telemetry", name)
			}
		} else if diff := cmp.Diff(want[name], got, nearly); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
		delete(want, name)
	}
	if len(want) > 0 {
		t.Errorf("samples are missing: %v", want)
	}
}

func TestScrapes(t *testing.T) {
	for name, c := range map[string]struct {
		text   string
		values metrics
		action wire.Action
	}{
		"a series repeated for each job is not added up": {`
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",hpc_job="7"} 400
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",hpc_job="8"} 400
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",hpc_job="7"} 30
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",hpc_job="8"} 30
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a",hpc_job="8"} 60
DCGM_FI_DEV_FB_RESERVED{gpu="0",UUID="GPU-a",hpc_job="8"} 10
`, metrics{Power: 400, MemoryUsed: 30 << 20, MemoryTotal: 100 << 20}, "none"},
		"MIG instances share power and divide memory": {`
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="1"} 90
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 90
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",GPU_I_ID="1",hpc_job="7"} 5
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",GPU_I_ID="1",hpc_job="8"} 5
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 15
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a",GPU_I_ID="1"} 35
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 25
`, metrics{Power: 90, MemoryUsed: 20 << 20, MemoryTotal: 80 << 20}, "none"},
		"old labels, new names and a timestamp": {`
DCGM_FI_DEV_GPU_UTIL_RATIO{gpu="0",uuid="GPU-a",pod_name="a \"b\" }"} 97 1700000000000
DCGM_FI_DEV_GPU_TEMP_CELSIUS{gpu="0",uuid="GPU-a"} 6.1e+01
DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT{nvswitch="0"} 40
`, metrics{Utilization: 97, Temperature: 61}, "none"},
		"large counters and rates are not blanks": {`
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0"} 900000000000
DCGM_FI_DEV_POWER_VIOLATION{gpu="0"} 2e14
DCGM_FI_PROF_NVLINK_TX_BYTES{gpu="0"} 3e11
DCGM_FI_PROF_NVLINK_RX_BYTES{gpu="0"} 2147483634
`, metrics{Energy: 9e8, PowerThrottled: 2e5, NVLinkTransmit: 3e11}, "none"},
		"memory has no total without its free part": {"DCGM_FI_DEV_FB_USED{gpu=\"0\"} 7\nDCGM_FI_DEV_FB_FREE{gpu=\"0\"} NaN\n", metrics{MemoryUsed: 7 << 20}, "none"},
		"the worst of several Xid series": {`
DCGM_FI_DEV_XID_ERRORS{gpu="0",err_code="94"} 94
DCGM_FI_DEV_XID_ERRORS{gpu="0",err_code="79"} 79
DCGM_FI_DEV_XID_ERRORS{gpu="0",err_code="119"} 119
`, metrics{LastXid: 79}, "reboot"},
		"a failed remap":        {"DCGM_FI_DEV_ROW_REMAP_FAILURE{gpu=\"0\"} 1\n", metrics{RemapFailed: 1}, "replace"},
		"a pending remap":       {"DCGM_FI_DEV_ROW_REMAP_PENDING{gpu=\"0\"} 1\n", metrics{RemapPending: 1}, "reset"},
		"rows remapped earlier": {"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{gpu=\"0\"} 2\n", metrics{UncorrectedRemaps: 2}, "none"},
		"a double-bit error":    {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{gpu=\"0\"} 1\n", metrics{UncorrectedErrors: 1}, "reset"},
		"a recovery action":     {"DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{gpu=\"0\"} 2\n", metrics{RecoveryAction: 2}, "reboot"},
		"an idle GPU throttles": {"DCGM_FI_DEV_CLOCKS_EVENT_REASONS{gpu=\"0\"} 1\n", metrics{ThrottleReasons: 1}, "none"},
		"a healthy AMD GPU": {`
amd_gpu_edge_temperature{gpu_id="0",job_id=""} 40
amd_gpu_junction_temperature{gpu_id="0",job_id=""} 55
amd_gpu_package_power{gpu_id="0"} 0
amd_gpu_average_package_power{gpu_id="0"} 300
amd_gpu_energy_consumed{gpu_id="0"} 5e12
amd_gpu_gfx_activity{gpu_id="0"} 88
amd_gpu_used_vram{gpu_id="0"} 10
amd_gpu_total_vram{gpu_id="0"} 40
amd_gpu_clock{gpu_id="0",clock_type="GPU_CLOCK_TYPE_SYSTEM",clock_index="0"} 2100
amd_gpu_clock{gpu_id="0",clock_type="GPU_CLOCK_TYPE_SYSTEM",clock_index="1"} 2000
amd_gpu_health{gpu_id="0"} 1
`, metrics{Temperature: 55, Power: 300, Energy: 5e6, Utilization: 88, MemoryUsed: 10 << 20, MemoryTotal: 40 << 20, SMClock: 2100e6, Healthy: 1}, "none"},
		"an unhealthy AMD GPU": {"gpu_health{gpu_id=\"0\"} 0\n", metrics{Healthy: 0}, "reboot"},
	} {
		got := inspected(t, c.text)
		if len(got.GPUs) != 1 || got.Action != c.action || len(got.Notes) > 0 {
			t.Errorf("%s: got %+v", name, got)
		} else if diff := cmp.Diff(c.values, got.GPUs[0].Values, nearly); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestKernelLines(t *testing.T) {
	for _, c := range []struct{ text, xids, action string }{
		{"[1.000000] NVRM: Xid (0000:0A:00): 48, An uncorrectable double bit error", "48@0000:0a:00", "reset"},
		{"May  1 10:00:00 n kernel: NVRM: Xid (PCI:0001:0a:00.0): 64, pid='<unknown>', name=<unknown>, x", "64@0001:0a:00", "replace"},
		{"4,7,1,-;NVRM: GPU 0000:0a:00.0: GPU has fallen off the bus.", "79@0000:0a:00", "reboot"},
		{"NVRM: GPU at 0000:0a:00.0 has fallen off the bus.", "79@0000:0a:00", "reboot"},
		{"NVRM: The NVIDIA GPU 0000:0a:00.0\n NVRM: (PCI ID: 10de:2330) installed in this system has\n NVRM: fallen off the bus and is not responding", "79@0000:0a:00", "reboot"},
		{`NVRM: The NVIDIA GPU 0000:0a:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus`, "79@0000:0a:00", "reboot"},
		{"NVRM: Xid (PCI:0000:0a:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)", "154@0000:0a:00", "reboot"},
		{"NVRM: Xid (PCI:0000:0a:00): 154, GPU recovery action changed from 0x2 (Node Reboot Required) to 0x0 (None)", "154@0000:0a:00", "none"},
		{"NVRM: Xid (PCI:0000:0a:00): 154, GPU recovery action changed from 0x2 (Node Reboot Req", "154@0000:0a:00", "none"},
		{"NVRM: Xid (PCI:0000:0a:00): 999, something new", "999@0000:0a:00", "none"},
		{"NVRM: Xid (PCI:0000:0a:00): 13, name=NVRM: Xid (PCI:0000:0a:00): 79, x", "13@0000:0a:00", "none"},
		{"NVRM: Xid (PCI:0000:0a:00): 11", "", "none"},
		{"nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 30 LTSSM Fault Up", "", "reboot"},
		{"nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 79, Non-fatal, Link 3\nnvidia-nvswitch1: SXid (PCI:0000:06:00.0): 79, Severity 1 Fatal", "", "none"},
		{"[    0.000000] Linux version 6.8.0", "", "none"},
	} {
		got := inspected(t, c.text)
		var xids []string
		for _, xid := range got.Xids {
			xids = append(xids, fmt.Sprint(xid.Code, "@", xid.Bus))
		}
		if strings.Join(xids, " ") != c.xids || string(got.Action) != c.action {
			t.Errorf("%s\ngives %v and %s, want %s and %s", c.text, xids, got.Action, c.xids, c.action)
		}
	}
}

const twoSeries = `# TYPE DCGM_FI_DEV_POWER_USAGE gauge
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a"} 648.5
DCGM_FI_DEV_XID_ERRORS{gpu="0",UUID="GPU-a"} 119
`

func TestTruncatedScrapeNeverGivesAWrongNumber(t *testing.T) {
	whole := metrics{Power: 648.5, LastXid: 119}
	for end := range len(twoSeries) {
		got, err := Inspect(strings.NewReader(twoSeries[:end]))
		if held := strings.Count(twoSeries[:end], "\n") > 1; held && (err != nil || got.GPUs[0].Values[Power] == 0) {
			t.Fatalf("cut at %d, the whole line is lost: %+v, %v", end, got, err)
		}
		for _, r := range got.GPUs {
			for metric, value := range r.Values {
				if value != whole[metric] {
					t.Errorf("cut at %d, %s is %v", end, metric, value)
				}
			}
		}
	}
	if got := inspected(t, strings.TrimSpace(twoSeries)); len(got.Notes) != 1 || !strings.HasPrefix(got.Notes[0], "line 3 has no end") {
		t.Errorf("notes: %q", got.Notes)
	}
}

func TestUntidyInputYieldsWhatItHolds(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoSeries)
	for name, c := range map[string]struct{ text, note string }{
		"CRLF":            {strings.ReplaceAll(twoSeries, "\n", "\r\n"), ""},
		"CR":              {strings.ReplaceAll(twoSeries, "\n", "\r"), ""},
		"no-break spaces": {strings.ReplaceAll(twoSeries, " ", "\u00a0"), ""},
		"a cut Xid line":  {twoSeries + "NVRM: Xid (PCI:0000:0a:00): 7", "Xid lines that are cut short or could not be read: 1"},
		"UTF-16":          {utf16, ""},
		"saved twice":     {twoSeries + twoSeries, ""},
		"with a prompt":   {"$ curl -i localhost:9400/metrics\nHTTP/1.1 200 OK\n\x00\xff\n" + twoSeries, ""},
		"a damaged line":  {"DCGM_FI_DEV_GPU_TEMP{gpu=\"0\",UUID=\"GPU-a\"} 31,5\n" + twoSeries, "could not be read: 1"},
		"a huge line":     {strings.Repeat("x", 1<<20) + "\n" + twoSeries, "longer than 16 KiB: 1"},
	} {
		got := inspected(t, c.text)
		notes := strings.Join(got.Notes, "\n")
		if len(got.GPUs) != 1 || !cmp.Equal(got.GPUs[0].Values, metrics{Power: 648.5, LastXid: 119}) || got.Action != "reset" || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestForeignInputIsRefusedWithItsCause(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, twoSeries)
	packer.Close()
	for text, cause := range map[string]string{
		"":                            "it is empty",
		packed.String():               "it is binary",
		"\x7fELF\x00NVRM: text\n":     "it is binary",
		"node_load1 0.5\n":            "a Prometheus scrape with no GPU",
		"<html>502</html>\n":          "neither a scrape nor a kernel log",
		`DCGM_FI_DEV_GPU_TEMP{gpu="`:  "cut short",
		strings.Repeat("x", 1<<15):    "no line shorter than 16 KiB",
		strings.Repeat("\x00", 2<<20): "longer than 1 MiB",
	} {
		if _, err := inspect(strings.NewReader(text), 1<<20); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.30q: got %v, want %q", text, err, cause)
		}
	}
}

func FuzzInspect(f *testing.F) {
	f.Add(twoSeries)
	f.Add("gpu_clock{gpu_id=\"0\",clock_type=\"system\"} 1\nNVRM: Xid (PCI:0000:0a:00): 154, from 0x1 (a) to 0x2 (b)\n")
	f.Fuzz(func(t *testing.T, text string) {
		found, _ := Inspect(strings.NewReader(text))
		for _, r := range found.GPUs {
			for metric, value := range r.Values {
				if !(value >= 0 && value < blankInt64) {
					t.Errorf("%s is %v", metric, value)
				}
			}
		}
	})
}
