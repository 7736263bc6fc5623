//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/muster-hpc/muster/internal/agent/guest"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/node"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A machine is what the agent is told of the one that it runs on.
type machine struct {
	name, id, cluster string
	role              wire.Role
	head, mailbox     string
	kubernetes        bool
	// guest is set if muster did not make it, and hosted if SSH, and no cloud, says so.
	guest, hosted bool
	// pool and setup are known only of such a host.
	pool, setup string
}

func (m machine) logs() []string {
	return wire.Member{Role: m.role, Pool: m.pool, Adopted: m.guest}.Logs(m.kubernetes)
}

func identify(ctx context.Context) (m machine, err error) {
	if path := os.Getenv(wire.IdentityVariable); path != "" {
		m, err = readIdentity(path)
	} else {
		m, err = readMetadata(ctx)
	}
	if err != nil {
		return m, err
	}
	if m.role != wire.RoleHead && m.role != wire.RoleLogin && m.role != wire.RoleWorker {
		return m, fmt.Errorf("the machine's %s: %q is not head, login or worker", wire.MetaRole, m.role)
	}
	if _, err := netip.ParseAddr(m.head); err != nil {
		return m, fmt.Errorf("the machine's %s: %w", wire.MetaHead, err)
	}
	return m, nil
}

func readIdentity(path string) (machine, error) {
	id, err := guest.Identity(path)
	if err == nil && id.Name == "" {
		err = fmt.Errorf("there is no %s, so this machine is in no cluster", path)
	}
	return machine{
		name: id.Name, id: id.InstanceID, cluster: id.Cluster, role: id.Role, head: id.Head,
		kubernetes: id.Scheduler == kubernetes, guest: true, hosted: true, pool: id.Pool, setup: id.Setup,
	}, err
}

const kubernetes = "kubernetes"

// adoptedMark exists on an instance that was adopted, until it has been cleaned.
const adoptedMark = host.LibDir + "/adopted"

var errReleased = errors.New("the instance has been released")

// attribute returns nothing for one that the instance does not have.
func attribute(ctx context.Context, key string) (string, error) {
	value, err := metadata.InstanceAttributeValueWithContext(ctx, key)
	if _, absent := errors.AsType[metadata.NotDefinedError](err); absent {
		return "", nil
	}
	return strings.TrimSpace(value), err
}

func readMetadata(ctx context.Context) (machine, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var err error
	get := func(path string) (value string) {
		if err != nil {
			return ""
		}
		if key, ok := strings.CutPrefix(path, "attributes/"); ok {
			value, err = attribute(ctx, key)
		} else {
			value, err = metadata.GetWithContext(ctx, "instance/"+path)
		}
		if err != nil {
			err = fmt.Errorf("read instance metadata %s: %w", path, err)
		}
		return strings.TrimSpace(value)
	}
	m := machine{
		name: get("name"), id: get("id"), cluster: get("attributes/" + wire.MetaCluster),
		role: wire.Role(get("attributes/" + wire.MetaRole)), head: get("attributes/" + wire.MetaHead), mailbox: get("attributes/" + wire.MetaMailbox),
		kubernetes: get("attributes/"+wire.MetaScheduler) == kubernetes, guest: get("attributes/"+wire.MetaAdopted) != "",
	}
	switch _, absent := os.Stat(adoptedMark); {
	case err != nil:
	case m.guest && absent != nil:
		if err = guest.Adopt(ctx, get("attributes/"+wire.MetaScheduler)); err == nil {
			err = host.Write(adoptedMark, nil, 0o644)
		} else if errors.Is(err, guest.ErrRefused) {
			err = errors.Join(err, guest.Uninstall(ctx))
		}
	case m.cluster == "" && absent == nil:
		err = errReleased
	case m.cluster == "":
		err = fmt.Errorf("the instance has no metadata %s, so it is in no cluster", wire.MetaCluster)
	}
	return m, err
}

// awaitRelease returns once an adopted instance's metadata no longer names a
// cluster, or the context ends. Metadata that cannot be read releases nothing.
func awaitRelease(ctx context.Context) error {
	for ; ctx.Err() == nil; routine.Sleep(ctx, 2*time.Second) {
		if cluster, err := attribute(ctx, wire.MetaCluster); err == nil && cluster == "" {
			return errReleased
		}
	}
	return nil
}

// depart cleans an instance that has been released. If it fails, the next agent does.
func depart(ctx context.Context, log *slog.Logger) error {
	log.Info("leave the machine, which has been released")
	if err := node.Leave(ctx); err != nil {
		return err
	}
	return errors.Join(os.Remove(adoptedMark), guest.Depart(context.WithoutCancel(ctx)))
}
