package reconcile_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAFloodOfRequestsIsRefusedUntilTheyAreSpent(t *testing.T) {
	f := newFleet(t)
	target := f.commit(1)
	f.apply(target)
	mailbox, err := f.Provider.Mailbox(t.Context(), target.Fleet.Clusters[0])
	f.must(err)
	version := objects.Absent
	cordonAfter := func(age time.Duration) error {
		requests := make([]plan.Request, 2000)
		for i := range requests {
			requests[i] = plan.Request{ID: fmt.Sprint(i), Verb: plan.VerbResume, Time: time.Now().Add(-age)}
		}
		data, err := json.Marshal(map[string]any{"version": 1, "requests": requests})
		f.must(err)
		version, err = mailbox.Put(t.Context(), "requests.json", data, version)
		f.must(err)
		_, err = f.Request(t.Context(), target, "lab", plan.Request{Verb: plan.VerbCordon, Nodes: []string{"lab-gpu-001"}},
			reconcile.RequestOptions{Confirm: func(plan.Receipt) error { return nil }})
		return err
	}
	if err := cordonAfter(time.Minute); !errors.Is(err, reconcile.ErrRefused) || !strings.Contains(err.Error(), "2000 requests") {
		t.Errorf("got %v", err)
	}
	f.must(cordonAfter(3 * time.Hour))
}
