//go:build linux

// Package guest runs the errands that muster sends, over SSH, to a machine that
// it did not make: taking it in, releasing it, and keeping a mailbox on it.
package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/node"
	"github.com/muster-hpc/muster/internal/wire"
)

// ErrRefused marks a failure that only a person can mend.
var ErrRefused = errors.New("refused")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

var errands = map[string]func(context.Context, wire.Errand) (wire.Outcome, error){
	wire.ErrandFound: found, wire.ErrandDissolve: dissolve, wire.ErrandJoin: join, wire.ErrandLeave: leave, wire.ErrandReboot: reboot,
}

// Has reports whether there is an errand of that name.
func Has(name string) bool { return name == wire.ErrandMailbox || errands[name] != nil }

// Run runs an errand. With no input, it is about whatever the machine is.
func Run(ctx context.Context, name string, in io.Reader, out io.Writer) error {
	if os.Geteuid() != 0 {
		return refuse("this changes the machine, and runs only as root")
	}
	if name == wire.ErrandMailbox {
		return serveMailbox(ctx, in, out)
	}
	var errand wire.Errand
	data, err := io.ReadAll(in)
	switch {
	case err != nil:
	case len(data) == 0 && name == wire.ErrandLeave:
		errand.Identity, err = Identity(wire.IdentityPath)
	default:
		errand, err = wire.Decode[wire.Errand](data, wire.Version)
	}
	if err != nil {
		return fmt.Errorf("read the errand: %w", err)
	}
	// One host may be listed under two names.
	lock := flock.New("/run/muster-errand.lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	outcome, err := errands[name](ctx, errand)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(out); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(outcome)
}

// Identity reads where the machine belongs. It is zero if that is nowhere.
func Identity(path string) (wire.Identity, error) { return read[wire.Identity](path) }

func read[T any](path string) (doc T, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return doc, nil
	} else if err == nil {
		doc, err = wire.Decode[T](data, wire.Version)
	}
	if err != nil {
		return doc, fmt.Errorf("read %s: %w", path, err)
	}
	return doc, nil
}

// join makes the machine a member. Repeated, it changes nothing, and keeps the ID.
func join(ctx context.Context, e wire.Errand) (wire.Outcome, error) {
	current, err := vet(ctx, e)
	if err != nil {
		return wire.Outcome{}, err
	}
	outcome := wire.Outcome{Address: e.Head}
	if e.Role != wire.RoleHead {
		if outcome.Address, err = sourceToward(e.Head); err != nil {
			return outcome, err
		}
	}
	if outcome.Hardware, err = survey(ctx, "/"); err != nil {
		return outcome, err
	}
	next := e.Identity
	if current.Name != "" && current.InstanceID != e.Spent {
		// It may have jobs, so whatever differs is for a rollout to change.
		next = current
	}
	outcome.InstanceID, outcome.Pool, outcome.Setup = next.InstanceID, next.Pool, next.Setup
	if current.Name == "" {
		if err := takeOver(ctx, e); err != nil {
			return outcome, err
		}
	}
	data, err := json.Marshal(next)
	if err != nil {
		return outcome, err
	}
	if err := host.Write(wire.IdentityPath, data, 0o600); err != nil {
		return outcome, err
	}
	return outcome, install(ctx)
}

// vet returns what the machine is now, unless that stands in the errand's way.
func vet(ctx context.Context, e wire.Errand) (wire.Identity, error) {
	current, err := Identity(wire.IdentityPath)
	switch {
	case err != nil:
		return current, err
	case current.Name == "":
		return current, vetStrangers(ctx, e)
	case current.Fleet != e.Fleet || current.Cluster != e.Cluster || e.Head != "" && current.Head != e.Head:
		return current, refuse("it is %s of cluster %s in fleet %s, whose head is %s; release it there, or if that cluster is gone run: sudo %s %s </dev/null",
			current.Name, current.Cluster, current.Fleet, current.Head, host.AgentLink, wire.ErrandLeave)
	case current.Name != e.Name:
		return current, refuse("it is in this cluster already, as %s; list it once", current.Name)
	}
	return current, nil
}

// leave cleans the machine, unless it has become another since the errand was sent.
func leave(ctx context.Context, e wire.Errand) (wire.Outcome, error) {
	current, err := Identity(wire.IdentityPath)
	if err != nil || current.Name == "" || current.InstanceID != e.InstanceID {
		return wire.Outcome{}, err
	}
	if err := stopAgent(ctx); err != nil {
		return wire.Outcome{}, err
	}
	// The agent is given back its machine if that fails, since it is still a member.
	if err := node.Leave(ctx); err != nil {
		return wire.Outcome{}, errors.Join(err, install(ctx))
	}
	return wire.Outcome{}, Depart(ctx)
}

const lastReboot = host.LibDir + "/reboot.json"

// reboot reboots the machine once for each token.
func reboot(_ context.Context, e wire.Errand) (wire.Outcome, error) {
	type asked struct {
		Token string `json:"token"`
		Boot  string `json:"boot"`
	}
	current, err := Identity(wire.IdentityPath)
	if err != nil {
		return wire.Outcome{}, err
	} else if current.InstanceID != e.InstanceID {
		return wire.Outcome{}, errors.New("it has been released or taken in again since the plan was made")
	}
	last, err := host.Load[asked](lastReboot)
	if err != nil || last.Token == e.Token {
		return wire.Outcome{Boot: last.Boot}, err
	}
	if !host.Has("reboot") {
		return wire.Outcome{}, refuse("it has no reboot program; reboot it yourself")
	}
	boot, err := os.ReadFile(wire.BootIDPath)
	if err != nil {
		return wire.Outcome{}, err
	}
	last = asked{e.Token, strings.TrimSpace(string(boot))}
	if err := host.Save(lastReboot, last); err != nil {
		return wire.Outcome{}, err
	}
	return wire.Outcome{Boot: last.Boot}, host.Reboot()
}
