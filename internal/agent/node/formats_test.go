//go:build linux

package node

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[ledger](t, "accounts")
	formattest.Keep[chart](t, "health")
	formattest.Keep[run](t, "lifecycle")
	formattest.Keep[setupRun](t, "setup")
}
