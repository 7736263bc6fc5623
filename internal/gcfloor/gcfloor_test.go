package gcfloor

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

const childVariable = "GCFLOOR_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	first := percent()
	runtime.GC()
	for deadline := time.Now().Add(30 * time.Second); percent() == 600 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	fmt.Println(first, "then", percent())
}

func percent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	for gogc, want := range map[string]string{"": "600 then 75", "50": "50 then 50"} {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = []string{childVariable + "=1", "GOGC=" + gogc}
		out, err := cmd.Output()
		if got := strings.TrimSpace(string(out)); err != nil || got != want {
			t.Errorf("GOGC=%s: got %q (%v), want %q", gogc, got, err, want)
		}
	}
}
