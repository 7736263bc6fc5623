package gpu

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/wire"
)

func run(t *testing.T, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, output)
	}
	return strings.TrimSpace(string(output))
}

// TestDCGM runs the real reader, and so go-dcgm, on testdata/libdcgm.c.
func TestDCGM(t *testing.T) {
	if _, err := exec.LookPath("gcc"); err != nil && os.Getenv("CI") == "" {
		t.Skip("the DCGM reader needs gcc")
	}
	whole, lacking := t.TempDir(), t.TempDir()
	reader := whole + "/reader"
	run(t, "go", "build", "-tags=netgo,osusergo", "-buildvcs=false", "-ldflags=-s -w -extldflags=-Wl,-z,lazy", "-o", reader, "./dcgm/reader")
	headers := run(t, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/NVIDIA/go-dcgm") + "/pkg/dcgm"
	run(t, "gcc", "-shared", "-fPIC", "-I", headers, "-o", whole+"/libdcgm.so.4", "testdata/libdcgm.c")
	run(t, "gcc", "-shared", "-fPIC", "-I", headers, "-o", lacking+"/libdcgm.so.4", "-DWITHOUT_HEALTH_CHECK", "testdata/libdcgm.c")
	t.Setenv("LD_LIBRARY_PATH", whole)
	t.Setenv("LD_BIND_NOW", "1")
	t.Setenv("DCGM_STAND_IN", whole+"/state")
	state := func(more string) {
		text := "gpus 8\n"
		for i := range 8 {
			text += fmt.Sprintf("s %d 54 0 GPU-%[1]d\ns %[1]d 57 0 00000000:A%[1]d:00.0\ni %[1]d 203 0 97\n", i)
		}
		write(t, whole+"/state", text+more)
	}
	starts := 0
	config := Config{Sources: Sources{DCGM: func() (string, error) { starts++; return reader, nil }}}

	t.Run("readings and blanks", func(t *testing.T) {
		state(`engine
refuse 1523
s 0 50 0 NVIDIA H100
i 0 150 0 61
i 0 140 0 0
d 0 155 0 650.25
i 0 156 0 900000000000
i 0 252 0 100
i 0 250 0 400
i 0 1011 0 300000000000
i 0 230 5000 31
s 1 50 0 <<<NULL>>>
i 1 203 0 0x7ffffff2
i 1 150 0 0x7ffffffffffffff3
d 1 155 0 140737488355329
d 1 156 0 nan
e 1 395 0 -
i 1 396 600 1
`)
		m := diagnosed(t, config, wire.Health{})
		wantNoFault(t, m.Condition(), "no reading of GPU 1")
		if diff := cmp.Diff([]Reading{
			{"GPU-0", 0, "0000:a0:00", "NVIDIA H100", metrics{
				Utilization: 97, Temperature: 61, Power: 650.25, Energy: 9e8, MemoryUsed: 100 << 20, MemoryTotal: 400 << 20, NVLinkTransmit: 3e11, LastXid: 31,
			}},
			{UUID: "GPU-1", Index: 1, Bus: "0000:a1:00"},
		}, m.Readings()[:2], nearly); diff != "" {
			t.Error(diff)
		}
	})

	t.Run("failures", func(t *testing.T) {
		for _, c := range []struct{ state, action, gpu, reason string }{
			{"health 1 3 20 71", "reset", "GPU-3", "GPU 3: DCGM fails it with error 71: a watch has failed"},
			{"health 1 3 20 80", "replace", "GPU-3", "could not be remapped"},
			{"health 3 3 20 15", "reboot", "", "error 15"},
			{"i 2 230 0 120", "reset", "GPU-2", "Xid 120"},
			{"i 2 1523 0 2", "reboot", "GPU-2", "asks for a reboot"},
			{"diag 5 9", "reset", "GPU-5", "error 9: a test has failed"},
			{"gpus 7", "reboot", "", "7 of its 8"},
		} {
			state(c.state + "\n")
			wantFault(t, diagnosed(t, config, wire.Health{}).Condition(), wire.Action(c.action), c.gpu, c.reason)
		}
	})

	t.Run("a failure that names no hardware is no fault", func(t *testing.T) {
		// DCGM's own errors, a contained error, a fabric that is still starting, and a code of a later release.
		state("diag 0 1\ndiag 1 19\ndiag 2 44\ndiag 3 67\ndiag 4 96\nhealth 1 5 20 131\nhealth 1 6 20 123\nhealth 1 7 20 200\n")
		wantNoFault(t, diagnosed(t, config, wire.Health{}).Condition(), "")
	})

	t.Run("warnings, settings and overridden Xids are no faults", func(t *testing.T) {
		state("health 1 3 10 10\ndiag 0 29\nhealth 1 2 20 101\ni 2 230 0 119\n")
		wantNoFault(t, diagnosed(t, config, wire.Health{Xids: map[string]wire.Action{"119": "none"}}).Condition(), "")
	})

	for name, c := range map[string]struct{ library, state, cause string }{
		"a library that lacks a symbol": {lacking, "", "undefined symbol: dcgmHealthCheck"},
		"no library":                    {t.TempDir(), "", "libdcgm.so.4 not found"},
		"a library that crashes":        {whole, "crash\n", "its reader ended: signal: killed"},
		"an engine with no GPUs":        {whole, "gpus 0\n", "it sees no GPU"},
	} {
		t.Run(name, func(t *testing.T) {
			if installed, _ := exec.Command("/sbin/ldconfig", "-p").Output(); bytes.Contains(installed, []byte("libdcgm.so.4")) && name == "no library" {
				t.Skip("DCGM is installed")
			}
			t.Setenv("LD_LIBRARY_PATH", c.library)
			state(c.state)
			var log bytes.Buffer
			r := newRig(t)
			r.Exporter, r.DCGM, r.Config.Log, starts = "", config.DCGM, slog.New(slog.NewTextHandler(&log, nil)), 0
			r.start()
			wantNoFault(t, r.await(func(got wire.Condition) bool { return strings.Contains(got.Unknown, "DCGM") }), c.cause)
			r.print(xidOn(0, 79))
			wantFault(t, r.await(faulty), "reboot", "", "Xid 79")
			r.stop()

			// nvidia-smi takes over, and the reader is tried again only when its time has come.
			p := <-r.idle
			defer p.stopDCGM()
			p.SMI = script(t, r.dir+"/smi", smiScript)
			p.retry = time.Now().Add(time.Hour)
			for range 2 {
				if s, _, err := p.poll(t.Context(), ""); err != nil || s.readings[0].Model != "NVIDIA L4" {
					t.Fatalf("%+v, %v", s, err)
				}
				p.retry = time.Time{}
			}
			if starts != 2 || p.backOff != 2*pollEvery || strings.Count(log.String(), "without DCGM") != 1 {
				t.Errorf("%d starts, a back-off of %v, and the log:\n%s", starts, p.backOff, &log)
			}
			t.Setenv("LD_LIBRARY_PATH", whole)
			state("")
			if s, _, err := p.poll(t.Context(), ""); err != nil || s.readings[0].Model != "" {
				t.Errorf("DCGM did not come back: %+v, %v", s, err)
			}
		})
	}

	t.Run("the reader that make embeds", func(t *testing.T) {
		embedded, err := unpackReader(t.TempDir())
		if err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
		state("health 1 3 20 71\n")
		sources := Sources{DCGM: func() (string, error) { return embedded, err }}
		wantFault(t, diagnosed(t, Config{Sources: sources}, wire.Health{}).Condition(), "reset", "GPU-3", "error 71")
	})

	t.Run("a library that hangs", func(t *testing.T) {
		state("hang\n")
		p := newPoller(config.Sources, slog.New(slog.DiscardHandler))
		p.patience = 200 * time.Millisecond
		if _, _, err := p.poll(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "DCGM: no answer") || !p.stopDCGM() {
			t.Errorf("got %v, and the reader %v", err, p.child)
		}
	})
}
