package console

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
)

const (
	// askTimeout is longer than a query waits for a silent head.
	askTimeout = time.Minute
	// maxAsking leaves most of a head's wire.MaxQueries to the commands.
	maxAsking = 10
	// maxAnswers bounds those that are kept, and keepAnswers their life.
	maxAnswers  = 256
	keepAnswers = 10 * time.Minute
)

var errBusy = errors.New("the cluster's head is busy with other questions; try again in a moment")

// answers holds what was last read of things that no pass reads, such as finished
// jobs. Everyone who wants the same thing shares one reading.
type answers struct {
	mu     sync.Mutex
	byKey  map[question]*answer
	asking map[string]int
}

type question struct{ cluster, what string }

type answer struct {
	value any
	// read is when value was, and tried when the last reading began.
	read, tried time.Time
	err         error
	// done is closed when the reading that is under way ends, and nil if none is.
	done chan struct{}
}

// A reading is an answer as one caller sees it.
type reading[T any] struct {
	value T
	read  time.Time
	err   error
	// asking is set while a newer one is on its way.
	asking bool
}

// recall returns the last answer to a question, and asks again if that was begun
// before since. With wait it returns the new answer.
func recall[T any](ctx context.Context, all *answers, q question, since time.Time, wait bool, ask func(context.Context) (T, error)) reading[T] {
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.find(q)
	if a.done == nil && a.tried.Before(since) {
		if all.asking[q.cluster] >= maxAsking {
			value, _ := a.value.(T)
			return reading[T]{value, a.read, errBusy, false}
		}
		all.asking[q.cluster]++
		a.tried, a.done = time.Now(), make(chan struct{})
		go func() {
			// Others may be waiting for it when this caller has gone.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
			defer cancel()
			value, err := ask(ctx)
			all.mu.Lock()
			defer all.mu.Unlock()
			if a.err = err; err == nil {
				a.value, a.read = value, time.Now()
			}
			if all.asking[q.cluster]--; all.asking[q.cluster] == 0 {
				delete(all.asking, q.cluster)
			}
			close(a.done)
			a.done = nil
		}()
	}
	if done := a.done; wait && done != nil {
		all.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		all.mu.Lock()
	}
	value, _ := a.value.(T)
	return reading[T]{value, a.read, a.err, a.done != nil}
}

func (all *answers) find(q question) *answer {
	if all.byKey == nil {
		all.byKey, all.asking = map[question]*answer{}, map[string]int{}
	}
	for age := keepAnswers; all.byKey[q] == nil; age /= 2 {
		maps.DeleteFunc(all.byKey, func(_ question, a *answer) bool { return a.done == nil && time.Since(a.tried) >= age })
		if len(all.byKey) < maxAnswers || age == 0 {
			all.byKey[q] = &answer{}
		}
	}
	return all.byKey[q]
}

// recent returns the time before which an answer is worth asking for again.
func (c *Console) recent() time.Time {
	if since, forced := time.Now().Add(-c.Refresh), *c.forced.Load(); forced.Before(since) {
		return since
	}
	return *c.forced.Load()
}

// askHead is recall for a question to a cluster's head. A head that is known to be
// missing is not asked.
func askHead[T any](ctx context.Context, c *Console, of *cluster, what string, since time.Time, wait bool, ask func(context.Context, query.Client) (T, error)) reading[T] {
	if err := inspect.Headless(of.ClusterStatus); err != nil {
		return reading[T]{err: err}
	}
	return recall(ctx, &c.answers, question{of.Name, what}, since, wait, func(ctx context.Context) (value T, err error) {
		r, _, err := c.backend.Connect(ctx)
		if err != nil {
			return value, err
		}
		head, err := inspect.Head(ctx, r.Provider, of.ClusterStatus)
		if err != nil {
			return value, err
		}
		return ask(ctx, head)
	})
}

func (r reading[T]) freshness(c *Console) Freshness {
	if r.err != nil {
		return c.freshness(r.read, c.Hide(r.err.Error()))
	}
	f := c.freshness(r.read, "")
	f.Renewing = r.asking && !f.Pending
	return f
}
