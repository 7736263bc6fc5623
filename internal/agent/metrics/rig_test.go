//go:build linux

package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
	"github.com/muster-hpc/muster/internal/wire"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// debian returns the path of one of the distribution's programs.
func debian(t testing.TB, program string) string {
	t.Helper()
	dir, err := programs.Ensure(context.Background(), os.Stderr)
	var path string
	if err == nil {
		if path, err = exec.LookPath(filepath.Join(dir, "/usr/bin", program)); err != nil {
			path, err = exec.LookPath(program)
		}
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("there is no %s: %v", program, err)
	}
	must(t, err)
	return path
}

func freePorts(t testing.TB, ports ...*int) {
	for _, port := range ports {
		listener, err := net.Listen("tcp4", ":0")
		must(t, err)
		defer listener.Close()
		*port = listener.Addr().(*net.TCPAddr).Port
	}
}

func await(t testing.TB, check func() error) {
	t.Helper()
	must(t, host.Await(t.Context(), 90*time.Second, check))
}

// background runs work until the returned function, or the test's end, stops it.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { work(ctx) })
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return stop
}

// A rig is a head and its workers, as real processes on loopback addresses.
type rig struct {
	testing.TB
	site     site
	head     *Head
	stopHead func()
	orders   wire.Orders
	jobs     []wire.Job
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, site: site{interval: time.Second, sysfs: t.TempDir()}}
	freePorts(t, &r.site.gpuPort, &r.site.exporterPort, &r.site.jobsPort, &r.site.prometheusPort)
	for name, content := range map[string]string{
		"board_id": "MT_1", "fw_ver": "28.1", "hca_type": "MT4129", "ports/1/link_layer": "Ethernet",
		"ports/1/state": "4: ACTIVE", "ports/1/phys_state": "5: LinkUp", "ports/1/rate": "400 Gb/sec (4X NDR)",
		"ports/1/counters/port_rcv_data": "100", "ports/1/counters/port_xmit_data": "200", "ports/1/hw_counters/lifespan": "10",
	} {
		must(t, host.Write(filepath.Join(r.site.sysfs, "class/infiniband/mlx5_0", name), []byte(content+"\n"), 0o644))
	}
	r.site = r.machine(loopback)
	r.orders = wire.Orders{
		Cluster: "lab", Metrics: &wire.Metrics{RetentionMinutes: 7 * 24 * 60},
		Hardware: map[string]wire.Hardware{"big": {GPUs: 8}},
	}
	return r
}

// machine returns a site with its own files, whose daemons end with the test.
func (r *rig) machine(bind string) site {
	s := r.site
	s.root, s.bind = r.TempDir(), bind
	dir := (&shelf{site: s}).dir()
	must(r, os.MkdirAll(dir, 0o755))
	for _, program := range []string{prometheusProgram, promtoolProgram, exporterProgram} {
		must(r, os.Symlink(debian(r, program), filepath.Join(dir, program)))
	}
	r.Cleanup(func() {
		for _, name := range []string{"prometheus", "node-exporter"} {
			daemon := s.daemon(name)
			must(r, daemon.Stop(context.Background()))
			if log, _ := os.ReadFile(daemon.LogPath()); r.Failed() {
				r.Logf("%s on %s:\n%s", name, bind, host.Tail(string(log), 5))
			}
		}
	})
	return s
}

func (r *rig) startHead() {
	r.head = newHead(HeadConfig{Cluster: "lab", Name: "head", Log: slog.New(slog.DiscardHandler)}, r.site)
	r.observe()
	r.stopHead = background(r, r.head.Run)
}

// observe shows the head a cluster in which every machine is ready.
func (r *rig) observe() (problem string) {
	orders := r.orders
	report := wire.Report{Jobs: r.jobs, Nodes: []wire.Node{{Name: "head", Ready: true}}}
	for _, member := range orders.Roster {
		report.Nodes = append(report.Nodes, wire.Node{Name: member.Name, Ready: true, GPUs: 8})
	}
	return r.head.Observe(&orders, report)
}

func (r *rig) enrol(name string) (bind string) {
	bind = fmt.Sprint("127.0.0.", 2+len(r.orders.Roster))
	r.orders.Roster = append(r.orders.Roster, wire.Member{Name: name, Address: bind, Role: wire.RoleWorker, Pool: "gpu"})
	return bind
}

func (r *rig) startWorker(name string, condition wire.Condition, readings ...gpu.Reading) {
	s := r.machine(r.enrol(name))
	background(r, func(ctx context.Context) {
		runNode(ctx, NodeConfig{
			State:    func() (assigned, wanted, fit bool) { return true, true, true },
			Readings: func() []gpu.Reading { return readings }, Condition: func() wire.Condition { return condition },
			Log: slog.New(slog.DiscardHandler),
		}, s)
	})
}

func (r *rig) process() (host.Running, bool) {
	daemon := r.site.daemon("prometheus")
	return daemon.Find()
}

func (r *rig) awaitProblem(words ...string) {
	r.Helper()
	await(r, func() error {
		problem := r.observe()
		for _, word := range words {
			if !strings.Contains(problem, word) {
				return fmt.Errorf("the problem is %q, and lacks %q", problem, word)
			}
		}
		return nil
	})
}

// awaitChart waits until the latest values of a chart read as want.
func (r *rig) awaitChart(q wire.SeriesQuery, want string) (chart wire.Chart) {
	r.Helper()
	must(r, q.Check())
	await(r, func() (err error) {
		if chart, err = r.head.Series(r.Context(), q); err != nil {
			return err
		}
		var got []string
		for _, series := range chart.Series {
			name := series.Node
			if series.GPU != nil {
				name += fmt.Sprint("/", *series.GPU)
			}
			if last := series.Values[len(series.Values)-1]; last != nil {
				got = append(got, fmt.Sprint(name, "=", *last))
			}
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("%+v: got %q, want %q", q, got, want)
		}
		return nil
	})
	return chart
}
