//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	unitName = "muster-agent.service"
	unitPath = "/etc/systemd/system/" + unitName
	initPath = "/etc/init.d/muster-agent"
	initLink = "/etc/rc2.d/S99muster-agent"
	// settingsPath is the owner's, for such variables as a proxy's.
	settingsPath = "/etc/default/muster-agent"
)

// Slurm's daemons and jobs run inside the unit, so stopping it must end the agent alone.
const unit = host.Banner + `[Unit]
Description=muster agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=` + host.AgentLink + `
Environment=` + wire.IdentityVariable + `=` + wire.IdentityPath + `
EnvironmentFile=-` + settingsPath + `
Restart=always
RestartSec=1
KillMode=process
OOMPolicy=continue
Delegate=yes
TasksMax=infinity
LimitMEMLOCK=infinity
LimitNOFILE=131072
LimitSTACK=infinity

[Install]
WantedBy=multi-user.target
`

// initScript is for a machine without systemd. The lock keeps it to one loop.
const initScript = "#!/bin/sh\n" + host.Banner + `[ "$1" = start ] || exit 0
mkdir -p ` + host.RunDir + `
exec env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root ` + wire.IdentityVariable + `=` + wire.IdentityPath + ` \
	setsid --fork flock --wait 5 --close ` + host.RunDir + `/supervisor.lock \
	sh -c 'set -a; [ ! -r "$1" ] || . "$1"; while [ -x "$0" ]; do "$0"; sleep 1; done' \
	` + host.AgentLink + ` ` + settingsPath + ` </dev/null >/dev/null 2>&1
`

// install has this program run as the agent, now and at each boot.
func install(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(stopAgent(ctx), renameio.Symlink(self, host.AgentLink)); err != nil {
		return err
	}
	if host.Systemd() {
		if err := host.Write(unitPath, []byte(unit), 0o644); err != nil {
			return err
		}
		return systemctl(ctx, []string{"daemon-reload"}, []string{"enable", unitName}, []string{"restart", unitName})
	}
	err = errors.Join(host.Write(initPath, []byte(initScript), 0o755), os.MkdirAll(filepath.Dir(initLink), 0o755))
	if err := errors.Join(err, renameio.Symlink(initPath, initLink)); err != nil {
		return err
	}
	return exec.CommandContext(ctx, initPath, "start").Run()
}

func systemctl(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if _, err := host.Run(ctx, 2*time.Minute, append([]string{"systemctl"}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

// stopAgent ends the agent's own process, and keeps it from being started again.
func stopAgent(ctx context.Context) error {
	if _, err := os.Stat(unitPath); err == nil && host.Systemd() {
		return systemctl(ctx, []string{"stop", unitName})
	}
	if err := os.RemoveAll(host.AgentLink); err != nil {
		return err
	}
	return host.Await(ctx, time.Minute, func() (err error) {
		for pid := range host.Processes() {
			// An errand has an argument, and the agent none.
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.TrimRight(string(line), "\x00") == host.AgentLink {
				_ = syscall.Kill(pid, syscall.SIGTERM) // It may have just ended.
				err = fmt.Errorf("the agent, process %d, has not ended", pid)
			}
		}
		return err
	})
}

// Uninstall removes the agent. One that calls it must then end.
func Uninstall(ctx context.Context) (err error) {
	if host.Systemd() {
		// On an adopted instance the unit is the startup script's, and was never enabled.
		_ = systemctl(ctx, []string{"disable", unitName})
		defer func() { _ = systemctl(ctx, []string{"stop", "--no-block", unitName}, []string{"daemon-reload"}) }()
	}
	for _, path := range []string{unitPath, initLink, initPath, host.AgentLink, wire.IdentityPath, host.LibDir + "/instance.json", host.AgentDir, host.RunDir} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
