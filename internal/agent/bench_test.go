//go:build linux

package agent_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// benchCluster has 1,000 workers in its roster, since the work of a pass grows
// with that. Only the first one boots.
func benchCluster(b *testing.B) *cluster {
	const workers = 1000
	c := newCluster(b)
	c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: workers}
	for i := 2; i <= workers; i++ {
		c.orders.Roster = append(c.orders.Roster, wire.Member{
			Name: fmt.Sprintf("lab-gpu-%03d", i), InstanceID: strconv.Itoa(i), Address: fmt.Sprintf("10.0.%d.%d", 1+i/250, 1+i%250),
			Role: wire.RoleWorker, Pool: "gpu", MachineType: "big",
		})
	}
	// The agent serves its metrics as it does by default.
	c.orders.Metrics = &wire.Metrics{RetentionMinutes: 60}
	c.create(gpu1)
	c.create(headName)
	c.send()
	c.awaitOpen(gpu1)
	return c
}

// BenchmarkKernelLineToClosedNode times from before an Xid is logged until scontrol,
// which is run over and over, has shown the node as drained.
func BenchmarkKernelLineToClosedNode(b *testing.B) {
	c := benchCluster(b)
	var took []time.Duration
	for b.Loop() {
		seen := make(chan result)
		go func() {
			seen <- c.try(headName, "until scontrol show node "+gpu1+" | grep -q DRAIN; do sleep 0.01; done; date +%s%N")
		}()
		began := time.Now()
		c.xid(gpu1, 48)
		closed, err := strconv.ParseInt((<-seen).output, 10, 64)
		c.must(err)
		took = append(took, time.Unix(0, closed).Sub(began))

		c.awaitFault(gpu1)
		c.orders.Tasks = []wire.Task{{ID: fmt.Sprint(len(took)), Verb: wire.TaskDismiss, Nodes: []string{gpu1}}}
		c.send()
		c.awaitOpen(gpu1)
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
}

// BenchmarkIdleNodeAgent watches a worker of 8 GPUs for 10 seconds a round. Its
// CPU time includes the programs that the agent runs and waits for, and no daemon.
func BenchmarkIdleNodeAgent(b *testing.B) {
	const (
		round = 10 * time.Second
		// tick is the unit of /proc/PID/stat on every architecture that muster runs on.
		tick = 10 * time.Millisecond
	)
	c := benchCluster(b)
	read := func() (cpu time.Duration, residentKiB float64) {
		var ticks time.Duration
		text := c.root(gpu1, `pid=$(pidof -s agent); set -- $(cat /proc/$pid/stat); echo $((${14}+${15}+${16}+${17})) $(grep VmRSS /proc/$pid/status)`)
		_, err := fmt.Fscanf(strings.NewReader(text), "%d VmRSS: %f kB", &ticks, &residentKiB)
		c.must(err)
		return ticks * tick, residentKiB
	}
	// The work of the boot is over by then.
	time.Sleep(round)
	before, _ := read()
	began, after, most := time.Now(), before, 0.0
	for b.Loop() {
		time.Sleep(round)
		cpu, resident := read()
		after, most = cpu, max(most, resident)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(most/1024, "RSS-MiB")
	b.ReportMetric(100*(after-before).Seconds()/time.Since(began).Seconds(), "%core")
	b.ReportMetric((after-before).Seconds()*1000/float64(b.N), "CPU-ms/10s")
}
