package planner

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// The latencies of a replay. Orders reach the scheduler, and a report reaches
// the mailbox, a tick later. Passes are as far apart as apply ever leaves them.
// The cloud's are means.
const (
	replayTick = 5 * time.Second
	replayPass = 15 * time.Second
	// replayLull is the longest between passes, and between submissions.
	replayLull   = 10 * time.Minute
	replayDelete = 2 * time.Minute
	replayCreate = 2 * time.Minute
	replayBoot   = 4 * time.Minute
	// replayOne is the time that the cloud and a boot take to replace a machine.
	replayOne = replayDelete + replayCreate + replayBoot
)

// A replay is one pool, its cloud and its users, in virtual time.
type replay struct {
	tb testing.TB
	Input
	size   int
	scarce bool
	// random draws the trace, and jitter the latencies.
	random, jitter *rand.Rand
	queue          *simulated.Scheduler
	lengths        map[string]time.Duration
	machines       map[string]*replayMachine
	// images maps each instance ID that there has ever been to its image.
	images map[string]string
	// stirred is set when something has happened that a pass could act on.
	stirred bool

	// closed holds when each node that takes no jobs stopped taking them, and
	// empty when each of those that has none lost its last.
	closed, empty map[string]time.Time
	lost          time.Duration
}

type replayMachine struct {
	plan.Resource
	// done is when the cloud finishes what it is Busy with, and up is when the
	// machine has booted.
	done, up time.Time
	deleting bool
}

// newReplay brings up a cluster through the planner, and keeps it saturated for
// as long as the longest job, so that the mix of running jobs is steady.
func newReplay(tb testing.TB, size int, scarce bool, seed uint64) *replay {
	r := &replay{
		tb: tb, size: size, scarce: scarce, random: rand.New(rand.NewPCG(seed, 0)), jitter: rand.New(rand.NewPCG(seed, 1)),
		lengths:  map[string]time.Duration{},
		machines: map[string]*replayMachine{}, images: map[string]string{}, closed: map[string]time.Time{}, empty: map[string]time.Time{},
	}
	r.Now, r.Agents = time.Unix(1e9, 0).Truncate(replayPass), map[string]string{"amd64": "abc"}
	r.Cluster = schema.Cluster{
		Name: "lab", State: schema.StateRunning,
		Partitions:   map[string]schema.Partition{"main": {Pools: []string{"gpu"}, Default: true}},
		MachineTypes: map[string]schema.MachineType{"big": {Arch: "amd64", CPUs: 208, GPUs: 8}},
	}
	r.queue = simulated.New(func() time.Time { return r.Now })
	r.describe("old")
	r.run(r.muster)
	r.Applied = r.Desired
	for end := r.Now.Add(replayLongest); r.Now.Before(end); r.Now = r.Now.Add(replayLull) {
		r.report(r.Orders)
	}
	r.report(r.Orders)
	r.lost = 0
	return r
}

// fatalf ends the replay, which has a goroutine of its own.
func (r *replay) fatalf(format string, args ...any) {
	r.tb.Errorf(format, args...)
	runtime.Goexit()
}

// describe sets the config, which has the default rollout, and its expansion.
func (r *replay) describe(image string) {
	r.Cluster.Pools = map[string]schema.Pool{"gpu": {
		MachineType: "big", Size: r.size, MaxSize: r.size, Image: image, IdleTimeout: "10m",
		Rollout: schema.Rollout{MaxUnavailable: "10%", MaxAtRisk: 1, ReadyTimeout: "30m"},
	}}
	r.Desired = []plan.Resource{
		{Ref: plan.Ref{Kind: plan.Mailbox, Name: "box"}},
		{Ref: plan.Ref{Kind: plan.Machine, Name: r.Cluster.HeadName()}, Fields: map[string]string{"machineType": "big"}},
		{Ref: plan.Ref{Kind: plan.Machine}, Pool: "gpu", Batched: true, Scarce: r.scarce, Fields: map[string]string{"machineType": "big", "image": image}},
	}
}

