//go:build linux

package gpu

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[memory](t, "gpu")
}
