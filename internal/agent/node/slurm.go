//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/slurm"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	mungeSocket = "/run/munge/munge.socket.2"
	// provenConf is the last slurm.conf that slurmd has started with in this boot.
	// A kubelet leaves it empty.
	provenConf = host.RunDir + "/slurm.conf"
	// headsWorkerDir has the files of a slurmd on the head.
	headsWorkerDir = host.ConfDir + "/slurmd"
	logindConf     = "/etc/systemd/logind.conf.d/muster.conf"
)

var slurmUnits = []string{"munge.service", "slurmd.service", "slurmctld.service"}

// disarmUnits keeps systemd from starting the packages' own daemons, which
// would use the package's munge key, or open a worker that is not ready.
func (m *machine) disarmUnits(ctx context.Context) error {
	if m.disarmed || !host.Systemd() {
		return nil
	}
	for _, unit := range slurmUnits {
		// A unit that is not installed cannot be stopped, and need not be.
		_, _ = host.Run(ctx, time.Minute, "systemctl", "stop", unit)
	}
	if err := keepSharedMemory(ctx); err != nil {
		m.Log.Warn("turn off logind's RemoveIPC", "error", err)
	}
	_, err := host.Run(ctx, time.Minute, append([]string{"systemctl", "mask", "--force"}, slurmUnits...)...)
	m.disarmed = err == nil
	return err
}

// keepSharedMemory stops logind from removing a user's shared memory and
// semaphores when they log out, which breaks their jobs on that machine; see
// RemoveIPC in logind.conf(5).
func keepSharedMemory(ctx context.Context) error {
	const settings = host.Banner + "[Login]\nRemoveIPC=no\n"
	if err := host.Write(logindConf, []byte(settings), 0o644); err != nil {
		return err
	}
	_, err := host.Run(ctx, time.Minute, "systemctl", "try-reload-or-restart", "systemd-logind.service")
	return err
}

// munge replaces whatever key the package or the image came with.
func (m *machine) munge(ctx context.Context, key []byte) error {
	users, groups, err := readTables()
	if err != nil {
		return err
	}
	uid, gid := users["munge"].id, groups["munge"].id
	err = errors.Join(
		os.MkdirAll(filepath.Dir(mungeSocket), 0o755), os.Chown(filepath.Dir(mungeSocket), uid, gid),
		host.Write(slurm.MungeKeyPath, key, 0o400), os.Chown(slurm.MungeKeyPath, uid, gid),
	)
	if err != nil {
		return fmt.Errorf("install the munge key: %w", err)
	}
	m.munged.User = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	answers := func() error { return host.Answers(mungeSocket) }
	// --force takes over the socket of a munged that was killed.
	return m.munged.Ensure(ctx, host.Digest(string(key)), answers,
		"munged", "--foreground", "--force", "--num-threads=10", "--key-file="+slurm.MungeKeyPath, "--socket="+mungeSocket)
}

// slurm installs the configuration and, on a worker, runs slurmd and returns
// when that started. A worker joins only when it is sound; once it has, slurmd
// is kept running whatever else goes wrong, since jobs depend on it.
func (m *machine) slurm(ctx context.Context, a *link.Assignment, sound bool) (int64, error) {
	proven, _ := os.ReadFile(provenConf)
	// A head that has just restarted may have no configuration to give yet.
	conf := cmp.Or(a.SlurmConf, string(proven))
	if conf == "" {
		return 0, errors.New("waiting for the controller to start")
	}
	if !m.works() {
		return 0, slurm.WriteConf(slurm.ConfPath, conf)
	}
	if proven == nil && !sound {
		return 0, nil
	}
	if r := m.refusal; r.conf != conf || time.Since(r.at) > 10*time.Minute {
		started, err := m.runSlurmd(ctx, conf, proven == nil)
		if !errors.Is(err, host.ErrStopping) || proven == nil || string(proven) == conf {
			return started, err
		}
		// A trial controller cannot show that slurmd's own plugins load, and the
		// controller ends the jobs of a node that stays silent.
		m.refusal = refusal{conf, time.Now(), fmt.Errorf("it runs on with its last slurm.conf, since with the new one %w", err)}
	}
	started, err := m.runSlurmd(ctx, string(proven), false)
	return started, errors.Join(m.refusal.err, err)
}

var (
	slurmdError = regexp.MustCompile(`\b(?:error|fatal): +(.*\S)`)
	// slurmdEcho matches the errors that only say that an earlier one happened.
	slurmdEcho = regexp.MustCompile(`(?i)^(slurmd initialization failed|cannot create \S+ context|(unable|failed) to (init|process configuration)|.*_init\S* failed)`)
)

