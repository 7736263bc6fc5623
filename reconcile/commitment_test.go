package reconcile_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

const threeYears = `pools: gpu: commitment: {term: "3y", machines: 2}`

func acceptQuote(plan.Quote) error { return nil }

func TestCommitmentIsBoughtOnceAndOnlyByAPerson(t *testing.T) {
	f := newFleet(t)
	lab := func(fields ...string) reconcile.Target {
		return f.commitAll(map[string]string{"lab": h100s(2, fields...)})
	}
	target := lab(threeYears)
	f.settle(target, plan.Converged)
	declined := errors.New("declined")
	if _, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", func(plan.Quote) error { return declined }); !errors.Is(err, declined) {
		t.Errorf("declining gave %v", err)
	}
	f.judged(target, "commitment-status", "warn: not bought yet: 2 a3-highgpu-8g for 3y cost $2,042,482 in all, used or not, and save $2,608,553")

	f.must(f.control.SetQuota(t.Context(), "acme-ml", "us-central1", "COMMITTED_NVIDIA_H100_GPUS", 8))
	if _, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", acceptQuote); err == nil || !strings.Contains(err.Error(), "COMMITTED_NVIDIA_H100_GPUS") {
		t.Errorf("buying beyond the quota gave %v", err)
	}
	f.must(f.control.SetQuota(t.Context(), "acme-ml", "us-central1", "COMMITTED_NVIDIA_H100_GPUS", 999))

	// Three people agree at once, and the first reply is lost.
	f.must(f.control.Inject(t.Context(), control.Fault{Method: http.MethodPost, Path: "/commitments", LoseReply: true, Times: 1}))
	var asked, buyers sync.WaitGroup
	asked.Add(3)
	for range 3 {
		buyers.Go(func() {
			quote, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", func(plan.Quote) error {
				asked.Done()
				asked.Wait()
				return nil
			})
			if err != nil || quote.State != plan.QuoteBought {
				t.Errorf("got %+v, %v", quote, err)
			}
		})
	}
	buyers.Wait()
	_, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", func(plan.Quote) error { return errors.New("asked again") })
	f.must(err)
	result := f.judged(target, "commitment-status", "")
	if f.changes(result); len(result.Facts.Commitments) != 1 {
		t.Errorf("bought %+v", result.Facts.Commitments)
	}
	if events := f.journal(); !slices.Contains(events, "requested "+target.Commit) || !slices.Contains(events, "served "+target.Commit) {
		t.Errorf("the journal has %q", events)
	}
	for _, after := range []reconcile.Target{lab(), lab(`pools: gpu: commitment: {term: "3y", machines: 1}`), lab(threeYears, `state: "terminated"`)} {
		f.judged(after, "commitment-status", "warn: goes on being billed")
	}
}

func TestAnEditedEntryDoesNotCommitToTheSameMachinesAgain(t *testing.T) {
	f := newFleet(t)
	buy := func(cluster, fields string) error {
		_, err := f.BuyCommitment(t.Context(), f.commitAll(map[string]string{cluster: fields}), cluster, "gpu", acceptQuote)
		return err
	}
	f.must(buy("lab", h100s(2, threeYears)))
	for cluster, fields := range map[string]string{"lab": h100s(3, `pools: gpu: commitment: {term: "3y", machines: 3}`), "renamed": h100s(2, threeYears)} {
		if err := buy(cluster, fields); !errors.Is(err, reconcile.ErrRefused) || !strings.Contains(err.Error(), "committed to 2 a3-highgpu-8g") {
			t.Errorf("buying for %s gave %v", cluster, err)
		}
	}
	f.must(buy("lab", h100s(3, `pools: gpu: commitment: {term: "3y", machines: 1}`)))
}

func TestARunningMachineTakesUpItsCommitmentsReservation(t *testing.T) {
	f := newFleet(t)
	target := f.commitAll(map[string]string{"lab": h100s(2, threeYears)})
	f.converge(target)
	before := f.instances()
	quote, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", acceptQuote)
	f.must(err)
	f.remaining(target)
	f.replaced(before)
	// A plan reads only the reservations that a pool names.
	named := fmt.Sprintf(`pools: gpu: capacity: {model: "reservation", reservation: %q}`, quote.Purchase.Reservation)
	result, err := f.Plan(t.Context(), f.commitAll(map[string]string{"lab": h100s(2, threeYears, named)}))
	f.must(err)
	if got := result.Reservations; len(got) != 1 || got[0].Count != 2 || got[0].InUse != 2 {
		t.Errorf("the reservations are %+v", got)
	}
}

func TestCommitmentTakesAnExistingReservation(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-ml", Zone: "us-central1-a", Name: "block", MachineType: "a3-highgpu-8g", Count: 2, Dense: true,
	}))
	const reserved = `pools: gpu: capacity: {model: "reservation", reservation: "block"}`
	for want, fields := range map[string][]string{
		"the price is unknown": {reserved, `pools: gpu: commitment: {term: "1y", machines: 2}`},
		"config is denied":     {reserved, threeYears, `pools: gpu: bootDisk: type: "pd-standard"`},
		"is terminated":        {reserved, threeYears, `state: "terminated"`},
		"--machines 2":         {reserved, `pools: gpu: commitment: {term: "3y", machines: 1}`},
		"commitment add":       {reserved},
	} {
		_, err := f.BuyCommitment(t.Context(), f.commitAll(map[string]string{"lab": h100s(2, fields...)}), "lab", "gpu", acceptQuote)
		if !errors.Is(err, reconcile.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that says %q", err, want)
		}
	}
	target := f.commitAll(map[string]string{"lab": h100s(2, reserved, threeYears)})
	quote, err := f.BuyCommitment(t.Context(), target, "lab", "gpu", acceptQuote)
	f.must(err)
	if got := f.judged(target, "commitment-status", "").Reservations; len(got) != 1 || got[0].Commitment != quote.Purchase.Name {
		t.Errorf("got %+v, want it attached to %s", got, quote.Purchase.Name)
	}
}
