package planner

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// An obstacle is a reason for waiting, or zero.
type obstacle struct {
	code plan.Wait
	text string
}

func because(code plan.Wait, format string, args ...any) obstacle {
	return obstacle{code, fmt.Sprintf(format, args...)}
}

func (o obstacle) delay(c *plan.Change) { c.WaitingFor, c.Waiting = o.code, o.text }

func wait(c *plan.Change, code plan.Wait, format string, args ...any) {
	c.WaitingFor, c.Waiting = code, fmt.Sprintf(format, args...)
}

// jobList names jobs with their owners and their latest end.
func jobList(jobs []*wire.Job) string {
	var names []string
	var last time.Time
	var blocker string
	for _, job := range jobs {
		names = append(names, fmt.Sprintf("%s (%s)", job.ID, job.User))
		if blocker == "" && job.Blocker != "" {
			blocker = "; " + job.ID + " stays, since " + job.Blocker
		}
		if end := latestEnd(job); end.After(last) {
			last = end
		}
	}
	text := "job "
	if len(jobs) > 1 {
		text = "jobs "
	}
	text += abridge.List(names, 5)
	if last.Equal(latestEnd(&wire.Job{})) {
		return text + ", with no time limit" + blocker
	}
	return text + ", until " + stamp(last) + " at the latest" + blocker
}
