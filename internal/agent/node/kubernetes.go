//go:build linux

package node

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/kubelet"
	"github.com/muster-hpc/muster/internal/agent/link"
)

// names returns what the machine's /etc/hosts should have.
func names(a *link.Assignment) map[string]string {
	if a.Join == nil {
		return a.Hosts
	}
	all := map[string]string{a.Join.Node: a.Join.Address}
	maps.Copy(all, a.Hosts)
	return all
}

// kubernetes runs the kubelet. As with slurmd, a worker joins only when it is
// sound, and once it has, the kubelet is kept running whatever else goes wrong.
func (m *machine) kubernetes(ctx context.Context, a *link.Assignment, sound bool, status *link.Status) error {
	status.Joined = kubelet.Joined()
	switch joined := m.health.joined(); {
	case a.Join == nil && joined && m.daemonsRun():
		// A head that has just restarted may have nothing to give yet.
		return nil
	case a.Join == nil:
		return errors.New("waiting for the head to reach the control plane")
	case !joined && !sound:
		return nil
	}
	if !m.Guest && host.Name() != a.Join.Node {
		if err := syscall.Sethostname([]byte(a.Join.Node)); err != nil {
			m.Log.Warn("set the hostname", "error", err)
		}
	}
	if err := m.kubelet.Converge(ctx, *a.Join, m.busy); err != nil {
		return err
	}
	if a.Join.GPUs > 0 {
		status.Devices = m.podGPUs(ctx)
	}
	return host.Write(provenConf, nil, 0o644)
}

// podGPUs returns the indexes of the GPUs that each pod holds. A device plugin
// names one by its UUID or by its index.
func (m *machine) podGPUs(ctx context.Context) map[string][]int {
	indexes := map[string]int{}
	for _, reading := range m.readings() {
		indexes[reading.UUID], indexes[strconv.Itoa(reading.Index)] = reading.Index, reading.Index
	}
	devices, err := kubelet.Devices(ctx, indexes)
	if err != nil {
		m.Log.Debug("ask the kubelet which pods hold GPUs", "error", err)
	}
	return devices
}
