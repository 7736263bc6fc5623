package gpu

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := host.Write(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// script returns a program that runs some shell.
func script(t testing.TB, path, text string) string { return write(t, path, "#!/bin/sh\n"+text+"\n") }

// A rig is one boot of an eight-GPU machine.
type rig struct {
	testing.TB
	*Monitor
	Config
	dir     string
	records int
	changed chan struct{}
	stop    func()
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir(), changed: make(chan struct{}, 1)}
	r.State, r.KernelLog = r.dir+"/gpu.json", write(t, r.dir+"/kmsg", "")
	r.Exporter = "file://" + write(t, r.dir+"/scrape", busy(8, 0))
	r.Changed = func() {
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
	return r
}

// start runs an agent's monitor.
func (r *rig) start() {
	m := NewMonitor(r.Config)
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	m.Configure(wire.Health{}, 8)
	r.Monitor, r.stop = m, func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
}

func (r *rig) print(text string) {
	file, err := os.OpenFile(r.KernelLog, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		r.Fatal(err)
	}
	defer file.Close()
	// A record may arrive in parts, and have lines of its own after it.
	fmt.Fprintf(file, "4,%d,5000,-;", r.records)
	fmt.Fprintf(file, "%s\n SUBSYSTEM=pci\n", text)
	r.records++
}

// await looks only when the monitor tells of a change.
func (r *rig) await(holds func(wire.Condition) bool) wire.Condition {
	r.Helper()
	for {
		if got := r.Condition(); holds(got) {
			return got
		}
		select {
		case <-r.changed:
		case <-time.After(30 * time.Second):
			r.Fatalf("nothing more was told after %+v", r.Condition())
		}
	}
}

func faulty(c wire.Condition) bool { return c.Fault != nil }
func known(c wire.Condition) bool  { return c.Unknown == "" }

// caughtUp logs a harmless Xid and waits for it, so that all before it has been judged.
func (r *rig) caughtUp() wire.Condition {
	code := 500 + r.records
	r.print(xidOn(0, code))
	return r.await(func(c wire.Condition) bool {
		return known(c) && len(c.Events) > 0 && c.Events[len(c.Events)-1].Xid == code
	})
}

func TestRestartNeitherForgetsNorRevivesAFault(t *testing.T) {
	r := newRig(t)
	r.print(xidOn(3, 79))
	r.start()
	first := r.caughtUp()
	wantFault(t, first, "reboot", "GPU-3", "Xid 79 on GPU 3: it has fallen off the bus")
	r.stop()
	if diff := cmp.Diff(first.Fault, NewMonitor(r.Config).Condition().Fault); diff != "" {
		t.Fatal(diff)
	}

	write(t, r.dir+"/scrape", busy(8, 1)+series("XID_ERRORS", 3, 3, 79))
	r.start()
	r.Forget("another")
	if again := r.caughtUp(); !cmp.Equal(first.Fault, again.Fault) || len(again.Events) != 3 {
		t.Fatalf("after a restart: %+v", again)
	}
	r.Forget(first.Fault.ID)
	r.stop()
	r.start()
	wantNoFault(t, r.caughtUp(), "")

	r.print(xidOn(3, 79))
	if second := r.await(faulty); second.Fault.ID == first.Fault.ID {
		t.Error("the second fault has the first one's ID")
	}
	r.stop()
	write(t, r.State, "{")
	r.start()
	wantFault(t, r.caughtUp(), "reboot", "GPU-3", "Xid 79")
}

func TestOnlyTheDriversOwnMessagesCount(t *testing.T) {
	r := newRig(t)
	r.start()
	r.print(`audit: name="/tmp/` + xidOn(0, 79) + `"`)
	r.print(strings.Repeat("x", 3*longestLine))
	// A user chooses the name of a process, which starts the line, and that of its file.
	r.print(`NVRM:[4242]: segfault at 0 ip 0000563f sp 00007ffc error 6 in \x0aNVRM: fallen off the bus[563f+1000]`)
	wantNoFault(t, r.caughtUp(), "")
}

func TestWhatAProgramWritesToTheKernelsLogDoesNotCount(t *testing.T) {
	// The kernel gives such a record a facility other than its own.
	if _, _, _, ok := record("12,7,5000,-;" + xidOn(0, 79)); ok {
		t.Error("it is taken for the kernel's")
	}
}

func TestAResetDoesNotClearWhatCallsForMore(t *testing.T) {
	m := NewMonitor(Config{Sources: Sources{SMI: script(t, t.TempDir()+"/smi", "")}})
	m.Raise("reset", "a check has failed")
	first := m.Condition().Fault
	m.logged(0, time.Now(), xidOn(1, 64))
	if err := m.Reset(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := m.Condition().Fault; got == nil || got.Xid != 64 || got.ID == first.ID {
		t.Errorf("%+v became %+v", first, got)
	}
}

// A FIFO's read blocks as the device's does.
func TestBlockedReadWakesForARecordAndEndsWithTheContext(t *testing.T) {
	r := newRig(t)
	r.KernelLog = r.dir + "/fifo"
	if err := syscall.Mkfifo(r.KernelLog, 0o600); err != nil {
		t.Fatal(err)
	}
	held, err := os.OpenFile(r.KernelLog, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	r.start()
	r.await(known)
	r.print(xidOn(1, 48))
	wantFault(t, r.await(faulty), "reset", "GPU-1", "Xid 48")
	r.stop()
}

func TestUnreadableKernelLogIsUnknown(t *testing.T) {
	r := newRig(t)
	r.KernelLog += "-absent"
	r.start()
	r.await(func(c wire.Condition) bool { return strings.Contains(c.Unknown, "the kernel's log cannot be read") })
}

func TestSandboxMachineReadsNothingOfItsHosts(t *testing.T) {
	t.Setenv("MUSTER_SANDBOX", "set")
	t.Setenv("MUSTER_SANDBOX_KMSG", "")
	if s := MachineSources(); s.KernelLog != "" || s.DCGM != nil || s.Services != nil {
		t.Errorf("%+v", s)
	}
}

// diagnosed returns a monitor of eight GPUs after one diagnostic.
func diagnosed(t *testing.T, config Config, health wire.Health) *Monitor {
	t.Helper()
	m := NewMonitor(config)
	m.Configure(health, 8)
	t.Cleanup(func() { (<-m.idle).stopDCGM() })
	if err := m.Diagnose(t.Context()); (err != nil) != faulty(m.Condition()) {
		t.Fatalf("the diagnostic returns %v for %+v", err, m.Condition())
	}
	return m
}

func TestBrokenExporterIsUnknown(t *testing.T) {
	for cause, serve := range map[string]http.HandlerFunc{
		"it answers 500": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, busy(7, 0), http.StatusInternalServerError)
		},
		"it answers 302":      func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/other", http.StatusFound) },
		"it has no GPU in it": func(http.ResponseWriter, *http.Request) {},
		"it is too long": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, busy(7, 0), strings.Repeat("x", longestScrape))
		},
		"shows 7 of its 8 GPU": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, busy(7, 0), "DCGM_FI_DEV_GPU_UTIL{\n") },
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100000")
			fmt.Fprint(w, busy(7, 0))
		},
	} {
		server := httptest.NewServer(serve)
		wantNoFault(t, diagnosed(t, Config{}, wire.Health{Exporter: server.URL}).Condition(), cause)
		server.Close()
	}
}

