//go:build linux

// Package agent is the program that runs on each of a cluster's machines. It
// learns from the instance metadata, or a host's own file, what the machine is, and wires the parts:
//
//   - node converges the machine itself, and link carries its assignment;
//   - head runs the loop between the mailbox and the cluster, over slurm or kube;
//   - answer gives askers the logs and the finished jobs.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/node"
	"github.com/muster-hpc/muster/internal/wire"
)

// Run works as the machine's agent until the context ends, or until the process
// becomes a newer agent. With trial set it is such an agent on trial, and
// returns once it has shown that it works.
func Run(ctx context.Context, trial bool, log *slog.Logger) error {
	if os.Getenv("MUSTER_SANDBOX") != "" && os.Getenv("GCE_METADATA_HOST") == "" {
		return errors.New("MUSTER_SANDBOX is set and GCE_METADATA_HOST is not, so a real machine's token could reach the sandbox; set both or neither")
	}
	if os.Geteuid() != 0 {
		return errors.New("the agent manages a cluster's machine, and runs only as root")
	}
	// The modes of homes, keys and shares must not depend on who started this.
	syscall.Umask(0o022)
	if !trial {
		// An agent on trial runs under the lock of the one that started it.
		lock := flock.New(filepath.Join(host.RunDir, "agent.lock"))
		if err := os.MkdirAll(host.RunDir, 0o755); err != nil {
			return err
		}
		if locked, err := lock.TryLock(); !locked {
			return errors.Join(errors.New("another agent is running on this machine"), err)
		}
		defer lock.Close()
	}
	// The console keeps a copy, so a full disk need not stop the agent.
	if file, err := (&host.Daemon{Name: wire.LogAgent}).OpenLog(); err == nil {
		defer file.Close()
		log = slog.New(slog.NewMultiHandler(log.Handler(), slog.NewTextHandler(file, nil)))
	}
	m, err := identify(ctx)
	if errors.Is(err, errReleased) {
		return depart(ctx, log)
	} else if err != nil {
		return err
	}
	if err := node.Claim(m.id); err != nil {
		return err
	}
	running, err := ownChecksum()
	if err != nil {
		return err
	}
	shedStartup()
	log.Info("start", "machine", m.name, "role", m.role, "agent", running[:12], "trial", trial)
	work := func(ctx context.Context, upgrade func(string) error, reported func(bool)) error {
		config := node.Config{
			Name: m.name, Role: m.role, Pool: m.pool, Guest: m.guest, OverSSH: m.hosted, Setup: m.setup, Kubernetes: m.kubernetes,
			HeadAddress: m.head, Running: running, Upgrade: upgrade, Log: log,
		}
		if m.role == wire.RoleHead {
			return runHead(ctx, m, config, reported)
		}
		client := &link.Client{
			Head: net.JoinHostPort(m.head, strconv.Itoa(link.Port)), Name: m.name, InstanceID: m.id, Logs: m.logs(),
			Credentials: node.CredentialsPath, AgentDir: host.AgentDir,
		}
		defer client.Close()
		config.Head, config.Reported = client, reported
		node.Run(ctx, config)
		return nil
	}
	if trial {
		return standTrial(ctx, work)
	}
	if !m.guest || m.hosted {
		return workAndUpgrade(ctx, work, running, log)
	}
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(awaitRelease(working)) }()
	if err := workAndUpgrade(working, work, running, log); !errors.Is(context.Cause(working), errReleased) {
		return err
	}
	return depart(ctx, log)
}
