package render

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
)

// A unit writes a measure's values. Its trends are drawn from zero to full or,
// if that is zero, to their own peak.
type unit struct {
	full  float64
	spell func(float64) string
}

func suffixed(suffix string) func(float64) string {
	return func(value float64) string { return fmt.Sprintf("%.0f%s", value, suffix) }
}

// scaled steps through the suffixes by thousands.
func scaled(suffixes ...string) func(float64) string {
	return func(value float64) string {
		i := 0
		for ; value >= 999.5 && i < len(suffixes)-1; i++ {
			value /= 1000
		}
		if i == 0 || value >= 99.95 {
			return fmt.Sprintf("%.0f%s", value, suffixes[i])
		}
		return fmt.Sprintf("%.1f%s", value, suffixes[i])
	}
}

var (
	percent   = unit{100, suffixed("%")}
	celsius   = unit{100, suffixed("°C")}
	megahertz = unit{0, suffixed("MHz")}
	watts     = unit{0, scaled("W", "kW", "MW")}
	traffic   = unit{0, scaled("B/s", "kB/s", "MB/s", "GB/s", "TB/s", "PB/s")}
)

var measures = map[wire.Measure]struct {
	name string
	unit
}{
	wire.GPUUtilization: {"GPU utilisation", percent}, wire.GPUMemory: {"GPU memory used", percent},
	wire.GPUTemperature: {"GPU temperature", celsius}, wire.GPUMemoryTemperature: {"GPU memory temperature", celsius},
	wire.GPUPower: {"GPU power", watts}, wire.GPUClock: {"GPU clock", megahertz}, wire.GPUMemoryClock: {"GPU memory clock", megahertz},
	wire.PCIeTransmit: {"PCIe sent", traffic}, wire.PCIeReceive: {"PCIe received", traffic},
	wire.NVLinkTransmit: {"NVLink sent", traffic}, wire.NVLinkReceive: {"NVLink received", traffic},
	wire.NodeCPU: {"CPU", percent}, wire.NodeMemory: {"memory used", percent}, wire.NodeDisk: {"fullest disk", percent},
	wire.NetworkTransmit: {"network sent", traffic}, wire.NetworkReceive: {"network received", traffic},
}

func (u unit) of(value *float64) string {
	if value == nil {
		return "unknown"
	}
	return u.spell(*value)
}

// trend draws a gauge in at most width characters, with a dot where it has no reading.
func (u unit) trend(g query.Gauge, width int) string {
	if g.Peak == nil {
		return ""
	}
	bars, full := []rune("▁▂▃▄▅▆▇█"), cmp.Or(max(u.full, *g.Peak), 1)
	width = min(width, len(g.Values))
	var line strings.Builder
	for i := range width {
		sum, read := 0.0, 0.0
		for _, value := range g.Values[i*len(g.Values)/width : (i+1)*len(g.Values)/width] {
			if value != nil {
				sum, read = sum+*value, read+1
			}
		}
		if read == 0 {
			line.WriteRune('·')
		} else {
			line.WriteRune(bars[int(math.Round(min(max(sum/read/full, 0), 1)*float64(len(bars)-1)))])
		}
	}
	return line.String()
}

// span writes a length of time in its two largest units.
func span(d time.Duration) string {
	seconds := int64(d.Round(time.Second) / time.Second)
	pair := func(large int64, largeUnit string, small int64, smallUnit string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%s %d%s", large, largeUnit, small, smallUnit), " 0"+smallUnit)
	}
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return pair(seconds/60, "m", seconds%60, "s")
	case seconds < 24*3600:
		return pair(seconds/3600, "h", seconds/60%60, "m")
	}
	return pair(seconds/(24*3600), "d", seconds/3600%24, "h")
}
