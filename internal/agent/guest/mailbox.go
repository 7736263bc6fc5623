//go:build linux

package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/wire"
)

const markPath = wire.MailboxDir + "/" + wire.MailboxMarkKey

// found makes the mailbox, with this program as its server and its first agent.
// The mark goes last, since it says that the mailbox exists.
func found(ctx context.Context, e wire.Errand) (wire.Outcome, error) {
	mark, err := read[wire.Mark](markPath)
	switch {
	case err != nil:
		return wire.Outcome{}, err
	case mark.ID != "" && (mark.Fleet != e.Fleet || mark.Cluster != e.Cluster):
		return wire.Outcome{}, refuse("it has the mailbox of cluster %s in fleet %s; delete that cluster, or choose another head", mark.Cluster, mark.Fleet)
	case mark.ID != "":
		return wire.Outcome{}, nil
	}
	if _, err := vet(ctx, e); err != nil {
		return wire.Outcome{}, err
	}
	mark = wire.Mark{Version: wire.Version, ID: e.InstanceID, Fleet: e.Fleet, Cluster: e.Cluster, Name: e.Name, Network: e.Network}
	if mark.Head, err = ownAddress(e.Address, e.Network); err != nil {
		return wire.Outcome{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return wire.Outcome{}, err
	}
	agents := filepath.Join(wire.MailboxDir, wire.AgentPrefix)
	if err := errors.Join(os.MkdirAll(agents, 0o700), os.Chmod(wire.MailboxDir, 0o700)); err != nil {
		return wire.Outcome{}, err
	}
	for _, path := range []string{filepath.Join(agents, filepath.Base(self)), wire.MailboxServer} {
		if err := errors.Join(os.RemoveAll(path), os.Link(self, path)); err != nil {
			return wire.Outcome{}, err
		}
	}
	data, err := json.Marshal(mark)
	if err != nil {
		return wire.Outcome{}, err
	}
	return wire.Outcome{}, host.Write(markPath, data, 0o644)
}

// dissolve removes the mailbox, unless it is a later one than the errand's.
func dissolve(_ context.Context, e wire.Errand) (wire.Outcome, error) {
	mark, err := read[wire.Mark](markPath)
	if err != nil || mark.ID != "" && mark.ID != e.InstanceID {
		return wire.Outcome{}, err
	}
	if err := errors.Join(os.RemoveAll(markPath), os.RemoveAll(wire.MailboxDir)); err != nil {
		return wire.Outcome{}, err
	}
	if current, err := Identity(wire.IdentityPath); err != nil || current.Name != "" {
		return wire.Outcome{}, err
	}
	return wire.Outcome{}, os.RemoveAll(host.AgentDir)
}

func serveMailbox(ctx context.Context, in io.Reader, out io.Writer) error {
	// A write would otherwise make a removed mailbox's directory again.
	exists := func() error {
		if _, err := os.Stat(markPath); err != nil {
			return objstore.ErrNoStore
		}
		return nil
	}
	if exists() != nil {
		_, err := fmt.Fprintln(out, "\n"+objstore.NoStore)
		return err
	}
	return objstore.Serve(ctx, objstore.Dir(wire.MailboxDir), exists, in, out)
}
