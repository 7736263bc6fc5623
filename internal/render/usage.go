package render

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/internal/wire"
)

// Usage prints who held a cluster's GPUs, and what that cost.
func (p Printer) Usage(cluster string, usage wire.Usage, a cost.Attribution) {
	period, covered := usage.End.Sub(usage.Start), time.Duration(usage.CoveredSeconds)*time.Second
	p.line(bold, "Cluster %s: %s ending %s", cluster, span(period), minuteOf(usage.End))
	switch {
	case len(a.Shares) == 0 && covered == 0:
		p.line(yellow, "Its usage is unknown, since Prometheus has no records of that time.")
		return
	case len(a.Shares) == 0:
		p.line(plain, "No job held a GPU.")
	default:
		p.shares(a)
	}
	// The two ends of a period are each up to a sample short.
	if period-covered > max(period/100, time.Minute) {
		p.line(yellow, "There are records of only %s of that time, and nothing is counted for the rest.", span(covered))
	}
	if usage.Cut {
		p.line(yellow, "The head left out all but the %d largest uses, so the total is too low.", wire.MaxUsageRows)
	}
}

func (p Printer) shares(a cost.Attribution) {
	var rows []tableRow
	for _, share := range a.Shares {
		rows = append(rows, shareRow(plain, share))
	}
	if total := a.Total; len(rows) > 1 {
		if a.Shares[0].User != "" {
			total.User = "(all)"
		} else {
			total.Partition = "(all)"
		}
		rows = append(rows, shareRow(bold, total))
	}
	p.table("", []string{"USER", "PARTITION", "GPU-HOURS", "COST", "IDLE HOURS", "IDLE COST", "UNREAD HOURS"}, rows)
	p.line(plain, "Idle is held by a job, and under %d%% utilisation.", wire.IdlePercent)
	if a.Total.UnreadGPUHours > 0 {
		p.line(plain, "Unread is held by a job, with no reading; it may have been idle too.")
	}
	if a.PricesAsOf != "" {
		p.line(plain, "A GPU costs its share of its machine, at prices of %s.", a.PricesAsOf)
	}
	if len(a.Unpriced) > 0 {
		p.line(yellow, "No price for the GPUs of pool %s; fleet.prices can give one to a pool that is in the config.", abridge.List(a.Unpriced, 8))
	}
}

func shareRow(color string, s cost.Share) tableRow {
	hours := func(n float64) string {
		if n > 0 && n < 0.005 {
			return "<0.01"
		}
		return fmt.Sprintf("%.2f", n)
	}
	money := func(amount *float64) string {
		if amount == nil {
			return "unknown"
		}
		return hourly.dollars(*amount)
	}
	idle, idleCost, unread := hours(s.IdleGPUHours), money(s.IdleDollars), ""
	if s.UnreadGPUHours > 0 {
		unread = hours(s.UnreadGPUHours)
	}
	if s.GPUHours > s.UnreadGPUHours {
		idle += fmt.Sprintf(" (%.0f%%)", 100*s.IdleGPUHours/s.GPUHours)
	} else if s.GPUHours > 0 {
		idle, idleCost = "unknown", "unknown"
	}
	return tableRow{color, []string{s.User, s.Partition, hours(s.GPUHours), money(s.Dollars), idle, idleCost, unread}}
}
