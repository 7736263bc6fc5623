// Package discovery holds a sandbox's traffic to Google's own descriptions of its
// APIs. It is for tests only.
//
// An API is described by its discovery document in the google.golang.org/api
// module, which is read from the module cache. One that has none there is
// described by its protobuf descriptors. One that has neither fails every check.
package discovery

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
)

// Witness fails the test for each request or reply that departs from its API's
// description. Call it before arranging to close the sandbox, so that it reports
// last. For a benchmark it returns nil, which checks nothing.
func Witness(t testing.TB) capture.Witness { return witness(t, Check) }

// WitnessReplies is Witness for tests whose requests are not muster's: another
// client's, or wrong on purpose.
func WitnessReplies(t testing.TB) capture.Witness { return witness(t, CheckReply) }

func witness(t testing.TB, check func(capture.Exchange) []Violation) capture.Witness {
	if _, timed := t.(*testing.B); timed {
		return nil
	}
	var mu sync.Mutex
	// examples has one call for each violation, however often it recurs.
	examples := map[Violation]string{}
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		for violation, call := range examples {
			t.Errorf("%s departs from Google's description of the API: %s", call, violation)
		}
	})
	return capture.Distinct(func(e capture.Exchange) {
		violations := check(e)
		mu.Lock()
		defer mu.Unlock()
		for _, violation := range violations {
			examples[violation] = e.Method + " " + e.URI
		}
	})
}

// Recording is Witness for a sandbox in another process. It returns an entry for
// the environment of "muster sandbox up", and checks the record when the test ends.
func Recording(t testing.TB) string {
	witness := Witness(t)
	if witness == nil {
		return capture.RecordVariable + "="
	}
	name := filepath.Join(t.TempDir(), "traffic.jsonl")
	t.Cleanup(func() {
		record, err := os.Open(name)
		if err == nil {
			defer record.Close()
			_, err = capture.Replay(record, witness)
		}
		if err != nil && !t.Skipped() {
			t.Errorf("check the sandbox's traffic: %v", err)
		}
	})
	return capture.RecordVariable + "=" + name
}

// A Violation is one departure from an API's description.
type Violation struct {
	// Where is "route", or a path such as "request.disks[].type" or "query.filter".
	Where   string
	Problem string
}

func (v Violation) String() string { return v.Where + ": " + v.Problem }

type violations []Violation

func (v *violations) add(where, format string, args ...any) {
	*v = append(*v, Violation{where, fmt.Sprintf(format, args...)})
}
