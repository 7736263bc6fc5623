package answer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// An answer keeps its parts for this long, and up to this size. An asker that
// falls further behind learns so from their numbers.
const (
	keepFor   = 30 * time.Second
	keepBytes = 2 << 20
)

// serve answers one query, once or for as long as it is followed.
func (s *server) serve(ctx context.Context, q wire.Query) {
	var (
		key     = wire.AnswerPrefix + q.ID
		answer  wire.Answer
		version objects.Version
		// known is unset until the mailbox's answer has been read, which an
		// earlier head, or a write whose reply was lost, may have left.
		known bool
	)
	for ; ctx.Err() == nil; routine.Sleep(ctx, s.Interval) {
		if !known {
			object, err := s.peek(ctx, key)
			if err != nil && !errors.Is(err, objects.ErrNotFound) {
				continue
			}
			answer, _ = wire.Decode[wire.Answer](object.Data, wire.Version) // Without one, it starts afresh.
			version, known = object.Version, true
		}
		if answer.Version != 0 && !q.Follow {
			return
		}
		next := s.extend(ctx, q, answer)
		if next.Last == answer.Last && next.Error == answer.Error && next.Time.Sub(answer.Time) < wire.Heartbeat/2 {
			continue
		}
		var err error
		if version, err = s.put(ctx, key, next, version); err != nil && ctx.Err() == nil {
			s.Log.Warn("write an answer", "error", err)
		}
		answer, known = next, err == nil
	}
}

func (s *server) put(ctx context.Context, key string, answer wire.Answer, version objects.Version) (objects.Version, error) {
	data, err := json.Marshal(answer)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return version, err
	}
	// A write that was cut off could land after the answer had been deleted.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callLimit)
	defer cancel()
	return s.Mailbox.Put(ctx, key, data, version)
}

// extend returns the answer with whatever is new.
func (s *server) extend(ctx context.Context, q wire.Query, answer wire.Answer) wire.Answer {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	result, cursor, err := s.ask(ctx, q, answer.Cursor)
	var encoded []byte
	if err == nil && result != nil {
		encoded, err = json.Marshal(result)
	}
	answer.Version, answer.Time, answer.Error = wire.Version, time.Now().UTC(), ""
	if err != nil {
		answer.Error = err.Error()
	} else if result != nil {
		answer.Last, answer.Cursor = answer.Last+1, cursor
		answer.Parts = append(answer.Parts, wire.Part{Number: answer.Last, Time: answer.Time, Result: encoded})
	}
	size := 0
	for i := len(answer.Parts) - 1; i >= 0; i-- {
		part := answer.Parts[i]
		if answer.Time.Sub(part.Time) > keepFor || size > keepBytes {
			answer.Parts = answer.Parts[i+1:]
			break
		}
		size += len(part.Result)
	}
	return answer
}

// ask returns a nil result when there is nothing after the cursor.
func (s *server) ask(ctx context.Context, q wire.Query, cursor string) (result any, next string, err error) {
	switch q.Kind {
	case wire.QueryLog:
		var params wire.LogQuery
		if err := json.Unmarshal(q.Params, &params); err != nil {
			return nil, "", fmt.Errorf("read the query: %w", err)
		}
		lines, next, err := s.Source.Log(ctx, params, cursor)
		if cursor != "" && len(lines.Lines) == 0 {
			return nil, "", err
		}
		return lines, next, err
	case wire.QueryJobs:
		var params wire.JobsQuery
		if err := json.Unmarshal(q.Params, &params); err != nil {
			return nil, "", fmt.Errorf("read the query: %w", err)
		}
		params.Limit = min(max(params.Limit, 1), wire.MaxJobs)
		jobs, err := s.Source.Finished(ctx, params)
		return jobs, "", err
	case wire.QuerySeries:
		return measure(ctx, s.Metrics, q, Metrics.Series)
	case wire.QueryUsage:
		return measure(ctx, s.Metrics, q, Metrics.Usage)
	case wire.QueryCheck:
		return s.check(q, cursor)
	}
	return nil, "", fmt.Errorf("the head's agent does not know %q queries; muster apply upgrades it", q.Kind)
}

func measure[Q interface{ Check() error }, R any](ctx context.Context, metrics Metrics, q wire.Query, ask func(Metrics, context.Context, Q) (R, error)) (result any, next string, err error) {
	var params Q
	if err := json.Unmarshal(q.Params, &params); err != nil {
		return nil, "", fmt.Errorf("read the query: %w", err)
	}
	if err := params.Check(); err != nil {
		return nil, "", err
	}
	if metrics == nil {
		return nil, "", errors.New("this head runs no Prometheus, so it has no metrics")
	}
	result, err = ask(metrics, ctx, params)
	return result, "", err
}
