package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	// RequestLife is how long a request waits to be begun. Days later, it would
	// hit jobs that its author never saw.
	RequestLife = time.Hour
	// A restart is sent once more after restartEcho, in case its sender was killed,
	// and is given up on after restartPatience.
	restartEcho     = 2 * time.Minute
	restartPatience = 30 * time.Minute
)

// planRequests carries out people's requests. A replacement is only handed to
// the machine's group, whose budget paces it.
func (p *planner) planRequests() {
	maps.DeleteFunc(p.ledger.Requests, func(id string, _ Progress) bool {
		return !slices.ContainsFunc(p.Requests, func(r store.Request) bool { return r.ID == id })
	})
	for i := range p.Requests {
		request := &p.Requests[i]
		progress, begun := p.ledger.Requests[request.ID]
		if progress.Done || p.Orders == nil || !begun && p.Now.Sub(request.Time) > RequestLife {
			continue
		}
		if !begun {
			progress.Began = p.Now
		}
		p.ledger.Requests[request.ID] = progress
		switch {
		case p.ledger.Ended() || p.ending && request.Verb == plan.VerbReplace:
			p.conclude(request.ID, "the cluster is shutting down")
		case request.Verb == plan.VerbRestart:
			p.planRestart(request, begun)
		case request.Verb == plan.VerbResume:
			clear(p.ledger.Tripped)
			p.ledger.Resumed = p.Now
			p.conclude(request.ID, "")
		case request.Verb == plan.VerbReplace:
			p.planReplace(request, p.Requests[i+1:])
		default:
			p.planTask(request)
		}
	}
}

func (p *planner) conclude(id, failure string) {
	p.ledger.Requests[id] = Progress{Began: p.ledger.Requests[id].Began, Done: true, Error: failure}
}

// abandon ends the request to replace a machine, if there is one, as a failure.
func (p *planner) abandon(m *machine, failure string) {
	if m.request != nil {
		p.conclude(m.request.ID, failure)
		m.request = nil
	}
}

// irreplaceable fails the request to replace a machine if its successor cannot be made.
func (p *planner) irreplaceable(m *machine, successor *plan.Resource) bool {
	if successor.Absent {
		p.abandon(m, m.name+" is not given up, since "+successor.Aliases["absent"])
	} else if lack := p.lacking(successor); lack.code != "" {
		p.abandon(m, m.name+" is not given up, since its successor "+lack.text)
	}
	return m.request == nil
}

// asked reports whether a person has asked for this very machine to be replaced.
func (p *planner) asked(m *machine) bool {
	return m.request != nil && m.actual != nil && m.actual.ID == p.requested[m.name]
}

var taskVerbs = map[plan.Verb]wire.TaskVerb{
	plan.VerbCordon: wire.TaskCordon, plan.VerbDrain: wire.TaskDrain, plan.VerbUncordon: wire.TaskUncordon, plan.VerbCancel: wire.TaskCancel,
	plan.VerbDismiss: wire.TaskDismiss, plan.VerbRotate: wire.TaskRotate,
	plan.VerbCheck: wire.TaskCheck, plan.VerbEndCheck: wire.TaskEndCheck,
}

// planTask hands a request to the head, until the report has its outcome.
func (p *planner) planTask(request *store.Request) {
	task := wire.Task{ID: request.ID, Verb: taskVerbs[request.Verb], Nodes: request.Nodes, Jobs: request.Jobs, Check: wire.CheckOrder(request.Check)}
	task.Force = request.Force && task.Verb == wire.TaskRotate
	if task.Verb == "" {
		p.conclude(request.ID, fmt.Sprintf("this muster does not know how to %q; upgrade it", request.Verb))
		return
	}
	if p.silence == "" {
		if i := slices.IndexFunc(p.Report.Tasks, func(result wire.TaskResult) bool { return result.ID == task.ID }); i >= 0 {
			p.conclude(request.ID, p.Report.Tasks[i].Error)
			return
		}
	}
	if task.Verb == wire.TaskCordon || task.Verb == wire.TaskDrain {
		task.Reason = cmp.Or(request.Reason, string(request.Verb)+"ed") + " (" + request.Actor + ")"
		if request.Force {
			task.Verb = wire.TaskEvict
		}
	}
	p.tasks = append(p.tasks, task)
	c := plan.Change{Action: plan.Create, Kind: plan.Task, Name: Summary(request.Request), Cause: plan.Requested}
	if task.Verb == wire.TaskEvict || task.Verb == wire.TaskCancel {
		c.Disruption = plan.Restart
	}
	if slices.ContainsFunc(p.orders.Tasks, func(ordered wire.Task) bool { return ordered.ID == task.ID }) {
		wait(&c, plan.WaitHead, "%s", cmp.Or(p.unknown, "the head has not yet carried it out"))
	}
	p.add(c)
}

