//go:build linux

package accounting

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[ledger](t, "ledger")
}
