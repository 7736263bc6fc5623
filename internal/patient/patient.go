// Package patient paces polls. A poll costs calls or starts programs, so one that is
// repeated at once takes quota and the processor from what it waits for.
package patient

import "time"

// After returns the pause between two passes when nothing has moved for so long.
func After(quiet time.Duration) time.Duration {
	return min(max(25*time.Millisecond, min(quiet/3, time.Second), quiet/10), 15*time.Second)
}

// New returns a pause for a test. It lasts at least so long, and grows with the
// time since this call, up to a second.
func New(least time.Duration) (pause func()) {
	began := time.Now()
	return func() { time.Sleep(max(least, min(After(time.Since(began)), time.Second))) }
}
