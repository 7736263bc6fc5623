package premises

import "testing"

func TestASiteIsInItsZonesRegion(t *testing.T) {
	for _, zone := range []string{"europe-west4-a", "europe-west4-ai1a"} {
		if got := (Site{Zone: zone}).region(); got != "regions/europe-west4" {
			t.Errorf("zone %s is in %s", zone, got)
		}
	}
}
