package hosts

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[record](t, "host")
	formattest.Keep[rebooting](t, "reboot")
}
