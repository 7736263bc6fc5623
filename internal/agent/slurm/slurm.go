//go:build linux

// Package slurm is the head's scheduler: it writes slurm.conf, runs slurmctld,
// and opens and closes nodes. It ends a job only when the orders say so.
//
// Nodes are declared ahead, with headroom, since declaring more takes a restart
// of the controller. Those with no machine are kept down.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// What the machines' agents share with the configuration.
const (
	ConfPath     = "/etc/slurm/slurm.conf"
	GresPath     = "/etc/slurm/gres.conf"
	MungeKeyPath = "/etc/munge/munge.key"
	SpoolDir     = "/var/spool/slurmd"
	NodePort     = 6818

	controllerPort = 6817
)

// Config describes a controller.
type Config struct {
	Cluster string
	// Name and Address are the head's.
	Name, Address string
	// Hostname is the head's own, which slurmctld must find in its file, if that is not Name.
	Hostname string
	// Dir is a directory of the state disk.
	Dir string
	// Equipped reports whether Slurm is installed and munge runs.
	Equipped func() bool
	// Publish hands the other machines their slurm.conf.
	Publish func(conf string)
	// Pardon, if set, hands workers the IDs of faults to forget, and keeps no reference to the map.
	Pardon func(faults map[string]string)
	Log    *slog.Logger
}

// A Controller implements head.Scheduler and head.Guard.
type Controller struct {
	Config
	daemon   host.Daemon
	database accountant
	state    state
	// version is Slurm's, such as "22.05.8", once it is installed, and built the
	// time of the program that said so.
	version string
	built   time.Time
	// corrected is when the controller was last restarted for differing from its file.
	corrected time.Time
	// unreadable is when a restart first waited for a controller that cannot be read.
	unreadable time.Time
	// verdicts has what Slurm rejected, by a file's digest or by an ExtraConf.
	verdicts map[string]error

	// seen is the last reading of the controller, and nil once it is out of date.
	seen *snapshot
	// changed is when muster last changed something.
	changed time.Time

	// gate is held for each change of nodes, and guards faulty, which has what
	// CloseFaulty was last given.
	gate   sync.Mutex
	faulty map[string]string

	// orders and agents are those of the last pass.
	orders *wire.Orders
	agents map[string]head.Status
	// withheld has the nodes that would be open but for a closure, and lasting
	// those that Slurm's saved state has as closed.
	withheld, lasting map[string]bool
	// busyAt is when each machine was last known to have a job.
	busyAt map[string]time.Time
	warned warning
	// devices has the GPUs of the running jobs that share nodes.
	devices map[run]map[string][]int
}

// state is what must outlast the head.
type state struct {
	// Founded is that of the cluster whose state this is. Services has the
	// instance IDs of its last head and login node.
	Founded  time.Time         `json:"founded,omitzero"`
	Services map[string]string `json:"services,omitempty"`
	// Release is the newest that may have written the saved state and the database.
	Release release `json:"release,omitempty"`
	// Upgrade is nil once a controller of that release has answered.
	Upgrade *upgrade `json:"upgrade,omitempty"`
	// Good is the last layout that passed its trial. It is saved before the
	// controller is given it.
	Good *layout `json:"good,omitempty"`
	// Accounted is set if the controller was last started with accounting.
	Accounted bool `json:"accounted,omitempty"`
	// Proven is the last ExtraConf that the real controller has run with.
	Proven string `json:"proven,omitempty"`
	// Fresh lists nodes that were declared and have not yet been marked down.
	Fresh []string `json:"fresh,omitempty"`
	// Opened maps each node that may take jobs, closures apart, to its machine's instance ID.
	Opened map[string]string `json:"opened,omitempty"`
	// Held maps each node that a person has closed to their reason.
	Held map[string]string `json:"held,omitempty"`
	// Worked is set once any node has been opened.
	Worked bool `json:"worked,omitempty"`
	// Boots has the machine that was last seen behind each node.
	Boots map[string]boot `json:"boots,omitempty"`
	// Tasks has, by ID, the tasks of the orders that have been carried out.
	Tasks map[string]deed `json:"tasks,omitempty"`
	// Pardons has, by node, the ID of a fault that a person has lifted.
	Pardons map[string]string `json:"pardons,omitempty"`
	// Pause records the last stop for a head's closure.
	Pause pause `json:"pause,omitzero"`
}

// Open reads the controller's state, and starts nothing.
func Open(config Config) (*Controller, error) {
	c := &Controller{Config: config, daemon: host.Daemon{Name: "slurmctld"}, verdicts: map[string]error{}}
	c.lasting, c.busyAt = map[string]bool{}, map[string]time.Time{}
	if err := c.daemon.Unquiet(controllerPort); err != nil {
		c.Log.Warn("let requests reach slurmctld", "error", err)
	}
	var err error
	if c.state, err = host.Load[state](c.statePath()); err != nil {
		return nil, err
	}
	if c.state.Opened == nil {
		c.state.Opened = map[string]string{}
	}
	if c.state.Good != nil && c.state.Good.ExtraConf == c.state.Proven {
		c.Publish(c.render(c.state.Good, c.stateDir()).common)
	}
	return c, os.MkdirAll(c.stateDir(), 0o700)
}

