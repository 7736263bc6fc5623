package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/wire"
)

// Check returns what a check has found so far.
func (c Client) Check(ctx context.Context, id string) (wire.CheckResult, error) {
	return once[wire.CheckResult](ctx, c, wire.QueryCheck, wire.CheckQuery{ID: id})
}

var (
	errDone   = errors.New("the check is done")
	errMissed = errors.New("the latest result was missed, and is asked for again")
)

// FollowCheck gives each a check's results as they change, until it is done. It
// tells warn why there are none for now, and outlasts a head that is silent.
func (c Client) FollowCheck(ctx context.Context, id string, each func(wire.CheckResult), warn func(string)) error {
	for {
		seen := 0
		err := c.ask(ctx, wire.QueryCheck, wire.CheckQuery{ID: id}, true, func(answer wire.Answer) error {
			if answer.Error != "" {
				warn(answer.Error)
			}
			if answer.Last == seen {
				return nil
			} else if seen = answer.Last; len(answer.Parts) == 0 {
				return errMissed
			}
			var result wire.CheckResult
			if err := json.Unmarshal(answer.Parts[len(answer.Parts)-1].Result, &result); err != nil {
				return fmt.Errorf("read the head's answer: %w", err)
			}
			if each(result); result.Done {
				return errDone
			}
			return nil
		})
		switch {
		case errors.Is(err, errDone):
			return nil
		case !errors.Is(err, ErrSilent) && !errors.Is(err, errMissed) || ctx.Err() != nil:
			return cmp.Or(ctx.Err(), err)
		}
		warn(err.Error())
	}
}
