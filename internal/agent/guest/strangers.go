//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/slurm"
	"github.com/muster-hpc/muster/internal/wire"
)

// asideDir keeps the files that muster's take the place of.
const asideDir = host.LibDir + "/before"

// rivals returns the daemons that the machine cannot run beside muster's.
func rivals(id wire.Identity) (daemons []string) {
	if id.Scheduler == "" || id.Pool != "" {
		daemons = append(daemons, "slurmd", "slurmctld", "slurmdbd")
	}
	if id.Pool != "" {
		daemons = append(daemons, "kubelet")
	}
	return daemons
}

func strangersConf() bool {
	text, err := os.ReadFile(slurm.ConfPath)
	return err == nil && !host.Ours(text)
}

// strangers returns the signs that a machine works for someone else.
func strangers(id wire.Identity) (signs []string) {
	for _, name := range rivals(id) {
		if len(host.CommandLines(name)) > 0 {
			signs = append(signs, name+" runs")
		}
	}
	if id.Scheduler == "" && strangersConf() {
		signs = append(signs, slurm.ConfPath+" exists")
	}
	return signs
}

// vetStrangers refuses such a machine, unless it may be taken over and is idle.
func vetStrangers(ctx context.Context, e wire.Errand) error {
	switch signs := strangers(e.Identity); {
	case len(signs) == 0:
	case !e.TakeOver:
		return refuse("it has a scheduler that muster did not set up (%s); leave it out, or drain it there and set hosts.takeOver: true", strings.Join(signs, ", and "))
	case slices.Contains(signs, "kubelet runs"):
		return refuse("it runs a kubelet, whose pods muster cannot judge; drain its node, and stop and disable that kubelet")
	case strangersBusy(ctx):
		return errors.New("its present Slurm has jobs, or cannot say; drain it there, and muster takes it over once they have ended")
	}
	return nil
}

// strangersBusy reports whether stopping the machine's Slurm could cost a job.
func strangersBusy(ctx context.Context) bool {
	if slurm.StepRuns() {
		return true
	}
	queue := []string{"squeue", "--noheader", "--all", "--format=%i"}
	if len(host.CommandLines("slurmctld")) > 0 {
		jobs, err := host.Run(ctx, time.Minute, queue...)
		return err != nil || strings.TrimSpace(jobs) != ""
	}
	if len(host.CommandLines("slurmd")) == 0 {
		return false
	}
	// Between two steps a job has no process here. The controller may have been taken over already.
	jobs, err := host.Run(ctx, time.Minute, append(queue, "--nodelist=localhost")...)
	return err == nil && strings.TrimSpace(jobs) != ""
}

// Adopt readies a cloud's instance for its first agent, unless it works for someone else.
func Adopt(ctx context.Context, scheduler string) error {
	id := wire.Identity{Scheduler: scheduler, Pool: "any"}
	if signs := strangers(id); len(signs) > 0 {
		return refuse("this instance has a scheduler that muster did not set up (%s); drain it there, remove that, and run the startup script again", strings.Join(signs, ", and "))
	}
	return takeOver(ctx, wire.Errand{Identity: id})
}

// takeOver stops what vetStrangers has let pass, and keeps its files.
func takeOver(ctx context.Context, e wire.Errand) error {
	for _, name := range rivals(e.Identity) {
		if len(host.CommandLines(name)) == 0 {
			continue
		}
		if host.Systemd() {
			_ = systemctl(ctx, []string{"disable", "--now", name + ".service"}) // It may have been started by hand.
		}
		err := host.Await(ctx, time.Minute, func() (err error) {
			for pid, p := range host.Processes() {
				if p.Name == name && len(host.CommandLines(name)) > 0 {
					_ = syscall.Kill(pid, syscall.SIGTERM) // It may have just ended.
					err = fmt.Errorf("%s, process %d, has not ended", name, pid)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if e.Scheduler != "" {
		return nil
	}
	paths := []string{slurm.MungeKeyPath}
	if strangersConf() {
		confs, _ := filepath.Glob(filepath.Join(filepath.Dir(slurm.ConfPath), "*.conf"))
		paths = append(paths, confs...)
	}
	for _, path := range paths {
		if err := move(path, filepath.Join(asideDir, path)); err != nil {
			return err
		}
	}
	return nil
}

// Depart is Uninstall for a machine that has been cleaned, which gets its own munge key back.
func Depart(ctx context.Context) error {
	return errors.Join(move(filepath.Join(asideDir, slurm.MungeKeyPath), slurm.MungeKeyPath), Uninstall(ctx))
}

// move keeps a file's owner and mode, also between file systems. A missing one is no error.
func move(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(os.MkdirAll(asideDir, 0o700), host.Write(to, data, info.Mode()), os.Chown(to, int(owner.Uid), int(owner.Gid))); err != nil {
		return err
	}
	return os.Remove(from)
}
