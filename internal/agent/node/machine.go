//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/kubelet"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// wasFit exists once the machine has been fit in this boot. From then on the
// lifecycle script can leave it behind its orders, and no worse.
const wasFit = host.RunDir + "/fit"

// A machine holds what lasts from one pass to the next.
type machine struct {
	Config
	busy          func(string)
	installFailed bool
	// unsaved is set when a newer agent saved the assignment, which then stays.
	unsaved bool
	// disarmed is set once systemd has been told to leave Slurm and munge alone.
	disarmed bool
	// nfsManual is set once it has been told not to start the NFS server at boot.
	nfsManual bool

	munged, sshd, slurmd host.Daemon
	// sshdChecked is the fingerprint of the set-up that sshd was seen to serve.
	sshdChecked string
	// sudoChecked is the sudoers file that was seen to work.
	sudoChecked       string
	storage, download task
	refusal           refusal
	lifecycle, setup  *lifecycle
	// rebooted is when the setup script's reboot was last asked for.
	rebooted time.Time
	// health and readings are nil unless the machine is a worker.
	health   *health
	readings func() []gpu.Reading

	kubelet *kubelet.Kubelet
	// vacated is set while the head says that the Kubernetes node is closed and empty.
	vacated atomic.Bool
}

func newMachine(config Config, busy func(string)) *machine {
	return &machine{
		Config: config, busy: busy, lifecycle: newLifecycle(), setup: newSetup(), kubelet: kubelet.New(),
		munged: host.Daemon{Name: "munged"}, sshd: host.Daemon{Name: "sshd"}, slurmd: host.Daemon{Name: "slurmd", Cause: slurmdCause},
	}
}

// harmless marks a problem that leaves the machine behind its orders and still
// fit for work.
type harmless struct{ error }

// isHarmless holds only if every one of the joined errors is.
func isHarmless(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if !isHarmless(err) {
				return false
			}
		}
		return true
	}
	_, ok := errors.AsType[harmless](err)
	return ok || err == nil
}

// pass converges everything once, and reads it back. A step that fails holds
// back only what depends on it.
func (m *machine) pass(ctx context.Context, a *link.Assignment) link.Status {
	var status link.Status
	setupErr := m.setUp(ctx)
	if _, failed := errors.AsType[scriptFailure](setupErr); failed && a != nil {
		status.Failed = a.Digest
	}
	// The script may bring the programs. A head goes on, since the others need it.
	err := setupErr
	if err == nil || m.Role == wire.RoleHead {
		err = m.install(ctx)
	}
	if m.installFailed = err != nil; err != nil {
		if a != nil {
			// Another agent may be the cure.
			err = errors.Join(err, m.upgrade(ctx, a))
		}
		status.Problem = summary(err)
		return status
	}
	if a == nil {
		return link.Status{Problem: "waiting for its assignment"}
	}
	var saveErr, hostsErr, sshErr, scriptsErr, mungeErr error
	if m.Role != wire.RoleHead && !m.unsaved {
		if err := host.Save(savedAssignment, a); err != nil {
			saveErr = harmless{err}
		}
	}
	// With Slurm the head's /etc/hosts also has the spare nodes, so its scheduler writes it.
	if m.Role != wire.RoleHead || m.Kubernetes {
		hostsErr = host.WriteHosts(names(a))
	}
	if m.vacated.Store(a.Join != nil && a.Join.Vacant); !m.Kubernetes {
		scriptsErr, mungeErr = writeJobScripts(a.Scripts), m.munge(ctx, a.MungeKey)
		if mungeErr == nil {
			status.Munge = link.MungeDigest(a.MungeKey)
		}
	}
	if m.Guest {
		a = withoutResidents(ctx, a)
	}
	accounts, accountsErr := convergeAccounts(ctx, a)
	status.HostKey, sshErr = m.ssh(ctx, a, accounts)
	sudoErr := m.sudo(ctx, a, accounts)
	logoutErr := logOut(ctx, a, accounts)
	sources := m.sources(a)
	held := m.mayDetach(ctx, sources)
	storageErr := m.storage.run(ctx, a.Digest, "still mounting, or waiting for a file server", func() error {
		return errors.Join(m.convergeStorage(ctx, a, accounts, held), m.directoryHomes(ctx, a))
	})
	changing := remount(sources)
	if changing != "" && m.works() {
		status.Withdrawn = "the mount on " + changing + " is changing"
	}
	if mungeErr == nil && isHarmless(scriptsErr) && m.Equipped != nil {
		m.Equipped()
	}
	lifecycleErr := m.lifecycle.converge(ctx, a.Scripts.Lifecycle, changing == "" && isHarmless(errors.Join(hostsErr, accountsErr, storageErr)), m.environment(a))
	if _, failed := errors.AsType[scriptFailure](lifecycleErr); failed {
		status.Failed = a.Digest
	}
	if _, err := os.Stat(wasFit); err == nil && lifecycleErr != nil {
		lifecycleErr = harmless{lifecycleErr}
	}
	ordered := errors.Join(hostsErr, scriptsErr, accountsErr, sshErr, sudoErr, logoutErr, storageErr, lifecycleErr, m.upgrade(ctx, a), saveErr)
	if ordered == nil {
		status.Applied = a.Digest
	}
	all := errors.Join(setupErr, ordered, mungeErr)
	if m.health != nil {
		all = errors.Join(all, m.health.converge(ctx, a, isHarmless(all)))
	}
	switch {
	case m.Kubernetes && m.works():
		all = errors.Join(all, m.kubernetes(ctx, a, isHarmless(all), &status))
	case !m.Kubernetes && (m.Role != wire.RoleHead || m.works()):
		var slurmErr error
		status.Started, slurmErr = m.slurm(ctx, a, isHarmless(all))
		status.SlurmConf = m.slurmConfDigest()
		all = errors.Join(all, slurmErr)
	}
	all = errors.Join(all, m.jobScriptFailures(ctx))
	if isHarmless(all) {
		if err := host.Write(wasFit, nil, 0o644); err != nil {
			m.Log.Warn("record that the machine is fit", "error", err)
		}
	}
	for _, daemon := range append(m.daemons(), &m.lifecycle.process, &m.setup.process, &host.Daemon{Name: wire.LogAgent}) {
		if err := daemon.TrimLog(); err != nil {
			m.Log.Warn("trim a log", "error", err)
		}
	}
	status.Fit, status.Problem = isHarmless(all), summary(all)
	return status
}

