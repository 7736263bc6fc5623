//go:build linux

package node

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// withoutResidents leaves out the users and groups that the machine's owner has
// made, there or in a directory, with the same name and ID. Those stay as they are,
// keys and all.
func withoutResidents(ctx context.Context, a *link.Assignment) *link.Assignment {
	users, groups, err := readTables()
	l, ledgerErr := host.Load[ledger](accountsLedger)
	if err != nil || ledgerErr != nil {
		return a // convergeAccounts reports it.
	}
	users.lookUp(ctx, "passwd", slices.Collect(maps.Keys(a.Users)))
	groups.lookUp(ctx, "group", slices.Collect(maps.Keys(a.Groups)))
	rest := *a
	rest.Users, rest.Groups = maps.Clone(a.Users), maps.Clone(a.Groups)
	maps.DeleteFunc(rest.Users, func(name string, user wire.User) bool {
		return users[name].id == user.UID && !l.Users.owns(name, users)
	})
	maps.DeleteFunc(rest.Groups, func(name string, gid int) bool { return groups[name].id == gid && !l.Groups.owns(name, groups) })
	return &rest
}

// lookUp adds those of the names that only the name service knows.
func (t table) lookUp(ctx context.Context, database string, names []string) {
	names = slices.DeleteFunc(names, func(name string) bool { _, local := t[name]; return local })
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// It fails if any name is unknown, and still prints the others.
	found, _ := exec.CommandContext(ctx, "getent", append([]string{database, "--"}, names...)...).Output()
	maps.Copy(t, parseTable(string(found)))
}

// ownersHostKey returns the public key that the machine's own sshd is likely to have.
func ownersHostKey() string {
	text, _ := os.ReadFile("/etc/ssh/ssh_host_ed25519_key.pub")
	fields := strings.Fields(string(text))
	return strings.Join(fields[:min(len(fields), 2)], " ")
}

// guestSSHD adds muster's accounts to the owner's sshd, and changes nothing else.
func (m *machine) guestSSHD(ctx context.Context, accounts *accounts) error {
	if accounts == nil {
		return nil
	}
	settings := loginSettings(accounts)
	if _, err := os.Stat(dropIn); err != nil && settings == "" {
		return nil
	}
	if err := host.Write(dropIn, []byte(host.Banner+settings), 0o644); err != nil {
		return err
	}
	fingerprint := host.Digest(settings)
	if m.sshdChecked == fingerprint {
		return nil
	}
	if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
		return err
	}
	if err := reloadSSHD(ctx); err != nil {
		return err
	}
	if names := slices.Sorted(maps.Keys(accounts.active)); len(names) > 0 {
		effective, err := host.Run(ctx, time.Minute, "sshd", "-T", "-C", "user="+names[0]+",host=localhost,addr=127.0.0.1")
		if err != nil {
			return err
		} else if !strings.Contains(effective, "authorizedkeysfile "+keysDir) {
			return fmt.Errorf("sshd does not read muster's keys; /etc/ssh/sshd_config must include %s first", dropIn)
		}
	}
	m.sshdChecked = fingerprint
	return nil
}

// hangUpSSHD reloads an sshd that no service manager runs, if there is one.
func hangUpSSHD() error {
	text, _ := os.ReadFile("/run/sshd.pid")
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && host.Processes()[pid].Name == "sshd" {
		return syscall.Kill(pid, syscall.SIGHUP)
	}
	return nil
}
