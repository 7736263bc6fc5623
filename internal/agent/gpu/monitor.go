package gpu

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/muster-hpc/muster/internal/wire"
)

// Sources says where a machine's GPUs are read. The zero value reads nothing.
type Sources struct {
	// KernelLog is /dev/kmsg, or a file that grows by records in its format.
	KernelLog string
	// Exporter is the URL that is scraped unless the orders name another.
	Exporter string
	// DCGM is the command that runs ServeDCGM.
	DCGM []string
	// SMI is the nvidia-smi program.
	SMI string
}

// DCGMFlag is the agent's flag that has it run ServeDCGM.
const DCGMFlag = "dcgm"

// MachineSources returns the sources of the machine that the agent runs on. A
// sandbox's machine shares a kernel, and perhaps GPUs, that are not its own.
func MachineSources() Sources {
	if os.Getenv("MUSTER_SANDBOX") != "" {
		return Sources{KernelLog: os.Getenv("MUSTER_SANDBOX_KMSG"), Exporter: os.Getenv("MUSTER_SANDBOX_EXPORTER"), SMI: "nvidia-smi"}
	}
	return Sources{KernelLog: "/dev/kmsg", DCGM: []string{"/proc/self/exe", "-" + DCGMFlag}, SMI: "nvidia-smi"}
}

// Config describes a Monitor.
type Config struct {
	Sources
	// State is a file that outlasts the agent and not the boot.
	State string
	// Changed, if set, is called as soon as the Condition differs. It must not block.
	Changed func()
	Log     *slog.Logger
}

// A Monitor watches one machine's GPUs. Its methods may be called at any time,
// from any goroutine.
type Monitor struct{ config Config }

// NewMonitor returns a Monitor that knows the fault that stood when the last one ended.
func NewMonitor(config Config) *Monitor { return &Monitor{config: config} }

// Configure gives the orders, and how many GPUs the machine should have. Nothing
// is read before the first call, or while there should be none.
func (m *Monitor) Configure(health wire.Health, gpus int) {}

// Run watches until the context ends.
func (m *Monitor) Run(ctx context.Context) { <-ctx.Done() }

// Condition returns the present judgement, without Checked and ResetFailed.
func (m *Monitor) Condition() wire.Condition { return wire.Condition{Unknown: errUnread.Error()} }

// Readings returns the latest of each GPU, by index, or none if they are stale.
// The caller must not change them.
func (m *Monitor) Readings() []Reading { return nil }

// Diagnose reads the GPUs afresh and runs the short diagnostic. It returns the
// fault that then stands, if one does. A diagnostic that cannot be run is no fault.
func (m *Monitor) Diagnose(ctx context.Context) error { return errUnread }

// Reset resets the GPUs, which no job may be using, and on success forgets the fault.
func (m *Monitor) Reset(ctx context.Context) error { return errUnread }

// Raise records a fault that the caller has found, and charges it to the node.
func (m *Monitor) Raise(action wire.Action, reason string) {}

// Forget drops the standing fault if it has that ID. What the GPUs still show
// becomes a new fault at the next reading.
func (m *Monitor) Forget(id string) {}

var errUnread = errors.New("the GPUs have not been read yet")
