// Package answer is the head's side of queries: it reads the open ones from the
// mailbox, writes an answer to each, and deletes it when the asker has gone.
package answer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// A Source knows the answers. It is safe for concurrent use.
type Source interface {
	// Log returns the last lines of a log or, given a cursor from an earlier
	// call, those that have come since. ReadLog does this for any text.
	Log(ctx context.Context, q wire.LogQuery, cursor string) (lines wire.LogLines, next string, err error)
	Finished(ctx context.Context, q wire.JobsQuery) (wire.FinishedJobs, error)
}

// Metrics knows what the machines have measured. It is safe for concurrent use,
// and is given only queries that have passed their Check.
type Metrics interface {
	Series(ctx context.Context, q wire.SeriesQuery) (wire.Chart, error)
	Usage(ctx context.Context, q wire.UsageQuery) (wire.Usage, error)
}

// Config describes a head to Run.
type Config struct {
	Mailbox objects.Store
	Source  Source
	// Metrics is nil on a head that has none.
	Metrics Metrics
	// Checks is nil on a head that runs none.
	Checks Checks
	// Interval is the time between reads of the queries, and the least between
	// writes of one answer.
	Interval time.Duration
	Log      *slog.Logger
}

// A peeker is a mailbox that can look for a key without the listing by which
// Get tells a missing key from a missing bucket.
type peeker interface {
	Peek(ctx context.Context, key string) (objects.Object, error)
}

const callLimit = 15 * time.Second

var validID = regexp.MustCompile(`^[A-Z0-9]{1,64}$`)

type server struct {
	Config
	open  map[string]*served
	group sync.WaitGroup
	// swept is set once the answers that an earlier head left are gone.
	swept bool
}

type served struct {
	// renewed is the asker's mark, and heard is when it last changed.
	renewed, heard time.Time
	stop           context.CancelFunc
	done           chan struct{}
}

// Run answers queries until the context ends.
func Run(ctx context.Context, config Config) {
	s := &server{Config: config, open: map[string]*served{}}
	defer s.group.Wait()
	var failed routine.Complaint
	for ; ctx.Err() == nil; routine.Sleep(ctx, s.Interval) {
		failed.Note(ctx, s.Log, "answer queries", s.pass(ctx))
	}
}

func (s *server) pass(ctx context.Context) error {
	queries, err := s.read(ctx)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, q := range queries {
		one := s.open[q.ID]
		if one == nil {
			one = &served{}
			s.open[q.ID] = one
		}
		if one.heard.IsZero() || !one.renewed.Equal(q.Renewed) {
			one.renewed, one.heard = q.Renewed, time.Now()
			if one.stop == nil {
				s.start(ctx, one, q)
			}
		}
		wanted[q.ID] = true
	}
	for id, one := range s.open {
		if one.stop != nil && (!wanted[id] || time.Since(one.heard) > wire.QueryLife) {
			one.stop()
			<-one.done
			if removeErr := s.remove(ctx, wire.AnswerPrefix+id); removeErr != nil {
				err = errors.Join(err, removeErr)
				continue
			}
			one.stop = nil
		}
		// One that has lapsed is remembered while it is listed, or it would start again.
		if !wanted[id] {
			delete(s.open, id)
		}
	}
	// Sweeping waits for a query, so that a head nobody asks never lists.
	if !s.swept && len(queries) > 0 {
		err = errors.Join(err, s.sweep(ctx))
	}
	return err
}

func (s *server) start(ctx context.Context, one *served, q wire.Query) {
	ctx, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	one.stop, one.done = stop, done
	s.group.Go(func() {
		defer close(done)
		s.serve(ctx, q)
	})
}

func (s *server) read(ctx context.Context) (queries []wire.Query, err error) {
	object, err := s.peek(ctx, wire.QueriesKey)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all, err := wire.Decode[wire.Queries](object.Data, wire.Version)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", wire.QueriesKey, err)
	}
	for _, q := range all.Open {
		if validID.MatchString(q.ID) && len(queries) < wire.MaxQueries {
			queries = append(queries, q)
		}
	}
	return queries, nil
}

func (s *server) sweep(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	keys, err := s.Mailbox.List(listing, wire.AnswerPrefix)
	for _, key := range keys {
		if s.open[key[len(wire.AnswerPrefix):]] == nil {
			err = errors.Join(err, s.remove(ctx, key))
		}
	}
	s.swept = err == nil
	return err
}

func (s *server) peek(ctx context.Context, key string) (objects.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if cheap, ok := s.Mailbox.(peeker); ok {
		return cheap.Peek(ctx, key)
	}
	return s.Mailbox.Get(ctx, key)
}

func (s *server) remove(ctx context.Context, key string) error {
	object, err := s.peek(ctx, key)
	if errors.Is(err, objects.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return s.Mailbox.Delete(ctx, key, object.Version)
}
