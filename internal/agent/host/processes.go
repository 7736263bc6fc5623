//go:build linux

package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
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

// A process is known by its start time too, since IDs are reused.
type process struct {
	pid                  int
	name, state, started string
}

// parseStat reads a line of /proc/PID/stat; see proc_pid_stat(5).
func parseStat(line string) (process, bool) {
	number, rest, _ := strings.Cut(line, " (")
	pid, err := strconv.Atoi(number)
	end := strings.LastIndexByte(rest, ')')
	fields := strings.Fields(rest[end+1:])
	if err != nil || end < 0 || len(fields) < 20 {
		return process{}, false
	}
	return process{pid: pid, name: rest[:end], state: fields[0], started: fields[19]}, true
}

func findProcess(pid int) (process, bool) {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return parseStat(string(line))
}

func (p process) alive() bool {
	now, ok := findProcess(p.pid)
	if !ok || now.started != p.started {
		return false
	}
	if now.state == "Z" {
		// After an upgrade the daemon is still this process's child, and no
		// goroutine waits for it.
		_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
		return false
	}
	return true
}

// CommandLines returns those of the running processes of that name, with spaces
// between the arguments.
func CommandLines(name string) (lines []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := findProcess(pid); ok && p.name == name && p.state != "Z" {
				line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
				lines = append(lines, strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " ")))
			}
		}
	}
	return lines
}
