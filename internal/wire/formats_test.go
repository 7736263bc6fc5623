package wire

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[Orders](t, "orders")
	formattest.Keep[Envelope](t, "envelope")
	formattest.Keep[Report](t, "report")
	formattest.Keep[Queries](t, "queries")
	formattest.Keep[Answer](t, "answer")
	formattest.Keep[Errand](t, "errand")
	formattest.Keep[Outcome](t, "outcome")
	formattest.Keep[Mark](t, "mark")
}
