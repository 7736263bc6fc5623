//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	sudoersPath = "/etc/sudoers.d/muster"
	// sudoersDraft is where visudo reads a file before sudo can.
	sudoersDraft = host.RunDir + "/sudoers"
)

// administrators returns the assignment with only the users who have sudo.
func administrators(a *link.Assignment) *link.Assignment {
	only := *a
	only.Users = maps.Clone(a.Users)
	maps.DeleteFunc(only.Users, func(_ string, user wire.User) bool { return !user.Sudo || user.Disabled })
	return &only
}

// sudoRule quotes the name, since a bare one in capitals is an alias, or ALL.
func sudoRule(name string) string { return `"` + name + `" ALL=(ALL:ALL) NOPASSWD: ALL` + "\n" }

func sudoersText(names []string) string {
	var text strings.Builder
	text.WriteString(host.Banner)
	for _, name := range names {
		text.WriteString(sudoRule(name))
	}
	return text.String()
}

// sudo gives sudo only to accounts that muster made. It takes away first, so
// that nothing which fails afterwards leaves anyone a right that they have lost.
// With nil accounts it only takes away.
func (m *machine) sudo(ctx context.Context, a *link.Assignment, accounts *accounts) error {
	current, err := os.ReadFile(sudoersPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var wanted, kept []string
	for _, name := range slices.Sorted(maps.Keys(administrators(a).Users)) {
		if accounts != nil && accounts.active[name] == 0 {
			continue
		}
		wanted = append(wanted, name)
		if strings.Contains(string(current), sudoRule(name)) {
			kept = append(kept, name)
		}
	}
	if len(kept) == 0 {
		m.sudoChecked = ""
		err = os.RemoveAll(sudoersPath)
	} else {
		err = host.Write(sudoersPath, []byte(sudoersText(kept)), 0o440)
	}
	if err != nil {
		return fmt.Errorf("take sudo away: %w", err)
	}
	if accounts == nil || len(wanted) == 0 || len(kept) == len(wanted) && m.sudoChecked == sudoersText(wanted) {
		return nil
	}
	if err := m.grantSudo(ctx, wanted); err != nil {
		return harmless{fmt.Errorf("give sudo: %w", err)}
	}
	m.sudoChecked = sudoersText(wanted)
	return nil
}

func (m *machine) grantSudo(ctx context.Context, names []string) error {
	if err := host.Install(ctx, map[string]string{"sudo": "sudo", "visudo": "sudo"}, m.busy); err != nil {
		return err
	}
	text := []byte(sudoersText(names))
	if err := host.Write(sudoersDraft, text, 0o440); err != nil {
		return err
	}
	if _, err := host.Run(ctx, time.Minute, "visudo", "-c", "-f", sudoersDraft); err != nil {
		return err
	}
	if err := host.Write(sudoersPath, text, 0o440); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := host.Run(ctx, time.Minute, "runuser", "-u", name, "--", "sudo", "-n", "true"); err != nil {
			return fmt.Errorf("it does not work for %s: %w; /etc/sudoers must end by including /etc/sudoers.d", name, err)
		}
	}
	return nil
}
