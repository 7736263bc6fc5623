package planner

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func TestTheNextMaintenanceWindowIsFound(t *testing.T) {
	friday := time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC)
	for want, window := range map[string]schema.Window{
		"2027-03-27T21:00:00Z": {Days: []string{"sat"}, Start: "22:00", End: "04:00", TimeZone: "Europe/Paris"},
		"2027-04-02T08:00:00Z": {Days: []string{"fri"}, Start: "08:00", End: "09:00", TimeZone: "UTC"},
		"2027-03-29T00:00:00Z": {Days: []string{"mon"}},
		// The clocks skip this start.
		"2027-03-28T01:00:00Z": {Days: []string{"sun"}, Start: "02:30", End: "05:00", TimeZone: "Europe/Paris"},
		"2027-06-01T00:00:00Z": {From: "2027-06-01T00:00:00Z", Until: "2027-06-02T00:00:00Z"},
		"0001-01-01T00:00:00Z": {From: "2027-01-01T00:00:00Z", Until: "2027-01-02T00:00:00Z"},
	} {
		if got := stamp(nextWindow(schema.Cluster{Maintenance: map[string]schema.Window{"w": window}}, friday)); got != want {
			t.Errorf("%+v opens at %s, want %s", window, got, want)
		}
	}
}
