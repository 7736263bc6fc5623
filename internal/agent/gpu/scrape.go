package gpu

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// mostGPUs bounds what a scrape, and mostInstances what one GPU of it, can make us keep.
const (
	mostGPUs      = 4096
	mostInstances = 16
)

// A scrape gathers the series of a dcgm-exporter or an AMD device-metrics-exporter.
// It parses each line alone, so that a damaged one costs no other.
type scrape struct {
	parser expfmt.TextParser
	cards  []*card
	named  map[cardName]*card
	// damaged counts the GPU series that could not be used.
	damaged int
	// cut is set if the last line is a GPU series with no end, which may have lost digits.
	cut bool
}

type cardName struct{ uuid, index, host, serial string }

type card struct {
	Reading
	raw map[int]float64
	// instances holds the memory of each MIG instance.
	instances map[string]map[int]float64
}

func newScrape() *scrape {
	return &scrape{parser: expfmt.NewTextParser(model.LegacyValidation), named: map[cardName]*card{}}
}

// take reports whether a line looks like a GPU's series.
func (s *scrape) take(line []byte) bool {
	text := bytes.TrimSpace(line)
	name := bytes.TrimPrefix(text, []byte("amd_"))
	if !bytes.HasPrefix(text, []byte("DCGM_FI_")) && !bytes.HasPrefix(name, []byte("gpu_")) && !bytes.HasPrefix(name, []byte("pcie_")) {
		return false
	}
	ended := line[len(line)-1] == '\n'
	families, err := s.parser.TextToMetricFamilies(strings.NewReader(string(text) + "\n"))
	if s.cut = !ended; err != nil {
		if ended {
			s.damaged++
		}
		return true
	}
	for name, family := range families {
		series, labels := family.GetMetric()[0], map[string]string{}
		for _, label := range series.GetLabel() {
			// Both exporters have changed the case of their labels.
			labels[strings.ToLower(label.GetName())] = label.GetValue()
		}
		if c := s.card(labels); c != nil && ended {
			c.set(strings.TrimPrefix(strings.TrimPrefix(name, "DCGM_FI_"), "amd_"), labels, series.GetUntyped().GetValue())
		}
	}
	return true
}

// card returns nil for a series of something else, such as a switch.
func (s *scrape) card(labels map[string]string) *card {
	name := cardName{uuid: cmp.Or(labels["uuid"], labels["gpu_uuid"]), index: cmp.Or(labels["gpu"], labels["gpu_id"])}
	if name.uuid == "" {
		name.host, name.serial = labels["hostname"], labels["serial_number"]
	}
	switch c := s.named[name]; {
	case c != nil:
		return c
	case name.uuid == "" && name.index == "" && name.serial == "":
		return nil
	case len(s.cards) == mostGPUs:
		s.damaged++
		return nil
	}
	c := &card{raw: map[int]float64{}, instances: map[string]map[int]float64{}}
	c.Reading = Reading{UUID: plain(name.uuid), Index: -1, Bus: bus(labels["pci_bus_id"]), Model: plain(cmp.Or(labels["modelname"], labels["card_model"]))}
	if index, err := strconv.ParseUint(name.index, 10, 16); err == nil {
		c.Index = int(index)
	}
	s.cards, s.named[name] = append(s.cards, c), c
	return c
}

func (c *card) set(name string, labels map[string]string, value float64) {
	if name == "gpu_clock" {
		name += " " + strings.TrimPrefix(strings.ToLower(labels["clock_type"]), "gpu_clock_type_")
	}
	i, known := fieldNamed[name]
	if !known || !fields[i].measured(value) {
		return
	}
	// A series is repeated for each job and each MIG instance, so nothing is added
	// up but the instances' memory.
	old, repeated := c.raw[i]
	switch instance := labels["gpu_i_id"]; {
	case instance != "" && fields[i].scale == mebi:
		if c.instances[instance] == nil && len(c.instances) < mostInstances {
			c.instances[instance] = map[int]float64{}
		}
		if memory := c.instances[instance]; memory != nil {
			memory[i] = value
		}
	case repeated && fields[i].metric == LastXid:
		// Each code has a series of its own.
		if was := xids[int(old)].action; old == 0 || worse(xids[int(value)].action, was) {
			c.raw[i] = value
		}
	case repeated && fields[i].metric == Healthy:
		c.raw[i] = min(old, value)
	default:
		c.raw[i] = max(old, value)
	}
}

func (s *scrape) sample() sample {
	found := sample{partial: s.cut || s.damaged > 0, lagging: true}
	for _, c := range s.cards {
		sums, counts := map[int]float64{}, map[int]int{}
		for _, memory := range c.instances {
			for i, value := range memory {
				sums[i] += value
				counts[i]++
			}
		}
		for i, sum := range sums {
			if _, whole := c.raw[i]; !whole && counts[i] == len(c.instances) {
				c.raw[i] = sum
			}
		}
		c.Values = values(c.raw)
		found.readings = append(found.readings, c.Reading)
	}
	sortReadings(found.readings)
	return found
}
