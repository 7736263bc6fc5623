//go:build linux

package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A snapshot is one reading of the controller. The job list is read last, so a
// node or partition that is closed here and has no job here is truly empty. A
// nil snapshot knows nothing, and answers on the safe side.
//
// It is read from the text formats, which have barely changed since 21.08.
// The JSON ones change with each release, and exit 0 when they fail.
type snapshot struct {
	nodes      []*node
	byName     map[string]*node
	partitions []livePartition
	jobs       []wire.Job
	// needs has what the jobs that wait only for nodes ask for, by priority.
	needs []need
	// busy has the nodes of the jobs.
	busy map[string]bool
}

type node struct {
	name, address, state, reason string
	// rawReason is the reason's first line, as Slurm has it.
	rawReason              string
	drain, silent, invalid bool
	features               []string
	// working is set when Slurm counts anything as running or completing there.
	working        bool
	gpus, gpusUsed int
	// release is its slurmd's, and zero if that has not registered.
	release release
	// These are in seconds since 1970, and zero if unknown.
	booted, started, reasonTime, lastBusy int64
}

type livePartition struct {
	name     string
	settings map[string]string
}

func (s *snapshot) mayHoldJob(name string) bool {
	return s == nil || s.busy[name] || s.byName[name] != nil && s.byName[name].working
}

// unused reports whether a node neither holds a job nor could be given one.
func (s *snapshot) unused(name string) bool { return !s.mayHoldJob(name) && s.byName[name].closed() }

func (s *snapshot) partition(name string) *livePartition {
	if i := slices.IndexFunc(s.partitions, func(p livePartition) bool { return p.name == name }); i >= 0 {
		return &s.partitions[i]
	}
	return nil
}

func (s *snapshot) empty(partition string) bool {
	return s != nil && !slices.ContainsFunc(s.jobs, func(job wire.Job) bool {
		return slices.Contains(strings.Split(job.Partition, ","), partition)
	})
}

func (s *snapshot) closedAndEmpty(name string) bool {
	return s.empty(name) && s.partition(name) != nil && s.partition(name).settings["State"] == "DRAIN"
}

func command(ctx context.Context, limit time.Duration, argv ...string) (string, error) {
	return host.RunWith(ctx, limit, []string{"SLURM_CONF=" + ConfPath, "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0"}, argv...)
}

// read returns the last snapshot, unless something has changed since.
func (c *Controller) read(ctx context.Context) (*snapshot, error) {
	if c.seen != nil {
		return c.seen, nil
	}
	if _, alive := c.daemon.Find(); !alive {
		return nil, errors.New("slurmctld is not running")
	}
	// A job's name can hold anything, so fields end with a new mark each time.
	mark := "|" + rand.Text()[:12]
	var texts [3]string
	for i, argv := range [][]string{
		{"scontrol", "--all", "--details", "show", "nodes"},
		{"scontrol", "--all", "--oneliner", "show", "partitions"},
		{"squeue", "--all", "--noheader", "--sort=-p,i", "--Format=" + jobFormat(mark)},
	} {
		var err error
		if texts[i], err = command(ctx, 30*time.Second, argv...); err != nil {
			return nil, fmt.Errorf("read the controller: %w", err)
		}
	}
	s, err := parseSnapshot(texts[0], texts[1], texts[2], mark)
	if err != nil {
		return nil, fmt.Errorf("read the controller: %w", err)
	}
	c.seen, c.unreadable = s, time.Time{}
	return s, nil
}

func parseSnapshot(nodes, partitions, jobs, mark string) (*snapshot, error) {
	s := &snapshot{byName: map[string]*node{}, busy: map[string]bool{}}
	for _, record := range strings.Split("\n"+nodes, "\nNodeName=")[1:] {
		n, err := parseNode("NodeName=" + record)
		if err != nil {
			return nil, err
		}
		s.nodes, s.byName[n.name] = append(s.nodes, n), n
	}
	for line := range strings.Lines(partitions) {
		if settings := parseSettings(line); settings["PartitionName"] != "" {
			s.partitions = append(s.partitions, livePartition{name: settings["PartitionName"], settings: settings})
		}
	}
	slices.SortFunc(s.partitions, func(a, b livePartition) int { return strings.Compare(a.name, b.name) })
	records, err := splitJobs(jobs, mark)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		job := record.job()
		for _, name := range job.Nodes {
			s.busy[name] = true
		}
		s.jobs = append(s.jobs, job)
	}
	s.needs = needsOf(records)
	return s, nil
}

// printable keeps a user's text short, and free of terminal controls.
func printable(text string) string {
	runes := []rune(text)
	runes = runes[:min(len(runes), 200)]
	for i, r := range runes {
		if !strconv.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}

// parseSettings keeps the first value of each key, since free text comes last.
func parseSettings(text string) map[string]string {
	settings := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		if key, value, ok := strings.Cut(word, "="); ok && settings[key] == "" {
			settings[key] = value
		}
	}
	return settings
}

var (
	reasonLine = regexp.MustCompile(`(?m)^ +Reason=(.*?)(?: \[[^\[\]@]*@([^\[\]]*)\])?$`)
	brackets   = regexp.MustCompile(`\([^()]*\)`)
)

func parseNode(record string) (*node, error) {
	settings := parseSettings(record)
	n := &node{
		name: settings["NodeName"], address: settings["NodeAddr"],
		booted: number(settings["BootTime"]), started: number(settings["SlurmdStartTime"]), lastBusy: number(settings["LastBusyTime"]),
		gpus: countGPUs(settings["Gres"]), gpusUsed: countGPUs(settings["GresUsed"]), release: releaseOf(settings["Version"]),
	}
	if settings["State"] == "" {
		return nil, fmt.Errorf("scontrol gave no state for node %q", n.name)
	}
	if features := settings["ActiveFeatures"]; features != "" && features != "(null)" {
		n.features = slices.Sorted(strings.SplitSeq(features, ","))
	}
	// Older releases add marks such as "*" where newer ones add flags.
	flags := strings.Split(settings["State"], "+")
	for i := range flags {
		n.silent = n.silent || strings.Contains(flags[i], "*")
		flags[i] = strings.TrimRight(flags[i], "*~#%!$@^-")
	}
	has := func(flag string) bool { return slices.Contains(flags, flag) }
	n.drain, n.silent, n.invalid = has("DRAIN") || has("FAIL"), n.silent || has("NOT_RESPONDING"), has("INVALID_REG")
	n.working = has("ALLOCATED") || has("MIXED") || has("COMPLETING") || number(settings["CPUAlloc"]) > 0
	switch n.state = strings.ToLower(flags[0]); {
	case n.state == "idle" && has("COMPLETING"):
		n.state = "completing"
	case !slices.Contains([]string{"idle", "mixed", "allocated", "down"}, n.state):
		n.state = "unknown"
	}
	if match := reasonLine.FindStringSubmatch(record); match != nil {
		n.reason, n.rawReason, n.reasonTime = printable(match[1]), match[1], number(match[2])
	}
	return n, nil
}

func countGPUs(gres string) (count int) {
	// What is in brackets, such as (IDX:0,2), is left out first.
	for item := range strings.SplitSeq(brackets.ReplaceAllString(gres, ""), ",") {
		if strings.HasPrefix(item, "gpu:") {
			count += int(number(item[strings.LastIndexByte(item, ':')+1:]))
		}
	}
	return count
}

// number returns zero for such words as None and N/A.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
