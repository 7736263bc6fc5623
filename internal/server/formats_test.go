package server

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[ledger](t, "statuses")
	formattest.Keep[memo](t, "fetched")
}
