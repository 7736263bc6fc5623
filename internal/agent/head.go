//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/muster-hpc/muster/internal/agent/answer"
	"github.com/muster-hpc/muster/internal/agent/check"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/kube"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/mailbox"
	"github.com/muster-hpc/muster/internal/agent/metrics"
	"github.com/muster-hpc/muster/internal/agent/node"
	"github.com/muster-hpc/muster/internal/agent/rotate"
	"github.com/muster-hpc/muster/internal/agent/slurm"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

func runHead(ctx context.Context, m machine, self node.Config, reported func(bool)) error {
	store, err := m.openMailbox(ctx)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		group            sync.WaitGroup
		equipped, passed atomic.Bool
		serveErr         error
		changed          = make(chan struct{}, 1)
	)
	if !m.hosted {
		self.Disk = &host.Disk{Device: "/dev/disk/by-id/google-" + wire.StateDevice, Dir: host.StateDir}
	}
	self.Equipped = func() { equipped.Store(true) }
	self.Reported = func(whole bool) { passed.Store(whole) }
	checks := check.New(filepath.Join(host.PrivateDir, "checks"), slurm.ConfPath, self.Log)
	group.Go(func() { checks.Run(ctx) })
	kept := &records{name: m.name, logs: m.logs()}
	measured := metrics.NewHead(metrics.HeadConfig{Cluster: m.cluster, Name: m.name, Log: self.Log})
	group.Go(func() { measured.Run(ctx) })
	group.Go(func() {
		answer.Run(ctx, answer.Config{Mailbox: store, Source: kept, Metrics: measured, Checks: checks, Interval: time.Second, Log: self.Log})
	})
	open := func(ctx context.Context) (head.Scheduler, head.Agents, error) {
		if self.Disk != nil {
			if err := self.Disk.Mount(ctx); err != nil {
				return nil, nil, err
			}
		}
		// Daemons that are not root keep their files beside it.
		if err := errors.Join(os.MkdirAll(host.StateDir, 0o755), os.MkdirAll(host.PrivateDir, 0o700)); err != nil {
			return nil, nil, err
		}
		hub, err := link.NewHub(link.HubConfig{Name: m.name, InstanceID: m.id, StateDir: host.PrivateDir, AgentDir: host.AgentDir, Mailbox: store, Changed: changed})
		if err != nil {
			return nil, nil, err
		}
		scheduler, finished, err := m.openScheduler(hub, checks, equipped.Load, self.Log)
		if err != nil {
			return nil, nil, err
		}
		listener, err := net.Listen("tcp4", fmt.Sprint(":", link.Port))
		if err != nil {
			return nil, nil, err
		}
		self.Head, self.Departed = link.Local{Hub: hub}, hub.Departed
		kept.hub.Store(hub)
		kept.finished.Store(&finished)
		group.Go(func() { node.Run(ctx, self) })
		group.Go(func() {
			serveErr = hub.Serve(ctx, listener, self.Log)
			fail(serveErr)
		})
		return scheduler, hub, nil
	}
	head.Run(ctx, head.Config{
		Cluster: m.cluster, Name: m.name, InstanceID: m.id,
		Mailbox: store, Open: open, Keep: ordersFile(filepath.Join(host.PrivateDir, "orders.json")),
		Changed: changed, Interval: time.Second, Resync: time.Second,
		Reported: func(whole bool) { reported(whole && passed.Load()) },
		Metrics:  measured.Observe,
		Upgrade: func(ctx context.Context, agents map[string]string) error {
			sum := agents[runtime.GOARCH]
			if sum == "" || sum == self.Running {
				return nil
			}
			path, err := link.FetchAgent(ctx, store, host.AgentDir, sum)
			if err != nil {
				return err
			}
			return self.Upgrade(path)
		},
		Log: self.Log,
	})
	group.Wait()
	return serveErr
}

func (m machine) openMailbox(ctx context.Context) (objects.Store, error) {
	if m.hosted {
		return objstore.Dir(wire.MailboxDir), nil
	}
	return mailbox.Open(ctx, metadata.GetWithContext, http.DefaultTransport, os.Getenv("MUSTER_SANDBOX"), m.mailbox)
}

// readSecret reads a file or, on Google Cloud, a secret by its name.
func (m machine) readSecret(ctx context.Context, name string) ([]byte, error) {
	if m.hosted || filepath.IsAbs(name) {
		return os.ReadFile(name)
	}
	return mailbox.Secret(ctx, metadata.GetWithContext, http.DefaultTransport, os.Getenv("MUSTER_SANDBOX"), name)
}

// openScheduler also returns the way to list its finished jobs.
func (m machine) openScheduler(hub *link.Hub, checks *check.Runner, equipped func() bool, log *slog.Logger) (head.Scheduler, func(wire.JobsQuery) (wire.FinishedJobs, error), error) {
	rotations := filepath.Join(host.PrivateDir, "rotations.json")
	if m.kubernetes {
		controller, err := kube.Open(kube.Config{Cluster: m.cluster, Dir: host.PrivateDir, ReadSecret: m.readSecret, Admit: hub.Admit, Pardon: hub.Pardon, Log: log})
		if err != nil {
			return nil, nil, err
		}
		rotating, err := rotate.Around(controller, rotate.Config{State: rotations, Keys: hub, Log: log})
		return rotating, controller.Finished, err
	}
	config := slurm.Config{Cluster: m.cluster, Name: m.name, Address: m.head, Dir: host.PrivateDir, Equipped: equipped, Publish: hub.Publish, Pardon: hub.Pardon, Log: log}
	if m.guest {
		config.Hostname = host.Name()
	}
	controller, err := slurm.Open(config)
	if err != nil {
		return nil, nil, err
	}
	rotating, err := rotate.Around(checks.Around(controller), rotate.Config{State: rotations, Keys: hub, Interrupt: controller.Interrupt, Log: log})
	return guarded{rotating, controller}, func(q wire.JobsQuery) (wire.FinishedJobs, error) { return slurm.Finished(slurm.ConfPath, q) }, err
}

// guarded keeps the fast path for faults, whatever wraps the scheduler.
type guarded struct {
	head.Scheduler
	head.Guard
}

// An ordersFile implements head.Keeper.
type ordersFile string

func (f ordersFile) Load() ([]byte, error) { return host.Load[json.RawMessage](string(f)) }

func (f ordersFile) Save(orders []byte) error { return host.Save(string(f), json.RawMessage(orders)) }
