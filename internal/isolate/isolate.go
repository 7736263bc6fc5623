// Package isolate runs a task in a child process with limits on its time and
// memory.
//
// CUE's evaluator cannot be interrupted, and Go cannot recover from running
// out of memory or stack, so a process is the only thing that can be stopped.
// The child is this same program. It contains runaway input; it is no defence
// against hostile native code.
package isolate

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// The limits of one task. Time counts only as far as it has passed both on the
// clock and on a processor, so that neither a busy computer nor a garbage
// collector with many cores has sound input refused.
const (
	TimeLimit   = 12 * time.Second
	MemoryLimit = 640 << 20
	// StepLimit applies to each part of a task that calls Step.
	StepLimit = 5 * time.Second

	// patience is how many times its limit a task may take by the clock alone.
	patience   = 5
	replyLimit = 96 << 20
)

// The reasons why a task may not finish. Run wraps them in a *Stopped.
var (
	ErrTime   = errors.New("it ran for too long")
	ErrMemory = errors.New("it needed too much memory")
	ErrCrash  = errors.New("it crashed")
)

// Stopped is the error of a task that did not finish.
type Stopped struct {
	// Step is what the task last passed to Step, if anything.
	Step string
	// Cause wraps ErrTime, ErrMemory or ErrCrash.
	Cause error
}

func (s *Stopped) Error() string { return s.Cause.Error() }
func (s *Stopped) Unwrap() error { return s.Cause }

// Run calls the named task in a child, with in as its JSON input, and decodes
// its result into out. The program must call Serve with that task at its start.
// The child inherits no environment, and ends when this process does.
func Run(ctx context.Context, name string, in, out any) error {
	return NewBudget(TimeLimit).Run(ctx, name, in, out)
}

// A Budget is time that several tasks in a row share.
type Budget struct {
	left     time.Duration
	deadline time.Time
	// step is StepLimit, but in tests.
	step time.Duration
}

// NewBudget returns a budget that starts now.
func NewBudget(total time.Duration) *Budget {
	return &Budget{left: total, deadline: time.Now().Add(patience * total), step: StepLimit}
}

// Spent reports whether a task that was stopped left no time for another.
func (b *Budget) Spent() bool { return b.left <= 0 || !time.Now().Before(b.deadline) }

// Run is like the function Run. The task gets no more than is left, and if it
// is stopped, what it took is deducted.
func (b *Budget) Run(ctx context.Context, name string, in, out any) error {
	if err := b.run(ctx, name, in, out); err != nil {
		return fmt.Errorf("run %s: %w", name, err)
	}
	return nil
}

// An order precedes a task's input.
type order struct {
	Task        string
	Whole, Step time.Duration
}

func (b *Budget) run(ctx context.Context, name string, in, out any) error {
	if os.Getenv(childVariable) != "" {
		return errors.New("this process is itself a child: call isolate.Serve first")
	}
	input, err := json.Marshal(in)
	if err != nil {
		return fmt.Errorf("encode input: %w", err)
	}
	o := order{Task: name, Whole: min(b.left, TimeLimit), Step: b.step}
	ctx, cancel := context.WithTimeoutCause(ctx, min(time.Until(b.deadline), patience*TimeLimit), ErrTime)
	defer cancel()

	started := time.Now()
	var r reply
	p := spare()
	if p != nil {
		r = p.ask(ctx, o, input)
	}
	// Something else may have killed a spare, which is not the input's fault.
	if !r.begun {
		if p, err = start(); err != nil {
			return err
		}
		r = p.ask(ctx, o, input)
	}
	switch r.kind {
	case frameResult:
		return json.Unmarshal(r.body, out)
	case frameError:
		return errors.New(string(r.body))
	}

	exit, state := p.end(), p.cmd.ProcessState
	b.left -= min(time.Since(started), state.UserTime()+state.SystemTime()-r.before)
	switch {
	case r.kind == framePanic:
		return &Stopped{r.step, fmt.Errorf("%w: %s", ErrCrash, r.body)}
	case errors.Is(context.Cause(ctx), ErrTime):
		return &Stopped{r.step, ErrTime}
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(r.err, ErrMemory):
		return &Stopped{r.step, r.err}
	}
	return &Stopped{r.step, diagnose(state.ExitCode(), exit, p.stderr.text.String())}
}

// A reply is what a child said about one task.
type reply struct {
	begun bool
	// before is the processor time that the child had used until then.
	before time.Duration
	step   string
	// kind and body are those of the last frame, unless err prevented it.
	kind byte
	body []byte
	err  error
}

// ask gives the child a task, and then keeps it for another or ends it.
func (p *process) ask(ctx context.Context, o order, input []byte) (r reply) {
	unwatch := context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })
	go func() {
		header, _ := json.Marshal(o) // Strings and numbers always encode.
		// A failed write shows up as the child's own failure.
		if writeFrame(p.orders, frameOrder, header) == nil {
			_ = writeFrame(p.orders, frameInput, input)
		}
	}()
	worn := false
	for r.kind == 0 && r.err == nil {
		switch kind, body, err := readFrame(p.replies, replyLimit); {
		case err != nil:
			r.err = err
		case kind == frameBegun && len(body) == 8:
			r.begun, r.before = true, time.Duration(binary.BigEndian.Uint64(body))
		case kind == frameStep:
			r.step = string(body)
		case kind == frameWorn:
			worn = true
		default:
			r.kind, r.body = kind, body
		}
	}
	if unwatch() && r.kind == frameResult && !worn {
		keep(p)
	} else {
		_ = p.end()
	}
	return r
}
