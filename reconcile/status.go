package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// Status returns what each selected cluster is doing. It writes nothing.
func (r *Reconciler) Status(ctx context.Context, target Target) (plan.Status, error) {
	survey, err := r.Survey(ctx, target)
	return survey.Status, err
}

// A Survey is a status, with what else the pass behind it saw.
type Survey struct {
	plan.Status
	// Reservations holds those that the clusters name.
	Reservations []plan.Reservation `json:"reservations,omitempty"`
	// Commitments holds those that are still billed.
	Commitments []plan.Purchase `json:"-"`
	// Looped holds the clusters that a loop owns, and is not held off.
	Looped map[string]bool `json:"-"`
	// Plan has its clusters in the same order as the status.
	Plan plan.Plan `json:"-"`
}

// Survey is Status, in full.
func (r *Reconciler) Survey(ctx context.Context, target Target) (Survey, error) {
	p, err := r.newRun(target, time.Time{}).pass(ctx)
	if err != nil {
		return new(pass).survey(), err
	}
	return p.survey(), nil
}

func (p *pass) survey() Survey {
	status := Survey{Status: plan.Status{Version: plan.Version, Clusters: []plan.ClusterStatus{}}, Looped: map[string]bool{}, Plan: p.plan}
	status.Findings, status.Reservations = p.plan.Findings, p.plan.Reservations
	status.Commitments = p.plan.Facts.Billed()
	for i, v := range p.shown {
		now := time.Now()
		c := v.status(now)
		status.Looped[v.name] = v.custody.Owned(now) && !v.custody.Paused(now) && !v.custody.Suspended
		c.Volumes = append(c.Volumes, p.volumes(v)...)
		c.Changes, c.Findings, c.Error = len(p.plan.Clusters[i].Changes), p.plan.Clusters[i].Findings, p.plan.Clusters[i].Error
		status.Clusters = append(status.Clusters, c)
	}
	return status
}

func (v *view) status(now time.Time) plan.ClusterStatus {
	s := plan.ClusterStatus{
		Name: v.name, Phase: plan.PhaseUnknown,
		Pools: []plan.PoolStatus{}, Nodes: []plan.NodeStatus{}, Partitions: []string{}, Problems: []string{}, Volumes: []plan.VolumeStatus{},
	}
	if v.record != nil && len(v.actual) > 0 {
		s.Creator, s.Created = v.record.Creator, v.record.Created
		if v.record.Applied != nil {
			s.Commit, s.Edited = v.record.Applied.Commit, v.record.Applied.Edited
		}
	}
	s.Loop = v.custodyNote(now)
	spec := v.spec()
	if v.unknown != nil || spec == nil {
		return s
	}
	machines := slices.DeleteFunc(slices.Clone(v.actual), func(r plan.Resource) bool { return r.Kind != plan.Machine })
	var report wire.Report
	if silence := planner.Silence(v.report, v.head(), now); silence == "" {
		report = *v.report
	} else if len(machines) > 0 && !v.ledger.Ended() {
		s.Problems = append(s.Problems, silence+", so the state of nodes and jobs is unknown")
	}
	addScheduler(&s, report)
	s.Nodes = nodeStatus(machines, report, v.report)
	v.addDetail(&s, machines, report)
	for _, key := range slices.Sorted(maps.Keys(v.attempts)) {
		failure := v.attempts[key].Error
		if failure != "" && !slices.ContainsFunc(s.Problems, func(said string) bool { return strings.HasSuffix(said, failure) }) {
			s.Problems = append(s.Problems, key+": "+failure)
		}
	}

	if i := slices.IndexFunc(v.work.Changes, func(c plan.Change) bool { return c.WaitingFor == plan.WaitStalled }); i >= 0 {
		s.Problems = append(s.Problems, v.work.Changes[i].Waiting)
	}

	for _, finding := range v.work.Findings {
		if finding.Rule == "repair-breaker" || finding.Rule == "node-quarantined" {
			s.Problems = append(s.Problems, finding.Message)
		}
	}

	// The phase is judged by what was accepted; an edit not yet applied degrades nothing.
	if v.record != nil && len(machines) > 0 {
		spec = &v.record.Accepted.Spec
	}
	s.Spec = spec
	whole := report.Unknown == "" && s.Node(spec.HeadName()).Ready && (spec.LoginName() == "" || s.Node(spec.LoginName()).Ready)
	// A pool that has left the config is shown while it has machines.
	pools := slices.Collect(maps.Keys(spec.Pools))
	for _, node := range s.Nodes {
		if node.Pool != "" && !slices.Contains(pools, node.Pool) {
			pools = append(pools, node.Pool)
		}
	}
	for _, name := range slices.Sorted(slices.Values(pools)) {
		pool := poolStatus(name, s.Nodes)
		pool.MachineType, pool.Size = cmp.Or(pool.MachineType, spec.Pools[name].MachineType), spec.Pools[name].Least()
		// A machine that is being replaced on purpose degrades nothing, until that stalls.
		planned := 0
		for machine := range v.ledger.Outages {
			if v.poolOf(machine) == name && !s.Node(machine).Ready && v.ledger.Repairs[machine].Remedy == "" && !v.waitsFor(plan.WaitStalled, plan.WaitRetry, plan.WaitRejected) {
				planned++
			}
		}
		whole = whole && pool.Ready+planned >= pool.Size
		_, described := spec.Pools[name]
		pool.Phase, pool.Waiting = v.poolPhase(pool, described, report)
		s.Pools = append(s.Pools, pool)
	}
	switch opened := slices.ContainsFunc(s.Pools, func(p plan.PoolStatus) bool { return p.Ready > 0 }); {
	case len(v.actual) == 0:
		s.Phase = plan.PhaseAbsent
	case v.ledger.Phase != "":
		if s.Phase = v.ledger.Phase; s.Phase == plan.PhaseFailed {
			s.Cause = v.ledger.Cause
		}
	case whole:
		s.Phase = plan.PhaseRunning
	case opened || v.ledger.Worked || v.record != nil && v.record.Applied != nil:
		s.Phase = plan.PhaseDegraded
	default:
		s.Phase = plan.PhaseCreating
	}
	return s
}

