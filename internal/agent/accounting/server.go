//go:build linux

package accounting

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// Port is where slurmdbd listens. It takes requests signed with the munge key.
const Port = 6819

const (
	// Only root can enter runDir. slurmdbd.conf is here, not in /etc/slurm, so
	// that the package's own unit finds none and stays off.
	runDir     = host.RunDir + "/accounting"
	socketPath = runDir + "/mariadb.sock"
	// clientConf lets sacctmgr work before the controller uses the database.
	clientConf = runDir + "/slurm.conf"
)

// The core packages have the programs without a service or a database of their own.
var packageOf = map[string]string{"slurmdbd": "slurmdbd", "mariadbd": "mariadb-server-core", "mariadb": "mariadb-client-core"}

// A server is the two daemons. Both outlive the agent, and run as root, whose
// UID is the same on every head that mounts the state disk.
type server struct {
	mariadb, slurmdbd host.Daemon
	upgraded          bool
	// installErr is the last install's failure, which stands until retryAt.
	installErr error
	retryAt    time.Time
}

func (s *server) name() { s.mariadb.Name, s.slurmdbd.Name = "mariadb", "slurmdbd" }

func (s *server) stop(ctx context.Context) error {
	s.name()
	return errors.Join(s.slurmdbd.Stop(ctx), s.mariadb.Stop(ctx))
}

// run has both daemons running. It calls busy before a slow step.
func (s *server) run(ctx context.Context, wish Wish, busy func(string)) error {
	s.name()
	if s.installErr == nil || time.Now().After(s.retryAt) {
		s.installErr = host.Install(ctx, packageOf, busy)
		s.retryAt = time.Now().Add(30 * time.Second)
	}
	if err := errors.Join(s.installErr, os.MkdirAll(runDir, 0o700)); err != nil {
		return err
	}
	if err := s.runMariaDB(ctx, filepath.Join(wish.Dir, "mariadb")); err != nil {
		return err
	}
	// MariaDB knows root by the socket's peer, so there is no password.
	conf := fmt.Sprintf("AuthType=auth/munge\nDbdHost=localhost\nDbdPort=%d\nSlurmUser=root\nPidFile=%s/slurmdbd.pid\n"+
		"StorageType=accounting_storage/mysql\nStorageHost=localhost\nStorageUser=root\nStorageLoc=slurm_acct_db\n", Port, runDir)
	client := fmt.Sprintf("ClusterName=%s\nSlurmctldHost=localhost\nAccountingStorageType=accounting_storage/slurmdbd\n"+
		"AccountingStorageHost=127.0.0.1\nAccountingStoragePort=%d\n", wish.Cluster, Port)
	if err := errors.Join(host.Write(runDir+"/slurmdbd.conf", []byte(conf), 0o600), host.Write(clientConf, []byte(client), 0o600)); err != nil {
		return err
	}
	err := s.slurmdbd.Ensure(ctx, host.Digest(conf), func() error { return host.Listening(Port) },
		"env", "SLURM_CONF="+clientConf, "MYSQL_UNIX_PORT="+socketPath, "slurmdbd", "-D")
	return errors.Join(err, s.slurmdbd.TrimLog(), s.mariadb.TrimLog())
}

// mariaDBOptions ignore the image's own settings. slurmdbd asks for the long
// lock wait. Every commit reaches the disk, since a head may be deleted at any time.
func mariaDBOptions(data string) []string {
	return []string{
		"--no-defaults", "--datadir=" + data, "--innodb-buffer-pool-size=256M", "--innodb-log-file-size=64M",
		"--innodb-lock-wait-timeout=900", "--innodb-flush-log-at-trx-commit=1",
	}
}

func (s *server) runMariaDB(ctx context.Context, data string) error {
	if _, err := os.Stat(data); errors.Is(err, fs.ErrNotExist) {
		if err := createDatabase(ctx, data); err != nil {
			return fmt.Errorf("create the database: %w", err)
		}
	}
	argv := append(append([]string{"mariadbd"}, mariaDBOptions(data)...),
		"--user=root", "--skip-networking", "--socket="+socketPath, "--pid-file="+runDir+"/mariadb.pid")
	answers := func() error { return host.Answers(socketPath) }
	if err := s.mariadb.Ensure(ctx, host.Digest(argv...), answers, argv...); err != nil || s.upgraded {
		return err
	}
	// A new head's image may have a newer MariaDB. With the same one this does nothing.
	_, err := host.Run(ctx, 30*time.Minute, "mariadb-upgrade", "--no-defaults", "--user=root", "--socket="+socketPath)
	s.upgraded = err == nil
	return err
}

// createDatabase makes the directory appear whole or not at all.
func createDatabase(ctx context.Context, data string) error {
	// An earlier agent's attempt may still be writing to a directory of its own.
	drafts, _ := filepath.Glob(data + ".partial-*")
	for _, draft := range drafts {
		_ = os.RemoveAll(draft)
	}
	if err := os.MkdirAll(filepath.Dir(data), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(data), filepath.Base(data)+".partial-")
	if err != nil {
		return err
	}
	argv := append(append([]string{"mariadb-install-db"}, mariaDBOptions(draft)...),
		"--user=root", "--auth-root-authentication-method=socket", "--skip-test-db", "--skip-name-resolve")
	if _, err := host.Run(ctx, 10*time.Minute, argv...); err != nil {
		return err
	}
	return os.Rename(draft, data)
}