const (
	replayLongest = 48 * time.Hour
	// replayBacklog is how many jobs are always waiting.
	replayBacklog = 100
)

// draw returns the next job of the trace. Most are small and short, and most of
// the node-time goes to the few that are large or long.
func (r *replay) draw() simulated.Submission {
	job := simulated.Submission{Nodes: 1}
	share := r.random.Float64()
	if share < 0.2 {
		job.GPUsPerNode = 1 << r.random.IntN(3)
	}
	for _, below := range []float64{0.55, 0.70, 0.82, 0.90, 0.95, 0.98, 0.995} {
		if share >= below && job.Nodes*2 <= r.size/4 {
			job.Nodes *= 2
		}
	}
	length := time.Duration(float64(time.Hour) * math.Exp(1.5*r.random.NormFloat64()))
	job.Length = min(max(length, 2*time.Minute), replayLongest).Round(time.Second)
	job.Limit = min(time.Duration(float64(job.Length)*(1.2+2.8*r.random.Float64())), 72*time.Hour).Round(time.Minute)
	return job
}

// about varies a latency by up to a quarter, so that it ends between passes.
func (r *replay) about(mean time.Duration) time.Duration {
	return time.Duration(float64(mean) * (0.75 + r.jitter.Float64()/2)).Round(replayTick)
}

func (r *replay) create(desired plan.Resource) {
	if r.machines[desired.Name] != nil {
		r.fatalf("%s is made twice", desired.Name)
	}
	m := &replayMachine{Resource: plan.Resource{Ref: desired.Ref, Pool: desired.Pool, Fields: desired.Fields, Created: r.Now, Busy: "being created"}}
	m.ID, m.done = strconv.Itoa(len(r.images)+1), r.Now.Add(r.about(replayCreate))
	m.up = m.done.Add(r.about(replayBoot))
	m.Address = fmt.Sprintf("10.0.%d.%d", len(r.images)/250, len(r.images)%250+2)
	r.machines[m.Name], r.images[m.ID], r.stirred = m, m.Fields["image"], true
}

func (r *replay) delete(name string) {
	m := r.machines[name]
	m.Busy, m.deleting, m.done, r.stirred = "being deleted", true, r.Now.Add(r.about(replayDelete)), true
	r.queue.Lose(m.ID)
}

func (r *replay) order(orders *wire.Orders) { r.Orders, r.stirred = orders, true }

// run calls pass until it says that it is done. Passes that could see nothing
// new but other jobs are left out.
func (r *replay) run(pass func() (done bool)) {
	r.stirred = true
	for start, last := r.Now, r.Now; ; {
		if r.Now.Sub(start) > 60*24*time.Hour {
			r.fatalf("there is no end after 60 days; the plan starts %+v", Plan(r.Input).Changes[0])
		}
		// The head acts on the orders, and the pass on the report, of the tick before.
		orders := r.Orders
		next := r.operate()
		if (r.stirred || r.Now.Sub(last) >= replayLull) && r.Now.Truncate(replayPass).Equal(r.Now) {
			if r.stirred, last = false, r.Now; pass() {
				return
			}
		}
		r.report(orders)
		switch {
		case r.Orders != orders:
			next = r.Now
		case r.stirred:
			next = replaySooner(next, r.Now.Truncate(replayPass).Add(replayPass))
		}
		r.Now = r.tickAt(replaySooner(replaySooner(next, r.nextEmptied()), last.Add(replayLull)))
	}
}

func replaySooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// tickAt returns the first later tick that is not before the given time.
func (r *replay) tickAt(at time.Time) time.Time {
	return r.Now.Add(max(replayTick, (at.Sub(r.Now) + replayTick - 1).Truncate(replayTick)))
}