func addScheduler(s *plan.ClusterStatus, report wire.Report) {
	s.Scheduler, s.Reported = report.Scheduler, report.Time
	if report.Problem != nil {
		s.Problems = append(s.Problems, report.Problem.Message)
	}
	if report.MetricsProblem != "" {
		s.Problems = append(s.Problems, "some metrics are missing, which holds nothing else up: "+report.MetricsProblem)
	}
	if report.Unknown != "" {
		s.Problems = append(s.Problems, "the state of nodes and jobs is unknown: "+report.Unknown)
	}
	if report.Time.IsZero() || report.Unknown != "" {
		return
	}
	s.Jobs = &plan.JobCounts{}
	for _, job := range report.Jobs {
		if job.State == "pending" {
			s.Jobs.Pending++
		} else {
			s.Jobs.Running++
		}
	}
	for _, partition := range report.Partitions {
		s.Partitions = append(s.Partitions, partition.Name)
	}
}

// nodeStatus joins the machines with the current report. Host keys come from
// the last report however old, since a person needs SSH most when the head is
// silent.
func nodeStatus(machines []plan.Resource, current wire.Report, last *wire.Report) []plan.NodeStatus {
	byID, hostKeys := map[string]wire.Node{}, map[string]string{}
	for _, node := range current.Nodes {
		byID[node.InstanceID] = node
	}
	if last != nil {
		for _, node := range last.Nodes {
			hostKeys[node.InstanceID] = node.HostKey
		}
	}
	nodes := make([]plan.NodeStatus, len(machines))
	for i, machine := range machines {
		node := byID[machine.ID]
		if machine.Stopped {
			node.Ready, node.Problem = false, "the machine is stopped"
		}
		nodes[i] = plan.NodeStatus{
			Name: machine.Name, Pool: machine.Pool, MachineType: machine.MachineType(), Hostname: node.Hostname, Adopted: machine.Adopted,
			InstanceID: machine.ID, Address: machine.Address, HostKey: hostKeys[machine.ID],
			Ready: node.Ready && machine.Busy == "", State: node.State, Drain: node.Drain, Reason: node.Reason,
			Problem: cmp.Or(machine.Busy, node.Problem), GPUs: node.GPUs, GPUsUsed: node.GPUsUsed,
			Image: cmp.Or(machine.Aliases["image"], machine.Fields["image"]), ExternalAddress: machine.External, Features: node.Features,
			Topology: machine.Topology, Expires: machine.Expires, Maintenance: machine.Maintenance, Queued: machine.Queued,
		}
		if machine.Pool != "" {
			nodes[i].Health = health(node, current)
		}
	}
	slices.SortFunc(nodes, func(a, b plan.NodeStatus) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return nodes
}
