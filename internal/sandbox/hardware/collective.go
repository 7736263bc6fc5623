package hardware

import (
	"cmp"
	"fmt"
	"io"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// Bandwidth returns the bus bandwidth, in GB/s, that the largest messages reach
// among one or more boards. A collective goes at the pace of its slowest link.
func Bandwidth(boards []*Board) float64 {
	least := cmp.Or(boards[0].Model.NVLink, plainBandwidth)
	if len(boards) == 1 {
		return least
	}
	for _, b := range boards {
		if least = min(least, b.Model.Fabric); b.Has(control.SlowLink) {
			least = min(least, b.Model.Fabric/10)
		}
	}
	return least
}

// A Collective is one run of a program of nccl-tests.
type Collective struct {
	// Reduce makes it an all-reduce, and not an all-gather.
	Reduce bool
	// Hosts has the machine of each rank.
	Hosts []string
	// The sizes go from Least to Most bytes. Each is Factor times the last.
	Least, Most, Factor int64
	// Model is the GPUs' name, and Bandwidth is as the function returns it.
	Model     string
	Bandwidth float64
}

// Print writes the run's output, at once.
func (c Collective) Print(w io.Writer) error {
	const latency, floatBytes = 55e-6, 4
	text := fmt.Appendf(nil, "# nThread 1 nGpus 1 minBytes %d maxBytes %d step: %d(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n",
		c.Least, c.Most, c.Factor)
	devices := map[string]int{}
	for rank, host := range c.Hosts {
		text = fmt.Appendf(text, "#  Rank %2d Group  0 Pid %6d on %10s device %2d [0x%02x] %s\n", rank, 1000+rank, host, devices[host], busOf(devices[host]), c.Model)
		devices[host]++
	}
	text = append(text, `#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
`...)
	ranks := int64(len(c.Hosts))
	share, op, parts := float64(ranks-1)/float64(ranks), "none", ranks
	if c.Reduce {
		share, op, parts = 2*share, "sum", 1
	}
	var sum, rows float64
	for size := c.Least; size <= c.Most; size *= c.Factor {
		count := size / floatBytes / parts
		bytes := float64(count * floatBytes * parts)
		text = fmt.Appendf(text, "%12.0f  %12d  %8s  %6s  %6d", bytes, count, "float", op, -1)
		for _, luck := range []float64{1, 1.004} {
			// One rank alone moves nothing, and is timed as a copy.
			seconds := latency + bytes*cmp.Or(share, 0.25)/(c.Bandwidth*luck*1e9)
			algorithm := bytes / seconds / 1e9
			text = fmt.Appendf(text, "  %7.1f  %6.2f  %6.2f  %5d", seconds*1e6, algorithm, algorithm*share, 0)
			sum, rows = sum+algorithm*share, rows+1
		}
		text = append(text, '\n')
	}
	_, err := w.Write(fmt.Appendf(text, "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : %.6g\n#\n", sum/max(rows, 1)))
	return err
}
