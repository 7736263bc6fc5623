// Package head is the loop at the centre of a cluster: it reads orders from the
// mailbox, hands them to the machines' agents and to the scheduler, and writes
// back what it sees.
//
// Reading, acting and reporting run apart, so a slow install or a hung
// scheduler delays neither a removed key nor the heartbeat.
package head

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// ErrRejected marks an error that the same orders would meet again.
var ErrRejected = errors.New("rejected")

// A Scheduler runs the cluster's jobs. The loop calls it from one goroutine.
type Scheduler interface {
	// Converge moves the scheduler toward the orders, and opens the workers
	// whose agents are ready. It is called again and again, and returns nil
	// only when it has read the orders back. It carries out closures and tasks
	// even when it rejects the rest.
	Converge(ctx context.Context, orders *wire.Orders, agents map[string]Status) error
	// Observe reads the scheduler. With an error, only the view's Name and
	// Worked count, and an Ack that says Stopped.
	Observe(ctx context.Context) (View, error)
}

// A View is one reading of a scheduler.
type View struct {
	// Name is the scheduler's name and version.
	Name       string
	Workers    map[string]Worker
	Partitions []wire.PartitionState
	Jobs       []wire.Job
	Foreign    []string
	// Acks answers closures, by the name of a member of any role. One for an
	// order or instance ID that is no longer the member's is not reported.
	Acks map[string]wire.Ack
	// Worked, Demand, Tasks and Registered are as in wire.Report.
	Registered int
	Worked     bool
	Demand     map[string]int
	Tasks      []wire.TaskResult
	// Settling asks for another pass soon, since a change is under way.
	Settling bool
}

// unread returns what still holds of a view when the scheduler cannot be read.
func (v View) unread() View {
	kept := View{Name: v.Name, Worked: v.Worked, Acks: map[string]wire.Ack{}}
	for name, ack := range v.Acks {
		if ack.Stopped {
			kept.Acks[name] = ack
		}
	}
	return kept
}

// A Worker is a node as the scheduler has it.
type Worker struct {
	// InstanceID is that of the machine for which the node was opened, or would
	// have been but for a closure.
	InstanceID string
	// Hostname is as in wire.Node.
	Hostname string
	// Problem is empty when the node is registered, and open, held by a person
	// or closed only by its closure.
	Problem        string
	State, Reason  string
	Drain          bool
	GPUs, GPUsUsed int
	// Cordoned, IdleSince and Features are as in wire.Node.
	Cordoned  bool
	IdleSince time.Time
	Features  []string
}

// Agents are the agents of the cluster's machines, the head's own included.
// They are safe for concurrent use, and neither method waits for a machine.
type Agents interface {
	// Assign passes valid orders on. Nobody may change them afterwards.
	Assign(orders *wire.Orders)
	// Statuses returns, by name, the machines that have enrolled.
	Statuses() map[string]Status
}

// A Status is what is known of one machine's agent.
type Status struct {
	InstanceID string
	// Generation names the latest orders known to be in effect on the machine.
	Generation int64
	// Ready is set while the agent is in touch and the machine is fit for work.
	Ready   bool
	Problem string
	HostKey string
	// Started is when the scheduler's daemon started there, by its own clock.
	Started time.Time
	// Broken is set when waiting will not mend Problem, as when a script has failed.
	Broken bool
	// Boot differs after each boot of the machine.
	Boot string
	// Withdrawn says why a worker should take no new job until its jobs have
	// ended, as when a mount must change under it.
	Withdrawn string
	// SlurmConf is host.Digest of the slurm.conf that its daemon runs with.
	SlurmConf string
	// Hostname is the machine's own short name, and Joined is set once its kubelet
	// has a certificate.
	Hostname string
	Joined   bool
	// Devices holds, by NAMESPACE/POD, the indexes of the GPUs that the kubelet gave.
	Devices map[string][]int
	// Condition and Silent are as in wire.Node. A fault has no part in Ready.
	Condition wire.Condition
	Silent    time.Time
}

// A Keeper keeps the last usable orders, so that a head can restart while its
// mailbox is out of reach. It is called only after Open has succeeded.
type Keeper interface {
	// Load returns nothing if there are none.
	Load() ([]byte, error)
	Save(orders []byte) error
}

// Config describes a head to Run.
type Config struct {
	Cluster, Name, InstanceID string
	Mailbox                   objects.Store
	// Open readies the head's lasting state. It is retried until it succeeds,
	// and its errors are reported.
	Open func(context.Context) (Scheduler, Agents, error)
	// Keep is optional.
	Keep Keeper
	// Changed receives when a status has changed.
	Changed <-chan struct{}
	// Interval is the time between reads of the orders, and the least between
	// writes of the report.
	Interval time.Duration
	// Resync is the time between passes when nothing prompts one.
	Resync time.Duration
	// Reported, if set, is called after each report is written, and told
	// whether a whole pass lies behind it.
	Reported func(passed bool)
	// Metrics, if set, is shown each report, and returns its MetricsProblem. It
	// must not block.
	Metrics func(*wire.Orders, wire.Report) string
	// Upgrade, if set, is offered the agents that the latest orders name, again and
	// again, while a newer format keeps Agents from being assigned any orders.
	Upgrade func(ctx context.Context, agents map[string]string) error
	Log     *slog.Logger
}

type loop struct {
	Config
	// act, alert and tell wake the passes, the guard and the reports.
	act, alert, tell routine.Signal
	// refused is what could be read of the latest orders, if they are not valid, and
	// offered are their agents either way. Only the goroutine that reads orders uses them.
	refused *wire.Orders
	offered map[string]string

	mu     sync.Mutex
	agents Agents
	// orders are the latest valid ones, and unusable says what is wrong with
	// any later ones.
	orders   *wire.Orders
	unusable *wire.Problem
	// unsound has the results of the tasks that were taken out of the orders.
	unsound []wire.TaskResult
	// closed says why Open has not succeeded.
	closed string
	// outdated is set if the reason is a file of a newer format.
	outdated bool
	last     outcome
	// reported is set once this process has written a report.
	reported bool
	// worked is set if an earlier process reported that a worker had been opened.
	worked bool
}

// opening is why the state is closed before anything has gone wrong.
const opening = "preparing the state disk"

// Run works as the head until the context ends.
func Run(ctx context.Context, config Config) {
	l := &loop{Config: config, act: routine.NewSignal(), alert: routine.NewSignal(), tell: routine.NewSignal(), closed: opening}
	var group sync.WaitGroup
	group.Go(func() { l.readOrders(ctx) })
	group.Go(func() { l.converge(ctx) })
	group.Go(func() { l.writeReports(ctx) })
	for ctx.Err() == nil {
		select {
		case <-l.Changed:
			l.alert.Raise()
			l.act.Raise()
			l.tell.Raise()
		case <-ctx.Done():
		}
	}
	group.Wait()
}

// update changes the loop's state and has the change reported.
func (l *loop) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.tell.Raise()
}
