package store

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[Record](t, "record")
	formattest.Keep[Entry](t, "entry")
	formattest.Keep[Custody](t, "custody")
	formattest.Keep[requests](t, "requests")
	formattest.Keep[places](t, "places")
	formattest.Keep[leaseFile](t, "lease")
}
