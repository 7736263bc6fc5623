// Package hollow runs machines that start no process. A head among them runs
// the real head loop, over a simulated scheduler and simulated agents, and
// reaches its mailbox through the sandbox's API with its own token.
package hollow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/answer"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/mailbox"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/hardware"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A Runner is a machine.Runner of hollow machines.
type Runner struct {
	// Interval is how often a head reads its orders, and how often at most it
	// writes its report. Zero means a second, as on a real head; a cloud that
	// does not throttle writes can take 10 ms. Set it before the first Start.
	Interval time.Duration
	// Instant has a machine that hangs be taken for dead with no wait.
	Instant bool

	mu     sync.Mutex
	closed bool
	// machines and heads hold those that run, by instance ID.
	machines map[string]runningMachine
	heads    map[string]*runningHead
	// clusters is keyed by the directory of the head's state disk.
	clusters map[string]*clusterState
}

type runningMachine struct {
	*simulated.Machine
	network string
	model   hardware.Model
	frozen  bool
}

type runningHead struct {
	stop    context.CancelFunc
	done    chan struct{}
	changed chan struct{}
	console console
}

// New returns a runner with no machines.
func New() *Runner {
	return &Runner{machines: map[string]runningMachine{}, heads: map[string]*runningHead{}, clusters: map[string]*clusterState{}}
}

// Start implements machine.Runner.
func (r *Runner) Start(spec machine.Spec) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return fmt.Errorf("start %s: the sandbox is shutting down", spec.Name)
	}
	if _, running := r.machines[spec.ID]; running {
		return nil
	}
	r.machines[spec.ID] = runningMachine{Machine: simulated.NewMachine(spec.GPUs, utcNow), network: spec.Network, model: hardware.ModelOf(spec.Accelerator)}
	r.announce(spec.Network)
	if wire.Role(spec.Metadata[wire.MetaRole]) == wire.RoleHead {
		ctx, stop := context.WithCancel(context.Background())
		h := &runningHead{stop: stop, done: make(chan struct{}), changed: make(chan struct{}, 1)}
		r.heads[spec.ID] = h
		go r.runHead(ctx, spec, h, r.attach(spec))
	}
	for _, d := range spec.Defects {
		_ = r.damage(spec.ID, d) // It fails only for a GPU that the machine no longer has.
	}
	return nil
}

func utcNow() time.Time { return time.Now().UTC() }

func (r *Runner) runHead(ctx context.Context, spec machine.Spec, h *runningHead, state *clusterState) {
	defer close(h.done)
	log := slog.New(slog.NewTextHandler(&h.console, nil))
	api := inProcess{spec.API}
	store, err := mailbox.Open(ctx, api.metadata, api, apiURL, spec.Metadata[wire.MetaMailbox])
	if err != nil {
		log.Error("open the mailbox", "error", err)
		return
	}
	agents := &agents{runner: r, scheduler: state.Scheduler, name: spec.Name, id: spec.ID, network: spec.Network}
	state.Start(spec.ID)
	scheduler := &timedScheduler{Scheduler: state.Scheduler, alarm: time.AfterFunc(0, h.wake)}
	defer scheduler.alarm.Stop()
	interval := cmp.Or(r.Interval, time.Second)
	var answering sync.WaitGroup
	defer answering.Wait()
	answering.Go(func() {
		known := &source{agents, state, &h.console}
		answer.Run(ctx, answer.Config{Mailbox: store, Source: known, Metrics: known, Interval: max(interval, 100*time.Millisecond), Log: log})
	})
	head.Run(ctx, head.Config{
		Cluster:    spec.Metadata[wire.MetaCluster],
		Name:       spec.Name,
		InstanceID: spec.ID,
		Mailbox:    store,
		Open:       func(context.Context) (head.Scheduler, head.Agents, error) { return scheduler, agents, nil },
		Changed:    h.changed,
		Interval:   interval,
		Resync:     wire.Heartbeat / 2,
		Log:        log,
	})
}

// announce tells a network's heads that a machine came or went. The caller
// holds the lock.
func (r *Runner) announce(network string) {
	for id, h := range r.heads {
		if r.machines[id].network == network {
			h.wake()
		}
	}
}

func (h *runningHead) wake() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// Stop implements machine.Runner.
func (r *Runner) Stop(id string) error {
	r.mu.Lock()
	network, h := r.machines[id].network, r.heads[id]
	delete(r.machines, id)
	delete(r.heads, id)
	clusters := slices.Collect(maps.Values(r.clusters))
	r.mu.Unlock()
	if h != nil {
		h.stop()
		<-h.done
	}
	for _, state := range clusters {
		state.Lose(id)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(network)
	return nil
}

// Dial implements machine.Runner. It always fails.
func (r *Runner) Dial(context.Context, string, int) (net.Conn, error) {
	return nil, errors.New("hollow machines run nothing to connect to; start the sandbox with --machines real")
}

// Console implements machine.Runner. Only a head has anything to say.
func (r *Runner) Console(id string) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, running := r.machines[id]; !running {
		return nil, fmt.Errorf("machine %s is not running", id)
	}
	text := []byte("This machine is hollow: it runs no startup script.\n")
	if h := r.heads[id]; h != nil {
		text = append(text, h.console.bytes()...)
	}
	return text, nil
}

// Close stops every machine, and refuses to start more.
func (r *Runner) Close() error {
	r.mu.Lock()
	heads := r.heads
	r.closed, r.machines, r.heads = true, map[string]runningMachine{}, map[string]*runningHead{}
	r.mu.Unlock()
	for _, h := range heads {
		h.stop()
	}
	for _, h := range heads {
		<-h.done
	}
	return nil
}

// A console keeps the end of what a head has logged.
type console struct {
	mu   sync.Mutex
	text []byte
}

func (c *console) Write(line []byte) (int, error) {
	const limit = 64 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text[max(len(c.text)-limit, 0):], line...)
	return len(line), nil
}

func (c *console) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.text)
}
