package simulation

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
)

var (
	seeds     = flag.String("seeds", "1-100", "the seed to play, or a range of them")
	showTrace = flag.Bool("trace-steps", false, "print all that happens")
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task())
	dir, err := os.MkdirTemp("", "simulation")
	if agentFile = filepath.Join(dir, "agent"); err == nil {
		err = errors.Join(os.WriteFile(agentFile, []byte("simulated machines run nothing"), 0o644), loadPattern())
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

func TestSeeds(t *testing.T) {
	from, to, _ := strings.Cut(*seeds, "-")
	first, firstErr := strconv.ParseUint(from, 10, 64)
	last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 64)
	if firstErr != nil || lastErr != nil || last < first {
		t.Fatalf("-seeds is %q; give a number, or a range such as 1-5000", *seeds)
	}
	total := map[string]int{}
	t.Cleanup(func() {
		for _, what := range sortedKeys(total) {
			t.Logf("%7d %s", total[what], what)
		}
	})
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay it with: go test ./internal/simulation -run TestSeeds -v -seeds %d -trace-steps", seed)
				}
			})
			r := simulate(t, seed, story)
			r.demandSafety(t)
			for what, n := range r.tally {
				total[what] += n
			}
		})
	}
}

func TestASeedReplays(t *testing.T) {
	first, second := simulate(t, quickSeeds+1, story), simulate(t, quickSeeds+1, story)
	if diff := gocmp.Diff(first.trace, second.trace); diff != "" {
		t.Errorf("the trace (-first +second):\n%s", diff)
	}
}

func (r result) print() {
	if *showTrace {
		fmt.Println(strings.Join(r.trace, "\n"))
	}
}

func (r result) demandSafety(t *testing.T) {
	t.Helper()
	if r.print(); r.breach != nil {
		t.Errorf("broken: %s\n%s", r.breach.rule, r.breach.text)
	}
}
