//go:build linux

package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// mountTypes gives each type's file system and options. The disk's keeps ext4
// and XFS from replaying a journal, which a read-only device would refuse.
var mountTypes = map[wire.MountType]struct{ fs, options string }{
	wire.MountNFS:     {"nfs", "hard,nosuid,nodev,retry=0"},
	wire.MountLustre:  {"lustre", "flock,nosuid,nodev"},
	wire.MountBucket:  {"gcsfuse", "allow_other,implicit_dirs,file_mode=666,dir_mode=777,nosuid,nodev"},
	wire.MountDisk:    {"auto", "ro,norecovery,nosuid,nodev"},
	wire.MountScratch: {"ext4", "nosuid,nodev"},
}

// prepare gets the client or the device that a mount needs, and returns the
// arguments of mount(8) up to the directory.
func prepare(ctx context.Context, m wire.Mount, busy func(string)) ([]string, error) {
	source, kind := m.Source, mountTypes[m.Type]
	err := m.CheckSource()
	switch {
	case err != nil:
	case m.Type == wire.MountDisk:
		source = diskLinks + source
	case m.Type == wire.MountScratch:
		source, err = scratchDevice(ctx, busy)
	case m.Type != wire.MountNFS && !host.Has("mount."+kind.fs):
		err = installClient(ctx, m.Type, busy)
	}
	if m.ReadOnly && m.Type != wire.MountDisk {
		kind.options += ",ro"
	}
	return []string{"-t", kind.fs, "-o", kind.options, "--", source}, err
}

// A client is packages in one of Google's apt repositories.
type client struct {
	name, key, repository string
	packageOf             map[string]string
}

// clientFor follows https://docs.cloud.google.com/storage/docs/cloud-storage-fuse/install
// and https://docs.cloud.google.com/managed-lustre/docs/connect-from-compute-engine.
func clientFor(t wire.MountType, osRelease, kernel string) (client, error) {
	release := map[string]string{}
	for line := range strings.Lines(osRelease) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		release[name] = strings.Trim(value, `"'`)
	}
	id, codename := release["ID"], release["VERSION_CODENAME"]
	switch {
	case t == wire.MountBucket && (id == "debian" || id == "ubuntu") && codename != "":
		return client{
			"gcsfuse", "https://packages.cloud.google.com/apt/doc/apt-key.gpg",
			"https://packages.cloud.google.com/apt gcsfuse-" + codename + " main", map[string]string{"mount.gcsfuse": "gcsfuse"},
		}, nil
	case t == wire.MountBucket:
		return client{}, errors.New("the image lacks gcsfuse, which muster installs only on Debian and Ubuntu; use an image that has it")
	case id == "ubuntu" && slices.Contains([]string{"22.04", "24.04"}, release["VERSION_ID"]):
		// The modules have no program, so they stand beside another of the tools.
		return client{
			"lustre", "https://us-apt.pkg.dev/doc/repo-signing-key.gpg",
			"https://us-apt.pkg.dev/projects/lustre-client-binaries lustre-client-ubuntu-" + codename + " main",
			map[string]string{"mount.lustre": "lustre-client-utils", "lctl": "lustre-client-modules-" + kernel},
		}, nil
	}
	return client{}, errors.New("the image lacks the Lustre client, which muster installs only on Ubuntu 22.04 and 24.04; use one of those, or an image that has it")
}

func installClient(ctx context.Context, t wire.MountType, busy func(string)) error {
	osRelease, _ := os.ReadFile("/etc/os-release") // An unknown system gets clientFor's advice.
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return err
	}
	c, err := clientFor(t, string(osRelease), strings.TrimSpace(string(kernel)))
	if err != nil {
		return err
	}
	var key bytes.Buffer
	if err := host.Download(ctx, time.Minute, c.key, &key, 1<<20); err != nil {
		return fmt.Errorf("the image lacks the %s client, and its repository's key is out of reach: %w", c.name, err)
	}
	// apt tells an armoured key by its file's name.
	keyring := "/etc/apt/keyrings/muster-" + c.name + ".gpg"
	if bytes.HasPrefix(key.Bytes(), []byte("-----BEGIN")) {
		keyring = strings.TrimSuffix(keyring, ".gpg") + ".asc"
	}
	list := fmt.Appendf(nil, "deb [signed-by=%s] %s\n", keyring, c.repository)
	if err := errors.Join(host.Write(keyring, key.Bytes(), 0o644), host.Write("/etc/apt/sources.list.d/muster-"+c.name+".list", list, 0o644)); err != nil {
		return err
	}
	return host.Install(ctx, c.packageOf, busy)
}
