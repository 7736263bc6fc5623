package gcp

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
)

func TestAStoreThatKeepsNoVersionsFailsItsCheck(t *testing.T) {
	w := newWorld(t)
	w.byHand("/storage/v1/b?project=acme-ml", `{"name": "plain"}`)
	checks := w.Diagnose(t.Context(), schema.Fleet{Store: "gs://plain/records"})
	store := checks[slices.IndexFunc(checks, func(c Check) bool { return c.Name == "store" })]
	if w.says(strings.Join(store.Mend, "\n"), "gcloud storage buckets update gs://plain --versioning"); store.OK {
		t.Errorf("the check passed: %+v", store)
	}
}
