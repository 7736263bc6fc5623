//go:build linux

package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// keysDir is root's, so that a user cannot keep a key that was removed.
	keysDir     = host.ConfDir + "/keys"
	hostKeyPath = host.ConfDir + "/ssh_host_ed25519_key"
	// dropIn sorts first, since sshd keeps the first value that it reads.
	dropIn    = "/etc/ssh/sshd_config.d/00-muster.conf"
	ownConfig = host.ConfDir + "/sshd_config"
	sshPort   = 22
)

// ssh converges the keys and sshd, and returns the public host key.
func (m *machine) ssh(ctx context.Context, a *link.Assignment, accounts *accounts) (string, error) {
	a = enabled(a)
	if m.Role == wire.RoleHead && !a.Login && !m.works() {
		// Whoever runs a program on the head has its service account, and so could
		// forge the report that says which machines hold no job.
		a = administrators(a)
	}
	accounts = accounts.only(a.Users)
	keysErr := writeKeys(a, accounts)
	if m.Guest {
		return ownersHostKey(), errors.Join(keysErr, m.guestSSHD(ctx, accounts))
	}
	key, err := hostKey(a.HostKey)
	if err != nil {
		return "", errors.Join(keysErr, fmt.Errorf("sshd's host key: %w", err))
	}
	public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	if accounts == nil {
		return public, keysErr
	}
	settings := m.osLoginSettings(a) + sshdSettings(accounts)
	fingerprint := host.Digest(settings, public)
	if host.Systemd() {
		err = m.systemSSHD(ctx, settings, fingerprint)
	} else {
		err = m.ownSSHD(ctx, settings, fingerprint)
	}
	if err == nil && m.sshdChecked != fingerprint {
		if err = host.Await(ctx, 3*time.Second, func() error { return serves(ctx, key) }); err == nil {
			m.sshdChecked = fingerprint
		}
	}
	return public, errors.Join(keysErr, err)
}

// writeKeys gives keys only to accounts that muster made. With nil accounts it
// can still take keys away.
func writeKeys(a *link.Assignment, accounts *accounts) error {
	if err := os.MkdirAll(keysDir, 0o755); err != nil {
		return err
	}
	files, err := os.ReadDir(keysDir)
	holders := map[string]int{}
	if accounts != nil {
		maps.Copy(holders, accounts.active)
	}
	for _, file := range files {
		if user, listed := a.Users[file.Name()]; listed && accounts == nil {
			holders[file.Name()] = user.UID
		} else if holders[file.Name()] == 0 {
			err = errors.Join(err, os.Remove(filepath.Join(keysDir, file.Name())))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		var lines []byte
		keys := a.Users[name].SSHKeys
		for _, label := range slices.Sorted(maps.Keys(keys)) {
			key, _, _, _, parseErr := ssh.ParseAuthorizedKey([]byte(keys[label]))
			if parseErr != nil {
				err = errors.Join(err, fmt.Errorf("user %s: key %q: %w", name, label, parseErr))
				continue
			}
			lines = append(lines, ssh.MarshalAuthorizedKey(key)...)
		}
		err = errors.Join(err, host.Write(filepath.Join(keysDir, name), lines, 0o644))
	}
	return err
}

// hostKey installs the assigned key. A machine with none keeps the one that
// Claim made, or makes another if that is lost.
func hostKey(private []byte) (ssh.PublicKey, error) {
	var err error
	if private == nil {
		if private, err = os.ReadFile(hostKeyPath); errors.Is(err, fs.ErrNotExist) {
			private, err = link.NewHostKey()
		}
	}
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return nil, err
	}
	return signer.PublicKey(), host.Write(hostKeyPath, private, 0o600)
}

// sshdSettings leaves the logins of accounts that are not muster's as they were.
func sshdSettings(accounts *accounts) string {
	return host.Banner + "HostKey " + hostKeyPath + "\n" + loginSettings(accounts)
}

func loginSettings(accounts *accounts) string {
	var text strings.Builder
	for _, name := range accounts.retired {
		fmt.Fprintf(&text, "DenyUsers %s\n", name)
	}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(accounts.active)), 25) {
		fmt.Fprintf(&text, "Match User %s\n\tAuthorizedKeysFile %s/%%u\n\tAuthorizedKeysCommand none\n\tAuthenticationMethods publickey\n",
			strings.Join(names, ","), keysDir)
	}
	return text.String()
}

// systemSSHD adds to the configuration of the image's own service, which may
// be started by a socket.
func (m *machine) systemSSHD(ctx context.Context, settings, fingerprint string) error {
	if err := errors.Join(host.Write(dropIn, []byte(settings), 0o644), os.MkdirAll("/run/sshd", 0o755)); err != nil {
		return err
	}
	if m.sshdChecked == fingerprint && host.Listening(sshPort) == nil {
		return nil
	}
	m.sshdChecked = ""
	return reloadSSHD(ctx)
}

// reloadSSHD has the machine's own sshd read its configuration again.
func reloadSSHD(ctx context.Context) error {
	// A reload with a configuration that sshd refuses would end it.
	if _, err := host.Run(ctx, time.Minute, "sshd", "-t"); err != nil {
		return err
	}
	if !host.Systemd() {
		return hangUpSSHD()
	}
	_, err := host.Run(ctx, time.Minute, "systemctl", "reload-or-restart", "ssh.service")
	if err != nil {
		if _, otherErr := host.Run(ctx, time.Minute, "systemctl", "reload-or-restart", "sshd.service"); otherErr == nil {
			return nil
		}
	}
	return err
}

// ownSSHD runs sshd where nothing else does. Sessions survive its restart.
func (m *machine) ownSSHD(ctx context.Context, settings, fingerprint string) error {
	const base = "PasswordAuthentication no\nKbdInteractiveAuthentication no\nSubsystem sftp internal-sftp\n"
	if err := errors.Join(host.Write(ownConfig, []byte(base+settings), 0o644), os.MkdirAll("/run/sshd", 0o755)); err != nil {
		return err
	}
	return m.sshd.Ensure(ctx, fingerprint, func() error { return host.Listening(sshPort) }, "sshd", "-D", "-e", "-f", ownConfig)
}

// serves checks that this machine's sshd presents the key, which also shows
// that it has read muster's settings.
func serves(ctx context.Context, key ssh.PublicKey) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", sshPort))
	if err != nil {
		return fmt.Errorf("reach sshd: %w", err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return err
	}
	var seen ssh.PublicKey
	_, _, _, err = ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		HostKeyAlgorithms: []string{key.Type()},
		HostKeyCallback: func(_ string, _ net.Addr, presented ssh.PublicKey) error {
			seen = presented
			return errors.New("the key is all that was wanted")
		},
	})
	if seen == nil {
		return fmt.Errorf("reach sshd: %w", err)
	}
	if !bytes.Equal(seen.Marshal(), key.Marshal()) {
		return fmt.Errorf("sshd does not present muster's host key; /etc/ssh/sshd_config must include %s first", dropIn)
	}
	return nil
}
