package reconcile_test

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
)

func TestFormatsKeepTheirFields(t *testing.T) { formattest.Keep[planner.Ledger](t, "ledger") }