// slurmdCause picks from the end of slurmd's log the error that ended it. Newer
// releases leave only an echo there, of which the first says most.
func slurmdCause(log string) (cause string) {
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(log), "\n")) {
		m := slurmdError.FindStringSubmatch(line)
		if m == nil {
			break
		}
		if cause = m[1]; !slurmdEcho.MatchString(cause) {
			break
		}
	}
	return cause
}

// A refusal is a slurm.conf that slurmd would not start with.
type refusal struct {
	conf string
	at   time.Time
	err  error
}

func (m *machine) runSlurmd(ctx context.Context, conf string, first bool) (int64, error) {
	gres, err := gresConf(ctx, conf, m.Name)
	if err != nil {
		// Registering with too few GPUs would have Slurm drain the node for good.
		return 0, err
	}
	_, alive := m.slurmd.Find()
	dir := filepath.Dir(slurm.ConfPath)
	if m.Role == wire.RoleHead {
		// The usual files are the controller's.
		dir = headsWorkerDir
	}
	path := filepath.Join(dir, filepath.Base(slurm.ConfPath))
	own, err := slurm.Confine(dir, conf, first && !alive)
	if err != nil {
		return 0, err
	}
	err = errors.Join(
		slurm.WriteConf(path, own), host.Write(filepath.Join(dir, filepath.Base(slurm.GresPath)), []byte(gres), 0o644),
		cgroupConf(ctx, dir), os.MkdirAll(slurm.SpoolDir, 0o755),
	)
	if err != nil {
		return 0, err
	}
	// A boot is never announced with -b. Slurm works its time out afresh from each
	// registration, so one that is held up would look like another boot and end the
	// node's jobs. The head learns of boots from this agent instead.
	argv := []string{"slurmd", "-D", "-N", m.Name}
	if m.Role == wire.RoleHead {
		argv = append([]string{"env", "SLURM_CONF=" + path}, argv...)
	}
	// Only a restart teaches slurmd of new nodes. Running jobs survive it.
	if err := m.slurmd.Ensure(ctx, host.Digest(slurm.SlurmdFingerprint(own, m.Name), gres), func() error { return host.Listening(slurm.NodePort) }, argv...); err != nil {
		return 0, err
	}
	running, ok := m.slurmd.Find()
	if !ok {
		return 0, errors.New("slurmd has just stopped")
	}
	return running.Started.Unix(), host.Write(provenConf, []byte(conf), 0o644)
}

// slurmConfDigest is for link.Status.SlurmConf. It identifies the slurm.conf in
// use, which on a worker is one that slurmd runs with, or is empty.
func (m *machine) slurmConfDigest() string {
	path := slurm.ConfPath
	if m.works() {
		path = provenConf
	}
	conf, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	return host.Digest(string(conf))
}

// cgroupConf lets slurmd start without systemd. It loads a cgroup plugin even
// when it confines nothing. An image's own file is kept.
func cgroupConf(ctx context.Context, dir string) error {
	path := filepath.Join(dir, "cgroup.conf")
	if _, err := os.Stat(path); err == nil || host.Systemd() {
		return nil
	}
	plugin, err := slurm.IdleCgroupPlugin(ctx)
	if err != nil {
		return err
	}
	return host.Write(path, []byte("# Written by muster, since systemd is not running.\nCgroupPlugin="+plugin+"\n"), 0o644)
}

// gresConf describes the GPUs, if the machine has as many as slurm.conf says.
func gresConf(ctx context.Context, conf, node string) (string, error) {
	gpuType, count, err := slurm.DeclaredGPUs(conf, node)
	if err != nil {
		return "", err
	}
	devices, err := countDevices(ctx, count)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	text.WriteString(host.Banner)
	for _, device := range devices {
		text.WriteString(slurm.GresLine(gpuType, device))
	}
	return text.String(), nil
}

// countDevices returns the GPUs' device files, with an error unless there are that many.
func countDevices(ctx context.Context, count int) ([]string, error) {
	devices := host.GPUDevices()
	if len(devices) < count && host.Has("nvidia-smi") {
		// The driver makes its device files at their first use.
		_, _ = host.Run(ctx, 2*time.Minute, "nvidia-smi", "-L")
		devices = host.GPUDevices()
	}
	if len(devices) != count {
		noun := "devices"
		if len(devices) == 1 {
			noun = "device"
		}
		return devices, fmt.Errorf("it has %d GPU %s (/dev/nvidia0 and up) and should have %d; "+
			"check the image's NVIDIA driver, and the gpus of its machine type in the catalogue or under machineTypes", len(devices), noun, count)
	}
	return devices, nil
}
