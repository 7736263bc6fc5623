// Package gpu reads a machine's GPUs and judges their health.
//
// Telemetry comes from DCGM, an exporter's scrape or nvidia-smi, and Xids from
// the kernel's log. What a source does not say is absent, never zero, and what
// is unknown is never a fault.
package gpu

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Metric is one thing that is measured of a GPU.
type Metric string

// The metrics. Each name ends in its unit, and in "total" if it only grows.
const (
	Utilization       Metric = "utilization_percent"
	MemoryUsed        Metric = "memory_used_bytes"
	MemoryTotal       Metric = "memory_total_bytes"
	Temperature       Metric = "temperature_celsius"
	MemoryTemperature Metric = "memory_temperature_celsius"
	Power             Metric = "power_watts"
	Energy            Metric = "energy_joules_total"
	SMClock           Metric = "sm_clock_hertz"
	MemoryClock       Metric = "memory_clock_hertz"
	PCIeTransmit      Metric = "pcie_transmit_bytes_per_second"
	PCIeReceive       Metric = "pcie_receive_bytes_per_second"
	PCIeReplays       Metric = "pcie_replays_total"
	NVLinkTransmit    Metric = "nvlink_transmit_bytes_per_second"
	NVLinkReceive     Metric = "nvlink_receive_bytes_per_second"
	// CorrectedErrors and UncorrectedErrors count single-bit and double-bit ECC errors.
	CorrectedErrors   Metric = "ecc_corrected_errors_total"
	UncorrectedErrors Metric = "ecc_uncorrected_errors_total"
	CorrectedRemaps   Metric = "remapped_rows_corrected_total"
	UncorrectedRemaps Metric = "remapped_rows_uncorrected_total"
	// RemapPending and RemapFailed are 0 or 1.
	RemapPending Metric = "row_remap_pending"
	RemapFailed  Metric = "row_remap_failed"
	// ThrottleReasons is NVIDIA's bit mask, which is not zero on a healthy idle GPU.
	ThrottleReasons  Metric = "throttle_reasons"
	PowerThrottled   Metric = "power_throttled_seconds_total"
	ThermalThrottled Metric = "thermal_throttled_seconds_total"
	// LastXid keeps its value after the GPU has recovered.
	LastXid Metric = "last_xid"
	// RecoveryAction is the driver's: 0 none, 1 reset, 2 reboot, 3 drain P2P, 4 drain and reset.
	RecoveryAction Metric = "recovery_action"
	// Healthy is the verdict of AMD's exporter, 1 or 0.
	Healthy Metric = "healthy"
)

// A Reading is what one source said of one GPU at one time.
type Reading struct {
	// UUID is empty if the source gives none.
	UUID string `json:"uuid,omitempty"`
	// Index is -1 if the source gives none. It can change at a boot or a reset.
	Index int `json:"index"`
	// Bus is the PCI address as the kernel's Xid lines spell it: 0000:9b:00.
	Bus   string `json:"bus,omitempty"`
	Model string `json:"model,omitempty"`
	// Values lacks each metric of which there is no reading.
	Values map[Metric]float64 `json:"values,omitempty"`
}

// MemoryPercent returns the share of the GPU's memory that is in use.
func (r Reading) MemoryPercent() (float64, bool) {
	used, ok := r.Values[MemoryUsed]
	if total := r.Values[MemoryTotal]; ok && total > 0 && used <= total {
		return 100 * used / total, true
	}
	return 0, false
}

// key is the most lasting name that the source gives the GPU.
func (r Reading) key() string { return cmp.Or(r.UUID, r.Bus, strconv.Itoa(r.Index)) }

// A sample is what a source said of all the GPUs at one time.
type sample struct {
	readings []Reading
	// partial is set if something was unreadable, so that a GPU may be left out by accident.
	partial bool
	// lagging is set for a source that serves what it collected a while ago.
	lagging bool
	// verdicts holds the source's own.
	verdicts []finding
}

func sortReadings(readings []Reading) {
	slices.SortStableFunc(readings, func(a, b Reading) int { return cmp.Compare(a.Index, b.Index) })
}

const busPattern = `[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}`

var busAddress = regexp.MustCompile(`^` + busPattern)

// bus spells a PCI address as Xid lines do, or returns nothing.
func bus(address string) string {
	domain, rest, ok := strings.Cut(busAddress.FindString(address), ":")
	if !ok {
		return ""
	}
	number, _ := strconv.ParseUint(domain, 16, 32)
	return fmt.Sprintf("%04x:%s", number, strings.ToLower(rest))
}

// plain makes a source's text one short line.
func plain(text string) string {
	const longest = 300
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text[:min(len(text), longest)], ""), func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }), " ")
}
