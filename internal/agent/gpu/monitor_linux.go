package gpu

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// secondLook is the time between a sample that lacks a GPU and the one that confirms it.
const secondLook = time.Second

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
type Monitor struct {
	config Config
	// idle holds the poller while nobody uses it. A source can hang, so it is not under mu.
	idle chan *poller
	// wanted is closed once there are GPUs to watch, and again asks for a sample.
	wanted chan struct{}
	again  routine.Signal
	start  sync.Once

	mu       sync.Mutex
	judge    judge
	exporter string
	// deaf is why the kernel's log is not being read.
	deaf string
	told wire.Condition
	// meanwhile holds the faults that the kernel has logged while resetting.
	resetting bool
	meanwhile []finding
}

// NewMonitor returns a Monitor that knows the fault that stood when the last one ended.
func NewMonitor(config Config) *Monitor {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	m := &Monitor{config: config, idle: make(chan *poller, 1), wanted: make(chan struct{}), again: routine.NewSignal()}
	m.idle <- newPoller(config.Sources, config.Log)
	if config.State != "" {
		kept, err := host.Load[memory](config.State)
		if m.judge.memory = kept; err != nil {
			// The kernel's log is read from its start, and brings a fault back.
			m.judge.memory = memory{}
			config.Log.Warn("recall the GPUs' faults", "error", err)
		}
	}
	return m
}

// Configure gives the orders, and how many GPUs the machine should have. Nothing
// is read before a call says that there should be some.
func (m *Monitor) Configure(health wire.Health, gpus int) {
	m.update(false, func(j *judge) {
		if m.exporter != health.Exporter || j.wanted != gpus {
			m.again.Raise()
		}
		m.exporter = health.Exporter
		j.configure(health.Xids, gpus)
	})
	if gpus > 0 {
		m.start.Do(func() { close(m.wanted) })
	}
}

// Run watches until the context ends.
func (m *Monitor) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-m.wanted:
	}
	var listening sync.WaitGroup
	if m.config.KernelLog != "" {
		listening.Go(func() { m.listen(ctx) })
	}
	polled := make(chan struct{})
	go func() {
		defer close(polled)
		m.watch(ctx)
	}()
	// A source that hangs says nothing, so its age is looked at from here.
	for ctx.Err() == nil {
		routine.Sleep(ctx, staleAfter/3)
		m.update(true, func(*judge) {})
	}
	listening.Wait()
	select {
	case <-polled:
	case <-time.After(5 * time.Second):
	}
}

func (m *Monitor) listen(ctx context.Context) {
	for {
		err := follow(ctx, m.config.KernelLog, func() { m.update(false, func(*judge) { m.deaf = "" }) }, m.logged)
		if ctx.Err() != nil {
			return
		}
		m.update(false, func(*judge) { m.deaf = "the kernel's log cannot be read: " + plain(err.Error()) })
		routine.Sleep(ctx, pollEvery)
	}
}

func (m *Monitor) logged(sequence uint64, when time.Time, text string) {
	if !fromDriver(text) {
		return
	}
	m.update(false, func(j *judge) {
		if sequence < j.Next {
			// An earlier agent judged it, and it may still name a GPU.
			j.logged(text)
			return
		}
		j.Next = sequence + 1
		if found, ok := j.kernel(when, text); ok && m.resetting && j.action(found) != wire.ActionNone && !slices.Contains(m.meanwhile, found) {
			m.meanwhile = append(m.meanwhile, found)
		}
	})
}

func (m *Monitor) watch(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.again:
		default:
		}
		var pause time.Duration
		_ = m.using(ctx, func(p *poller) error {
			pause = m.sample(ctx, p)
			return nil
		})
		m.again.Wait(ctx, pause)
	}
	p := <-m.idle
	p.stopDCGM()
	p.client.CloseIdleConnections()
	m.idle <- p
}

// using lends the poller.
func (m *Monitor) using(ctx context.Context, use func(*poller) error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case p := <-m.idle:
		defer func() { m.idle <- p }()
		return use(p)
	}
}

// sample judges one, and returns the time until the next is due.
func (m *Monitor) sample(ctx context.Context, p *poller) time.Duration {
	m.mu.Lock()
	exporter := m.exporter
	m.mu.Unlock()
	s, pause, err := p.poll(ctx, exporter)
	m.update(false, func(j *judge) {
		if err == nil {
			j.sampled(time.Now(), s)
		} else if ctx.Err() == nil {
			j.failed(err)
		}
		if j.short == 1 {
			pause = secondLook
		}
	})
	return pause
}

// update makes a change. If the Condition then differs it saves the judge's memory, and tells.
func (m *Monitor) update(save bool, change func(*judge)) {
	m.mu.Lock()
	change(&m.judge)
	was, is := m.told, m.condition()
	changed := !reflect.DeepEqual(was, is)
	if m.told = is; (changed || save) && m.config.State != "" {
		if err := host.Save(m.config.State, m.judge.memory); err != nil && changed {
			m.config.Log.Warn("record the GPUs' faults", "error", err)
		}
	}
	m.mu.Unlock()
	if changed && m.config.Changed != nil {
		m.config.Changed()
	}
	if is.Fault != nil && (was.Fault == nil || *was.Fault != *is.Fault) {
		m.config.Log.Warn("the machine has a fault", "reason", is.Fault.Reason, "action", is.Fault.Action)
	}
}

func (m *Monitor) condition() wire.Condition {
	condition := m.judge.condition(time.Now())
	if condition.Unknown == "" {
		condition.Unknown = m.deaf
	}
	return condition
}

// Condition returns the present judgement, without Checked and ResetFailed.
func (m *Monitor) Condition() wire.Condition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.condition()
}

// Readings returns the latest of each GPU, by index, or none if they are stale
// or frozen. The caller must not change them.
func (m *Monitor) Readings() []Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.judge.current(time.Now())
}

// Raise records a fault that the caller has found, and charges it to the node.
func (m *Monitor) Raise(action wire.Action, reason string) {
	m.update(false, func(j *judge) { j.find(time.Now(), finding{Action: action, Text: plain(reason)}) })
}

// Forget drops the standing fault if it has that ID. What the GPUs still show
// becomes a new fault at the next reading.
func (m *Monitor) Forget(id string) {
	m.update(false, func(j *judge) {
		if j.ID == id {
			j.Findings = nil
		}
	})
}
