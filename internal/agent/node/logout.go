//go:build linux

package node

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// enabled returns the assignment without the users who are disabled.
func enabled(a *link.Assignment) *link.Assignment {
	only := *a
	only.Users = maps.Clone(a.Users)
	maps.DeleteFunc(only.Users, func(_ string, user wire.User) bool { return user.Disabled })
	return &only
}

// logOut ends every process of the disabled users that is no part of a job.
func logOut(ctx context.Context, a *link.Assignment, accounts *accounts) error {
	if accounts == nil {
		return nil
	}
	disabled := map[int]string{}
	for name, uid := range accounts.active {
		if a.Users[name].Disabled && uid != 0 {
			disabled[uid] = name
		}
	}
	if len(disabled) == 0 {
		return nil
	}
	// A hang-up comes first, on which an editor saves what it can.
	signal, began := syscall.SIGHUP, time.Now()
	return host.Await(ctx, 3*time.Second, func() (err error) {
		for _, p := range sessionProcesses(host.Processes(), disabled, startedByJob) {
			_ = syscall.Kill(p.ID, signal) // It may have just ended.
			err = harmless{fmt.Errorf("user %s is disabled, and process %d has not ended yet", disabled[p.UID], p.ID)}
		}
		if signal = 0; time.Since(began) > 500*time.Millisecond {
			signal = syscall.SIGKILL
		}
		return err
	})
}

// sessionProcesses returns the users' processes, except those of jobs. One that
// has lost its parent is a job's if it says so, and the machine runs a job.
func sessionProcesses(all map[int]host.Process, users map[int]string, startedByJob func(pid int) bool) (found []host.Process) {
	working := slices.ContainsFunc(slices.Collect(maps.Values(all)), func(p host.Process) bool { return p.Name == "slurmstepd" })
	for _, p := range all {
		if users[p.UID] == "" {
			continue
		}
		switch origin(all, p) {
		case "slurm":
		case "sshd":
			found = append(found, p)
		default:
			if !working || !startedByJob(p.ID) {
				found = append(found, p)
			}
		}
	}
	return found
}

// origin returns "slurm" for a descendant of Slurm's daemons, "sshd" for any
// other of sshd's, and otherwise nothing.
func origin(all map[int]host.Process, p host.Process) (daemon string) {
	// The bound is for a list in which IDs were reused while it was read.
	for range len(all) {
		var ok bool
		if p, ok = all[p.Parent]; !ok {
			break
		}
		switch {
		case p.UID != 0:
		case p.Name == "slurmstepd" || p.Name == "slurmd":
			return "slurm"
		case strings.HasPrefix(p.Name, "sshd"):
			daemon = "sshd"
		}
	}
	return daemon
}

func startedByJob(pid int) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return strings.Contains("\x00"+string(environment), "\x00SLURM_JOB_ID=")
}