func TestAUsersProgramDoesNotPassForTheExporter(t *testing.T) {
	// A multipath socket would keep its first owner.
	var single net.ListenConfig
	single.SetMultipathTCP(false)
	listener, err := single.Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	serve := func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, busy(8, 0), series("XID_ERRORS", 3, 3, 64))
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(serve)}}
	server.Start()
	defer server.Close()
	socket, err := listener.(*net.TCPListener).File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	wantFault(t, diagnosed(t, Config{}, wire.Health{Exporter: server.URL}).Condition(), "replace", "GPU-3", "Xid 64")
	if err := socket.Chown(2001, 2001); err != nil {
		t.Skip("only root can give a socket to another user")
	}
	wantNoFault(t, diagnosed(t, Config{}, wire.Health{Exporter: server.URL}).Condition(), "is held by user 2001")
}

func TestExporterThatLacksAGPUIsAskedTwice(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, busy(7, 0)) }))
	defer server.Close()
	wantFault(t, diagnosed(t, Config{}, wire.Health{Exporter: server.URL}).Condition(), "reboot", "", "7 of its 8")
}

const smiScript = `for i in $(seq 0 7); do case $1 in
-L) [ $i = "$LOST" ] && echo "Unable to determine the device handle for GPU0000:A$i:00.0: Unknown Error" || echo "GPU $i: NVIDIA L4 (UUID: GPU-$i)" ;;
*) echo "$i, GPU-$i, 00000000:A$i:00.0, NVIDIA L4, 97, 100, 400, 61, N/A, 70.50, 2040, 6250, 0x0000000000000004, [N/A], 0" ;;
esac; done; [ -z "$LOST" ] || exit 15`

