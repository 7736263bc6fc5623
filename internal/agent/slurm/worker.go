//go:build linux

package slurm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
)

var declarationLine = regexp.MustCompile(declaration.String() + `\n`)

// SlurmdFingerprint stands for what a node's slurmd must restart to learn from
// its slurm.conf. That leaves out the other nodes' hardware, of which it needs
// only the names, their places in the topology, and MessageTimeout, which each
// srun reads afresh. A running step tries to report its end for an hour whatever
// that is.
func SlurmdFingerprint(conf, node string) string {
	var own string
	var names []string
	for _, match := range declaration.FindAllStringSubmatch(conf, -1) {
		some := expand(match[1])
		if names = append(names, some...); slices.Contains(some, node) {
			_, own, _ = strings.Cut(match[0], " ")
		}
	}
	rest := messageTimeout.ReplaceAllString(declarationLine.ReplaceAllString(conf, ""), "")
	return host.Digest(topologyLine.ReplaceAllString(rest, ""), own+leafOf(conf, node), strings.Join(names, ","))
}

// StepRuns reports whether a step of a job has a process on this machine.
func StepRuns() bool {
	// With cgroup v2, "slurmstepd infinity" runs for ever, only to keep systemd
	// from removing Slurm's scope; see https://slurm.schedmd.com/cgroup_v2.html.
	isStep := func(line string) bool { return !strings.HasSuffix(line, " infinity") }
	return slices.ContainsFunc(host.CommandLines("slurmstepd"), isStep)
}

const (
	unconfined = "\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n"
	confined   = "\nProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\n"

	// Cores and memory are left alone: slurm.conf has the catalogue's figures,
	// not the machine's topology.
	confinement = host.Banner + "CgroupPlugin=cgroup/v2\nConstrainDevices=yes\n"
)

// Confine returns a worker's slurm.conf with jobs confined to their GPUs, if
// the machine can do that, and writes cgroup.conf in dir unless the image has its own.
// First says that no slurmd has run in this boot. Only then is confinement
// turned on, since slurmd must not change how it tracks a job that is running.
func Confine(dir, conf string, first bool) (string, error) { return confine("/", dir, conf, first) }

func confine(root, dir, conf string, first bool) (string, error) {
	mark := filepath.Join(root, host.RunDir, "confined")
	if first && usableCgroups(root) {
		if err := host.Write(mark, nil, 0o644); err != nil {
			return "", err
		}
	}
	// A team that sets either plugin has taken the matter over.
	ours, _, _ := strings.Cut(conf, extraMark)
	if _, err := os.Stat(mark); err != nil || !strings.Contains(ours, unconfined) {
		return conf, nil
	}
	path := filepath.Join(root, dir, "cgroup.conf")
	current, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || host.Ours(current) {
		err = host.Write(path, []byte(confinement), 0o644)
	}
	return strings.Replace(conf, unconfined, confined, 1), err
}

// usableCgroups reports whether the machine has what Slurm's cgroup/v2 needs:
// the unified hierarchy alone, and a systemd to ask for a scope over D-Bus.
func usableCgroups(root string) bool {
	for _, path := range []string{"run/systemd/system", "run/dbus/system_bus_socket"} {
		if _, err := os.Stat(filepath.Join(root, path)); err != nil {
			return false
		}
	}
	text, _ := os.ReadFile(filepath.Join(root, "sys/fs/cgroup/cgroup.controllers"))
	controllers := strings.Fields(string(text))
	return slices.Contains(controllers, "cpuset") && slices.Contains(controllers, "memory")
}
