//go:build linux

package check

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// latest gives each node its verdict in the newest check that reached one. A file
// that cannot be read hides no other.
func (r *Runner) latest() (wire.CheckResult, error) {
	paths, err := filepath.Glob(filepath.Join(r.dir, "*.json"))
	found := map[string]wire.CheckedNode{}
	for _, path := range paths {
		c, _ := r.load(strings.TrimSuffix(filepath.Base(path), ".json"))
		if c == nil {
			continue
		}
		result := c.result()
		for i, node := range result.Nodes {
			if node.Began, node.InstanceID = result.Began, c.Nodes[i].InstanceID; node.Verdict != wire.VerdictUnchecked && node.Began.After(found[node.Name].Began) {
				found[node.Name] = node
			}
		}
	}
	nodes := slices.SortedFunc(maps.Values(found), func(a, b wire.CheckedNode) int { return strings.Compare(a.Name, b.Name) })
	return wire.CheckResult{Done: true, Nodes: nodes}, err
}
