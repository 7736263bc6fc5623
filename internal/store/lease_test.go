package store

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// flaky is one writer's connection to a mailbox, which can be cut.
type flaky struct {
	objects.Store
	cut atomic.Bool
}

func (f *flaky) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	if f.cut.Load() {
		return 0, errors.New("no route")
	}
	return f.Store.Put(ctx, key, data, version)
}

func take(t *testing.T, claim *Claim) *Lease {
	t.Helper()
	lease, err := claim.Try(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func heldBy(t *testing.T, claim *Claim, actor string) {
	t.Helper()
	_, err := claim.Try(t.Context())
	if held, ok := errors.AsType[*HeldError](err); !ok || held.Holder.Actor != actor {
		t.Fatalf("got %v, want a lease held by %q", err, actor)
	}
}

func TestALeaseLastsUntilItIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mailbox := &objstore.Memory{}
		first, rival := take(t, &Claim{Mailbox: mailbox, Actor: "first"}), &Claim{Mailbox: mailbox}
		for range 30 {
			heldBy(t, rival, "first")
			time.Sleep(Term)
		}
		if err := first.Context().Err(); err != nil {
			t.Fatal(err)
		}
		first.Release()
		take(t, rival).Release()
	})
}

func TestAWriterThatCannotRenewStopsBeforeAnotherStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mailbox := &objstore.Memory{}
		connection := &flaky{Store: mailbox}
		first, rival := take(t, &Claim{Mailbox: connection, Actor: "first"}), &Claim{Mailbox: mailbox, Actor: "rival"}
		connection.cut.Store(true)
		began := time.Now()
		heldBy(t, rival, "first")

		<-first.Context().Done()
		if cause := context.Cause(first.Context()); time.Since(began) != Term/2 || !errors.Is(cause, ErrLeaseLost) {
			t.Errorf("it stopped after %s with %v", time.Since(began), cause)
		}
		time.Sleep(Term/2 - time.Second)
		heldBy(t, rival, "first")
		time.Sleep(time.Second)
		second := take(t, rival)
		defer second.Release()

		first.Release()
		heldBy(t, &Claim{Mailbox: mailbox}, "rival")
	})
}

func TestAWriterThatWaitsForItsOwnLostLeaseSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connection := &flaky{Store: &objstore.Memory{}}
		claim := &Claim{Mailbox: connection, Actor: "ada"}
		says := func(claim *Claim, want string) {
			t.Helper()
			if _, err := claim.Try(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		lost := take(t, claim)
		connection.cut.Store(true)
		<-lost.Context().Done()
		lost.Release()
		connection.cut.Store(false)
		rival := &Claim{Mailbox: connection, Actor: "ada"}
		says(claim, "its own lease")
		says(rival, "held by ada")

		time.Sleep(Term)
		defer take(t, rival).Release()
		says(claim, "held by ada")
	})
}

func TestALongAbandonedLeaseIsTakenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mailbox := &objstore.Memory{}
		if _, err := mailbox.Put(t.Context(), wire.LeaseKey, []byte("not even JSON"), objects.Absent); err != nil {
			t.Fatal(err)
		}
		// A clock that is minutes ahead must not take a live lease.
		time.Sleep(5 * Term)
		heldBy(t, &Claim{Mailbox: mailbox}, "")
		time.Sleep(time.Hour)
		take(t, &Claim{Mailbox: mailbox}).Release()
	})
}

func TestADeadProcessLosesItsLeaseOnItsOwnComputerOnly(t *testing.T) {
	if processTable() == "" {
		t.Skip("this system cannot tell process tables apart")
	}
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	claimAfter := func(table string) *Claim {
		mailbox := &objstore.Memory{}
		data, _ := json.Marshal(leaseFile{Version, Holder{Actor: "ended", PID: ended.Process.Pid, ProcessTable: table}})
		if _, err := mailbox.Put(t.Context(), wire.LeaseKey, data, objects.Absent); err != nil {
			t.Fatal(err)
		}
		return &Claim{Mailbox: mailbox}
	}
	heldBy(t, claimAfter("elsewhere"), "ended")
	take(t, claimAfter(processTable())).Release()
}
