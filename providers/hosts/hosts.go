// Package hosts is the provider for machines that exist already, and that
// OpenSSH reaches.
//
// A cluster's mailbox is a directory on its head, and holds a record of each host
// that has been taken in. Observing reads those records and asks no other host, so
// one that cannot be reached is still there.
package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
)

// Options configure a Provider.
type Options struct {
	// Agents maps an architecture to the file of the agent that a host starts with.
	Agents map[string]string
	// SSHConfig is a file for ssh to read in place of the user's config.
	SSHConfig string
	// Sandbox keeps the user's own config, and so their real hosts, out of reach.
	Sandbox bool
}

// A Provider manages clusters on existing hosts. The zero Provider can Expand.
type Provider struct {
	agents map[string]*agent
	ssh    openssh.Client
	// barred is why no host may be reached, or nil.
	barred error

	mu        sync.Mutex
	mailboxes map[openssh.Target]*objstore.Remote
}

var _ providers.Provider = (*Provider)(nil)

// New returns a provider. It connects to a host when it first needs to.
func New(o Options) *Provider {
	p := &Provider{agents: map[string]*agent{}, ssh: openssh.Client{Config: o.SSHConfig}, mailboxes: map[openssh.Target]*objstore.Remote{}}
	for arch, file := range o.Agents {
		p.agents[arch] = newAgent(file)
	}
	if o.Sandbox && o.SSHConfig == "" {
		p.barred = refusal{fmt.Errorf("MUSTER_SANDBOX is set, so your own hosts are left alone; unset it, or set %s as muster sandbox hosts says", openssh.ConfigVariable)}
	}
	return p
}

// Close ends every connection. They also end when idle, and with the process.
func (p *Provider) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, mailbox := range p.mailboxes {
		mailbox.Close()
	}
	p.ssh.Close()
}

// Mailbox implements providers.Provider.
func (p *Provider) Mailbox(_ context.Context, c schema.Cluster) (objects.Store, error) {
	return p.mailbox(target(c, c.Hosts.Head.Address)), nil
}

func target(c schema.Cluster, address string) openssh.Target {
	return openssh.Target{Address: address, User: c.Hosts.User, Port: c.Hosts.Port}
}

func (p *Provider) mailbox(head openssh.Target) *objstore.Remote {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mailboxes[head] == nil {
		p.mailboxes[head] = objstore.NewRemote(func(ctx context.Context) (io.ReadWriteCloser, error) {
			if p.barred != nil {
				return nil, p.barred
			}
			return p.ssh.Open(ctx, head, openssh.Command{
				Script: `[ -x "$1" ] && exec "$1" "$2"; echo; echo "$3"`, Args: []string{wire.MailboxServer, wire.ErrandMailbox, objstore.NoStore},
			})
		})
	}
	return p.mailboxes[head]
}

// A refusal is providers.ErrRefused in its own words.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == providers.ErrRefused }
func (r refusal) Unwrap() error      { return r.error }

// blame names the host that an error is about, and marks what only a person can mend.
func blame(host openssh.Target, err error) error {
	if err == nil {
		return nil
	}
	login, _ := errors.AsType[*openssh.LoginError](err)
	exit, _ := errors.AsType[*openssh.ExitError](err)
	if err = fmt.Errorf("host %s: %w", host.Address, err); login != nil && login.Lasting || exit != nil && exit.Code == wire.RefusedStatus {
		return refusal{err}
	}
	return err
}