// Summary says in a few words what a request asks for.
func Summary(request plan.Request) string {
	text := strings.TrimSpace(string(request.Verb) + " " + abridge.Some(slices.Concat(request.Nodes, request.Jobs)))
	if request.Force {
		text += ", by force"
	}
	return text
}

// planReplace is done when each machine has a successor that is ready. A later
// uncordon withdraws it from a machine that is not yet doomed.
func (p *planner) planReplace(request *store.Request, later []store.Request) {
	open, withdrawn := false, ""
	for _, name := range request.Nodes {
		m := p.machines[name]
		_, out := p.ledger.Outages[name]
		original := m != nil && m.actual != nil && m.actual.ID == request.Instances[name]
		switch {
		case m == nil || m.desired == nil || !original && !out:
		case original && !m.doomed() && slices.ContainsFunc(later, func(r store.Request) bool { return r.Verb == plan.VerbUncordon && slices.Contains(r.Nodes, name) }):
			withdrawn = "it was withdrawn by an uncordon of " + name
		default:
			open, m.request, p.requested[name] = true, &request.Request, request.Instances[name]
		}
	}
	if !open {
		p.conclude(request.ID, withdrawn)
	}
}

// planRestart resets the machines at once, and is done when each is ready after
// another boot.
func (p *planner) planRestart(request *store.Request, begun bool) {
	progress := p.ledger.Requests[request.ID]
	if !begun {
		progress.Boots = map[string]string{}
		if p.Report != nil {
			for _, node := range p.Report.Nodes {
				if request.Instances[node.Name] != "" {
					progress.Boots[node.Name] = node.Boot
				}
			}
		}
	}
	waited := p.Now.Sub(progress.Began)
	echo := !progress.Repeated && waited >= restartEcho && waited < restartPatience
	progress.Repeated = progress.Repeated || echo
	p.ledger.Requests[request.ID] = progress
	var changes []plan.Change
	for _, name := range request.Nodes {
		m := p.machines[name]
		if m == nil || m.actual == nil || m.actual.ID != request.Instances[name] || m.actual.Stopped || m.doomed() {
			continue
		}
		rebooted := begun && m.node.Boot != "" && m.node.Boot != progress.Boots[name]
		if rebooted && m.ready() {
			continue
		}
		c := plan.Change{
			Action: plan.Update, Kind: plan.Machine, Name: name, Pool: m.pool, Location: m.actual.Scope, Cause: plan.Requested, Disruption: plan.Restart,
			Fields: []plan.Field{{Name: "state", From: "running", To: "restarted"}}, Desired: m.desired, Actual: m.actual, Token: request.ID,
		}
		if failure := p.Attempts[Key(c)].Error; begun && failure != "" {
			p.conclude(request.ID, fmt.Sprintf("restart %s: %s", name, failure))
			return
		}
		if begun && (!echo || rebooted) {
			wait(&c, plan.WaitNode, "%s", cmp.Or(p.unknown, m.node.Problem, "it is restarting"))
		}
		changes = append(changes, c)
	}
	switch {
	case len(changes) == 0:
		p.conclude(request.ID, "")
	case waited >= restartPatience:
		p.conclude(request.ID, fmt.Sprintf("%d of the machines are not ready after %s, such as %s: %s", len(changes), brief(restartPatience), changes[0].Name, changes[0].Waiting))
	default:
		for _, c := range changes {
			p.add(c)
		}
	}
}
