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

func benchCluster(b *testing.B) *cluster {
	c := newCluster(b)
	// The agent serves its metrics as it does by default.
	c.orders.Metrics = &wire.Metrics{RetentionMinutes: 60}
	c.create(gpu1)
	c.create(headName)
	c.apply()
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
		c.orders.Tasks = []wire.Task{{ID: fmt.Sprint(len(took)), Verb: wire.TaskUncordon, Nodes: []string{gpu1}}}
		c.send()
		c.awaitOpen(gpu1)
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
}

// BenchmarkIdleNodeAgent watches a worker of 8 GPUs for 30 seconds a round. Its
// CPU time includes the programs that the agent runs and waits for, and no daemon.
func BenchmarkIdleNodeAgent(b *testing.B) {
	const (
		round = 30 * time.Second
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
	time.Sleep(round / 3)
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
	b.ReportMetric((after-before).Seconds()*1000/float64(b.N), "CPU-ms/30s")
}
