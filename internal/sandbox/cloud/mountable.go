package cloud

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/lustre/apiv1/lustrepb"

	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

// addVolumes gives a machine its Local SSD, and its way to what else it may mount.
func (c *Cloud) addVolumes(spec *machine.Spec, inst *computepb.Instance) {
	spec.Volumes = mountable{&guest{cloud: c, at: refOf(inst.GetSelfLink()), id: inst.GetId()}}
	// Local SSD outlasts a reset and not a stop. It goes with the boot disk.
	life := fmt.Sprint("local-ssd-", stableID(machineID(inst)+inst.GetLastStopTimestamp()))
	ssds := slices.DeleteFunc(slices.Clone(inst.Disks), func(d *computepb.AttachedDisk) bool { return d.GetType() != scratch })
	for i := range ssds {
		spec.Disks["local-nvme-ssd-"+strconv.Itoa(i)] = filepath.Join(spec.BootDir, life, strconv.Itoa(i))
	}
}

// mountable implements machine.Volumes.
type mountable struct{ *guest }

// look calls find with the machine, under the lock, and makes the directory found.
func (m mountable) look(find func(*Cloud, *computepb.Instance) (string, error)) (dir string, err error) {
	err = m.cloud.locked(func() error {
		inst, _ := m.self()
		if inst == nil {
			return errors.New("the machine is gone")
		}
		if dir, err = find(m.cloud, inst); err != nil {
			return err
		}
		return os.MkdirAll(dir, 0o755)
	})
	return dir, err
}

func (m mountable) Lustre(address netip.Addr, filesystem string) (string, error) {
	return m.look(func(c *Cloud, inst *computepb.Instance) (string, error) {
		network, source := refOf(inst.NetworkInterfaces[0].GetNetwork()), fmt.Sprintf("%s@tcp:/%s", address, filesystem)
		for _, key := range c.ledger.usersOf(connectionKey(network)) {
			if res := c.lustres.get(key); res != nil {
				l := res.msg.(*lustrepb.Instance)
				if l.MountPoint == source && (l.State == lustrepb.Instance_ACTIVE || l.State == lustreUpdating) {
					return c.path(lustreDir, l.Uid), nil
				}
			}
		}
		return "", fmt.Errorf("no Managed Lustre instance is ready at %s in network %s", source, network.name)
	})
}

func (m mountable) Disk(device string) (dir string, readOnly bool, err error) {
	dir, err = m.look(func(c *Cloud, inst *computepb.Instance) (string, error) {
		for _, attached := range inst.Disks {
			if attached.GetDeviceName() == device && attached.GetSource() != "" && !attached.GetBoot() {
				readOnly = attached.GetMode() == readOnlyMode
				return c.diskDir(peek[*computepb.Disk](c, refOf(attached.GetSource()))), nil
			}
		}
		return "", fmt.Errorf("no disk is attached as %s: %w", device, os.ErrNotExist)
	})
	return dir, readOnly, err
}

// Bucket makes the machine a copy of its own, which goes with its boot disk.
func (m mountable) Bucket(name string) (dir string, readOnly bool, err error) {
	dir, err = m.look(func(c *Cloud, inst *computepb.Instance) (string, error) {
		b, q := c.buckets.get(name), &call{guest: m.guest}
		switch {
		case len(inst.ServiceAccounts) == 0:
			return "", errors.New("could not find default credentials: the machine has no service account")
		case !slices.ContainsFunc(inst.ServiceAccounts[0].Scopes, func(scope string) bool {
			return strings.HasPrefix(scope, scopePrefix+"cloud-platform") || strings.HasPrefix(scope, scopePrefix+"devstorage.")
		}):
			return "", errors.New("the machine's scopes do not cover Cloud Storage")
		case b == nil:
			return "", fmt.Errorf("bucket %s does not exist", name)
		}
		if err := q.authorize(b, mayList, ""); err != nil {
			return "", err
		}
		readOnly = q.authorize(b, mayCreate, "") != nil
		boot := c.diskDir(peek[*computepb.Disk](c, refOf(inst.Disks[0].GetSource())))
		dir := filepath.Join(boot, fmt.Sprint("bucket-", newID()))
		return dir, c.copyObjects(name, dir)
	})
	return dir, readOnly, err
}

// copyObjects leaves out the objects whose names cannot be paths.
func (c *Cloud) copyObjects(bucket, dir string) error {
	for _, key := range c.objects.keys(bucket + "/") {
		o := c.objects.get(key)
		name := o.Object.Name
		target := filepath.Join(dir, name)
		if key != liveKey(bucket, name) || !filepath.IsLocal(name) || path.Clean(name) != name || os.MkdirAll(filepath.Dir(target), 0o755) != nil {
			continue
		}
		if err := copyFile(c.blobs.path(o.Blob), target); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
