//go:build linux

package metrics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/deploy"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A server is the head's Prometheus. One goroutine uses it.
type server struct {
	site
	cluster  string
	daemon   host.Daemon
	programs shelf
	// checked is the configuration that promtool last saw. Of that, sound is what
	// it accepted, and refusal says what was left out.
	checked, sound string
	refusal        error
}

func newServer(s site, cluster string) *server {
	return &server{site: s, cluster: cluster, daemon: s.daemon("prometheus"), programs: shelf{site: s}}
}

// file names one of the files that Prometheus reads.
func (s site) file(name string) string { return s.path(host.RunDir, "metrics", name) }

func (s *server) stop(ctx context.Context) error {
	return errors.Join(s.daemon.Stop(ctx), s.dropTokens(nil))
}

// converge restarts Prometheus for a change of retention, remote write or rules.
// It finds a change of the roster by itself.
func (s *server) converge(ctx context.Context, orders *wire.Orders) error {
	program, err := s.programs.get(ctx, prometheusProgram, prometheusProgram)
	if err != nil {
		return err
	}
	data, records := s.path(host.StateDir, "metrics"), s.recordingRules()
	var disk syscall.Statfs_t
	if err := errors.Join(
		os.MkdirAll(data, 0o700), s.give(data), syscall.Statfs(data, &disk),
		host.Write(s.file(recordsFile), records, 0o644), host.Write(s.file(alertsFile), []byte(deploy.Alerts), 0o644),
		host.Write(s.file(gpusFile), targets(orders, s.gpuPort, true), 0o644),
		host.Write(s.file(machinesFile), targets(orders, s.exporterPort, false), 0o644),
	); err != nil {
		return fmt.Errorf("prepare Prometheus's files: %w", err)
	}
	remotes := maps.Clone(orders.Metrics.RemoteWrite)
	leftOut := s.dropTokens(remotes)
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		if err := s.copyToken(name, remotes[name].TokenFile); err != nil {
			leftOut = errors.Join(leftOut, fmt.Errorf("remote write %s is off: %w", name, err))
			delete(remotes, name)
		}
	}
	if err := s.settle(ctx, remotes); err != nil {
		return errors.Join(err, leftOut)
	}
	if err := host.Write(s.file(configFile), []byte(s.sound), 0o644); err != nil {
		return err
	}
	// No flag enables the APIs that delete, reload, quit or take samples.
	argv := humbly(program,
		"--config.file="+s.file(configFile), "--web.listen-address="+address(loopback, s.prometheusPort), "--log.level=warn",
		"--storage.tsdb.path="+data, "--storage.remote.flush-deadline=5s", "--query.lookback-delta=1m",
		fmt.Sprintf("--storage.tsdb.retention.time=%dm", orders.Metrics.RetentionMinutes),
		// Slurm's state, and perhaps /home, need the rest of the disk.
		fmt.Sprintf("--storage.tsdb.retention.size=%dMB", disk.Blocks*uint64(disk.Bsize)/4>>20),
	)
	fingerprint := host.Digest(append([]string{s.sound, string(records), deploy.Alerts}, argv...)...)
	err = s.daemon.Ensure(ctx, fingerprint, func() error { return host.Listening(s.prometheusPort) }, argv...)
	return errors.Join(err, s.refusal, leftOut, s.daemon.TrimLog())
}

// settle finds a configuration that promtool accepts. A remote that it refuses is
// left out, so that it costs neither the others nor the head's own samples.
func (s *server) settle(ctx context.Context, remotes map[string]wire.RemoteWrite) error {
	wanted := s.config(s.cluster, remotes)
	if wanted == s.checked {
		return nil
	}
	promtool, err := s.programs.get(ctx, promtoolProgram, promtoolProgram)
	if err != nil {
		return err
	}
	check := func(remotes map[string]wire.RemoteWrite) error {
		path := s.file("candidate.yml")
		if err := host.Write(path, []byte(s.config(s.cluster, remotes)), 0o644); err != nil {
			return err
		}
		_, err := host.Run(ctx, time.Minute, humbly(promtool, "check", "config", path)...)
		return err
	}
	var refusal error
	if check(remotes) != nil {
		if err := check(nil); err != nil {
			return fmt.Errorf("check Prometheus's configuration: %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(remotes)) {
			err := check(map[string]wire.RemoteWrite{name: remotes[name]})
			if errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
				return err
			} else if err != nil {
				refusal = errors.Join(refusal, fmt.Errorf("remote write %s is off, since promtool refuses it: %w", name, err))
				delete(remotes, name)
			}
		}
		if err := check(remotes); err != nil {
			return fmt.Errorf("check Prometheus's configuration: %w", err)
		}
	}
	s.checked, s.sound, s.refusal = wanted, s.config(s.cluster, remotes), refusal
	return nil
}
