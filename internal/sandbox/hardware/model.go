package hardware

import (
	"hash/fnv"
	"math"
	"time"
)

// A Model is one kind of GPU, in round figures. A bandwidth is in GB/s.
type Model struct {
	Name                string
	MemoryMiB           float64
	IdleWatts, Watts    float64
	ClockMHz, MemoryMHz float64
	// NVLink is the bus bandwidth of a collective within a machine, and zero for a
	// model that has only PCIe. Fabric is that between machines.
	NVLink, Fabric float64
}

// plainBandwidth is what PCIe, or a machine's one network card, gives a collective.
const plainBandwidth = 10

// models is keyed by Google's name for the accelerator. Fabric is what Google
// documents for the three A3 families, and a guess for the others.
var models = map[string]Model{
	"nvidia-l4":             {"NVIDIA L4", 23034, 16, 72, 2040, 6251, 0, plainBandwidth},
	"nvidia-tesla-a100":     {"NVIDIA A100-SXM4-40GB", 40960, 52, 400, 1410, 1215, 230, plainBandwidth},
	"nvidia-a100-80gb":      {"NVIDIA A100-SXM4-80GB", 81920, 60, 400, 1410, 1593, 230, plainBandwidth},
	"nvidia-h100-80gb":      {"NVIDIA H100 80GB HBM3", 81559, 70, 700, 1980, 2619, 360, 71},
	"nvidia-h100-mega-80gb": {"NVIDIA H100 80GB HBM3", 81559, 70, 700, 1980, 2619, 360, 189},
	"nvidia-h200-141gb":     {"NVIDIA H200", 143771, 76, 700, 1980, 3201, 360, 329},
	"nvidia-b200":           {"NVIDIA B200", 183359, 140, 1000, 1965, 3996, 680, 380},
	"nvidia-gb200":          {"NVIDIA GB200", 189471, 160, 1200, 2062, 4000, 680, 680},
	"nvidia-gb300":          {"NVIDIA GB300", 284208, 170, 1400, 2070, 4000, 680, 680},
}

// ModelOf takes an accelerator that it does not know for an L4.
func ModelOf(accelerator string) Model {
	m, known := models[accelerator]
	if !known {
		m = models["nvidia-l4"]
	}
	m.Name += " (simulated)"
	return m
}

// A Load is what a job asks of a GPU. The zero value is a free GPU.
type Load struct {
	// Held is set while a job has the GPU, whether or not it uses it.
	Held bool
	// Percent is the utilisation that it keeps near.
	Percent float64
}

// UsualPercent is how busy a job keeps its GPUs, unless it says otherwise.
const UsualPercent = 94

// A Sample is what a GPU's sensors say at one time.
type Sample struct {
	Percent, UsedMiB       float64
	Celsius, MemoryCelsius float64
	Watts, ClockMHz        float64
	// The traffic is in bytes a second.
	PCIeOut, PCIeIn, NVLink float64
}

// Sample depends on its arguments alone. The seed tells one GPU from the next.
func (m Model) Sample(seed string, load Load, at time.Time) Sample {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(seed)) // A hash never fails.
	own := float64(hash.Sum32()%1000) / 1000
	wave := func(seconds float64) float64 {
		return math.Sin(2 * math.Pi * (own + float64(at.UnixMilli())/1000/seconds))
	}
	busy := min(load.Percent/100*(1+0.03*wave(47)+0.02*wave(311)), 1)
	s := Sample{
		Percent: math.Round(100 * busy), ClockMHz: 210,
		Celsius: math.Round(29 + 5*own + 42*busy + wave(173)),
		Watts:   m.IdleWatts*(1+0.02*wave(29)) + 0.93*busy*(m.Watts-m.IdleWatts),
		PCIeOut: math.Round(1e5 + busy*4e8*(1+0.3*wave(61))), PCIeIn: math.Round(2e4 + busy*2e9*(1+0.3*wave(83))),
		NVLink: math.Round(busy * m.NVLink * 2e8 * (1 + 0.2*wave(37))),
	}
	if s.MemoryCelsius = s.Celsius + math.Round(3+5*busy); busy > 0 {
		s.UsedMiB, s.ClockMHz = math.Round(m.MemoryMiB*(0.78+0.1*own)), m.ClockMHz-15*math.Round(2*busy*(1+wave(53)))
	}
	return s
}
