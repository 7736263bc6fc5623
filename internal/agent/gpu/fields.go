package gpu

import "math"

// The parts of a GPU's memory that only serve to work out its total.
const (
	memoryFree     Metric = "memory_free"
	memoryReserved Metric = "memory_reserved"
)

const (
	mebi = 1 << 20
	mega = 1e6

	// DCGM gives these, and the three values after each, for no reading.
	blankInt32 = 0x7ffffff0
	blankFloat = 1 << 47
	blankInt64 = 0x7ffffffffffffff0
)

// A field is a source's name for a metric.
type field struct {
	metric Metric
	// scale turns the source's unit into the metric's.
	scale float64
	// id is DCGM's.
	id uint16
	// names holds an exporter's, without DCGM_FI_ or amd_.
	names []string
}

// fields lists the better of two fields for one metric first.
var fields = []field{
	{Utilization, 1, 203, []string{"DEV_GPU_UTIL", "DEV_GPU_UTIL_RATIO", "gpu_gfx_activity"}},
	{Utilization, 1, 0, []string{"gpu_usage"}},
	{MemoryUsed, mebi, 252, []string{"DEV_FB_USED", "gpu_used_vram"}},
	{MemoryTotal, mebi, 250, []string{"DEV_FB_TOTAL", "gpu_total_vram"}},
	{MemoryTotal, mega, 0, []string{"gpu_total_memory"}},
	{memoryFree, mebi, 251, []string{"DEV_FB_FREE", "gpu_free_vram"}},
	{memoryReserved, mebi, 253, []string{"DEV_FB_RESERVED"}},
	{Temperature, 1, 150, []string{"DEV_GPU_TEMP", "DEV_GPU_TEMP_CELSIUS", "gpu_junction_temperature"}},
	{Temperature, 1, 0, []string{"gpu_edge_temperature"}},
	{MemoryTemperature, 1, 140, []string{"DEV_MEMORY_TEMP", "DEV_MEMORY_TEMP_CELSIUS", "gpu_memory_temperature"}},
	{Power, 1, 155, []string{"DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS", "gpu_package_power"}},
	{Power, 1, 0, []string{"gpu_average_package_power"}},
	{Power, 1, 0, []string{"gpu_power_usage"}},
	{Energy, 1e-3, 156, []string{"DEV_TOTAL_ENERGY_CONSUMPTION"}},
	{Energy, 1e-6, 0, []string{"gpu_energy_consumed"}},
	{SMClock, mega, 100, []string{"DEV_SM_CLOCK", "gpu_clock system"}},
	{MemoryClock, mega, 101, []string{"DEV_MEM_CLOCK", "gpu_clock memory"}},
	{PCIeTransmit, 1, 1009, []string{"PROF_PCIE_TX_BYTES"}},
	{PCIeReceive, 1, 1010, []string{"PROF_PCIE_RX_BYTES"}},
	{PCIeReplays, 1, 202, []string{"DEV_PCIE_REPLAY_COUNTER", "DEV_PCIE_REPLAY_TOTAL", "pcie_replay_count"}},
	{NVLinkTransmit, 1, 1011, []string{"PROF_NVLINK_TX_BYTES"}},
	{NVLinkReceive, 1, 1012, []string{"PROF_NVLINK_RX_BYTES"}},
	{CorrectedErrors, 1, 310, []string{"DEV_ECC_SBE_VOL_TOTAL", "gpu_ecc_correct_total"}},
	{UncorrectedErrors, 1, 311, []string{"DEV_ECC_DBE_VOL_TOTAL", "gpu_ecc_uncorrect_total"}},
	{UncorrectedRemaps, 1, 393, []string{"DEV_UNCORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"}},
	{CorrectedRemaps, 1, 394, []string{"DEV_CORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_CORRECTABLE_TOTAL"}},
	{RemapFailed, 1, 395, []string{"DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"}},
	{RemapPending, 1, 396, []string{"DEV_ROW_REMAP_PENDING"}},
	{ThrottleReasons, 1, 112, []string{"DEV_CLOCK_THROTTLE_REASONS", "DEV_CLOCKS_EVENT_REASONS"}},
	{PowerThrottled, 1e-9, 240, []string{"DEV_POWER_VIOLATION"}},
	{ThermalThrottled, 1e-9, 241, []string{"DEV_THERMAL_VIOLATION"}},
	{LastXid, 1, 230, []string{"DEV_XID_ERRORS", "DEV_XID_ERROR"}},
	{RecoveryAction, 1, 1523, []string{"DEV_GET_GPU_RECOVERY_ACTION", "DEV_GPU_RECOVERY_ACTION"}},
	{Healthy, 1, 0, []string{"gpu_health"}},
}

// fieldNamed gives a place in fields.
var fieldNamed = func() map[string]int {
	named := map[string]int{}
	for i, f := range fields {
		for _, name := range f.names {
			named[name] = i
		}
	}
	return named
}()

// measured reports whether a source's value is a reading at all.
func (f field) measured(raw float64) bool {
	if math.IsNaN(raw) || raw < 0 || raw >= blankInt64 || raw >= blankInt32 && raw <= blankInt32+3 || raw >= blankFloat && raw <= blankFloat+3 {
		return false
	}
	switch f.metric {
	case Energy, PowerThrottled, ThermalThrottled:
		// These outgrow the smaller blanks within days.
		return true
	case PCIeTransmit, PCIeReceive, NVLinkTransmit, NVLinkReceive:
		return raw < blankFloat
	case Utilization:
		return raw <= 100
	case RemapFailed, RemapPending, Healthy:
		return raw == 0 || raw == 1
	case Temperature, MemoryTemperature:
		// A GPU that lacks the sensor reads zero, and AMD's may read all ones.
		return raw > 0 && raw < math.MaxUint8
	case Power:
		return raw > 0 && raw < math.MaxUint16
	case MemoryTotal:
		return raw > 0 && raw < blankInt32
	}
	return raw < blankInt32
}

// values turns raw values, by their places in fields, into a Reading's.
func values(raw map[int]float64) map[Metric]float64 {
	values := make(map[Metric]float64, len(raw))
	for i, f := range fields {
		_, taken := values[f.metric]
		if value, ok := raw[i]; ok && !taken && f.measured(value) {
			values[f.metric] = value * f.scale
		}
	}
	used, hasUsed := values[MemoryUsed]
	if free, ok := values[memoryFree]; ok && hasUsed && used+free > 0 && values[MemoryTotal] == 0 {
		values[MemoryTotal] = used + free + values[memoryReserved]
	}
	delete(values, memoryFree)
	delete(values, memoryReserved)
	return values
}