func TestSMIStandsInForDCGM(t *testing.T) {
	config := Config{Sources: Sources{SMI: script(t, t.TempDir()+"/smi", smiScript)}}
	m := diagnosed(t, config, wire.Health{})
	wantNoFault(t, m.Condition(), "")
	if diff := cmp.Diff(Reading{"GPU-7", 7, "0000:a7:00", "NVIDIA L4", metrics{
		Utilization: 97, MemoryUsed: 100 << 20, MemoryTotal: 400 << 20, Temperature: 61, Power: 70.5,
		SMClock: 2040e6, MemoryClock: 6250e6, ThrottleReasons: 4, UncorrectedErrors: 0,
	}}, m.Readings()[7]); diff != "" {
		t.Error(diff)
	}
	t.Setenv("LOST", "4")
	wantFault(t, diagnosed(t, config, wire.Health{}).Condition(), "reboot", "GPU-4", "GPU 4: it is missing")
}

func TestResetStopsWhatHoldsTheGPUsAndStartsItAgain(t *testing.T) {
	dir := t.TempDir()
	calls := filepath.Join(dir, "calls")
	t.Setenv("PATH", dir)
	script(t, dir+"/systemctl", `[ $2 != absent ] || exit 4; case $1 in is-*) ;; *) echo $1 $2 >>`+calls+`; esac`)
	m := NewMonitor(Config{Sources: Sources{
		SMI:      script(t, dir+"/smi", `echo $1 >>`+calls+`; [ -z "$BUSY" ] || { echo In use by another client; exit 255; }`),
		Services: []string{"fabric", "absent", "dcgm"},
	}})
	m.Raise("reset", "a check has failed")

	t.Setenv("BUSY", "yes")
	if err := m.Reset(t.Context()); err == nil || !strings.Contains(err.Error(), "In use by another client") {
		t.Errorf("a refused reset returns %v", err)
	}
	wantFault(t, m.Condition(), "reset", "", "a check has failed")
	t.Setenv("BUSY", "")
	if err := m.Reset(t.Context()); err != nil {
		t.Error(err)
	}
	wantNoFault(t, m.Condition(), "")
	if got, _ := os.ReadFile(calls); string(got) != strings.Repeat("stop dcgm\nstop fabric\n--gpu-reset\nstart fabric\nstart dcgm\n", 2) {
		t.Errorf("calls:\n%s", got)
	}
}

func TestXidDuringAResetIsANewFault(t *testing.T) {
	r := newRig(t)
	r.SMI = script(t, r.dir+"/smi", `cd "${0%/*}"; : >begun; until [ -e done ]; do sleep 0.01; done`)
	r.print(xidOn(3, 119))
	r.start()
	first := r.await(faulty)
	reset := make(chan error, 1)
	go func() { reset <- r.Reset(t.Context()) }()
	if err := host.Await(t.Context(), time.Minute, func() error { _, err := os.Stat(r.dir + "/begun"); return err }); err != nil {
		t.Fatal(err)
	}
	r.print(xidOn(3, 119))
	code := 500 + r.records
	r.print(xidOn(0, code))
	r.await(func(c wire.Condition) bool { return c.Events[len(c.Events)-1].Xid == code })
	write(t, r.dir+"/done", "")
	if err := <-reset; err != nil {
		t.Fatal(err)
	}
	if got := r.Condition().Fault; got == nil || got.Xid != 119 || got.ID == first.Fault.ID {
		t.Errorf("%+v became %+v", first.Fault, got)
	}
}

func BenchmarkKernelLineToFault(b *testing.B) {
	r := newRig(b)
	r.start()
	r.await(known)
	for b.Loop() {
		r.print(xidOn(3, 79))
		r.Forget(r.await(faulty).Fault.ID)
	}
}

func BenchmarkScrapeOfEightGPUs(b *testing.B) {
	var text string
	for _, f := range fields {
		for i := range 8 {
			text += series(strings.TrimPrefix(strings.Fields(f.names[0])[0], "DEV_"), i, i, 0)
		}
	}
	m := NewMonitor(Config{Sources: Sources{Exporter: "file://" + write(b, b.TempDir()+"/scrape", text)}})
	p := <-m.idle
	b.ReportAllocs()
	for b.Loop() {
		m.sample(b.Context(), p)
	}
}
