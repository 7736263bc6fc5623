//go:build linux

package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A Process is one that was running when it was listed.
type Process struct {
	ID, Parent int
	// UID is its real one.
	UID  int
	Name string
}

// Processes lists the machine's processes by ID.
func Processes() map[int]Process {
	all := map[int]Process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		fields := map[string]string{}
		for line := range strings.Lines(string(status)) {
			key, values, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t")
			fields[key], _, _ = strings.Cut(values, "\t")
		}
		parent, parentErr := strconv.Atoi(fields["PPid"])
		uid, uidErr := strconv.Atoi(fields["Uid"])
		if parentErr == nil && uidErr == nil && !strings.HasPrefix(fields["State"], "Z") {
			all[pid] = Process{ID: pid, Parent: parent, UID: uid, Name: fields["Name"]}
		}
	}
	return all
}
