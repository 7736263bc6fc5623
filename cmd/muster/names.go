package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/muster-hpc/muster/internal/hostlist"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// nodeNames returns the full names of the machines that the arguments stand for,
// each once and in the order given. An argument is a list, with commas, of full
// names, short ones (gpu-003, head, login) and host ranges (gpu-[001-004,009]).
func nodeNames(status plan.ClusterStatus, args []string) ([]string, error) {
	var typed []string
	for _, arg := range args {
		names, err := hostlist.Expand(arg)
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

// nodeName is nodeNames for an argument that must stand for one machine.
func nodeName(status plan.ClusterStatus, arg string) (string, error) {
	names, err := nodeNames(status, []string{arg})
	if err != nil {
		return "", err
	} else if len(names) != 1 {
		return "", fmt.Errorf("%q names %d machines; name one", arg, len(names))
	}
	return names[0], nil
}

// spellings maps each way to write a machine's name to its full name.
func spellings(status plan.ClusterStatus) map[string]string {
	c := schema.Cluster{Name: status.Name}
	if status.Spec != nil {
		c = *status.Spec
	}
	full := map[string]string{}
	for _, node := range status.Nodes {
		full[strings.TrimPrefix(node.Name, status.Name+"-")] = node.Name
		for word, name := range map[string]string{"head": c.HeadName(), "login": c.LoginName(), node.Hostname: node.Name} {
			if word != "" && name == node.Name {
				full[word] = name
			}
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
