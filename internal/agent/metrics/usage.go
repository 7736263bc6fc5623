//go:build linux

package metrics

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// Usage implements answer.Metrics.
func (h *Head) Usage(ctx context.Context, q wire.UsageQuery) (wire.Usage, error) {
	return answer(h, func(*wire.Orders) (wire.Usage, error) { return h.usage(ctx, q) })
}

func (h *Head) usage(ctx context.Context, q wire.UsageQuery) (wire.Usage, error) {
	end := q.End
	if end.IsZero() {
		end = time.Now()
	}
	end = end.Truncate(time.Millisecond).UTC()
	usage := wire.Usage{Start: end.Add(-time.Duration(q.Seconds) * time.Second), End: end, Rows: []wire.UsageRow{}}
	// Each is keyed by a row without its hours.
	sums := map[string]map[wire.UsageRow]float64{}
	for _, record := range []string{idleRecord, unreadRecord, heldRecord, coveredRecord} {
		// Prometheus 2 includes both ends of a range, which would count a sample in two periods.
		found, err := h.api.instant(ctx, end, fmt.Sprintf("sum by (user, partition, pool) (sum_over_time(%s[%dms]))", record, q.Seconds*1000-1))
		if err != nil {
			return wire.Usage{}, err
		}
		sums[record] = map[wire.UsageRow]float64{}
		for _, s := range found {
			sums[record][wire.UsageRow{User: s.Metric["user"], Partition: s.Metric["partition"], Pool: s.Metric["pool"]}] = s.Value.value
		}
	}
	usage.CoveredSeconds = min(int64(sums[coveredRecord][wire.UsageRow{}]), q.Seconds)
	for key, held := range sums[heldRecord] {
		row := key
		row.GPUHours, row.IdleGPUHours, row.UnreadGPUHours = held/3600, min(sums[idleRecord][key], held)/3600, min(sums[unreadRecord][key], held)/3600
		usage.Rows = append(usage.Rows, row)
	}
	slices.SortFunc(usage.Rows, func(a, b wire.UsageRow) int {
		return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(a.User, b.User), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Pool, b.Pool))
	})
	if len(usage.Rows) > wire.MaxUsageRows {
		usage.Rows, usage.Cut = usage.Rows[:wire.MaxUsageRows], true
	}
	return usage, nil
}
