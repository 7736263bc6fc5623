package isolate

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"time"
)

const (
	taskVariable = "MUSTER_ISOLATED_TASK"

	exitOrphan = 70
	exitTime   = 71
	exitMemory = 72
)

// A Task is work that can run in a child.
type Task struct {
	Name string
	// Run receives the JSON of what was passed to Run, and returns a value to
	// be sent back as JSON. Only the text of its error reaches the parent.
	Run func(input []byte) (any, error)
}

// child is the state of this process when it is a child.
var child struct {
	sync.Mutex
	replies io.Writer
	step    *time.Timer
}

// Serve returns at once unless this process is a child, in which case it runs
// the task that was asked for and exits. Call it first in main or TestMain.
func Serve(tasks ...Task) {
	name := os.Getenv(taskVariable)
	if name == "" {
		return
	}
	child.replies, os.Stdout = os.Stdout, os.Stderr
	// A terminal's interrupt is for the parent to act on.
	signal.Ignore(os.Interrupt)
	debug.SetMaxStack(MemoryLimit / 5)
	debug.SetMemoryLimit(MemoryLimit * 4 / 5)
	capMemory(MemoryLimit * 5 / 4)
	go watchMemory()

	_, input, err := readFrame(os.Stdin, MemoryLimit/2)
	if err != nil {
		os.Exit(exitMemory)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitOrphan)
	}()

	kind, body := frameError, []byte("this program serves no such task")
	if i := slices.IndexFunc(tasks, func(t Task) bool { return t.Name == name }); i >= 0 {
		kind, body = call(tasks[i], input)
	}
	child.Lock()
	if writeFrame(child.replies, kind, body) != nil {
		os.Exit(exitOrphan)
	}
	os.Exit(0)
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
	if child.step != nil {
		child.step.Stop()
	}
	// This fails only once the parent has gone, which ends the child anyway.
	_ = writeFrame(child.replies, frameStep, []byte(label))
	if label != "" {
		child.step = time.AfterFunc(StepLimit, func() { os.Exit(exitTime) })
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

// watchMemory ends the process once it holds more than MemoryLimit.
func watchMemory() {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	for range time.Tick(10 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > MemoryLimit {
			os.Exit(exitMemory)
		}
	}
}
