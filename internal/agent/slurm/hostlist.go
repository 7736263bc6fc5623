//go:build linux

package slurm

import (
	"regexp"

	"github.com/muster-hpc/muster/internal/hostlist"
)

var hostItem = regexp.MustCompile(`(?:[^,\[]|\[[^\]]*\])+`)

// expand lists the names in a Slurm host list, such as "a-[001-003,007],b". An item
// that is no range stays as it is, and hides none of the others.
func expand(list string) (names []string) {
	if list == "(null)" {
		return nil
	}
	for _, item := range hostItem.FindAllString(list, -1) {
		some, err := hostlist.Expand(item)
		if err != nil {
			some = []string{item}
		}
		// Slurm has no room for more nodes, and a job's name can pose as a list.
		if names = append(names, some...); len(names) >= hostlist.Most {
			break
		}
	}
	return names[:min(len(names), hostlist.Most)]
}
