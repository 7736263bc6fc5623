package premises

import (
	"context"
	"crypto/ed25519"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

//go:embed host.sh
var hostScript string

// Hosts makes those of the servers that do not exist, and waits for their sshd. It
// then writes into dir an SSH config for all of the site's, and returns its path.
// Muster is the program that ssh runs to reach them.
func (s Site) Hosts(ctx context.Context, names []string, machineType, dir, muster string) (config string, err error) {
	if err := s.prepare(ctx); err != nil {
		return "", err
	}
	all, err := s.metadata(ctx)
	if err != nil {
		return "", err
	}
	maps.DeleteFunc(all, func(_ string, values map[string]string) bool { return values["host-key"] == "" })
	private, public := newSSHKey()
	for _, values := range all {
		private, public = values["admin-key"], values["admin-public-key"]
	}
	for _, name := range names {
		if all[name] != nil {
			continue
		}
		values := map[string]string{"startup-script": hostScript, "admin-key": private, "admin-public-key": public}
		values["host-key"], values["host-public-key"] = newSSHKey()
		if err := s.start(ctx, name, machineType, "", values); err != nil {
			return "", err
		}
		all[name] = values
	}
	for _, name := range names {
		if err := s.await(ctx, name, func() error { return s.greeted(ctx, name) }); err != nil {
			return "", err
		}
	}
	var known strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		known.WriteString(name + " " + all[name]["host-public-key"])
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	config, key, knownHosts := filepath.Join(dir, "ssh_config"), filepath.Join(dir, "id_ed25519"), filepath.Join(dir, "known_hosts")
	// OpenSSH's default key exchange costs a tenth of a second, and nothing leaves this computer.
	text := fmt.Sprintf("Host *\n\tUser admin\n\tIdentityFile %q\n\tIdentitiesOnly yes\n\tUserKnownHostsFile %q\n\tStrictHostKeyChecking yes\n"+
		"\tKexAlgorithms curve25519-sha256\n\tProxyCommand env MUSTER_SANDBOX=%s %s sandbox tunnel --project %s --zone %s %%h %%p\n",
		literal(key), literal(knownHosts), word(s.URL), word(muster), word(s.Project), word(s.Zone))
	return config, errors.Join(os.MkdirAll(dir, 0o700),
		os.WriteFile(key, []byte(private), 0o600), os.WriteFile(knownHosts, []byte(known.String()), 0o600), os.WriteFile(config, []byte(text), 0o600))
}

// literal keeps ssh from expanding a text, and word its shell too.
func literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }
func word(text string) string    { return "'" + strings.ReplaceAll(literal(text), "'", `'\''`) + "'" }

func newSSHKey() (private, public string) {
	// None of these fails for such a key.
	pub, key, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(key, "")
	wire, _ := ssh.NewPublicKey(pub)
	return string(pem.EncodeToMemory(block)), string(ssh.MarshalAuthorizedKey(wire))
}

func (s Site) greeted(ctx context.Context, name string) error {
	conn, err := control.New(s.URL).Tunnel(ctx, s.Project, s.Zone, name, 22)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_, err = io.ReadFull(conn, make([]byte, len("SSH-")))
	return err
}

func (s Site) await(ctx context.Context, name string, ready func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, ready() },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(3*time.Minute))
	if err != nil {
		return fmt.Errorf("%s has not come up: %w; see muster sandbox console %[1]s --project %[3]s", name, err, s.Project)
	}
	return nil
}
