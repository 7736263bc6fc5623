//go:build linux

// Package node keeps one machine equal to its assignment. It runs on every
// machine of a cluster, the head included.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/kubelet"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/metrics"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A Head is the other end of the link.
type Head interface {
	// Next waits for an assignment whose digest is not the given one.
	Next(ctx context.Context, digest string) (*link.Assignment, error)
	Report(ctx context.Context, status link.Status) error
	// Agent returns the path of the verified agent binary with that checksum.
	Agent(ctx context.Context, sum string) (string, error)
}

// Config describes a machine to Run.
type Config struct {
	Name string
	Role wire.Role
	// Pool is set on a head that runs jobs too.
	Pool string
	// Guest is set on a machine that muster did not make, whose sshd and accounts are
	// its owner's. Setup is as in wire.Identity.
	Guest bool
	Setup string
	// OverSSH is set on a guest that is in no cloud.
	OverSSH bool
	// Kubernetes has a worker run a kubelet, and no machine Slurm.
	Kubernetes bool
	Head       Head
	// HeadAddress is where shares from the head are mounted from.
	HeadAddress string
	// Disk is the head's state disk, and nil elsewhere and on a guest.
	Disk *host.Disk
	// Departed is set on the head. It returns the addresses of machines that
	// have left the roster, and may still have the head's shares mounted.
	Departed func() ([]string, error)
	// Running is the checksum of this agent.
	Running string
	// Upgrade is offered the path of the agent that should run instead. It
	// either ends the context, or says why that agent is not tried now.
	Upgrade func(path string) error
	// Equipped, if set, is called once Slurm's programs and munge are there.
	Equipped func()
	// Reported, if set, is called after each status that the head took, and
	// told whether a whole pass lies behind it.
	Reported func(passed bool)
	Log      *slog.Logger
}

func (c Config) works() bool { return c.Role == wire.RoleWorker || c.Pool != "" }

const (
	// resync is the time between passes over a machine that is in order.
	resync = 10 * time.Second
	// watch is the time between looks at the daemons.
	watch = time.Second

	// savedAssignment lets a machine come back up while its head is away.
	savedAssignment = host.LibDir + "/assignment.json"
	// CredentialsPath keeps the key and the certificate with which it reaches the head.
	CredentialsPath = host.LibDir + "/credentials.json"
)

// Claim removes the secrets and logins of the instance that last ran from this
// boot disk, unless it is this one. An image made from a machine brings them.
func Claim(instanceID string) error {
	const path = host.LibDir + "/instance.json"
	last, err := host.Load[string](path)
	if err != nil || last == instanceID {
		return err
	}
	// The host key is renewed, not removed, since sshd may be set to use it.
	key, err := link.NewHostKey()
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(savedAssignment), os.RemoveAll(keysDir), os.RemoveAll(sudoersPath), os.RemoveAll(kubelet.StateDir), host.Write(hostKeyPath, key, 0o600)); err != nil {
		return err
	}
	return host.Save(path, instanceID)
}

// bootID is not the kernel's, which machines that share a kernel share too.
func bootID() (string, error) {
	const path = host.RunDir + "/boot.json"
	id, err := host.Load[string](path)
	if err != nil || id != "" {
		return id, err
	}
	id = rand.Text()
	if err := host.Save(path, id); err != nil {
		return "", err
	}
	return id, nil
}

type agent struct {
	Config
	machine *machine
	// assigned, and tell, wake the passes and the reports.
	assigned, tell routine.Signal

	mu         sync.Mutex
	assignment *link.Assignment
	status     link.Status
	passed     bool
}

// Run works as the machine's agent until the context ends.
func Run(ctx context.Context, config Config) {
	a := &agent{Config: config, assigned: routine.NewSignal(), tell: routine.NewSignal()}
	a.status.Problem = "its agent is starting"
	a.machine = newMachine(config, a.busy)
	if a.Role != wire.RoleHead {
		var err error
		if a.assignment, err = host.Load[*link.Assignment](savedAssignment); err != nil {
			a.Log.Warn("read the last assignment", "error", err)
			a.machine.unsaved = errors.Is(err, wire.ErrNewer)
		}
	}
	var group sync.WaitGroup
	measured := metrics.NodeConfig{State: a.state, Log: a.Log}
	if a.works() {
		monitor := a.watchGPUs()
		measured.Readings, measured.Condition, a.machine.readings = monitor.Readings, a.machine.health.condition, monitor.Readings
		group.Go(func() { monitor.Run(ctx) })
	}
	group.Go(func() { metrics.RunNode(ctx, measured) })
	group.Go(func() { a.listen(ctx) })
	group.Go(func() { a.report(ctx) })
	a.converge(ctx)
	group.Wait()
}

