package hardware

import (
	"fmt"
	"math"
	"strconv"
)

// reservedMiB is the memory that the driver keeps for itself.
const reservedMiB = 470

// A field is one of DCGM's. One that a GPU lacks has the value NaN.
type field struct {
	name, kind, help string
	// decimals is six for DCGM's floats.
	decimals int
	value    func(GPU) float64
}

func (m Model) fields() []field {
	none := func(GPU) float64 { return 0 }
	nvlink := func(g GPU) float64 {
		if m.NVLink == 0 {
			return math.NaN()
		}
		return g.NVLink
	}
	return []field{
		{"DEV_SM_CLOCK", "gauge", "Clock of the multiprocessors, in MHz.", 0, func(g GPU) float64 { return g.ClockMHz }},
		{"DEV_MEM_CLOCK", "gauge", "Clock of the memory, in MHz.", 0, func(GPU) float64 { return m.MemoryMHz }},
		{"DEV_MEMORY_TEMP", "gauge", "Temperature of the memory, in C.", 0, func(g GPU) float64 {
			// The models without NVLink have no such sensor either, and read zero.
			return min(m.NVLink, 1) * g.MemoryCelsius
		}},
		{"DEV_GPU_TEMP", "gauge", "Temperature of the GPU, in C.", 0, func(g GPU) float64 { return g.Celsius }},
		{"DEV_POWER_USAGE", "gauge", "Power, in W.", 6, func(g GPU) float64 { return g.Watts }},
		{"DEV_TOTAL_ENERGY_CONSUMPTION", "counter", "Energy since the boot, in mJ.", 0, func(g GPU) float64 { return 1000 * g.Joules }},
		{"DEV_PCIE_REPLAY_COUNTER", "counter", "PCIe retries.", 0, none},
		{"DEV_GPU_UTIL", "gauge", "Utilization, in %.", 0, func(g GPU) float64 { return g.Percent }},
		{"DEV_MEM_COPY_UTIL", "gauge", "Time that the memory is busy, in %.", 0, func(g GPU) float64 { return 0.45 * g.Percent }},
		{"DEV_XID_ERRORS", "gauge", "The last Xid.", 0, func(g GPU) float64 { return float64(g.Xid) }},
		{"DEV_CLOCK_THROTTLE_REASONS", "gauge", "Why the clock is held down, as a bit mask.", 0, func(g GPU) float64 { return 1 - min(g.Percent, 1) }},
		{"DEV_FB_FREE", "gauge", "Free memory, in MiB.", 0, func(g GPU) float64 { return m.MemoryMiB - reservedMiB - g.UsedMiB }},
		{"DEV_FB_USED", "gauge", "Used memory, in MiB.", 0, func(g GPU) float64 { return g.UsedMiB }},
		{"DEV_FB_RESERVED", "gauge", "Reserved memory, in MiB.", 0, func(GPU) float64 { return reservedMiB }},
		{"DEV_ECC_SBE_VOL_TOTAL", "counter", "Single-bit errors since the boot.", 0, none},
		{"DEV_ECC_DBE_VOL_TOTAL", "counter", "Double-bit errors since the boot.", 0, none},
		{"DEV_UNCORRECTABLE_REMAPPED_ROWS", "counter", "Rows remapped for uncorrectable errors.", 0, none},
		{"DEV_CORRECTABLE_REMAPPED_ROWS", "counter", "Rows remapped for correctable errors.", 0, none},
		{"DEV_ROW_REMAP_FAILURE", "gauge", "Whether a remapping has failed.", 0, none},
		{"PROF_GR_ENGINE_ACTIVE", "gauge", "Share of the time that the graphics engine is active.", 6, func(g GPU) float64 { return g.Percent / 100 }},
		{"PROF_PCIE_TX_BYTES", "gauge", "Bytes sent over PCIe each second.", 0, func(g GPU) float64 { return g.PCIeOut }},
		{"PROF_PCIE_RX_BYTES", "gauge", "Bytes received over PCIe each second.", 0, func(g GPU) float64 { return g.PCIeIn }},
		{"PROF_NVLINK_TX_BYTES", "gauge", "Bytes sent over NVLink each second.", 0, nvlink},
		{"PROF_NVLINK_RX_BYTES", "gauge", "Bytes received over NVLink each second.", 0, nvlink},
	}
}

// Scrape returns a reading of the board as dcgm-exporter serves it, which leaves
// out a lost GPU and a field with no value.
func (b *Board) Scrape(gpus []GPU) (text []byte) {
	for _, f := range b.Model.fields() {
		name, described := "DCGM_FI_"+f.name, false
		for _, g := range gpus {
			value := f.value(g)
			if g.Lost || math.IsNaN(value) {
				continue
			}
			if !described {
				text, described = fmt.Appendf(text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, f.help, f.kind), true
			}
			text = fmt.Appendf(text, `%s{gpu="%d",UUID=%q,pci_bus_id=%q,device="nvidia%[2]d",modelName=%[5]q,Hostname=%q} %s`+"\n",
				name, g.Index, g.UUID, g.BusID(), b.Model.Name, b.host, strconv.FormatFloat(value, 'f', f.decimals, 64))
		}
	}
	return text
}
