//go:build linux

package slurm

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// A need is a job that waits only for nodes.
type need struct {
	jobRecord
	// copies is how many tasks of an array could start now, and otherwise one.
	copies int
}

// wantsNodes matches the reasons for which more nodes could help. Older releases
// put a sentence in place of the reason when every node is down.
var wantsNodes = regexp.MustCompile(`^(Resources|Priority|NodeDown|ReqNodeNotAvail(, (Unavailable|May be).*)?|Nodes required for job are DOWN.*)$`)

// requeueHold is longer than Slurm keeps a requeued job from starting, which is
// until the credentials of its last run have expired.
const requeueHold = 3 * time.Minute

// restarting reports whether a job was requeued, and will want nodes in a moment.
func (r jobRecord) restarting() bool {
	return r["Reason"] == "BeginTime" && r.count("RestartCnt") > 0 && time.Until(instant(number(r["EligibleTime"]))) < requeueHold
}

func needsOf(records []jobRecord) (needs []need) {
	started := map[string]int{}
	for _, r := range records {
		if r["State"] != "PENDING" {
			started[wholeJob(r["JobArrayID"])]++
		}
	}
	for _, r := range records {
		// A new node is no use to a job that names its nodes, or a reservation.
		if r["State"] != "PENDING" || !wantsNodes.MatchString(r["Reason"]) && !r.restarting() || r["ReqNodes"] != "" || r["Reservation"] != "" {
			continue
		}
		id := r["JobArrayID"]
		copies := arraySize(id)
		if limit := throttle.FindStringSubmatch(id); limit != nil {
			copies = min(copies, int(number(limit[1]))-started[wholeJob(id)])
		}
		if copies > 0 {
			needs = append(needs, need{r, copies})
		}
	}
	return needs
}

// arraySize counts the tasks in an ID such as 9_[1-7:2,12%4].
func arraySize(id string) (size int) {
	_, list, isArray := strings.Cut(throttle.ReplaceAllString(id, ""), "[")
	if !isArray {
		return 1
	}
	for item := range strings.SplitSeq(strings.TrimSuffix(list, "]"), ",") {
		span, stride, _ := strings.Cut(item, ":")
		first, last, _ := strings.Cut(span, "-")
		size += int(max(number(last)-number(first), 0)/max(number(stride), 1)) + 1
	}
	return size
}

// outlasts reports whether the job asks for more than a time limit allows.
func (n need) outlasts(maxMinutes int) bool {
	limit := n.jobRecord["TimeLimit"]
	days, clock, long := strings.Cut(limit, "-")
	if !long {
		days, clock = "0", days
	}
	var seconds int64
	for part := range strings.SplitSeq(clock, ":") {
		seconds = seconds*60 + number(part)
	}
	return maxMinutes > 0 && (limit == "UNLIMITED" || number(days)*24*60+seconds/60 > int64(maxMinutes))
}

// A share is an amount of one node.
type share struct {
	cpus, gpus int
	memoryMiB  int64
}

func whole(h wire.Hardware) share { return share{h.CPUs, h.GPUs, usableMemory(h)} }

func (s share) holds(part share) bool {
	return s.cpus >= part.cpus && s.gpus >= part.gpus && s.memoryMiB >= part.memoryMiB
}

func (s share) less(part share) share {
	return share{s.cpus - part.cpus, s.gpus - part.gpus, s.memoryMiB - part.memoryMiB}
}

// spread returns the fewest such machines that the job fits on, and what it
// takes of each. There are none if it never fits on most of them or fewer.
func (n need) spread(h wire.Hardware, most int) (nodes int, each share) {
	least := max(n.count("NumNodes"), 1)
	// For a job that names no count, squeue puts an estimate in both fields.
	if limit := n.count("MaxNodes"); limit > 0 && int64(least) <= max(number(n.total("node")), 1) {
		most = min(most, max(limit, least))
	}
	cpus, threads := max(n.count("NumCPUs"), 1), max(h.ThreadsPerCore, 1)
	// Slurm shows the amount asked for, and not whether it is for a CPU or a node.
	// The total tells, being either that times the nodes, or more.
	asked, total := mebibytes(n.jobRecord["MinMemory"]), mebibytes(n.total("mem"))
	perNode := total <= asked*max(number(n.total("node")), 1)
	for nodes = least; nodes <= most; nodes++ {
		gpus, gpuType := n.gpus(nodes)
		if gpus > 0 && h.GPUs == 0 || gpuType != "" && gpuType != h.GPUType {
			break
		}
		each = share{cpus: max(ceil(cpus, nodes), n.count("MinCpus")), gpus: ceil(gpus, nodes), memoryMiB: asked}
		if !perNode {
			each.memoryMiB = asked * int64(each.cpus)
		}
		// Whole cores are handed out.
		each.cpus = ceil(each.cpus, threads) * threads
		if !whole(h).holds(each) {
			continue
		}
		if asked == 0 || n.jobRecord["OverSubscribe"] == "NO" {
			each = whole(h)
		}
		return nodes, each
	}
	return 0, share{}
}

func ceil(amount, parts int) int { return (amount + parts - 1) / parts }

// mebibytes reads a size such as 500M or 1.50G.
func mebibytes(size string) int64 {
	digits := strings.TrimRight(size, "MGTP")
	amount, _ := strconv.ParseFloat(digits, 64)
	return int64(amount * math.Pow(1024, float64(strings.Index("MGTP", size[len(digits):]))))
}

var (
	featureCount = regexp.MustCompile(`\*\d+`)
	featureToken = regexp.MustCompile(`[&,|()\[\]]|[^&,|()\[\]]+`)
)

// satisfies reports whether nodes with the features meet a --constraint. Slurm
// reads one from left to right, with no precedence but that of brackets.
func satisfies(features []string, constraint string) bool {
	type level struct{ met, either bool }
	stack := []level{{met: true}}
	for _, token := range featureToken.FindAllString(featureCount.ReplaceAllString(constraint, ""), -1) {
		top, met := &stack[len(stack)-1], slices.Contains(features, token)
		switch token {
		case "&", ",", "|":
			top.either = token == "|"
			continue
		case "(", "[":
			stack = append(stack, level{met: true})
			continue
		case ")", "]":
			if len(stack) == 1 {
				return false
			}
			met, stack = top.met, stack[:len(stack)-1]
			top = &stack[len(stack)-1]
		}
		if top.either {
			top.met = top.met || met
		} else {
			top.met = top.met && met
		}
	}
	return len(stack) == 1 && stack[0].met
}
