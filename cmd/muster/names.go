package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// nodeNames returns the full names of the machines that the arguments stand for,
// each once and in the order given. An argument is a list, with commas, of full
// names, short ones (gpu-003, head, login) and host ranges (gpu-[001-004,009]).
func nodeNames(status plan.ClusterStatus, args []string) ([]string, error) {
	var typed []string
	for _, arg := range args {
		names, err := expandHosts(arg)
		if err != nil {
			return nil, fmt.Errorf("%q is not a list of nodes: %w; write it as in gpu-001,gpu-[004-008]", arg, err)
		}
		typed = append(typed, names...)
	}
	full := spellings(status)
	var names, unknown []string
	seen := map[string]bool{}
	for _, word := range typed {
		if name := full[word]; name == "" {
			unknown = append(unknown, word)
		} else if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	if len(unknown) > 0 {
		return nil, unknownNodes(status, unknown)
	}
	return names, nil
}

// spellings maps each way to write a machine's name to its full name.
func spellings(status plan.ClusterStatus) map[string]string {
	c := schema.Cluster{Name: status.Name}
	roles := map[string]string{c.HeadName(): "head", c.LoginName(): "login"}
	full := map[string]string{}
	for _, node := range status.Nodes {
		full[strings.TrimPrefix(node.Name, status.Name+"-")] = node.Name
		if role := roles[node.Name]; role != "" {
			full[role] = node.Name
		}
	}
	// A full name wins over another machine's short one, as in a pool named after its cluster.
	for _, node := range status.Nodes {
		full[node.Name] = node.Name
	}
	return full
}

func unknownNodes(status plan.ClusterStatus, unknown []string) error {
	if status.Phase == plan.PhaseUnknown && len(status.Nodes) == 0 {
		return fmt.Errorf("the machines of cluster %s are unknown: %s", status.Name, cmp.Or(status.Error, "its config cannot be read"))
	}
	text := fmt.Sprintf("cluster %s has no machine %q", status.Name, unknown[0])
	if len(unknown) > 1 {
		text += fmt.Sprintf(", nor %d more of those named", len(unknown)-1)
	}
	if near := nearNodes(status, unknown[0]); len(near) > 0 {
		text += "; near it: " + strings.Join(near, ", ")
	}
	return fmt.Errorf("%s; see muster nodes %s", text, status.Name)
}

// nearNodes returns the short names of up to three machines that a word may have meant.
func nearNodes(status plan.ClusterStatus, word string) []string {
	word = strings.TrimPrefix(strings.ToLower(word), status.Name+"-")
	distance := map[string]int{}
	var near []string
	for _, node := range status.Nodes {
		short := strings.TrimPrefix(node.Name, status.Name+"-")
		distance[short] = levenshtein.ComputeDistance(word, short)
		if distance[short] <= max(2, len(short)/3) || node.Pool == word {
			near = append(near, short)
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distance[a], distance[b]) })
	return near[:min(len(near), 3)]
}

// maxHosts is more than any cluster has, and keeps a slip from filling the memory.
const maxHosts = 1 << 16

var (
	hostItem = regexp.MustCompile(`^([^,\[\]]+)(?:\[([^\[\]]*)\])?(?:,|$)`)
	hostSpan = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
)

// expandHosts lists the names in a host list whose ranges end their names, as
// those of muster's machines do.
func expandHosts(list string) (names []string, err error) {
	for rest := list; rest != "" || names == nil; {
		item := hostItem.FindStringSubmatch(rest)
		if item == nil {
			return nil, errors.New("a name is empty, or a bracket is out of place")
		}
		rest = rest[len(item[0]):]
		if !strings.Contains(item[0], "[") {
			names = append(names, item[1])
			continue
		}
		for span := range strings.SplitSeq(item[2], ",") {
			ends := hostSpan.FindStringSubmatch(span)
			if ends == nil {
				return nil, fmt.Errorf("%q is neither a number nor a range", span)
			}
			first, _ := strconv.Atoi(ends[1])
			last, _ := strconv.Atoi(cmp.Or(ends[2], ends[1]))
			if last < first {
				return nil, fmt.Errorf("the range %s runs backwards", span)
			} else if len(names)+last-first >= maxHosts {
				return nil, fmt.Errorf("it has over %d names", maxHosts)
			}
			for n := first; n <= last; n++ {
				names = append(names, fmt.Sprintf("%s%0*d", item[1], len(ends[1]), n))
			}
		}
	}
	return names, nil
}
