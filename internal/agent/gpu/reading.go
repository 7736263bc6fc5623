// Package gpu reads a machine's GPUs and judges their health.
//
// Telemetry comes from DCGM, an exporter's scrape or nvidia-smi, and Xids from
// the kernel's log. What a source does not say is absent, never zero, and what
// is unknown is never a fault.
package gpu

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
	// Failures holds what DCGM's health watches fail the GPU for.
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure is one verdict of DCGM's.
type Failure struct {
	// Code is DCGM's dcgmError_t.
	Code int    `json:"code"`
	Text string `json:"text"`
}

// MemoryPercent returns the share of the GPU's memory that is in use.
func (r Reading) MemoryPercent() (float64, bool) {
	used, ok := r.Values[MemoryUsed]
	if total := r.Values[MemoryTotal]; ok && total > 0 && used <= total {
		return 100 * used / total, true
	}
	return 0, false
}