// What Slurm keeps in Config.Dir.
const (
	controllerDir = "slurmctld"
	accountingDir = "accounting"
)

func (c *Controller) statePath() string { return filepath.Join(c.Dir, "slurm.json") }
func (c *Controller) stateDir() string  { return filepath.Join(c.Dir, controllerDir) }
func (c *Controller) save() error       { return host.Save(c.statePath(), c.state) }

// change edits the state, unless the result cannot be saved.
func (c *Controller) change(edit func(*state)) error {
	before := c.state
	edit(&c.state)
	err := c.save()
	if err != nil {
		c.state = before
	}
	return err
}

var (
	errUnequipped = errors.New("waiting for Slurm and munge on the head")
	errPaused     = errors.New("slurmctld is stopped, since the head is about to be replaced")
)

// Converge implements head.Scheduler.
func (c *Controller) Converge(ctx context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	c.seen, c.orders, c.agents = nil, orders, agents
	if c.paused() {
		return cmp.Or(c.halt(ctx), errPaused)
	}
	if !c.Equipped() {
		return errUnequipped
	}
	if err := c.prepare(ctx, agents[c.Name]); err != nil {
		return err
	}
	// The last good layout comes first, since only a running controller can say
	// what is safe to change. If it will not run, the orders may be the cure.
	var runErr error
	if c.state.Good != nil {
		runErr = c.enact(ctx, orders)
	}
	changed, chooseErr := c.choose(ctx, orders)
	if changed {
		runErr = c.enact(ctx, orders)
	}
	if err := c.followUpgrade(ctx); err != nil {
		return errors.Join(runErr, err)
	}
	// A controller that answers is tended, whatever else is wrong with it.
	if c.state.Good != nil && (runErr == nil || c.answers(ctx)) {
		runErr = errors.Join(runErr, c.doTasks(ctx), c.tendNodes(ctx, orders, agents), c.tendHosts(ctx, agents))
		c.passPardons()
	}
	if runErr != nil && chooseErr != nil {
		return fmt.Errorf("%w; also, %w", chooseErr, runErr)
	}
	return errors.Join(chooseErr, runErr)
}

// prepare makes the state disk one that the installed Slurm may be started on.
func (c *Controller) prepare(ctx context.Context, self head.Status) error {
	if err := c.claim(ctx); err != nil {
		return err
	}
	if err := c.findVersion(ctx); err != nil {
		return err
	}
	if err := c.adapt(ctx, releaseOf(c.version)); err != nil {
		return err
	}
	return c.awaitUpgrade(ctx, self)
}

func (c *Controller) answers(ctx context.Context) bool {
	if !c.unreadable.IsZero() {
		return false
	}
	_, err := c.read(ctx)
	return err == nil
}

// Observe implements head.Scheduler.
func (c *Controller) Observe(ctx context.Context) (head.View, error) {
	view := head.View{Name: strings.TrimSpace("slurm " + c.version), Worked: c.state.Worked}
	if c.state.Good == nil || c.orders == nil {
		return view, errors.New("slurmctld has not been started yet")
	}
	if c.paused() {
		view.Acks = c.pauseAck()
		return view, errPaused
	}
	now, err := c.read(ctx)
	if err != nil {
		return view, err
	}
	declared := c.state.Good.nodes(c.Cluster)
	view.Workers, view.Jobs = make(map[string]head.Worker, len(c.state.Opened)), c.placed(now.jobs)
	recent := time.Since(c.changed) < 5*time.Second
	for _, n := range now.nodes {
		if _, ours := declared[n.name]; !ours {
			view.Foreign = append(view.Foreign, n.name)
			continue
		}
		worker := n.worker(c.withheld[n.name])
		worker.InstanceID, worker.IdleSince = c.state.Opened[n.name], c.idleSince(n, now.mayHoldJob(n.name))
		if want := declared[n.name].GPUs; worker.Problem == "" && n.gpus != want {
			worker.Problem = fmt.Sprintf("Slurm counts %d GPUs on it, not %d", n.gpus, want)
		}
		view.Workers[n.name] = worker
		view.Settling = view.Settling || recent && worker.InstanceID != "" && worker.Problem != ""
	}
	for _, p := range now.partitions {
		partition := wire.PartitionState{Name: p.name}
		if own := c.state.Good.Partitions[p.name]; own.Closing {
			partition.Closing, partition.Pools = true, own.Pools
		}
		view.Partitions = append(view.Partitions, partition)
	}
	c.addDevices(view.Jobs, now, func(id string) (string, error) {
		return command(ctx, 5*time.Second, "scontrol", "--details", "show", "job", id)
	})
	view.Acks, view.Tasks, view.Demand = c.acks(now, view.Jobs), c.results(), demand(c.orders, c.state.Good, now)
	return view, nil
}
