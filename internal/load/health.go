package load

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func (d *draft) checkRepair() {
	r := &d.Repair
	r.Mode, r.Xids, r.BreakerLimit = cmp.Or(r.Mode, schema.RepairAuto), orEmpty(r.Xids), spellAllowance(r.BreakerLimit, "50%")
	d.checkDuration("repair.repeatWindow", &r.RepeatWindow, time.Second, "7d")
	d.checkDuration("repair.breakerWindow", &r.BreakerWindow, time.Second, "30m")
	d.checkDuration("repair.maintenanceLead", &r.MaintenanceLead, time.Second, "72h")
	if r.BreakerLimit == "0" {
		d.deny("repair.breakerLimit", `would stop every repair; raise it, or set repair.mode to "close"`)
	}
}

func (d *draft) checkMetrics() {
	m := &d.Metrics
	m.Prometheus, m.RemoteWrite = m.Prometheus || !d.has("metrics.prometheus"), orEmpty(m.RemoteWrite)
	d.checkDuration("metrics.retention", &m.Retention, time.Minute, "15d")
	if kept, err := time.ParseDuration(m.Retention); err == nil && kept > 0 && kept < 7*24*time.Hour {
		d.deny("metrics.retention", `%s is less than the week that muster top looks back on; use "7d" or more`, m.Retention)
	}
	if !m.Prometheus && len(m.RemoteWrite) > 0 {
		d.deny("metrics.remoteWrite", "needs Prometheus, which metrics.prometheus turns off; remove one of the two")
	}
}
