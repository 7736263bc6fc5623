//go:build linux

// Package accounting runs slurmdbd and its MariaDB on the head, and keeps the
// accounts and qualities of service in them equal to the orders.
//
// The work runs apart from the caller, so a slow install or a hung database
// delays nothing else. It never ends or strands a job: what has left the orders
// is closed to new jobs, and removed once it has none.
package accounting

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A Wish is everything that a Keeper acts on.
type Wish struct {
	Cluster string
	// Dir is a directory of the state disk.
	Dir string
	// Accounting is nil for none.
	Accounting *wire.Accounting
	// Users maps each of the cluster's users to their UID.
	Users map[string]int
	// OSLogin takes the users from the machine's name service instead.
	OSLogin bool
	// Upgrading asks only that slurmdbd answer. It converts the database before
	// it does, however long that takes, and must not be restarted meanwhile.
	Upgrading bool
	// ControllerConf names the controller's slurm.conf while that uses the
	// database. The daemons then run whatever Accounting is.
	ControllerConf string
}

// A Status is the outcome of the last pass.
type Status struct {
	// Err is nil once the wish has been read back.
	Err error
	// Stale is set when the controller has long disagreed with the database,
	// which only restarting it mends.
	Stale bool
}

// A Keeper looks after a head's database. Its zero value is ready.
type Keeper struct {
	mu     sync.Mutex
	busy   bool
	wish   Wish
	status Status

	// The rest belongs to the pass that is running.
	server server
	// due is when the database is next read, if nothing changes before.
	due time.Time
	// disagreed is when the controller was first seen to differ from it.
	disagreed time.Time
}

// How long a pass leaves the database alone after it succeeded, left something
// to remove, or failed.
const (
	restAfterSuccess = time.Minute
	restWhileClosing = 5 * time.Second
	restAfterFailure = time.Second

	staleAfter = 30 * time.Second
)

var errWorking = errors.New("waiting for the accounting database")

// Tend starts a pass, unless one is running, and returns at once.
func (k *Keeper) Tend(ctx context.Context, wish Wish, log *slog.Logger) Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	status, changed := k.status, !reflect.DeepEqual(wish, k.wish)
	if changed && wish.Accounting != nil {
		status = Status{Err: errWorking}
	}
	if !k.busy {
		k.busy, k.wish, k.status = true, wish, status
		go func() {
			// The caller's context may end with its own pass. Each step has a limit.
			k.pass(context.WithoutCancel(ctx), wish, changed, log)
			k.mu.Lock()
			defer k.mu.Unlock()
			k.busy = false
		}()
	}
	if wish.Accounting == nil {
		return Status{}
	}
	return status
}

// Stop ends both daemons, once the pass that is running has. The next Tend starts
// them again. The two are not to be called at once.
func (k *Keeper) Stop(ctx context.Context) error {
	err := host.Await(ctx, 10*time.Second, func() error {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.busy {
			return errWorking
		}
		k.wish, k.status = Wish{}, Status{}
		return nil
	})
	if err != nil {
		return err
	}
	k.server.upgraded = false
	return k.server.stop(ctx)
}

func (k *Keeper) report(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("accounting: %w", err)
	}
	k.status = Status{Err: err}
	if !k.disagreed.IsZero() && time.Since(k.disagreed) > staleAfter {
		k.status.Stale, k.disagreed = true, time.Time{}
	}
}

func (k *Keeper) pass(ctx context.Context, wish Wish, changed bool, log *slog.Logger) {
	if wish.Accounting == nil && wish.ControllerConf == "" {
		if err := k.server.stop(ctx); err != nil {
			log.Warn("stop the accounting database", "error", err)
		}
		return
	}
	if err := k.server.run(ctx, wish, func(what string) { k.report(errors.New(what)) }); err != nil {
		k.due = time.Time{}
		k.report(err)
		return
	}
	if wish.Upgrading {
		_, err := read(ctx, wish.Cluster)
		k.report(err)
		return
	}
	if wish.Accounting == nil || !changed && time.Now().Before(k.due) {
		return
	}
	closing, err := converge(ctx, wish, log)
	if errors.Is(err, errNoAnswer) {
		log.Warn("restart slurmdbd", "cause", err)
		k.report(err)
		err = errors.Join(err, k.server.slurmdbd.Stop(ctx))
	}
	if !errors.Is(err, errDisagrees) {
		k.disagreed = time.Time{}
	} else if k.disagreed.IsZero() {
		k.disagreed = time.Now()
	}
	rest := restAfterSuccess
	switch {
	case err != nil:
		rest = restAfterFailure
	case closing:
		rest = restWhileClosing
	}
	k.due = time.Now().Add(rest)
	k.report(err)
}
