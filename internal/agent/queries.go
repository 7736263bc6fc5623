//go:build linux

package agent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// records implements answer.Source. The head's own logs can be read before its
// state disk is open, since they say why it is not.
type records struct {
	name string
	logs []string
	// finished is set once the scheduler is open.
	finished atomic.Pointer[func(wire.JobsQuery) (wire.FinishedJobs, error)]
	hub      atomic.Pointer[link.Hub]
	// reading keeps one copy of the completion log in memory at a time.
	reading sync.Mutex
}

func (r *records) Log(ctx context.Context, q wire.LogQuery, cursor string) (wire.LogLines, string, error) {
	if q.Node == r.name {
		return link.OwnLog(r.logs, q, cursor)
	}
	if hub := r.hub.Load(); hub != nil {
		return hub.Log(ctx, q, cursor)
	}
	return wire.LogLines{}, "", errNotOpen
}

func (r *records) Finished(_ context.Context, q wire.JobsQuery) (wire.FinishedJobs, error) {
	finished := r.finished.Load()
	if finished == nil {
		return wire.FinishedJobs{}, errNotOpen
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	return (*finished)(q)
}

var errNotOpen = errors.New("the head has not opened its state disk yet")
