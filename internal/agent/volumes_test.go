//go:build linux

package agent_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

// cloudVolumes has one Lustre, one bucket, and one disk that came after the boot.
type cloudVolumes struct{ lustre, bucket, disk string }

func only(dir string, asked, has any) (string, bool, error) {
	if asked != has {
		return "", false, errors.New("there is no such thing")
	}
	return dir, false, nil
}

func (v cloudVolumes) Bucket(name string) (string, bool, error) {
	return only(v.bucket, name, "corpus")
}
func (v cloudVolumes) Disk(device string) (string, bool, error) {
	return only(v.disk, device, "weights")
}

func (v cloudVolumes) Lustre(address netip.Addr, filesystem string) (string, error) {
	dir, _, err := only(v.lustre, address.String()+"/"+filesystem, "10.8.0.2/lustrefs")
	return dir, err
}

func TestEveryKindOfVolumeMounts(t *testing.T) {
	const worker = "lab-gpu-001"
	c := newCluster(t)
	volumes := cloudVolumes{c.mkdir("lustre"), c.mkdir("bucket"), c.mkdir("disk")}
	for name, content := range map[string]string{
		filepath.Join(volumes.bucket, "text"): "words", filepath.Join(c.mkdir("disk/files"), "model"): "numbers",
		filepath.Join(volumes.disk, "superblock.json"): `{"version": 1, "uuid": "filled"}`,
	} {
		c.must(os.WriteFile(name, []byte(content), 0o644))
	}
	c.orders.Users["ada"] = wire.User{UID: 2001}
	c.orders.Mounts["/lustre"] = wire.Mount{Type: wire.MountLustre, Source: "10.8.0.2@tcp:/lustrefs"}
	c.orders.Mounts["/corpus"] = wire.Mount{Type: wire.MountBucket, Source: "corpus", ReadOnly: true}
	c.orders.Mounts["/weights"] = wire.Mount{Type: wire.MountDisk, Source: "weights", ReadOnly: true}
	c.orders.Mounts["/archive"] = wire.Mount{Source: "10.9.0.2:/archive", ReadOnly: true}
	c.orders.Mounts["/local"] = wire.Mount{Type: wire.MountScratch, Pools: []string{"gpu"}}
	c.orders.Mounts["/elsewhere"] = wire.Mount{Type: wire.MountDisk, Source: "other", Pools: []string{"cpu"}}
	equip := func(spec *machine.Spec) { spec.Volumes = volumes }
	c.create(headName, equip)
	c.create(worker, equip, func(spec *machine.Spec) {
		spec.Disks = map[string]string{}
		for i := range 2 {
			spec.Disks[fmt.Sprint("local-nvme-ssd-", i)] = c.mkdir(fmt.Sprint("ssd", i))
		}
	})
	c.apply()

	c.root(worker, "su ada -c 'echo shared >/lustre/note; echo kept >/local/note'; test -e /dev/md/muster-scratch; test ! -e /elsewhere")
	c.expect(c.root(headName, "cat /lustre/note; ls -d /corpus /weights /local 2>/dev/null || true"), "shared")
	c.expect(c.root(worker, "cat /corpus/text /weights/model; stat -c ' %a' /local"), "wordsnumbers 1777")
	for _, dir := range []string{"/corpus", "/weights", "/archive"} {
		c.expectIn(c.try(worker, "touch "+dir+"/new").output, "Read-only file system")
	}

	c.reboot(worker)
	c.eventually(worker, "mountpoint /local")
	c.expect(c.root(worker, "cat /local/note"), "kept")
}
