package cloud

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const (
	stateFile    = "state.db"
	stateVersion = 1
)

// state is everything that survives a restart.
type state struct {
	tables []savable
	// compute has a table for each stored Compute collection, keyed by ref.key.
	compute        map[string]*table[resource]
	buckets        *table[bucket]
	objects        *table[object]
	accounts       *table[account]
	filestores     *table[filestore]
	fileOperations *table[fileOperation]
	machineTypes   *table[control.MachineType]
	// limits holds the quotas and stock that were set, keyed by counter.
	limits *table[int64]
	// hosts maps a service project to the host project of its Shared VPC.
	hosts *table[string]
	// logins holds the OS Login users, keyed by project and name.
	logins *table[control.LoginUser]
	// secrets is keyed by project and name.
	secrets *table[secret]
	// lustres is keyed by lustrePrefix and the instance's full name.
	lustres *table[resource]
	// connections is keyed by connectionKey.
	connections *table[connection]
	// lacking is keyed by project.
	lacking *table[control.Access]
}

func (c *Cloud) makeTables() {
	s := &c.state
	s.compute = map[string]*table[resource]{operations: newTable(s, operations, c.indexOperation)}
	for _, name := range []string{
		networks, subnetworks, routers, firewalls, addresses, disks, instances, reservations, images, commitments,
		resourcePolicies, instanceTemplates, groups, resizeRequests,
	} {
		s.compute[name] = newTable(s, name, c.indexResource)
	}
	s.hosts = newTable[string](s, "hosts", nil)
	s.logins = newTable[control.LoginUser](s, "logins", nil)
	s.secrets = newTable[secret](s, "secrets", nil)
	s.buckets = newTable[bucket](s, "buckets", nil)
	s.objects = newTable(s, "objects", c.indexObject)
	s.accounts = newTable[account](s, "accounts", nil)
	s.filestores = newTable(s, "filestores", func(key string, f *filestore, sign int) { c.ledger.enter(key, f.Claims, sign) })
	s.fileOperations = newTable(s, "fileOperations", c.indexFileOperation)
	s.machineTypes = newTable[control.MachineType](s, "machineTypes", nil)
	s.limits = newTable[int64](s, "limits", nil)
	s.lustres = newTable(s, "lustres", func(key string, r *resource, sign int) { c.ledger.enter(key, r.Claims, sign) })
	s.connections = newTable(s, "connections", func(key string, n *connection, sign int) { c.ledger.enter(key, n.claims(), sign) })
	s.lacking = newTable[control.Access](s, "access", nil)
}

func (c *Cloud) load() (err error) {
	// Writes are synced on Close only. That survives a killed process, and a
	// sandbox need not survive a power cut.
	c.db, err = bolt.Open(c.path(stateFile), 0o600, &bolt.Options{
		Timeout: 100 * time.Millisecond, NoSync: true, NoGrowSync: true, FreelistType: bolt.FreelistMapType,
		InitialMmapSize: 256 << 20,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("another sandbox is using it")
	}
	if err != nil {
		return fmt.Errorf("read %s: %w; remove the directory to start afresh", stateFile, err)
	}
	c.makeTables()
	err = c.db.Update(func(tx *bolt.Tx) error {
		if err := checkVersion(tx); err != nil {
			return err
		}
		for _, t := range c.tables {
			if err := t.load(tx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.addPublicImages()
	return c.save()
}

func checkVersion(tx *bolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists([]byte("meta"))
	if err != nil {
		return err
	}
	key, want := []byte("version"), strconv.Itoa(stateVersion)
	switch got := string(meta.Get(key)); got {
	case "":
		return meta.Put(key, []byte(want))
	case want:
		return nil
	default:
		return fmt.Errorf("its state has version %s, and this muster reads version %s; upgrade muster or use another directory", got, want)
	}
}

// save writes all changes as one transaction. After a failure they stay
// unsaved, and the next call tries again.
func (c *Cloud) save() error {
	if !slices.ContainsFunc(c.tables, func(t savable) bool { return len(t.unsaved()) > 0 }) {
		return nil
	}
	err := c.db.Update(func(tx *bolt.Tx) error {
		for _, t := range c.tables {
			if err := t.save(tx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range c.tables {
		clear(t.unsaved())
	}
	c.blobs.collect()
	return nil
}

// sweep makes the data directories, and removes what a killed process left in
// them.
func (c *Cloud) sweep() error {
	keep := map[string]bool{}
	for _, r := range c.compute[disks].rows {
		keep[c.diskDir(r.msg.(*computepb.Disk))] = true
	}
	for _, f := range c.filestores.rows {
		keep[c.path(sharesDir, f.ID)] = true
	}
	for sum := range c.blobs.refs {
		keep[c.blobs.path(sum)] = true
	}
	for _, dir := range []string{disksDir, sharesDir, blobsDir, uploadsDir} {
		if err := os.MkdirAll(c.path(dir), 0o755); err != nil {
			return err
		}
		entries, err := os.ReadDir(c.path(dir))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if path := c.path(dir, entry.Name()); !keep[path] && isOurs(entry.Name()) {
				removeTree(path)
			}
		}
	}
	return nil
}

// isOurs reports whether a name could be an ID or a checksum, so that a cloud
// opened in somebody's own directory spares their files.
func isOurs(name string) bool {
	return len(name) >= 19 && !slices.ContainsFunc([]byte(name), func(b byte) bool {
		return (b < '0' || b > '9') && (b < 'a' || b > 'f')
	})
}

// removeTree removes what it can, read-only directories included. The rest is
// tried again by the next sweep, and harms nothing, since IDs are not reused.
func removeTree(root string) {
	if os.RemoveAll(root) == nil {
		return
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(root)
}
