package render

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/muster-hpc/muster/internal/agent/gpu"
)

// Inspection prints the judgement of a saved scrape or kernel log. A dash is no reading.
func (p Printer) Inspection(found gpu.Inspection) {
	var gpus, xids []tableRow
	for _, r := range found.GPUs {
		cell := func(format string, value float64, known bool) string {
			if !known {
				return "-"
			}
			return fmt.Sprintf(format, value)
		}
		metric := func(format string, metric gpu.Metric) string {
			value, known := r.Values[metric]
			return cell(format, value, known)
		}
		memory, known := r.MemoryPercent()
		gpus = append(gpus, tableRow{plain, []string{
			cell("%.0f", float64(r.Index), r.Index >= 0), metric("%.0f%%", gpu.Utilization), cell("%.0f%%", memory, known),
			metric("%.0f C", gpu.Temperature), metric("%.0f W", gpu.Power), r.Model, r.UUID,
		}})
	}
	for _, xid := range found.Xids {
		xids = append(xids, tableRow{plain, []string{strconv.Itoa(xid.Code), cmp.Or(xid.Bus, "-"), strconv.Itoa(xid.Lines), string(xid.Action), xid.Meaning}})
	}
	if len(gpus) > 0 {
		p.table("", []string{"GPU", "UTILIZATION", "MEMORY", "TEMPERATURE", "POWER", "MODEL", "UUID"}, gpus)
		p.line(plain, "")
	}
	if len(xids) > 0 {
		p.table("", []string{"XID", "BUS", "LINES", "ACTION", "MEANING"}, xids)
		p.line(plain, "")
	}
	if found.Reason == "" {
		p.line(plain, "Action: %s", found.Action)
	} else {
		p.line(bold, "Action: %s (%s)", found.Action, Inert(found.Reason))
	}
}
