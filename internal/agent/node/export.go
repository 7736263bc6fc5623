//go:build linux

package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
)

const (
	sharesDir   = host.StateDir + "/shares"
	exportsPath = "/etc/exports.d/muster.exports"
	nfsPort     = 2049
	// "secure" admits only privileged ports, so a user cannot speak NFS as another.
	exportOptions = "rw,sync,secure,no_root_squash,no_subtree_check"
)

// shareOf returns the directory of the state disk that is mounted on dir. No
// mount's path holds "=", so no two share one.
func shareOf(dir string) string {
	return filepath.Join(sharesDir, strings.ReplaceAll(dir[1:], "/", "="))
}

// export offers the head's shares to the rostered machines. A share that has
// left the orders stays on offer, since a machine may still be using it, and so
// does a machine that has left them, until it has gone.
func (m *machine) export(ctx context.Context, a *link.Assignment) error {
	if err := os.MkdirAll(sharesDir, 0o755); err != nil {
		return err
	}
	for dir, mount := range a.Mounts {
		if mount.FromHead {
			if err := os.MkdirAll(shareOf(dir), 0o755); err != nil {
				return err
			}
		}
	}
	shares, err := os.ReadDir(sharesDir)
	if err != nil {
		return err
	}
	clients, err := m.Departed()
	if err != nil {
		// A full state disk must not keep a new machine from its home.
		m.Log.Warn("record the shares' clients", "error", err)
	}
	for name, address := range a.Hosts {
		if name != m.Name {
			clients = append(clients, address)
		}
	}
	var lines []string
	for _, share := range shares {
		for _, address := range clients {
			if share.IsDir() {
				lines = append(lines, filepath.Join(sharesDir, share.Name())+" "+address)
			}
		}
	}
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	content := host.Banner
	if len(lines) > 0 {
		options := "(" + exportOptions + ")\n"
		content += strings.Join(lines, options) + options
	}
	if err := host.Write(exportsPath, []byte(content), 0o644); err != nil || len(shares) == 0 {
		return err
	}

	if host.Systemd() && host.Listening(nfsPort) != nil {
		if _, err := host.Run(ctx, 2*time.Minute, "systemctl", "start", "nfs-server.service"); err != nil {
			return err
		}
	}
	if host.Systemd() && !m.nfsManual {
		// Started at boot, before the state disk is mounted, the server would
		// tell its clients that their files are gone.
		if _, err := host.Run(ctx, time.Minute, "systemctl", "disable", "nfs-server.service"); err != nil {
			return err
		}
		m.nfsManual = true
	}
	if exported(ctx, lines) == nil {
		return nil
	}
	if _, err := host.Run(ctx, 2*time.Minute, "exportfs", "-ra"); err != nil {
		return err
	}
	return exported(ctx, lines)
}

// exported checks that the shares go to exactly the wanted clients.
func exported(ctx context.Context, want []string) error {
	table, err := host.Run(ctx, time.Minute, "exportfs", "-s")
	if err != nil {
		return err
	}
	var have []string
	for line := range strings.Lines(table) {
		line, _, _ = strings.Cut(line, "(")
		if strings.HasPrefix(line, sharesDir+"/") {
			have = append(have, strings.Join(strings.Fields(line), " "))
		}
	}
	if slices.Sort(have); !slices.Equal(have, want) {
		return fmt.Errorf("exportfs lists %d exports of %s, which are not the %d in %s", len(have), sharesDir, len(want), exportsPath)
	}
	return nil
}
