//go:build linux

package slurm

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// A run is one start of a job on one set of nodes. Its GPUs do not change.
type run struct {
	id      string
	started int64
	nodes   int
}

// devicesBudget is how long one pass spends asking about jobs. The rest wait.
const devicesBudget = 250 * time.Millisecond

// addDevices gives the running jobs their GPUs' indexes. Slurm is asked once about
// a job, through show, and never about one that has all the GPUs of its nodes.
func (c *Controller) addDevices(jobs []wire.Job, now *snapshot, show func(id string) (string, error)) {
	known, deadline := map[run]map[string][]int{}, time.Now().Add(devicesBudget)
	for i, job := range jobs {
		if job.State != "running" || job.GPUs == 0 {
			continue
		}
		key := run{job.ID, job.Started.Unix(), len(job.Nodes)}
		devices := c.devices[key]
		if devices == nil {
			devices = now.allDevices(job)
		}
		if devices == nil && time.Now().Before(deadline) {
			// It may have just ended. If not, the next pass asks again.
			if text, err := show(job.ID); err == nil {
				devices = parseDevices(text, job.Nodes)
			}
		}
		jobs[i].Devices, known[key] = devices, devices
	}
	c.devices = known
}

// allDevices returns nil unless the job has every GPU of its nodes.
func (s *snapshot) allDevices(job wire.Job) map[string][]int {
	devices, total := map[string][]int{}, 0
	for _, name := range job.Nodes {
		n := s.byName[name]
		if n == nil {
			return nil
		}
		for index := range n.gpus {
			devices[name] = append(devices[name], index)
		}
		total += n.gpus
	}
	if total != job.GPUs {
		return nil
	}
	return devices
}

var (
	allocationLine = regexp.MustCompile(`(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=\d+ GRES=(\S*)$`)
	gpuIndexes     = regexp.MustCompile(`(?:^|,)(?:gres[:/])?gpu(?::[^,]*?)?\(IDX:([-,\d]+)\)`)
)

// parseDevices reads "scontrol --details show job". A job's name can pose as any
// line, so only its own nodes count.
func parseDevices(text string, nodes []string) map[string][]int {
	devices := map[string][]int{}
	for _, line := range allocationLine.FindAllStringSubmatch(text, -1) {
		indexes := indexesOf(line[2])
		for _, name := range expand(line[1]) {
			if len(indexes) > 0 && slices.Contains(nodes, name) {
				devices[name] = indexes
			}
		}
	}
	return devices
}

// indexesOf reads such a text as gpu:h100:3(IDX:0,2-3).
func indexesOf(gres string) (indexes []int) {
	const most = 256
	for _, match := range gpuIndexes.FindAllStringSubmatch(gres, -1) {
		for span := range strings.SplitSeq(match[1], ",") {
			first, last, _ := strings.Cut(span, "-")
			for n := number(first); n <= max(number(first), number(last)) && n < most; n++ {
				indexes = append(indexes, int(n))
			}
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}
