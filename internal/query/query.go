// Package query asks a cluster's head for what its report does not hold, such
// as logs and finished jobs. Question and answer travel through the mailbox, so
// asking takes write access to it, and no route into the cluster.
package query

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// ErrSilent means that the head gave no answer in time.
var ErrSilent = errors.New("the head does not answer")

// A Client asks one cluster's head. It is safe for concurrent use.
type Client struct {
	Mailbox objects.Store
	// Interval is the time between looks for an answer, and Patience how long
	// the head may stay silent. Both have defaults.
	Interval, Patience time.Duration
}

// Log returns the last lines of a machine's log.
func (c Client) Log(ctx context.Context, q wire.LogQuery) (wire.LogLines, error) {
	return once[wire.LogLines](ctx, c, wire.QueryLog, q)
}

// Finished returns the jobs that finished last.
func (c Client) Finished(ctx context.Context, q wire.JobsQuery) (wire.FinishedJobs, error) {
	return once[wire.FinishedJobs](ctx, c, wire.QueryJobs, q)
}

// FollowLog gives each the last lines of a log and then the new ones, until the
// context ends or each fails. Once lines have come, it tells warn of any that
// were missed, and of a machine that is out of reach, and carries on.
func (c Client) FollowLog(ctx context.Context, q wire.LogQuery, each func(wire.LogLines) error, warn func(string)) error {
	var (
		seen   int
		warned string
	)
	return c.ask(ctx, wire.QueryLog, q, true, func(answer wire.Answer) error {
		if answer.Last == 0 {
			return errors.New(answer.Error)
		}
		if answer.Last < seen {
			// The head took this asker for gone, and has started afresh.
			warn("the log starts again from its last lines")
			seen = 0
		}
		if answer.Last-len(answer.Parts) > seen {
			warn("some lines were missed")
		}
		for _, part := range answer.Parts {
			if part.Number <= seen {
				continue
			}
			var lines wire.LogLines
			if err := json.Unmarshal(part.Result, &lines); err != nil {
				return fmt.Errorf("read the head's answer: %w", err)
			}
			if err := each(lines); err != nil {
				return err
			}
		}
		if answer.Error != "" && answer.Error != warned {
			warn(answer.Error)
		}
		seen, warned = answer.Last, answer.Error
		return nil
	})
}

func once[Result any](ctx context.Context, c Client, kind wire.QueryKind, params any) (result Result, err error) {
	err = c.ask(ctx, kind, params, false, func(answer wire.Answer) error {
		if len(answer.Parts) == 0 {
			return errors.New(cmp.Or(answer.Error, "the head's answer is empty"))
		}
		if err := json.Unmarshal(answer.Parts[0].Result, &result); err != nil {
			return fmt.Errorf("read the head's answer: %w", err)
		}
		return nil
	})
	return result, err
}

// ask gives take the first version of the answer or, with follow, every one.
func (c Client) ask(ctx context.Context, kind wire.QueryKind, params any, follow bool, take func(wire.Answer) error) error {
	c.Interval, c.Patience = cmp.Or(c.Interval, 500*time.Millisecond), cmp.Or(c.Patience, 2*wire.Heartbeat)
	encoded, err := json.Marshal(params)
	if err != nil {
		return err
	}
	q := wire.Query{ID: rand.Text(), Kind: kind, Params: encoded, Follow: follow}
	defer c.withdraw(ctx, q.ID)
	var version objects.Version
	for heard := time.Now(); ; {
		if time.Since(q.Renewed) > wire.QueryLife/4 {
			q.Renewed = time.Now()
			if err := c.edit(ctx, q.ID, &q); err != nil {
				return fmt.Errorf("ask the head: %w", err)
			}
		}
		if err := sleep(ctx, c.Interval); err != nil {
			return err
		}
		object, err := c.Mailbox.Get(ctx, wire.AnswerPrefix+q.ID)
		switch {
		case err != nil && !errors.Is(err, objects.ErrNotFound):
			return err
		case err == nil && object.Version != version:
			answer, err := wire.Decode[wire.Answer](object.Data, wire.Version)
			if err != nil {
				return fmt.Errorf("read the head's answer: %w", err)
			}
			if err := take(answer); err != nil || !follow {
				return err
			}
			version, heard = object.Version, time.Now()
		case time.Since(heard) > c.Patience:
			return c.silence(ctx)
		}
	}
}

func (c Client) silence(ctx context.Context) error {
	object, err := c.Mailbox.Get(ctx, wire.ReportKey)
	if errors.Is(err, objects.ErrNotFound) {
		return fmt.Errorf("%w, and has never reported", ErrSilent)
	}
	report, err := wire.Decode[wire.Report](object.Data, wire.Version)
	if err != nil {
		return ErrSilent
	}
	return fmt.Errorf("%w, and last reported at %s", ErrSilent, report.Time.UTC().Format(time.RFC3339))
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