// operate finishes the cloud's operations, and returns when it next changes.
func (r *replay) operate() (next time.Time) {
	for name, m := range r.machines {
		if m.up.Equal(r.Now) && name == r.Cluster.HeadName() {
			r.queue.Start(m.ID)
		}
		switch {
		case m.Busy != "" && m.done.After(r.Now):
			next = replaySooner(next, m.done)
		case m.deleting:
			delete(r.machines, name)
			r.stirred = true
		case m.Busy != "":
			m.Busy, r.stirred = "", true
		}
		if m.up.After(r.Now) {
			next = replaySooner(next, m.up)
		}
	}
	return next
}

// report is one pass of the head, after which the users fill the queue again.
func (r *replay) report(orders *wire.Orders) {
	self := r.machines[r.Cluster.HeadName()]
	if orders == nil || self == nil || self.up.After(r.Now) {
		return
	}
	agents := make(map[string]head.Status, len(r.machines))
	for name, m := range r.machines {
		if !m.up.After(r.Now) {
			agents[name] = head.Status{InstanceID: m.ID, Ready: !m.deleting, Boot: m.ID}
		}
	}
	err := r.queue.Converge(r.tb.Context(), orders, agents)
	view, readErr := r.queue.Observe(r.tb.Context())
	if err = cmp.Or(err, readErr); err != nil {
		r.fatalf("%v", err)
	}
	report := &wire.Report{
		Version: wire.Version, InstanceID: self.ID, Generation: orders.Generation, Worked: view.Worked,
		Jobs: view.Jobs, Partitions: view.Partitions, Nodes: make([]wire.Node, 0, len(orders.Roster)),
	}
	for _, member := range orders.Roster {
		w := view.Workers[member.Name]
		n := wire.Node{Name: member.Name, State: w.State, Drain: w.Drain, Problem: w.Problem, GPUs: w.GPUs, GPUsUsed: w.GPUsUsed, IdleSince: w.IdleSince}
		if agent := agents[member.Name]; agent.InstanceID == member.InstanceID {
			n.InstanceID, n.Boot, n.Generation, n.Ready = agent.InstanceID, agent.Boot, orders.Generation, agent.Ready && w.Problem == ""
		}
		n.Ack = view.Acks[member.Name]
		report.Nodes = append(report.Nodes, n)
		if member.Role == wire.RoleWorker {
			r.measure(n)
		}
	}
	r.stirred = r.stirred || r.Report == nil || !slices.EqualFunc(r.Report.Nodes, report.Nodes, func(a, b wire.Node) bool {
		return a.Ack == b.Ack && a.Ready == b.Ready && a.Generation == b.Generation
	})
	r.Report = report

	waiting := 0
	for _, job := range view.Jobs {
		if job.State == "pending" {
			waiting++
		}
	}
	for r.Applied != nil && waiting < replayBacklog {
		drawn := r.draw()
		job, err := r.queue.Submit(drawn)
		if err != nil {
			r.fatalf("%v", err)
		}
		if r.lengths[job.ID] = drawn.Length; job.State == "pending" {
			waiting++
		}
	}
}

// nextEmptied returns when a job on a closed node next ends.
func (r *replay) nextEmptied() (next time.Time) {
	if r.Report == nil {
		return next
	}
	for _, job := range r.Report.Jobs {
		if slices.ContainsFunc(job.Nodes, func(name string) bool { return !r.closed[name].IsZero() }) {
			next = replaySooner(next, job.Started.Add(r.lengths[job.ID]))
		}
	}
	return next
}

// measure adds up the time that a node has no job and could not be given one.
func (r *replay) measure(n wire.Node) {
	if n.Ready && !n.Drain {
		if since, empty := r.empty[n.Name]; empty {
			r.lost += r.Now.Sub(since)
		}
		delete(r.closed, n.Name)
		delete(r.empty, n.Name)
		return
	}
	if _, closed := r.closed[n.Name]; !closed {
		r.closed[n.Name] = r.Now
	}
	if _, empty := r.empty[n.Name]; !empty && n.GPUsUsed == 0 {
		r.empty[n.Name] = slices.MaxFunc([]time.Time{r.closed[n.Name], n.IdleSince}, time.Time.Compare)
	}
}
