// Package hardware simulates the GPUs of the sandbox's machines. It speaks as
// NVIDIA's driver and tools do, and judges nothing: that is left to whoever
// reads it.
package hardware

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

// fellOffTheBus is the one Xid that takes its GPU away.
const fellOffTheBus = 79

// A Board is one machine's GPUs, for one boot. It is safe for concurrent use.
type Board struct {
	Model Model
	host  string

	mu      sync.Mutex
	gpus    []GPU
	defects []control.Defect
	// read is when the GPUs' samples were taken.
	read time.Time
}

// A GPU is one of a board's, as it was last read.
type GPU struct {
	Index int
	// UUID lasts as long as the machine does.
	UUID string
	// Bus is the number of its PCI bus.
	Bus  int
	Lost bool
	// Xid is the last that it had. As in DCGM, a reset does not clear it.
	Xid int
	// Failing is set while it has had an Xid that DCGM fails a GPU for, and no reset.
	Failing bool
	Sample
	Joules float64
}

func busOf(index int) int { return 4 + 11*index }

// Address is the GPU's PCI address, as the kernel spells it.
func (g GPU) Address() string { return fmt.Sprintf("0000:%02x:00", g.Bus) }

// BusID is the same address, as NVIDIA's tools spell it.
func (g GPU) BusID() string { return fmt.Sprintf("00000000:%02X:00.0", g.Bus) }

// Boot returns a machine's board, and what the driver logs of its lasting defects.
func Boot(spec machine.Spec, now time.Time) (b *Board, messages []string) {
	b = &Board{Model: ModelOf(spec.Accelerator), host: spec.Name, read: now}
	for i := range spec.GPUs {
		id := "GPU-" + uuid.NewSHA1(uuid.NameSpaceOID, fmt.Append(nil, spec.ID, "/", i)).String()
		b.gpus = append(b.gpus, GPU{Index: i, UUID: id, Bus: busOf(i), Sample: b.Model.Sample(id, Load{}, now)})
	}
	for _, d := range spec.Defects {
		messages = append(messages, b.Damage(d)...)
	}
	return b, messages
}

// Damage returns what the driver logs of a new defect.
func (b *Board) Damage(d control.Defect) (messages []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.defects, d) {
		b.defects = append(b.defects, d)
	}
	return b.show(d)
}

func (b *Board) show(d control.Defect) []string {
	if d.GPU >= len(b.gpus) {
		return nil
	}
	switch g := &b.gpus[d.GPU]; d.Kind {
	case control.MissingGPU:
		g.Lost = true
	case control.Xid:
		g.Xid, g.Lost = d.Code, g.Lost || d.Code == fellOffTheBus
		g.Failing = g.Failing || slices.Contains([]int{48, 74, 79, 95, 119, 120, 140}, d.Code)
		return xidMessages(*g)
	}
	return nil
}

// Has reports whether the board has had a defect of a kind since it booted.
func (b *Board) Has(kind string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.has(kind)
}

func (b *Board) has(kind string) bool {
	return slices.ContainsFunc(b.defects, func(d control.Defect) bool { return d.Kind == kind })
}

// GPUs returns them as they were last read, the lost ones too.
func (b *Board) GPUs() []GPU {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.gpus)
}

// Read samples the GPUs under their loads, which are by index.
func (b *Board) Read(loads map[int]Load, now time.Time) []GPU {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.has(control.FrozenTelemetry) && now.After(b.read) {
		for i := range b.gpus {
			g := &b.gpus[i]
			g.Sample = b.Model.Sample(g.UUID, loads[i], now)
			g.Joules += g.Watts * now.Sub(b.read).Seconds()
		}
		b.read = now
	}
	return slices.Clone(b.gpus)
}

// Reset resets every GPU, and returns what the driver logs of the Xids that
// outlast that. It fails while one is lost or in use.
func (b *Board) Reset(loads map[int]Load) (messages []string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range b.gpus {
		switch {
		case g.Lost:
			return nil, errors.New(g.Unreachable())
		case loads[g.Index].Held:
			return nil, fmt.Errorf("GPU %s is currently in use by another process", g.BusID())
		}
	}
	for i := range b.gpus {
		b.gpus[i].Failing = false
	}
	for _, d := range b.defects {
		if d.Persist {
			messages = append(messages, b.show(d)...)
		}
	}
	return messages, nil
}

// Unreachable is what nvidia-smi says of a lost GPU.
func (g GPU) Unreachable() string {
	return fmt.Sprintf("Unable to determine the device handle for GPU%s.0: Unknown Error", g.Address())
}
