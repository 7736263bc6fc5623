//go:build linux

package slurm

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// The lines of topology.conf travel as comments of slurm.conf, so that no machine
// ever has one file without the other that it belongs to.
const topologyMark = "#topology "

var (
	topologyLine = regexp.MustCompile(`(?m)^` + topologyMark + `(.*\n)`)
	leafLine     = regexp.MustCompile(`(?m)^` + topologyMark + `\w+=(\S+) Nodes=(\S+)$`)
	notPlain     = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// WriteConf installs a slurm.conf of muster's, and the topology.conf that it holds.
func WriteConf(path, conf string) error {
	var lines strings.Builder
	for _, match := range topologyLine.FindAllStringSubmatch(conf, -1) {
		lines.WriteString(match[1])
	}
	topology := filepath.Join(filepath.Dir(path), "topology.conf")
	var err error
	if lines.Len() > 0 {
		err = host.Write(topology, []byte(host.Banner+lines.String()), 0o644)
	} else if current, _ := os.ReadFile(topology); host.Ours(current) {
		err = os.Remove(topology)
	}
	if err != nil {
		return err
	}
	return host.Write(path, []byte(conf), 0o644)
}

// leafOf returns the switch or block that a slurm.conf puts a node in, which its
// slurmd tells to jobs.
func leafOf(conf, node string) string {
	for _, match := range leafLine.FindAllStringSubmatch(conf, -1) {
		if slices.Contains(expand(match[2]), node) {
			return match[1]
		}
	}
	return ""
}

// topology returns the lines of slurm.conf that describe the network, or nothing
// while all that is known of it is one place.
func (l *layout) topology(cluster string) string {
	plugin, lines := "tree", l.tree(cluster)
	if l.Fabric.Blocks {
		plugin, lines = "block", l.blocks(cluster)
	}
	if len(lines) == 0 {
		return ""
	}
	return "TopologyPlugin=topology/" + plugin + "\n" + topologyMark + strings.Join(lines, "\n"+topologyMark) + "\n"
}

func domainName(pool string, size, n int) string {
	return fmt.Sprintf("%s-domain-%d", pool, (n-1)/size+1)
}

func (l *layout) blocks(cluster string) (lines []string) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(l.Fabric.Domains)) {
		size = l.Fabric.Domains[name]
		for first, count := 1, l.Pools[name].Count; first <= count; first += size {
			lines = append(lines, "BlockName="+domainName(name, size, first)+" Nodes="+nodeRange(cluster, name, first, min(first+size-1, count)))
		}
	}
	return append(lines, fmt.Sprint("BlockSizes=", size))
}

// unplaced is the leaf of the nodes whose place is not known. Slurm gives no job
// a node that is on no switch.
const unplaced = "unplaced"

// tree has one root, so that any nodes can still share a job.
func (l *layout) tree(cluster string) (lines []string) {
	leaves, children := map[string][]string{}, map[string][]string{}
	add := func(nodes string, path []string) {
		leaves[path[len(path)-1]] = append(leaves[path[len(path)-1]], nodes)
		for i, child := range path[1:] {
			children[path[i]] = append(children[path[i]], child)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Pools)) {
		for _, node := range slices.Sorted(maps.Keys(l.Pools[name].Named)) {
			add(node, switchesTo(l.Fabric.Places[node], ""))
		}
		count := l.Pools[name].Count
		for first, n := 1, 1; n <= count; n++ {
			path := l.switches(cluster, name, n)
			if n < count && slices.Equal(path, l.switches(cluster, name, n+1)) {
				continue
			}
			add(nodeRange(cluster, name, first, n), path)
			first = n + 1
		}
	}
	if known := len(leaves) - min(len(leaves[unplaced]), 1); known < 2 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(leaves)) {
		lines = append(lines, "SwitchName="+name+" Nodes="+strings.Join(leaves[name], ","))
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		lines = append(lines, "SwitchName="+name+" Switches="+strings.Join(slices.Compact(slices.Sorted(slices.Values(children[name]))), ","))
	}
	return lines
}

// switches returns the names of those from the root down to a node. A domain is a
// leaf, where the first of its machines is, whether or not the node has had one.
func (l *layout) switches(cluster, pool string, n int) []string {
	size := l.Fabric.Domains[pool]
	if size == 0 {
		return switchesTo(l.Fabric.Places[nodeName(cluster, pool, n)], "")
	}
	var place []string
	for first, i := n-(n-1)%size, 0; i < size && place == nil; i++ {
		place = l.Fabric.Places[nodeName(cluster, pool, first+i)]
	}
	return switchesTo(place, domainName(pool, size, n))
}

// switchesTo is switches for a place, and the domain there if there is one.
func switchesTo(place []string, domain string) []string {
	path := []string{"root"}
	if domain == "" && len(place) == 0 {
		return append(path, unplaced)
	}
	for i := range place {
		if leaf := i == len(place)-1; !leaf || domain == "" {
			// A name may be any text, and need be unique only within its parent. One
			// that ended in digits would be read as a number of a host list.
			unique := host.Digest(append([]string{fmt.Sprint(leaf)}, place[:i+1]...)...)
			path = append(path, fmt.Sprintf("%.40s_%.8sx", notPlain.ReplaceAllString(place[i], "-"), unique))
		}
	}
	if domain != "" {
		path = append(path, domain)
	}
	return path
}