// watchGPUs gives a worker its health. A change of condition wakes the reports
// directly, so that a fault waits for no pass.
func (a *agent) watchGPUs() *gpu.Monitor {
	changed := func() { a.tell.Raise() }
	monitor := gpu.NewMonitor(gpu.Config{Sources: gpu.MachineSources(), State: host.RunDir + "/gpu.json", Changed: changed, Log: a.Log})
	a.machine.health = &health{
		node: a.Name, monitor: monitor, path: host.RunDir + "/health.json", proven: provenConf,
		devices: countDevices, vacant: a.machine.vacant, changed: changed, log: a.Log,
	}
	if a.machine.health.load(); a.assignment != nil {
		a.machine.health.configure(a.assignment)
	}
	return monitor
}

// state implements metrics.NodeConfig.State.
func (a *agent) state() (assigned, wanted, fit bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.assignment != nil, a.assignment != nil && a.assignment.Metrics, a.status.Fit
}

func (a *agent) listen(ctx context.Context) {
	var (
		digest string
		retry  = patience{log: a.Log, action: "get the assignment"}
	)
	for ctx.Err() == nil {
		assignment, err := a.Head.Next(ctx, digest)
		if err != nil {
			// The head may have restarted, and forgotten this machine's status.
			a.tell.Raise()
			routine.Sleep(ctx, retry.failed(ctx, err))
			continue
		}
		retry.reset()
		if digest = assignment.Digest; a.machine.health != nil {
			a.machine.health.configure(assignment)
		}
		a.mu.Lock()
		a.assignment = assignment
		a.mu.Unlock()
		a.assigned.Raise()
	}
}

func (a *agent) report(ctx context.Context) {
	retry := patience{log: a.Log, action: "report to the head"}
	var boot string
	for ctx.Err() == nil {
		if boot == "" {
			var err error
			if boot, err = bootID(); err != nil {
				a.Log.Warn("name this boot", "error", err)
			}
		}
		a.mu.Lock()
		status, passed := a.status, a.passed
		a.mu.Unlock()
		if a.Guest {
			status.Hostname = host.Name()
		}
		if status.Boot = boot; a.machine.health != nil {
			status.Condition = a.machine.health.condition()
		}
		if err := a.Head.Report(ctx, status); err != nil {
			routine.Sleep(ctx, retry.failed(ctx, err))
			continue
		}
		retry.reset()
		if a.Reported != nil {
			a.Reported(passed)
		}
		a.tell.Wait(ctx, link.Refresh)
	}
}

// busy says what a slow step is doing, unless it has failed before: then the
// cause is the better thing to say.
func (a *agent) busy(what string) {
	a.Log.Info(what)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.machine.installFailed {
		a.status.Problem = what
		a.tell.Raise()
	}
}

func (a *agent) converge(ctx context.Context) {
	retry := patience{log: a.Log, action: "converge the machine"}
	for ctx.Err() == nil {
		a.mu.Lock()
		assignment := a.assignment
		a.mu.Unlock()
		status := a.machine.pass(ctx, assignment)
		if ctx.Err() != nil {
			return
		}
		a.mu.Lock()
		if !status.Equal(a.status) || a.passed != (assignment != nil) {
			a.status, a.passed = status, assignment != nil
			a.tell.Raise()
		}
		a.mu.Unlock()

		if status.Problem != "" {
			a.assigned.Wait(ctx, retry.failed(ctx, errors.New(status.Problem)))
			continue
		}
		if retry.reset() {
			a.Log.Info("the machine is in order")
		}
		for range resync / watch {
			if a.assigned.Wait(ctx, watch) || !a.machine.daemonsRun() || jobScriptFailed() {
				break
			}
		}
	}
}
