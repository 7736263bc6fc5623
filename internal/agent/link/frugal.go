//go:build linux

package link

import (
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// A connection keeps, for life, a buffer as large as the largest frame that
	// it has sent. A machine's first assignment and its agent are large.
	frameBytes = 4 << 10
	// With crowdSize polls waiting, the heap is mostly connections, which are no
	// garbage. Letting it double between collections would waste hundreds of MiB.
	crowdSize, crowdGCPercent = 1000, 20
)

// frugal keeps down the memory that a server holds for each of thousands of machines.
func frugal(server *http.Server) {
	// Each connection would fill a table of its own with the replies' dates.
	server.HTTP2 = &http.HTTP2Config{MaxEncoderHeaderTableSize: 1}
	next := server.Handler
	var waiting atomic.Int64
	collectSooner := sync.OnceFunc(func() { debug.SetGCPercent(crowdGCPercent) })
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer waiting.Add(-1)
		if waiting.Add(1) >= crowdSize {
			collectSooner()
		}
		if r.ProtoMajor == 2 {
			w = smallFrames{w}
		}
		next.ServeHTTP(w, r)
	})
}

type smallFrames struct{ http.ResponseWriter }

func (w smallFrames) Write(data []byte) (written int, err error) {
	for frame := range slices.Chunk(data, frameBytes) {
		n, err := w.ResponseWriter.Write(frame)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Unwrap lets http.ResponseController reach the connection.
func (w smallFrames) Unwrap() http.ResponseWriter { return w.ResponseWriter }
