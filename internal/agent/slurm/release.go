//go:build linux

package slurm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// A release is a major version of Slurm, such as 2205 for 22.05.8. The saved state,
// the database and the protocol change only from one release to the next.
type release int

func (r release) String() string { return fmt.Sprintf("%d.%02d", int(r)/100, int(r)%100) }

var versionPattern = regexp.MustCompile(`\b(\d\d)\.(\d\d)\b[.\w-]*`)

// releaseOf returns zero for a text with no version in it.
func releaseOf(text string) release {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	return release(100*number(match[1]) + number(match[2]))
}

// ordinal counts releases from 22.05. They came every nine months until 23.11,
// and every six since.
func (r release) ordinal() int {
	months := (int(r)/100-23)*12 + int(r)%100 - 11
	if months < 0 {
		return 2 + months/9
	}
	return 2 + months/6
}

// reads reports whether a release can take over the state of an older one; see
// https://slurm.schedmd.com/upgrades.html#compatibility_window.
func (r release) reads(older release) bool {
	if r >= 2411 {
		return r.ordinal()-older.ordinal() <= 3
	}
	return r.ordinal()-older.ordinal() <= 2
}

func versionOf(ctx context.Context, program string) (string, error) {
	text, err := host.Run(ctx, time.Minute, program, "-V")
	version := versionPattern.FindString(text)
	if err == nil && version == "" {
		err = fmt.Errorf("%s -V printed %q, which is no version", program, host.Tail(text, 1))
	}
	return version, err
}

// findVersion asks again when the program changes, as a package upgrade would have it.
func (c *Controller) findVersion(ctx context.Context) error {
	path, err := exec.LookPath("slurmctld")
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil || c.version != "" && info.ModTime().Equal(c.built) {
		return err
	}
	c.built = info.ModTime()
	c.version, err = versionOf(ctx, path)
	return err
}

// oldest returns the oldest release among the controller's and those of the
// nodes that may take jobs. During an upgrade they all read one slurm.conf.
func (s *snapshot) oldest(controller release, opened map[string]string) release {
	if s == nil {
		return controller
	}
	for _, n := range s.nodes {
		if n.release != 0 && opened[n.name] != "" {
			controller = min(controller, n.release)
		}
	}
	return controller
}

// IdleCgroupPlugin returns the CgroupPlugin with which this machine's slurmd
// starts without systemd and cgroups.
func IdleCgroupPlugin(ctx context.Context) (string, error) {
	version, err := versionOf(ctx, "slurmd")
	if releaseOf(version) >= 2411 {
		return "disabled", err
	}
	return "cgroup/v1", err
}
