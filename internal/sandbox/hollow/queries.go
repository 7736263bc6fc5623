package hollow

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/agent/answer"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/wire"
)

// A source answers the queries put to a hollow head.
type source struct {
	agents  *agents
	state   *clusterState
	console *console
}

// Log has text only for the head's agent and the scheduler.
func (s *source) Log(_ context.Context, q wire.LogQuery, cursor string) (wire.LogLines, string, error) {
	member, rostered := s.agents.member(q.Node)
	if !rostered {
		return wire.LogLines{}, "", fmt.Errorf("the cluster has no machine %s", q.Node)
	}
	if err := q.Check(append(member.Logs(false), wire.LogKubelet, wire.LogRuntime)); err != nil {
		return wire.LogLines{}, "", err
	}
	text := []byte("This machine is hollow: it keeps no such log.\n")
	switch {
	case q.Log == wire.LogController:
		text = s.state.log.bytes()
	case q.Log == wire.LogAgent && member.Role == wire.RoleHead:
		text = s.console.bytes()
	}
	return answer.ReadLog(bytes.NewReader(text), int64(len(text)), q.Tail, cursor)
}

func (s *source) Finished(_ context.Context, q wire.JobsQuery) (wire.FinishedJobs, error) {
	jobs := slices.DeleteFunc(s.state.Jobs(), func(job simulated.Job) bool { return !job.Ended() || q.User != "" && job.User != q.User })
	slices.Reverse(jobs)
	slices.SortStableFunc(jobs, func(a, b simulated.Job) int { return b.End.Compare(a.End) })
	limit := min(max(q.Limit, 0), wire.MaxJobs, len(jobs))
	finished := wire.FinishedJobs{Jobs: []wire.Job{}, More: limit < len(jobs)}
	for _, job := range jobs[:limit] {
		finished.Jobs = append(finished.Jobs, job.Job)
	}
	return finished, nil
}

func (a *agents) member(name string) (wire.Member, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.orders != nil {
		if i := slices.IndexFunc(a.orders.Roster, func(m wire.Member) bool { return m.Name == name }); i >= 0 {
			return a.orders.Roster[i], true
		}
	}
	return wire.Member{}, false
}
