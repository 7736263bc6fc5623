package isolate

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// linger is how long a child waits for another task. Starting one costs several
// times what a small task does, and an edit or a preview runs many in a row.
const linger = time.Second

// A process is a child, as its parent sees it.
type process struct {
	cmd     *exec.Cmd
	orders  io.Writer
	replies *bufio.Reader
	stderr  firstBytes
	// end kills the child, and returns how it exited.
	end func() error
	// idle ends the child when it has waited for too long.
	idle *time.Timer
}

func start() (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// A program that forgot to call Serve stops at the unknown flag.
	p := &process{cmd: exec.Command(self, "--isolated-task")} //nolint:noctx // It outlives the task that started it.
	p.cmd.Args[0] = os.Args[0]
	// The process is short-lived, so memory is better spent than time, from its first init on.
	p.cmd.Env = []string{childVariable + "=1", "GOGC=400"}
	p.cmd.Stderr = &p.stderr
	// The pipe stays open until Wait: its closing tells the child to end.
	if p.orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.replies = bufio.NewReader(stdout)
	p.end = sync.OnceValue(func() error {
		_ = p.cmd.Process.Kill()
		return p.cmd.Wait()
	})
	return p, p.cmd.Start()
}

// spares are the children that wait for a task, and those that are being ended
// for having waited too long.
var spares struct {
	sync.Mutex
	list []*process
}

func keep(p *process) {
	spares.Lock()
	defer spares.Unlock()
	spares.list = append(spares.list, p)
	p.idle = time.AfterFunc(linger, func() {
		_ = p.end()
		spares.Lock()
		defer spares.Unlock()
		spares.list = slices.DeleteFunc(spares.list, func(q *process) bool { return q == p })
	})
}

// spare returns the child that has waited least, or nil.
func spare() *process {
	spares.Lock()
	defer spares.Unlock()
	last := len(spares.list) - 1
	if last < 0 || !spares.list[last].idle.Stop() {
		return nil
	}
	p := spares.list[last]
	spares.list = spares.list[:last]
	return p
}

// Close ends the children that wait for a task. They would end with this process
// anyway, but a container may have nothing to reap them. Call it last in main.
func Close() {
	spares.Lock()
	defer spares.Unlock()
	for _, p := range spares.list {
		p.idle.Stop()
		_ = p.end()
	}
	spares.list = nil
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
