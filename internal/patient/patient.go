// Package patient paces the polls of tests. A poll may start programs, so one that
// is repeated at once takes the processor from what it waits for.
package patient

import "time"

// New returns a pause that lasts at least so long, and grows with the time since
// this call, up to a second.
func New(least time.Duration) (pause func()) {
	began := time.Now()
	return func() { time.Sleep(max(least, min(time.Since(began)/3, time.Second))) }
}
