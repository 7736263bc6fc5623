//go:build linux

package check

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[record](t, "check")
}
