//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// mounts returns what this machine should mount on each directory. On the head,
// the source of what it shares is a directory.
func (m *machine) mounts(a *link.Assignment) map[string]wire.Mount {
	mounts := map[string]wire.Mount{}
	for dir, mount := range a.Mounts {
		forWorkers := len(mount.Pools) > 0 || mount.Type == wire.MountDisk || mount.Type == wire.MountScratch
		switch {
		case forWorkers && !m.works(), len(mount.Pools) > 0 && !slices.Contains(mount.Pools, a.Pool):
			continue
		case mount.Type == wire.MountBucket && m.Role == wire.RoleHead:
			continue // The head's account reaches the mailbox and no other bucket.
		case mount.FromHead && m.Role == wire.RoleHead:
			mount.Source = shareOf(dir)
		case mount.FromHead:
			mount.Source = m.HeadAddress + ":" + shareOf(dir)
		}
		mounts[dir] = mount
	}
	return mounts
}

// sources is mounts in the words of the ledger.
func (m *machine) sources(a *link.Assignment) map[string]string {
	sources := map[string]string{}
	for dir, mount := range m.mounts(a) {
		sources[dir] = sourceOf(mount)
	}
	return sources
}

// sourceOf differs for two mounts exactly when one cannot serve as the other.
func sourceOf(mount wire.Mount) string {
	source := strings.TrimSpace(string(mount.Type) + " " + mount.Source)
	if mount.ReadOnly {
		source += " (read-only)"
	}
	return source
}

// stale returns the mounts that must be taken off, the deepest first: those with
// another source or none, and any below a directory whose mount changes.
func stale(have, want map[string]string) (dirs []string) {
	either := slices.AppendSeq(slices.Collect(maps.Keys(have)), maps.Keys(want))
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(have))) {
		if slices.ContainsFunc(either, func(other string) bool {
			return have[other] != want[other] && strings.HasPrefix(dir+"/", other+"/")
		}) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// remount names a directory that is mounted, and has to be mounted anew. A
// worker takes no new job meanwhile. One that is only to go holds nothing up.
func remount(want map[string]string) string {
	have, _ := host.Load[map[string]string](mountLedger) // convergeMounts reports a failure.
	for _, dir := range slices.Backward(stale(have, want)) {
		if want[dir] != "" {
			return dir
		}
	}
	return ""
}

// mayDetach returns why no mount may be taken off now. The kernel knows of open
// files, but a job may open one later, or be about to start here.
func (m *machine) mayDetach(ctx context.Context, want map[string]string) error {
	have, _ := host.Load[map[string]string](mountLedger)
	if _, err := os.Stat(provenConf); err != nil || !m.works() || len(stale(have, want)) == 0 {
		return nil
	}
	if m.Kubernetes {
		// A pod holds on to the mounts that it started with.
		if remount(want) != "" {
			return m.vacant(ctx)
		}
		return nil
	}
	if remount(want) != "" {
		if err := m.shut(ctx); err != nil {
			return err
		}
	}
	return m.jobless(ctx)
}

// vacant says why a job is on this worker, or could start there.
func (m *machine) vacant(ctx context.Context) error {
	if !m.health.joined() {
		return nil
	}
	if !m.Kubernetes {
		return cmp.Or(m.shut(ctx), m.jobless(ctx))
	}
	if !m.vacated.Load() {
		return errors.New("waiting for the node to be closed and empty")
	}
	return nil
}

func (m *machine) shut(ctx context.Context) error {
	if closed, err := m.closed(ctx); err != nil {
		return fmt.Errorf("ask the controller: %w", err)
	} else if !closed {
		return errors.New("waiting for the controller to close the node")
	}
	return nil
}

func (m *machine) jobless(ctx context.Context) error {
	// A job of several nodes has no process on most of them between its steps.
	jobs, err := host.Run(ctx, askLimit, "squeue", "--all", "--noheader", "--format=%i", "--nodelist="+m.Name)
	if err != nil {
		return fmt.Errorf("ask the controller: %w", err)
	}
	if ids := strings.Fields(jobs); len(ids) > 0 {
		return fmt.Errorf("a job is running (%s)", ids[0])
	}
	return nil
}
