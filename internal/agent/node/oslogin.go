//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// osLoginSettings returns what sshd needs of muster under OS Login. Google's guest
// agent sets up the image's own sshd, PAM and name service, and none of that is
// overridden.
func (m *machine) osLoginSettings(a *link.Assignment) (settings string) {
	if !a.OSLogin {
		return ""
	}
	if m.Role == wire.RoleHead {
		// OS Login admits only those who may act as the head's service account. A
		// key in a shared home would let anyone else in.
		settings = "AuthorizedKeysFile none\n"
	}
	if program, err := exec.LookPath("google_authorized_keys"); err == nil && !host.Systemd() {
		settings += "AuthorizedKeysCommand " + program + "\nAuthorizedKeysCommandUser root\n"
	}
	return settings
}

// directoryHomes has the head make the missing homes of OS Login's users, so that
// one exists before its owner's first login. Google's PAM settings make the rest.
func (m *machine) directoryHomes(ctx context.Context, a *link.Assignment) error {
	if !a.OSLogin || m.Role != wire.RoleHead {
		return nil
	}
	if mounted, _ := host.Mounted(homeRoot); !mounted {
		return nil // The mount's own failure is reported.
	}
	users, err := host.DirectoryUsers(ctx)
	for name, user := range users {
		if filepath.Dir(user.Home) != homeRoot {
			continue
		}
		if _, statErr := os.Lstat(user.Home); errors.Is(statErr, fs.ErrNotExist) {
			err = errors.Join(err, makeHome(user.Home, user.UID))
			m.Log.Info("make a home", "user", name)
		}
	}
	if err != nil {
		return harmless{fmt.Errorf("make the homes of OS Login's users: %w", err)}
	}
	return nil
}
