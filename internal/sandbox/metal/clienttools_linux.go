package metal

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// A cloudMount asks for a Lustre file system or a bucket.
type cloudMount struct{ Type, Source string }

// clientCommand stands in for mount.lustre or mount.gcsfuse.
func clientCommand(kind string) func([]string) error {
	return func(args []string) error {
		flags, operands, err := getopt(args, "nrsvw", "o")
		if err != nil || len(operands) != 2 {
			return exit(1, "usage: mount.%s source dir [-o options]", kind)
		}
		return mountFromCloud(cloudMount{kind, operands[0]}, operands[1], mountOptions(flags))
	}
}

func mountFromCloud(m cloudMount, target string, words []string) error {
	var grant mountGrant
	tree, err := askRunner("mount-cloud", m, &grant)
	if err == nil {
		err = attach(tree[0], target, grant.limit(words))
	}
	if err != nil {
		return exit(mountFailure, "mount.%s: mount %s at %s failed: %v", m.Type, m.Source, target, err)
	}
	return nil
}

func (r *Runner) mountFromCloud(h *host, m cloudMount) (any, []*os.File, error) {
	var dir string
	var grant mountGrant
	var err error
	switch nid, filesystem, _ := strings.Cut(m.Source, "@tcp:/"); {
	case h.spec.Volumes == nil:
		err = errors.New("no route to host")
	case m.Type == "gcsfuse":
		dir, grant.ReadOnly, err = h.spec.Volumes.Bucket(m.Source)
	default:
		address, parseErr := netip.ParseAddr(nid)
		if parseErr != nil {
			return nil, nil, fmt.Errorf("the sandbox reaches only ADDRESS@tcp:/FILESYSTEM: %w", parseErr)
		}
		dir, err = h.spec.Volumes.Lustre(address, filesystem)
	}
	if err != nil {
		return nil, nil, err
	}
	tree, err := r.lendTree(h, dir, ".")
	return grant, tree, err
}

// lendTree returns a mount of a directory below one that the cloud keeps.
func (r *Runner) lendTree(h *host, dir, below string) ([]*os.File, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = r.loans.take(h, dir)
	}
	if err != nil {
		return nil, err
	}
	return r.rack.call(context.Background(), "clone", filepath.Join(dir, below), nil)
}
