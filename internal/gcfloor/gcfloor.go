// Package gcfloor puts off a program's first garbage collection until its heap
// has reached 24 MiB, unless GOGC is set. Import it for that effect alone.
//
// Go starts to collect at 4 MiB, which muster's libraries pass while they are
// initialised. Most commands then spend a sixth of their time collecting a heap
// that they are about to leave. Since this package imports so little, it is
// initialised before the largest of those libraries, where main would be too late.
package gcfloor

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	// The least heap that Go collects is this percentage of 4 MiB.
	debug.SetGCPercent(600)
	// The first collection finds the object unreachable. A command that gets that
	// far is large, and gives back the memory by collecting a little sooner than usual.
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, 75)
}
