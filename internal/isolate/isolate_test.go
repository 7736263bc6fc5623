package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const parentVariable = "ISOLATE_TEST_PARENT"

func TestMain(m *testing.M) {
	Serve(
		Task{"echo", func(input []byte) (any, error) {
			fmt.Println("stray output")
			return json.RawMessage(input), nil
		}},
		Task{"environment", func([]byte) (any, error) { return os.Environ(), nil }},
		Task{"fail", func([]byte) (any, error) { return nil, errors.New("no good") }},
		Task{"panic", func([]byte) (any, error) { panic("oops") }},
		Task{"panic elsewhere", func([]byte) (any, error) {
			go panic("oops")
			return idle()
		}},
		Task{"recurse", func([]byte) (any, error) { return recurse(0), nil }},
		Task{"hoard", func([]byte) (any, error) {
			Step("first")
			Step("hoarding")
			var hoard [][]byte
			for range 4 << 10 {
				hoard = append(hoard, make([]byte, 1<<20))
			}
			return len(hoard), nil
		}},
		Task{"gulp", func([]byte) (any, error) { return len(strings.Repeat("x", 2<<30)), nil }},
		Task{"idle", func([]byte) (any, error) { return idle() }},
		Task{"wait", func(input []byte) (any, error) {
			var d time.Duration
			err := json.Unmarshal(input, &d)
			Step("waiting")
			time.Sleep(d)
			return nil, err
		}},
		Task{"spin", func(label []byte) (any, error) {
			Step(strings.Trim(string(label), `"`))
			for n := 0; ; n++ {
				sink = n
			}
		}},
		Task{"identify", func(input []byte) (any, error) {
			var size int
			err := json.Unmarshal(input, &size)
			sink = make([]byte, size)
			return os.Getpid(), err
		}},
		Task{"call back", func(input []byte) (any, error) {
			conn, err := net.Dial("unix", strings.Trim(string(input), `"`))
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			return idle()
		}},
	)
	if socket := os.Getenv(parentVariable); socket != "" {
		fmt.Println(Run(context.Background(), "call back", socket, nil))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

var sink any

func idle() (any, error) {
	time.Sleep(time.Minute)
	return nil, nil
}

func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

func TestValuesTravelBothWays(t *testing.T) {
	in := map[string]string{"small": "é\x00", "large": strings.Repeat("x", 1<<20)}
	var out map[string]string
	if err := Run(t.Context(), "echo", in, &out); err != nil {
		t.Fatal(err)
	}
	if !cmp.Equal(in, out) {
		t.Error("the value changed on the way")
	}
}

func TestChildInheritsNoEnvironment(t *testing.T) {
	t.Setenv("SOME_TOKEN", "secret")
	var got []string
	if err := Run(t.Context(), "environment", nil, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{childVariable + "=1", "GOGC=400"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFailuresAreCleanErrors(t *testing.T) {
	for _, tc := range []struct {
		task, text, step string
		cause            error
	}{
		{task: "fail", text: "run fail: no good"},
		{task: "unheard of", text: "no such task"},
		{task: "panic", text: "oops", cause: ErrCrash},
		{task: "panic elsewhere", text: "oops", cause: ErrCrash},
		{task: "recurse", cause: ErrMemory},
		{task: "hoard", step: "hoarding", cause: ErrMemory},
		{task: "gulp", cause: ErrMemory},
	} {
		t.Run(tc.task, func(t *testing.T) {
			t.Parallel()
			err := Run(t.Context(), tc.task, nil, new(any))
			if err == nil || !strings.Contains(err.Error(), tc.text) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("got %v, want one line with %q", err, tc.text)
			}
			stopped, ok := errors.AsType[*Stopped](err)
			if ok != (tc.cause != nil) || ok && (!errors.Is(err, tc.cause) || stopped.Step != tc.step) {
				t.Errorf("got %v (%+v), want cause %v at step %q", err, stopped, tc.cause, tc.step)
			}
		})
	}
}

func TestOnlyATimeLimitIsErrTime(t *testing.T) {
	for _, want := range []error{ErrTime, context.DeadlineExceeded} {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, want)
		err := Run(ctx, "idle", nil, nil)
		cancel()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestTimeCountsOnlyOnAProcessor(t *testing.T) {
	const step = 300 * time.Millisecond
	for _, tc := range []struct {
		name, task string
		in         any
		whole      time.Duration
		// step is where it must be stopped, unless it finishes.
		step            string
		finishes, spent bool
	}{
		{name: "a step that is kept waiting", task: "wait", in: step + step/10, whole: TimeLimit, finishes: true},
		{name: "a step that waits for ever", task: "wait", in: time.Hour, whole: TimeLimit, step: "waiting"},
		{name: "a step that computes for ever", task: "spin", in: "spinning", whole: TimeLimit, step: "spinning"},
		{name: "a task that computes for ever", task: "spin", in: "", whole: step, spent: true},
		{name: "a task that waits for ever", task: "idle", whole: step, spent: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			budget := NewBudget(tc.whole)
			budget.step = step
			err := budget.Run(t.Context(), tc.task, tc.in, new(any))
			stopped, _ := errors.AsType[*Stopped](err)
			if tc.finishes != (err == nil) || err != nil && (!errors.Is(err, ErrTime) || stopped.Step != tc.step) {
				t.Errorf("got %v (%+v), want finishing %v or else a stop at step %q", err, stopped, tc.finishes, tc.step)
			}
			if budget.Spent() != tc.spent {
				t.Errorf("Spent() = %v with %v left", budget.Spent(), budget.left)
			}
		})
	}
}

func TestAnAllowanceNeedsBothClocks(t *testing.T) {
	for _, tc := range []struct {
		clock, processor time.Duration
		want             bool
	}{
		{2 * time.Hour, 2 * time.Hour, true},
		{2 * time.Hour, 0, false},
		{0, 2 * time.Hour, false},
		{(patience + 1) * time.Hour, 0, true},
	} {
		if got := (allowance{time.Hour, time.Now().Add(-tc.clock), processorTime() - tc.processor}).spent(); got != tc.want {
			t.Errorf("an hour is spent after %v, with %v on a processor: %v", tc.clock, tc.processor, got)
		}
	}
}

func TestOnlyASoundChildIsUsedAgain(t *testing.T) {
	identify := func(allocate int) (pid int) {
		t.Helper()
		if err := Run(t.Context(), "identify", allocate, &pid); err != nil {
			t.Fatal(err)
		}
		return pid
	}
	defer Close()
	for _, tc := range []struct {
		after string
		do    func(pid int)
		again bool
	}{
		{"a small task", func(int) {}, true},
		{"a large task", func(int) { identify(wornAt) }, false},
		{"an error", func(int) { _ = Run(t.Context(), "fail", nil, nil) }, false},
		{"a panic", func(int) { _ = Run(t.Context(), "panic", nil, nil) }, false},
		{"being killed", func(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }, false},
		{"Close", func(int) { Close() }, false},
	} {
		first := identify(0)
		tc.do(first)
		if again := identify(0) == first; again != tc.again {
			t.Errorf("after %s, the child was used again: %v", tc.after, again)
		}
		if err := syscall.Kill(first, 0); !tc.again && !errors.Is(err, syscall.ESRCH) {
			t.Errorf("after %s, the child is still there", tc.after)
		}
	}
	for pid, deadline := identify(0), time.Now().Add(time.Minute); syscall.Kill(pid, 0) == nil; time.Sleep(linger / 10) {
		if time.Now().After(deadline) {
			t.Fatal("a child that has no task waits for ever")
		}
	}
}

func TestChildEndsWithItsParent(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = []string{parentVariable + "=" + socket}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	deadline := time.Now().Add(30 * time.Second)
	_ = listener.SetDeadline(deadline)
	conn, err := listener.Accept()
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline)
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
