package load

import (
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func (d *draft) checkLifecycle() {
	d.checkDuration("createDeadline", &d.CreateDeadline, time.Second, "3h")
	d.Maintenance = orEmpty(d.Maintenance)
	d.checkWindows("maintenance", d.Maintenance)
	if d.ForceTerminate && d.State != schema.StateTerminated && !d.unsure("state") && !d.partial {
		d.deny("forceTerminate", `would make a later termination end jobs unasked; remove it, and set it only with state: "terminated"`)
	}
}

func (d *draft) checkRollouts() {
	for name, p := range d.Pools {
		at, r := "pools."+name, &p.Rollout
		d.checkDuration(at+".idleTimeout", &p.IdleTimeout, time.Second, "10m")
		d.checkDuration(at+".rollout.readyTimeout", &r.ReadyTimeout, time.Second, "30m")
		d.checkDuration(at+".rollout.drainDeadline", &r.DrainDeadline, time.Second, "")
		if !d.has(at + ".rollout.maxAtRisk") {
			r.MaxAtRisk = 1
		}
		r.MaxUnavailable = spellAllowance(r.MaxUnavailable, "10%")
		d.Pools[name] = p
	}
}

// spellAllowance gives a number of machines, or a share of a pool, its one
// spelling, which is "0" for none of either.
func spellAllowance(text, fallback string) string {
	digits, share := strings.CutSuffix(text, "%")
	switch n, err := strconv.Atoi(digits); {
	case err != nil:
		return fallback
	case share && n > 0:
		return strconv.Itoa(n) + "%"
	default:
		return strconv.Itoa(n)
	}
}
