//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/kubelet"
	"github.com/muster-hpc/muster/internal/agent/slurm"
)

// Leave takes muster's daemons, keys, accounts and settings off a machine that it
// did not make. Packages, homes, logs and a head's records stay. No agent may be
// at work there, and it is safe to repeat.
func Leave(ctx context.Context) error {
	_, slurmErr := os.Stat(filepath.Join(scriptsDir, "prolog"))
	ranSlurm := slurmErr == nil
	if err := errors.Join(kubelet.New().Leave(ctx), stopDaemons(ctx)); err != nil {
		return err
	}
	have, err := host.Load[map[string]string](mountLedger)
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(have))) {
		// A lazy unmount leaves whoever has a file open to finish with it.
		if mounted, _ := host.Mounted(dir); mounted {
			_, unmountErr := host.Run(ctx, time.Minute, "umount", "--lazy", dir)
			err = errors.Join(err, unmountErr)
		}
	}
	// The accounts go before sshd forgets them, or a key in a home would let a user back in.
	if err = errors.Join(err, removeAccounts(ctx), host.ClearHosts()); err != nil {
		return err
	}
	if _, statErr := os.Stat(dropIn); statErr == nil {
		err = errors.Join(os.Remove(dropIn), reloadSSHD(ctx))
	}
	if ranSlurm {
		err = errors.Join(err, leaveSlurm(ctx))
	}
	if err != nil {
		return err
	}
	for _, path := range []string{sudoersPath, savedAssignment, setupRecord, CredentialsPath, host.LibDir + "/dcgm-reader", host.PrivateDir + "/secrets.json", host.ConfDir} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// stopDaemons leaves munged for last, since the others need it to the end.
func stopDaemons(ctx context.Context) (err error) {
	for _, name := range slices.Concat([]string{"slurmd", "slurmctld", "slurmdbd"}, slices.DeleteFunc(host.DaemonNames(), func(name string) bool { return name == "munged" }), []string{"munged"}) {
		err = errors.Join(err, (&host.Daemon{Name: name}).Stop(ctx))
	}
	return err
}

// removeAccounts touches no file of a user's.
func removeAccounts(ctx context.Context) error {
	l, err := host.Load[ledger](accountsLedger)
	if err != nil {
		return err
	}
	remove := func(own claim, table func(users, groups table) table, command ...string) error {
		users, groups, err := readTables()
		for _, name := range slices.Sorted(maps.Keys(own)) {
			if own.owns(name, table(users, groups)) {
				_, failure := host.Run(ctx, time.Minute, append(command, "--", name)...)
				err = errors.Join(err, failure)
			}
		}
		return err
	}
	err = errors.Join(
		remove(l.Users, func(users, _ table) table { return users }, "userdel", "--force"),
		remove(l.Groups, func(_, groups table) table { return groups }, "groupdel", "--force"),
	)
	if err != nil {
		return fmt.Errorf("remove muster's accounts: %w", err)
	}
	return os.RemoveAll(accountsLedger)
}

// leaveSlurm leaves the packages' services disabled, since they have no configuration.
func leaveSlurm(ctx context.Context) error {
	err := errors.Join(os.RemoveAll(slurm.MungeKeyPath), os.RemoveAll(logindConf))
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(slurm.ConfPath), "*.conf"))
	for _, path := range paths {
		if text, _ := os.ReadFile(path); host.Ours(text) || path == slurm.GresPath {
			err = errors.Join(err, os.Remove(path))
		}
	}
	if host.Systemd() {
		_, unmaskErr := host.Run(ctx, time.Minute, append([]string{"systemctl", "unmask"}, slurmUnits...)...)
		err = errors.Join(err, unmaskErr)
		for _, unit := range slurmUnits {
			_, _ = host.Run(ctx, time.Minute, "systemctl", "disable", unit) // It may not be installed.
		}
	}
	return err
}
