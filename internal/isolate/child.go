package isolate

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	childVariable = "MUSTER_ISOLATED_TASK"

	exitOrphan = 70
	exitTime   = 71
	exitMemory = 72

	// wornAt is the memory above which a child takes no further task, so that
	// what one task leaves behind hardly counts against the next.
	wornAt = MemoryLimit / 10
)

// A Task is work that can run in a child.
type Task struct {
	Name string
	// Run receives the JSON of what was passed to Run, and returns a value to
	// be sent back as JSON. Only the text of its error reaches the parent. One
	// child may call it many times in turn, and no call may affect the next.
	Run func(input []byte) (any, error)
}

// child is the state of this process when it is a child.
var child struct {
	sync.Mutex
	replies io.Writer
	order   order
	// whole and step are zero while there is no task, or no step.
	whole, step allowance
}

// Serve returns at once unless this process is a child, in which case it runs
// the tasks that are asked for and exits. Call it first in main or TestMain.
func Serve(tasks ...Task) {
	if os.Getenv(childVariable) == "" {
		return
	}
	child.replies, os.Stdout = os.Stdout, os.Stderr
	// A terminal's interrupt is for the parent to act on.
	signal.Ignore(os.Interrupt)
	debug.SetMaxStack(MemoryLimit / 5)
	debug.SetMemoryLimit(MemoryLimit * 4 / 5)
	capMemory(MemoryLimit * 5 / 4)
	go watch()

	// Reading goes on during a task, to learn that the parent has gone.
	frames := make(chan []byte)
	go func() {
		for {
			_, body, err := readFrame(os.Stdin, MemoryLimit/2)
			if errors.Is(err, ErrMemory) {
				os.Exit(exitMemory)
			} else if err != nil {
				os.Exit(exitOrphan)
			}
			frames <- body
		}
	}()
	for {
		var o order
		_ = json.Unmarshal(<-frames, &o) // The parent is this same program.
		serve(tasks, o, <-frames)
	}
}

func serve(tasks []Task, o order, input []byte) {
	child.Lock()
	child.order, child.whole = o, allow(o.Whole)
	send(frameBegun, binary.BigEndian.AppendUint64(nil, uint64(child.whole.processor)))
	child.Unlock()

	kind, body := frameError, []byte("this program serves no such task")
	if i := slices.IndexFunc(tasks, func(t Task) bool { return t.Name == o.Task }); i >= 0 {
		kind, body = call(tasks[i], input)
	}

	child.Lock()
	defer child.Unlock()
	child.whole, child.step = allowance{}, allowance{}
	if memoryHeld() > wornAt {
		send(frameWorn, nil)
	}
	send(kind, body)
}

func send(kind byte, body []byte) {
	if writeFrame(child.replies, kind, body) != nil {
		os.Exit(exitOrphan)
	}
}

// Step tells the parent what the task turns to next, so that a Stopped error
// can name it, and allows that part StepLimit. An empty label ends the step.
// Outside a child it does nothing.
func Step(label string) {
	child.Lock()
	defer child.Unlock()
	if child.replies == nil {
		return
	}
	send(frameStep, []byte(label))
	if child.step = (allowance{}); label != "" {
		child.step = allow(child.order.Step)
	}
}

func call(task Task, input []byte) (kind byte, body []byte) {
	defer func() {
		if p := recover(); p != nil {
			kind, body = framePanic, fmt.Appendf(nil, "%.300v", p)
		}
	}()
	result, err := task.Run(input)
	if err == nil {
		body, err = json.Marshal(result)
	}
	if err != nil {
		return frameError, []byte(err.Error())
	}
	return frameResult, body
}

// watch ends the process once it is past a limit.
func watch() {
	for range time.Tick(10 * time.Millisecond) {
		if memoryHeld() > MemoryLimit {
			os.Exit(exitMemory)
		}
		child.Lock()
		if child.whole.spent() || child.step.spent() {
			os.Exit(exitTime)
		}
		child.Unlock()
	}
}

func memoryHeld() uint64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// An allowance is a length of time, and what both clocks read at its start.
type allowance struct {
	length    time.Duration
	clock     time.Time
	processor time.Duration
}

func allow(length time.Duration) allowance { return allowance{length, time.Now(), processorTime()} }

func (a allowance) spent() bool {
	passed := time.Since(a.clock)
	return !a.clock.IsZero() && passed > a.length && (processorTime()-a.processor > a.length || passed > patience*a.length)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
