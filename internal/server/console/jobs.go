package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// finishedJobs is how many of the last to finish are listed and counted.
const finishedJobs = 1000

type workload struct {
	plan.JobStatus
	Status       string    `json:"status" enum:"running,pending,completed,failed,cancelled,unknown" doc:"What its state comes to. It is unknown too while the head is silent."`
	Email        string    `json:"email,omitempty" doc:"That of its user, as the config has it."`
	Updated      time.Time `json:"updated,omitzero" doc:"When it was submitted, started or ended, whichever came last."`
	QueueSeconds *int64    `json:"queueSeconds,omitempty"`
	RunSeconds   *int64    `json:"runSeconds,omitempty"`
	Deletable    bool      `json:"deletable" doc:"It has not finished, and the caller may end it."`
}

type jobsQuery struct {
	InCluster
	Paging
	Waiting
	Status string `query:"status" enum:"all,running,pending,completed,failed,cancelled,unknown" default:"all"`
	Search string `query:"q" maxLength:"200" doc:"Words that must all be in a job's ID, name, user, partition, state or nodes."`
}

type jobsPage struct {
	Freshness Freshness      `json:"freshness"`
	Silence   string         `json:"silence,omitempty" doc:"Why the queue is unknown."`
	Finished  Freshness      `json:"finished" doc:"That of the finished jobs, which are asked of the head."`
	More      bool           `json:"more" doc:"Older finished jobs are neither listed nor counted."`
	Counts    map[string]int `json:"counts" doc:"By status, whatever the other parameters keep."`
	Total     int            `json:"total"`
	Jobs      []workload     `json:"jobs" doc:"They leave out their nodes past the first few, and their devices."`
}

type jobQuery struct {
	InCluster
	Job string `path:"job" doc:"Its ID, with the slash of NAMESPACE/POD as %2F."`
}

type jobPage struct {
	Freshness Freshness `json:"freshness"`
	Job       workload  `json:"job"`
	Faults    []string  `json:"faults" doc:"Those of the nodes that it runs on."`
}

func status(state string) string {
	switch state {
	case "running", "completing", "configuring", "suspended", "stopped", "signaling", "stage_out", "resizing", "terminating":
		return "running"
	case "pending", "requeued", "requeue_hold":
		return "pending"
	case "completed", "succeeded":
		return "completed"
	case "failed", "timeout", "node_fail", "out_of_memory", "boot_fail", "deadline", "preempted":
		return "failed"
	case "cancelled":
		return "cancelled"
	}
	return "unknown"
}

func (s subject) job(j plan.JobStatus, v visitor) workload {
	timed := inspect.Time(j, time.Now())
	shown := workload{JobStatus: j, Status: status(j.State), Updated: j.Submitted, QueueSeconds: timed.QueueSeconds, RunSeconds: timed.RunSeconds}
	switch {
	case j.ExitCode != nil:
		shown.Updated = j.End
	case len(j.Nodes) > 0:
		shown.Updated = j.Started
	}
	if j.State == "unknown" {
		shown.RunSeconds = nil
	}
	if s.Spec != nil && s.Spec.Kubernetes == nil {
		shown.Email = s.Spec.Users[j.User].Email
	}
	shown.Deletable = j.ExitCode == nil && (v.lacks(operator) == "" || v.owns(s.Spec, j.User))
	return shown
}

// jobs joins the queue with what the head last said of finished jobs.
func (c *Console) jobs(ctx context.Context, s subject, since time.Time, wait bool) (inspect.JobList, Freshness) {
	list := inspect.JobList{Jobs: listed(s.Queue)}
	for _, j := range s.unheard {
		j.State = "unknown"
		list.Jobs = append(list.Jobs, j)
	}
	if s.Phase == plan.PhaseUnknown {
		return list, c.freshness(time.Time{}, s.silence)
	} else if len(s.Nodes) == 0 {
		return list, c.freshnessOf(s)
	}
	past := askHead(ctx, c, s.cluster, "finished", since, wait, func(ctx context.Context, head query.Client) (wire.FinishedJobs, error) {
		return head.Finished(ctx, wire.JobsQuery{Limit: finishedJobs})
	})
	list.AddFinished(past.value)
	return list, past.freshness(c)
}

func (c *Console) routeJobs(api huma.API) {
	read(api, "jobs", "/clusters/{cluster}/jobs", "A cluster's jobs: running, then waiting, then finished", func(ctx context.Context, q *jobsQuery) (jobsPage, error) {
		s, err := c.find(q.Cluster)
		if err != nil {
			return jobsPage{}, err
		}
		list, finished := c.jobs(ctx, s, c.recent(), q.Wait)
		p := jobsPage{Freshness: c.freshnessOf(s), Silence: s.silence, Finished: finished, More: list.More, Jobs: []workload{},
			Counts: map[string]int{"running": 0, "pending": 0, "completed": 0, "failed": 0, "cancelled": 0, "unknown": 0}}
		var kept []*plan.JobStatus
		for i, search := 0, words(q.Search); i < len(list.Jobs); i++ {
			j := &list.Jobs[i]
			p.Counts[status(j.State)]++
			if (q.Status == "all" || q.Status == status(j.State)) && (len(search) == 0 || matches(search, append([]string{j.ID, j.Name, j.User, j.Partition, j.State}, j.Nodes...)...)) {
				kept = append(kept, j)
			}
		}
		order := map[string]int{"running": -2, "pending": -1}
		slices.SortStableFunc(kept, func(a, b *plan.JobStatus) int { return cmp.Compare(order[status(a.State)], order[status(b.State)]) })
		p.Total = len(kept)
		for _, j := range page(kept, q.Paging) {
			const nodesListed = 4
			shown := s.job(*j, visitorOf(ctx))
			shown.Nodes, shown.Devices = j.Nodes[:min(len(j.Nodes), nodesListed)], nil
			p.Jobs = append(p.Jobs, shown)
		}
		return p, nil
	})
	read(api, "job", "/clusters/{cluster}/jobs/{job}", "One job", func(ctx context.Context, q *jobQuery) (jobPage, error) {
		s, err := c.find(q.Cluster)
		if err != nil {
			return jobPage{}, err
		}
		found, err := c.findJob(ctx, s, q.Job)
		if err != nil {
			return jobPage{}, err
		}
		p := jobPage{c.freshnessOf(s), s.job(found, visitorOf(ctx)), []string{}}
		for _, n := range s.Nodes {
			if h := n.Health; h != nil && (h.State == plan.Faulty || h.State == plan.Dead) && slices.Contains(n.Jobs, found.ID) {
				p.Faults = append(p.Faults, n.Name+": "+h.Reason)
			}
		}
		return p, nil
	})
}

func (c *Console) findJob(ctx context.Context, s subject, id string) (plan.JobStatus, error) {
	if i := slices.IndexFunc(s.Queue, func(j plan.JobStatus) bool { return j.ID == id }); i >= 0 {
		return s.Queue[i], nil
	}
	list, finished := c.jobs(ctx, s, c.recent(), false)
	found, err := list.Pick(s.Name, id)
	// It may have left the queue since the head was last asked, even while being asked.
	for try := 0; err != nil && try < 2 && s.silence == ""; try++ {
		list, finished = c.jobs(ctx, s, s.seen, true)
		found, err = list.Pick(s.Name, id)
	}
	switch why := cmp.Or(s.silence, finished.Error); {
	case err == nil:
		return found, nil
	case why != "":
		return found, huma.Error503ServiceUnavailable("whether there is such a job is unknown: " + why)
	}
	return found, huma.Error404NotFound(err.Error())
}