// environment tells the lifecycle script where it runs.
func (m *machine) environment(a *link.Assignment) []string {
	return []string{
		"MUSTER_CLUSTER=" + a.Cluster, "MUSTER_ROLE=" + string(m.Role), "MUSTER_POOL=" + a.Pool,
		"MUSTER_NODE=" + m.Name, "MUSTER_HEAD_ADDRESS=" + m.HeadAddress, "HOME=/root",
	}
}

// summary keeps a status small, however much is wrong.
func summary(err error) string {
	if err == nil {
		return ""
	}
	const shown, longest = 3, 2000
	lines := strings.Split(err.Error(), "\n")
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	text := strings.Join(lines, "; ")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func (m *machine) install(ctx context.Context) error {
	packageOf := map[string]string{"sshd": "openssh-server", "mount.nfs": "nfs-common", "useradd": "passwd"}
	if m.Disk != nil && !m.Kubernetes {
		packageOf["exportfs"] = "nfs-kernel-server"
	}
	if m.Kubernetes {
		if m.works() {
			packageOf["containerd"], packageOf["runc"] = "containerd", "runc"
		}
		return host.Install(ctx, packageOf, m.busy)
	}
	if err := m.disarmUnits(ctx); err != nil {
		return err
	}
	packageOf["munged"], packageOf["scontrol"] = "munge", "slurm-client"
	if m.Role == wire.RoleHead {
		packageOf["slurmctld"] = "slurmctld"
	}
	if m.works() {
		packageOf["slurmd"] = "slurmd"
	}
	return host.Install(ctx, packageOf, m.busy)
}

func (m *machine) daemons() (daemons []*host.Daemon) {
	if !host.Systemd() && !m.Guest {
		daemons = append(daemons, &m.sshd)
	}
	switch {
	case m.Kubernetes && m.works():
		return append(daemons, m.kubelet.Daemons()...)
	case m.Kubernetes:
		return daemons
	case m.works():
		daemons = append(daemons, &m.slurmd)
	}
	return append(daemons, &m.munged)
}

func (m *machine) daemonsRun() bool {
	for _, daemon := range m.daemons() {
		if _, ok := daemon.Find(); !ok {
			return false
		}
	}
	return true
}

func (m *machine) upgrade(ctx context.Context, a *link.Assignment) error {
	sum := a.Agents[runtime.GOARCH]
	if sum == "" || sum == m.Running {
		return nil
	}
	return harmless{m.download.run(ctx, sum, fmt.Sprintf("fetching agent %.12s", sum), func() error {
		path, err := m.Head.Agent(ctx, sum)
		if err == nil {
			err = m.Upgrade(path)
		}
		if err == nil {
			err = fmt.Errorf("trying agent %.12s", sum)
		}
		return err
	})}
}
