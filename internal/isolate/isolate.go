// Package isolate runs a task in a child process with limits on its time and
// memory.
//
// CUE's evaluator cannot be interrupted, and Go cannot recover from running
// out of memory or stack, so a process is the only thing that can be stopped.
// The child is this same program. It contains runaway input; it is no defence
// against hostile native code.
package isolate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// The limits of one child. A command runs its children one after another.
const (
	TimeLimit   = 12 * time.Second
	MemoryLimit = 640 << 20
	// StepLimit applies to each part of a task that calls Step.
	StepLimit = 5 * time.Second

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
// The child inherits no environment, and ends when this process does. A
// deadline on ctx shortens TimeLimit if its cause is ErrTime.
func Run(ctx context.Context, name string, in, out any) error {
	if err := run(ctx, name, in, out); err != nil {
		return fmt.Errorf("run %s: %w", name, err)
	}
	return nil
}

func run(ctx context.Context, name string, in, out any) error {
	if os.Getenv(taskVariable) != "" {
		return errors.New("this process is itself a child: call isolate.Serve first")
	}
	input, err := json.Marshal(in)
	if err != nil {
		return fmt.Errorf("encode input: %w", err)
	}
	self, err := executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, TimeLimit, ErrTime)
	defer cancel()

	// A program that forgot to call Serve stops at the unknown flag.
	cmd := exec.CommandContext(ctx, self, "--isolated-task="+name)
	cmd.Args[0] = os.Args[0]
	// The process is short-lived, so memory is better spent than time, from its first init on.
	cmd.Env = []string{taskVariable + "=" + name, "GOGC=300"}
	var stderr firstBytes
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// The pipe stays open until Wait: its closing tells the child to end. A
	// failed write shows up as the child's own failure.
	go func() { _ = writeFrame(stdin, frameInput, input) }()

	var step string
	replies := bufio.NewReader(stdout)
	kind, body, readErr := readFrame(replies, replyLimit)
	for readErr == nil && kind == frameStep {
		step = string(body)
		kind, body, readErr = readFrame(replies, replyLimit)
	}
	_ = cmd.Process.Kill()
	exit := cmd.Wait()

	switch {
	case readErr == nil && kind == frameResult:
		return json.Unmarshal(body, out)
	case readErr == nil && kind == frameError:
		return errors.New(string(body))
	case readErr == nil && kind == framePanic:
		return &Stopped{step, fmt.Errorf("%w: %s", ErrCrash, body)}
	case errors.Is(context.Cause(ctx), ErrTime):
		return &Stopped{step, ErrTime}
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(readErr, ErrMemory):
		return &Stopped{step, readErr}
	}
	return &Stopped{step, diagnose(cmd.ProcessState.ExitCode(), exit, stderr.text.String())}
}

// executable prefers the running image to its path, where an upgrade may have
// put another version.
func executable() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil && runtime.GOOS == "linux" {
		return running, nil
	}
	return os.Executable()
}

// diagnose explains a child that ended with no reply. The Go runtime reports
// its own fatal errors only as text.
func diagnose(code int, exit error, stderr string) error {
	switch {
	case code == exitTime:
		return ErrTime
	case code == exitMemory,
		strings.Contains(stderr, "out of memory"),
		strings.Contains(stderr, "cannot allocate memory"):
		return ErrMemory
	case strings.Contains(stderr, "stack overflow"), strings.Contains(stderr, "stack exceeds"):
		return fmt.Errorf("%w (it nests or recurses too deeply)", ErrMemory)
	}
	line, _, _ := strings.Cut(strings.TrimSpace(stderr), "\n")
	if line == "" && exit != nil {
		line = exit.Error()
	}
	return fmt.Errorf("%w: %s", ErrCrash, line)
}

// firstBytes keeps the start of what is written to it.
type firstBytes struct{ text bytes.Buffer }

func (f *firstBytes) Write(p []byte) (int, error) {
	f.text.Write(p[:min(len(p), 8<<10-f.text.Len())])
	return len(p), nil
}

// Parent and child exchange frames: a kind, a length and that many bytes.
const (
	frameInput byte = iota + 1
	frameStep
	frameResult
	frameError
	framePanic
)

func writeFrame(w io.Writer, kind byte, body []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint64([]byte{kind}, uint64(len(body)))); err != nil {
		return err
	}
	_, err := w.Write(body)
	return err
}

func readFrame(r io.Reader, limit uint64) (kind byte, body []byte, err error) {
	var header [9]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	kind, size := header[0], binary.BigEndian.Uint64(header[1:])
	if kind < frameInput || kind > framePanic {
		return 0, nil, errors.New("not a frame")
	}
	if size > limit {
		return 0, nil, fmt.Errorf("%w (its data exceeds %d MiB)", ErrMemory, limit>>20)
	}
	body = make([]byte, size)
	_, err = io.ReadFull(r, body)
	return kind, body, err
}
