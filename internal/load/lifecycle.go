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
		digits, share := strings.CutSuffix(r.MaxUnavailable, "%")
		switch n, err := strconv.Atoi(digits); {
		case err != nil:
			r.MaxUnavailable = "10%"
		case share && n > 0:
			r.MaxUnavailable = strconv.Itoa(n) + "%"
		default:
			r.MaxUnavailable = strconv.Itoa(n)
		}
		d.Pools[name] = p
	}
}
