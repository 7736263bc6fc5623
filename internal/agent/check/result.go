//go:build linux

package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/nccl"
	"github.com/muster-hpc/muster/internal/wire"
)

// waysOut says what to do about a program that a node lacks.
var waysOut = map[string]string{
	"nvidia-smi":      "give its pool an image with NVIDIA's driver",
	"dcgmi":           "give its pool a recipe's image, or install datacenter-gpu-manager-4",
	"all_gather_perf": "give its pool a recipe's image, or put nccl-tests, built with MPI=1, in /opt/nccl-tests/build",
}

// judge gives a test whose job has ended its verdict. Hurried means that its
// partition gave it less time than it asked for.
func (t *test) judge(expected float64, hurried bool) {
	job := t.listed
	var lacks, said []string
	for line := range strings.Lines(job.gist) {
		line = strings.TrimSpace(line)
		if what, lacking := strings.CutPrefix(line, "lacks: "); lacking {
			lacks = append(lacks, strings.TrimSuffix("it lacks "+what+": "+waysOut[what], ": "))
			t.Unpairable = t.Unpairable || what == "all_gather_perf" || what == "nvidia-smi"
		} else if line != "" {
			said = append(said, line)
		}
	}
	switch {
	case job.state == "TIMEOUT" && hurried:
		t.Verdict, t.Reason = wire.VerdictUntestable, "job "+job.id+" needs more time than its partition allows"
	case job.state == "TIMEOUT":
		t.Verdict, t.Reason = wire.VerdictFailed, "job "+job.id+" hung until its time limit"
	case job.state == "NODE_FAIL":
		t.Verdict, t.Reason = wire.VerdictFailed, "a node stopped answering during job "+job.id
	case job.state != "COMPLETED" && job.state != "FAILED":
		t.Verdict, t.Reason = wire.VerdictUnchecked, "job "+job.id+" ended as "+job.state
	case !job.spoken:
		t.Verdict, t.Reason = wire.VerdictUntestable, "job "+job.id+" ended without a result ("+job.reason+"); see the node's slurmd log"
	case len(t.Nodes) == 1 && job.state == "FAILED":
		t.Verdict, t.Reason = wire.VerdictFailed, strings.TrimPrefix(strings.Join(said, "; "), "failed: ")
	case len(lacks) > 0:
		t.Verdict, t.Reason = wire.VerdictUntestable, strings.Join(lacks, "; ")
	case len(t.Nodes) == 1:
		t.Verdict, t.Reason = wire.VerdictPassed, ""
	default:
		t.judgeGather(expected, said)
	}
}

func (t *test) judgeGather(expected float64, said []string) {
	report, _ := nccl.Parse(t.listed.gist) // One without rows is not complete.
	t.Verdict, t.Reason = wire.VerdictFailed, ""
	switch bus := report.BusBandwidth(); {
	case report.Wrong > 0:
		t.Reason = fmt.Sprintf("%d values arrived corrupted", report.Wrong)
	case t.listed.state == "FAILED" || !report.Complete:
		t.Reason = "all_gather_perf did not finish: " + cmp.Or(strings.Join(said[:min(len(said), 2)], "; "), "it printed no results")
	case bus == 0:
		// An all-gather of one rank moves nothing over the bus.
		t.Verdict, t.Reason = wire.VerdictUntestable, "each rank of all_gather_perf ran alone: build it with MPI=1, and an MPI that srun can start"
	case bus < expected:
		t.Verdict, t.BusBandwidth = wire.VerdictSlow, bus
	default:
		t.Verdict, t.BusBandwidth = wire.VerdictPassed, bus
	}
}

