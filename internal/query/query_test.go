package query_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/answer"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// A rig is a head with one log, and a mailbox that holds it to its rights.
type rig struct {
	*testing.T
	objstore.Memory
	client query.Client
	lists  atomic.Int32
	stop   func()

	mu      sync.Mutex
	log     string
	away    error
	written map[string]time.Time
}

type asHead struct{ *rig }

func (h asHead) List(ctx context.Context, prefix string) ([]string, error) {
	h.lists.Add(1)
	return h.Memory.List(ctx, prefix)
}

func (h asHead) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !strings.HasPrefix(key, wire.ReportPrefix) || time.Since(h.written[key]) < time.Second {
		h.Errorf("the head may not write %s now", key)
	}
	h.written[key] = time.Now()
	return h.Memory.Put(ctx, key, data, version)
}

func (h asHead) Log(_ context.Context, q wire.LogQuery, cursor string) (wire.LogLines, string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.away != nil {
		return wire.LogLines{}, "", h.away
	}
	return answer.ReadLog(strings.NewReader(h.log), int64(len(h.log)), q.Tail, cursor)
}

func (asHead) Finished(_ context.Context, q wire.JobsQuery) (wire.FinishedJobs, error) {
	return wire.FinishedJobs{Jobs: []wire.Job{{User: q.User}}}, nil
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, written: map[string]time.Time{}}
		r.client.Mailbox = &r.Memory
		r.start()
		test(r)
		r.stop()
	})
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.Context())
	var group sync.WaitGroup
	group.Go(func() {
		answer.Run(ctx, answer.Config{Mailbox: asHead{r}, Source: asHead{r}, Interval: time.Second, Log: slog.New(slog.DiscardHandler)})
	})
	r.stop = func() {
		cancel()
		group.Wait()
	}
}

// write adds to the log, and gives the asker time to see it.
func (r *rig) write(text string, away error) {
	r.mu.Lock()
	r.log, r.away = r.log+text, away
	r.mu.Unlock()
	time.Sleep(5 * time.Second)
}

func (r *rig) put(key string, value any) {
	data, _ := json.Marshal(value)
	if _, err := r.Put(r.Context(), key, data, objects.Absent); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) answers(want int) {
	r.Helper()
	time.Sleep(5 * time.Second)
	if keys, _ := r.List(r.Context(), wire.AnswerPrefix); len(keys) != want {
		r.Errorf("the mailbox has answers %v, want %d", keys, want)
	}
}

func TestManyAskAtOnceAndLeaveNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(wire.AnswerPrefix+"ORPHAN", wire.Answer{Version: 1})
		r.put(wire.QueriesKey, "damaged")
		var group sync.WaitGroup
		for i := range 20 {
			group.Go(func() {
				user := fmt.Sprint("user", i)
				if got, err := r.client.Finished(r.Context(), wire.JobsQuery{User: user}); err != nil || got.Jobs[0].User != user {
					r.Errorf("%s got %+v, %v", user, got, err)
				}
			})
		}
		group.Wait()
		time.Sleep(time.Minute)
		r.answers(0)
		if n := r.lists.Load(); n != 1 {
			r.Errorf("the head listed %d times", n)
		}
	})
}

func TestFollowingOutlastsARestartAndAnAbsentNode(t *testing.T) {
	withRig(t, func(r *rig) {
		r.write("a\nb\nc\n", nil)
		ctx, cancel := context.WithCancel(r.Context())
		var got []string
		ended := make(chan error)
		go func() {
			ended <- r.client.FollowLog(ctx, wire.LogQuery{Tail: 2}, func(some wire.LogLines) error {
				got = append(got, some.Lines...)
				return nil
			}, func(warning string) { got = append(got, "! "+warning) })
		}()
		r.write("", nil)
		r.write("d\nha", nil)
		r.stop()
		r.write("lf\n", nil)
		r.start()
		time.Sleep(2 * wire.QueryLife)
		r.write("e\n", errors.New("away"))
		r.write("", nil)
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			r.Error(err)
		}
		if diff := cmp.Diff([]string{"b", "c", "d", "half", "! away", "e"}, got); diff != "" {
			r.Error(diff)
		}
		r.answers(0)
	})
}

func TestAKilledAskersAnswerIsDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(wire.QueriesKey, wire.Queries{Version: 1, Open: []wire.Query{
			{ID: "A", Kind: "metric", Follow: true}, {ID: "../report.json", Kind: wire.QueryJobs},
		}})
		r.answers(1)
		if object, _ := r.Get(r.Context(), wire.AnswerPrefix+"A"); !strings.Contains(string(object.Data), "does not know") {
			r.Errorf("an unknown kind got %s", object.Data)
		}
		time.Sleep(wire.QueryLife)
		r.answers(0)
	})
}

func TestFailuresAreErrorsNotEmptyAnswers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.write("", errors.New("no such node"))
		if _, err := r.client.Log(r.Context(), wire.LogQuery{}); err == nil || err.Error() != "no such node" {
			r.Errorf("got %v", err)
		}
		r.stop()
		r.put(wire.ReportKey, wire.Report{Version: 1, Time: time.Date(1999, 1, 2, 3, 4, 5, 0, time.UTC)})
		if _, err := r.client.Finished(r.Context(), wire.JobsQuery{}); !errors.Is(err, query.ErrSilent) || !strings.Contains(err.Error(), "1999-01-02T03:04:05Z") {
			r.Errorf("got %v", err)
		}
	})
	withRig(t, func(r *rig) {
		r.put(wire.QueriesKey, wire.Queries{Version: wire.Version + 1})
		if _, err := r.client.Log(r.Context(), wire.LogQuery{}); !errors.Is(err, wire.ErrNewer) {
			r.Errorf("got %v", err)
		}
	})
}
