package metal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// A disk's directory is empty until it is formatted. Then it holds these.
const (
	superblockFile    = "superblock.json"
	superblockVersion = 1
	filesDir          = "files"
)

// A superblock describes a disk's file system. A blank disk's has no UUID.
type superblock struct {
	Version int    `json:"version"`
	UUID    string `json:"uuid"`
	Label   string `json:"label,omitempty"`
}

// A probe is what a stand-in learns about a disk.
type probe struct {
	superblock
	// Dev and Ino identify the file system's top, wherever it is mounted.
	Dev, Ino uint64
	// Member is set on a disk that is part of an array.
	Member bool
}

// A formatting names a device on its way to the Runner, and that device's
// directory on its way to the rack.
type formatting struct{ Disk, Label string }

type nfsMount struct {
	Address netip.Addr
	Path    string
}

// A mountGrant comes with the tree to attach.
type mountGrant struct{ ReadOnly bool }

// limit returns a mount's options, less what the grant forbids.
func (g mountGrant) limit(words []string) []string {
	if g.ReadOnly {
		return append(words, "ro")
	}
	return words
}

// An exportedPath is a directory at or below an export.
type exportedPath struct{ Export, Below string }

// serveStorage answers one machine's stand-ins. They name devices and
// addresses, never the computer's paths, so a machine gets only what is its own.
func (r *Runner) serveStorage(h *host, l net.Listener) {
	handlers := map[string]handler{
		"probe": handle(func(device string, _ []*os.File) (any, []*os.File, error) {
			dir, _, err := h.disk(device)
			if err != nil {
				return nil, nil, err
			}
			p, err := probeDisk(dir)
			return p, nil, err
		}),
		"format": action(func(f formatting) (err error) {
			var readOnly bool
			if f.Disk, readOnly, err = h.disk(f.Disk); err != nil {
				return err
			} else if readOnly {
				return unix.EROFS
			}
			return r.rack.do("format", f)
		}),
		"mount-disk": handle(func(device string, _ []*os.File) (any, []*os.File, error) {
			dir, readOnly, err := h.disk(device)
			if err != nil {
				return nil, nil, err
			}
			tree, err := r.lendTree(h, dir, filesDir)
			return mountGrant{readOnly}, tree, err
		}),
		"mount-cloud": handle(func(m cloudMount, _ []*os.File) (any, []*os.File, error) { return r.mountFromCloud(h, m) }),
		"reboot": action(func(any) error {
			if h.spec.Reboot == nil {
				return errors.ErrUnsupported
			}
			return h.spec.Reboot()
		}),
		"array":     action(h.array),
		"mount-nfs": handle(func(m nfsMount, _ []*os.File) (any, []*os.File, error) { return r.mountNFS(h, m) }),
		"set-exports": action(func(exports []export) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			h.exports = exports
			return nil
		}),
		"exports": handle(func(any, []*os.File) (any, []*os.File, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return h.exports, nil, nil
		}),
	}
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			line{conn.(*net.UnixConn)}.serve(handlers)
		}()
	}
}

// disk asks the cloud first, which alone knows a disk's mode and those that came
// after the boot.
func (h *host) disk(device string) (dir string, readOnly bool, err error) {
	if h.spec.Volumes != nil {
		if dir, readOnly, err = h.spec.Volumes.Disk(device); err == nil {
			dir, err = filepath.Abs(dir)
			return dir, readOnly, err
		}
	}
	if dir, ok := h.spec.Disks[device]; ok {
		return dir, false, nil
	}
	if first, ok := strings.CutPrefix(device, arrayPrefix); ok && h.spec.Disks[first] != "" {
		return filepath.Join(h.spec.Disks[first], arrayDir), false, nil
	}
	return "", false, fmt.Errorf("no disk is attached as %s", device)
}

func probeDisk(dir string) (probe, error) {
	_, err := os.Stat(filepath.Join(dir, memberFile))
	p := probe{Member: err == nil}
	content, err := os.ReadFile(filepath.Join(dir, superblockFile))
	if errors.Is(err, os.ErrNotExist) {
		return p, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &p.superblock)
	}
	if err != nil {
		return p, fmt.Errorf("read the superblock: %w", err)
	}
	if p.Version != superblockVersion {
		return p, fmt.Errorf("the disk has version %d, which this muster cannot read", p.Version)
	}
	var st unix.Stat_t
	err = unix.Stat(filepath.Join(dir, filesDir), &st)
	p.Dev, p.Ino = st.Dev, st.Ino
	return p, err
}

// format runs in the rack. If it is cut short, the disk is blank.
func format(f formatting) error {
	block, files := filepath.Join(f.Disk, superblockFile), filepath.Join(f.Disk, filesDir)
	if err := os.RemoveAll(block); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(files), os.MkdirAll(files, 0o755), os.Mkdir(filepath.Join(files, "lost+found"), 0o700)); err != nil {
		return err
	}
	content, err := json.Marshal(superblock{superblockVersion, uuid.NewString(), f.Label})
	if err != nil {
		return err
	}
	return renameio.WriteFile(block, content, 0o644, renameio.WithTempDir(f.Disk))
}

// mountNFS words its errors as mount.nfs does.
func (r *Runner) mountNFS(client *host, m nfsMount) (any, []*os.File, error) {
	var server *host
	var exports []export
	r.mu.Lock()
	for _, h := range r.machines {
		if h.spec.Network == client.spec.Network && h.spec.Address.Addr() == m.Address {
			server, exports = h, h.exports
		}
	}
	r.mu.Unlock()
	if server == nil {
		return r.mountFilestore(client, m)
	}
	if len(exports) == 0 {
		return nil, nil, errors.New("Connection refused") //nolint:staticcheck // These are mount.nfs's words.
	}
	e, below, ok := findExport(exports, m.Path, client.spec.Address.Addr())
	if !ok {
		return nil, nil, fmt.Errorf("access denied by server while mounting %s:%s", m.Address, m.Path)
	}
	<-server.booted
	if err := r.loans.take(client, slices.Collect(maps.Values(server.spec.Disks))...); err != nil {
		return nil, nil, err
	}
	tree, err := server.init.call(context.Background(), "clone", exportedPath{e.Path, below}, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("mounting %s:%s failed, reason given by server: %w", m.Address, m.Path, err)
	}
	return mountGrant{ReadOnly: !slices.Contains(e.Options, "rw")}, tree, nil
}

func (r *Runner) mountFilestore(client *host, m nfsMount) (any, []*os.File, error) {
	dir, err := "", errors.New("no route to host")
	if client.spec.Share != nil {
		dir, err = client.spec.Share(m.Address, m.Path)
	}
	var tree []*os.File
	if err == nil {
		tree, err = r.lendTree(client, dir, ".")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("mounting %s:%s failed: %w", m.Address, m.Path, err)
	}
	return mountGrant{}, tree, nil
}
