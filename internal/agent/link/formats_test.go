//go:build linux

package link

import (
	"testing"

	"github.com/muster-hpc/muster/internal/formattest"
)

func TestFormatsKeepTheirFields(t *testing.T) {
	formattest.Keep[secrets](t, "secrets")
	formattest.Keep[enrolment](t, "enrolment")
	formattest.Keep[credentials](t, "credentials")
	formattest.Keep[charge](t, "fault")
	formattest.Keep[guest](t, "guest")
	formattest.Keep[Assignment](t, "assignment")
	formattest.Keep[Status](t, "status")
	formattest.Keep[poll](t, "poll")
	formattest.Keep[delivery](t, "delivery")
	formattest.Keep[excerpt](t, "excerpt")
}