// result says what the check has found. It shares nothing with the record.
func (c *record) result() wire.CheckResult {
	result := wire.CheckResult{ID: c.ID, Began: c.Began, Deadline: c.Deadline, Done: c.Done, Pairs: []wire.CheckedPair{}, Notes: []string{}}
	pairs := map[string][]*test{}
	for _, t := range c.Tests {
		switch {
		case t.open() && (t.listed.id == "" || t.listed.state == "PENDING"):
			result.Waiting++
		case t.open():
			result.Running++
		case len(t.Nodes) == 2 && t.Verdict != wire.VerdictUnchecked:
			result.Pairs = append(result.Pairs, wire.CheckedPair{Nodes: slices.Clone(t.Nodes), Job: t.Job, Verdict: t.Verdict, Reason: t.Reason, BusBandwidth: t.BusBandwidth})
			pairs[t.Nodes[0]], pairs[t.Nodes[1]] = append(pairs[t.Nodes[0]], t), append(pairs[t.Nodes[1]], t)
		}
	}
	kinds, trials := c.pairable(func(*subject) bool { return false }), c.trials()
	standings, anyGood := map[string]nccl.Standing{}, map[string]bool{}
	for kind, nodes := range kinds {
		judged := nccl.Judge(nodes, trials)
		maps.Copy(standings, judged)
		anyGood[kind] = slices.Contains(slices.Collect(maps.Values(judged)), nccl.Good)
	}
	diagnostics := c.diagnostics()
	for _, s := range c.Nodes {
		node := wire.CheckedNode{Name: s.Name, Verdict: wire.VerdictUnchecked}
		_, paired := standings[s.Name]
		switch t := diagnostics[s.Name]; {
		case t == nil || s.Gone:
			node.Reason = s.Out
		case t.open():
			node.Reason = "its diagnostic has not ended"
		case !paired || t.Verdict != wire.VerdictPassed && (standings[s.Name] == nccl.Good || standings[s.Name] == nccl.Untested):
			node.Verdict, node.Reason = t.Verdict, t.Reason
		default:
			node.Verdict, node.Reason = c.account(s, standings[s.Name], pairs[s.Name], len(kinds[s.Kind]), anyGood[s.Kind])
		}
		for _, t := range pairs[s.Name] {
			node.BusBandwidth = max(node.BusBandwidth, t.BusBandwidth)
		}
		if c.Order.NCCL {
			node.Expected = s.Expected
		}
		result.Nodes = append(result.Nodes, node)
	}
	for _, pair := range result.Pairs {
		if a, b := pair.Nodes[0], pair.Nodes[1]; pair.Verdict != wire.VerdictPassed && standings[a] == nccl.Good && standings[b] == nccl.Good {
			result.Notes = append(result.Notes, fmt.Sprintf("%s and %s did badly together in job %s, and each passed with another node; check those two again to test the path between them", a, b, pair.Job))
		}
	}
	return result
}

// account says what a node's pairs show. Peers counts the nodes that could be
// paired, and anyGood says whether any of them has passed.
func (c *record) account(s *subject, standing nccl.Standing, pairs []*test, peers int, anyGood bool) (wire.Verdict, string) {
	var partners []string
	verdict, how := wire.VerdictSlow, "slow"
	for _, t := range pairs {
		if t.Verdict == wire.VerdictUntestable && standing == nccl.Untested {
			return t.Verdict, t.Reason
		} else if t.Verdict == wire.VerdictFailed {
			verdict, how = t.Verdict, "failed ("+t.Reason+")"
		}
		partners = append(partners, t.Nodes[1-slices.Index(t.Nodes, s.Name)])
	}
	slices.Sort(partners)
	how += " with " + strings.Join(slices.Compact(partners), ", ")
	switch {
	case standing == nccl.Good:
		return wire.VerdictPassed, ""
	case standing == nccl.Bad:
		return verdict, how
	case standing == nccl.GroupSuspect:
		return wire.VerdictSuspect, how + "; no node of " + s.Group + " passed, so what they share may be the cause"
	case standing == nccl.Suspect && peers == 2:
		return wire.VerdictSuspect, how + "; two nodes cannot be told apart, so check them with a third"
	case standing == nccl.Suspect && !anyGood:
		return wire.VerdictSuspect, how + "; no pair of its pool passed, so the network, the image or the expectation may be the cause"
	case standing == nccl.Suspect:
		return wire.VerdictSuspect, how + "; that does not show which is at fault, so check it again with nodes that passed"
	case s.Out != "":
		return wire.VerdictUnchecked, "no NCCL test: " + s.Out
	case c.Ended:
		return wire.VerdictUnchecked, "no NCCL test: the check was interrupted"
	case peers == 1:
		return wire.VerdictUnchecked, "no NCCL test: that takes a second node of its pool"
	}
	return wire.VerdictUnchecked, "no NCCL test has ended: that takes it and a partner, idle at once"
}
