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
		Task{"slow step", func([]byte) (any, error) {
			Step("waiting")
			return idle()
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
	if diff := cmp.Diff([]string{taskVariable + "=environment", "GOGC=300"}, got); diff != "" {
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
		{task: "slow step", step: "waiting", cause: ErrTime},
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
