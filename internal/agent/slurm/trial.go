//go:build linux

package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// control is a layout that any working Slurm accepts.
var control = &layout{
	Pools:      map[string]pool{"trial": {Count: 1, Hardware: wire.Hardware{CPUs: 1, MemoryMiB: 1024}}},
	Partitions: map[string]partition{"trial": {Partition: wire.Partition{Pools: []string{"trial"}}}},
}

// A refusal is what a trial controller said before it gave up.
type refusal string

func (r refusal) Error() string { return string(r) }

// try starts a controller on the layout, with empty state and a network of its
// own, so that it can reach no node.
func (c *Controller) try(ctx context.Context, l *layout) error {
	dir := filepath.Join(host.RunDir, "trial")
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path, conf := filepath.Join(dir, "slurm.conf"), c.render(l, dir)
	err := errors.Join(WriteConf(path, l.offline(conf.text(false))), os.WriteFile(filepath.Join(dir, "gres.conf"), []byte(conf.gres), 0o600))
	if err != nil {
		return err
	}
	// Slurm looks for topology.conf and the like beside slurm.conf.
	others, _ := filepath.Glob(filepath.Join(filepath.Dir(ConfPath), "*.conf"))
	for _, other := range others {
		_ = os.Symlink(other, filepath.Join(dir, filepath.Base(other))) // Those just written stay.
	}

	done := make(chan error)
	go func() {
		// The namespace is this thread's alone, and the thread ends with the goroutine.
		runtime.LockOSThread()
		if err := isolate(c.Address); err != nil {
			done <- fmt.Errorf("make a network for a trial controller: %w", err)
			return
		}
		done <- runTrial(ctx, path)
	}()
	return <-done
}

// isolate moves the calling thread to a network that has only the address.
func isolate(address string) error {
	own, err := netlink.ParseAddr(address + "/32")
	if err != nil {
		return err
	}
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(loopback), netlink.AddrAdd(loopback, own))
}

// runTrial waits for an answer to a request. The log's "Running as primary
// controller" is not enough: some plugins are loaded after it.
func runTrial(ctx context.Context, path string) error {
	ctx, stop := context.WithTimeout(ctx, 2*time.Minute)
	defer stop()
	var log bytes.Buffer
	env := []string{"SLURM_CONF=" + path}
	cmd := exec.CommandContext(ctx, "slurmctld", "-D", "-L", os.DevNull, "-f", path)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &log
	// Its helpers end with it, since it is the first process of their namespace.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a trial controller: %w", err)
	}
	ended := make(chan error)
	go func() {
		err := cmd.Wait()
		stop()
		ended <- err
	}()
	err := host.Await(ctx, time.Minute, func() error { return host.Listening(controllerPort) })
	if err == nil {
		_, err = host.RunWith(ctx, time.Minute, env, "sinfo")
	}
	stop()
	exit, exited := errors.AsType[*exec.ExitError](<-ended)
	exited = exited && exit.Exited()
	if err == nil && !exited {
		return nil
	}
	words := complaints(strings.ReplaceAll(log.String(), path, "slurm.conf"))
	if exited && words != "" {
		return refusal(words)
	}
	return fmt.Errorf("the trial controller did not answer: %w; its log ends: %s", err, host.Tail(log.String(), 3))
}

var (
	complaint = regexp.MustCompile(`\b(error|fatal): .*`)
	// noise matches the errors of any controller that starts with no state.
	noise = regexp.MustCompile(`(?i)state file|state save|_state\b|pmix|MailProg|may be lost|High latency`)
)

func complaints(log string) string {
	said := slices.DeleteFunc(complaint.FindAllString(log, -1), func(line string) bool {
		return strings.HasPrefix(line, "error") && noise.MatchString(line)
	})
	return host.Tail(strings.Join(slices.Compact(said), "\n"), 4)
}
