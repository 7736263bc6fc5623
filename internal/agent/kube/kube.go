//go:build linux

// Package kube is the head's scheduler when workers join an existing Kubernetes
// control plane. It makes and removes their Node objects, mints their bootstrap
// tokens, and opens, closes and drains them. It ends a pod only when the orders
// say so.
//
// What it has done to a node is kept in the node's annotations, so that it changes
// in one write with the node, and whatever others set is left alone.
package kube

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// Config describes a controller.
type Config struct {
	Cluster string
	// Dir is a directory that outlasts the head.
	Dir string
	// ReadSecret returns the kubeconfig that the orders name.
	ReadSecret func(ctx context.Context, name string) ([]byte, error)
	// Admit hands workers, by instance ID, what they need to join.
	Admit func(map[string]wire.Join)
	// Pardon hands workers the IDs of faults to forget, and keeps no reference to the map.
	Pardon func(faults map[string]string)
	Log    *slog.Logger
}

// A Controller implements head.Scheduler.
type Controller struct {
	Config
	state state
	// Finished reads these two from another goroutine.
	plane   atomic.Pointer[plane]
	members atomic.Pointer[[]wire.Member]

	// orders and agents are those of the last pass, and unread says why it could
	// not read the control plane.
	orders *wire.Orders
	agents map[string]head.Status
	unread error
	// nodes holds the cluster's own by name, as of muster's last change.
	nodes map[string]*corev1.Node
	// problems says, by member, why there is no node, and fit has those that would
	// be open but for a closure.
	problems map[string]string
	fit      map[string]bool

	// These are by instance ID.
	closings  map[string]closing
	tokens    map[string]token
	idleSince map[string]time.Time
	// refusals holds the evictions that have been tried.
	refusals map[types.UID]refusal
}

// state is what must outlast the head.
type state struct {
	// Plane identifies the control plane that the nodes have joined.
	Plane types.UID `json:"plane,omitempty"`
	// Worked is set once any node has been opened.
	Worked bool `json:"worked,omitempty"`
	// Tasks has the errors of the orders' tasks that have been carried out, by ID.
	Tasks map[string]string `json:"tasks,omitempty"`
	// Pardons has, by member, the ID of a fault that a person has lifted.
	Pardons map[string]string `json:"pardons,omitempty"`
	// Held has, by member, a person's cordon of a node that is being replaced.
	Held map[string]string `json:"held,omitempty"`
	// Founded is that of the cluster whose state this is.
	Founded time.Time `json:"founded,omitzero"`
}

// Open reads the controller's state, and calls nothing.
func Open(config Config) (*Controller, error) {
	c := &Controller{
		Config: config, unread: errors.New("the control plane has not been read yet"),
		closings: map[string]closing{}, tokens: map[string]token{}, idleSince: map[string]time.Time{}, refusals: map[types.UID]refusal{},
	}
	var err error
	c.state, err = host.Load[state](c.statePath())
	return c, err
}

func (c *Controller) statePath() string { return filepath.Join(c.Dir, "kubernetes.json") }
func (c *Controller) save() error       { return host.Save(c.statePath(), c.state) }

// passLimit bounds the calls of one pass. The next carries on from there.
const passLimit = 20 * time.Second

// Converge implements head.Scheduler. The context must last as long as the head.
func (c *Controller) Converge(life context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	c.orders, c.agents = orders, agents
	c.members.Store(new(c.workers()))
	ctx, cancel := context.WithTimeout(life, passLimit)
	defer cancel()
	if c.unread = c.connect(ctx, life); c.unread == nil {
		c.unread = c.listNodes(ctx)
	}
	if c.unread != nil {
		return c.unread
	}
	err := errors.Join(c.removeNodes(ctx), c.addNodes(ctx), c.doTasks(ctx), c.tendNodes(ctx), c.evict(ctx))
	c.passPardons()
	return errors.Join(err, c.confirmClosures(ctx), c.admit(ctx))
}

// Observe implements head.Scheduler.
func (c *Controller) Observe(context.Context) (head.View, error) {
	view := head.View{Name: "kubernetes", Worked: c.state.Worked}
	p := c.plane.Load()
	if p != nil {
		view.Name += " " + strings.TrimPrefix(p.version, "v")
	}
	if c.unread != nil {
		return view, c.unread
	}
	view.Workers, view.Acks, view.Registered = map[string]head.Worker{}, map[string]wire.Ack{}, len(c.nodes)
	idleSince := map[string]time.Time{}
	for _, member := range c.workers() {
		node := c.nodeOf(member)
		jobs := c.jobsOn(member, node)
		view.Jobs = append(view.Jobs, jobs...)
		worker := c.describe(member, node, jobs)
		if len(jobs) == 0 {
			if worker.IdleSince = c.idleSince[member.InstanceID]; worker.IdleSince.IsZero() {
				worker.IdleSince = time.Now().UTC().Truncate(time.Second)
			}
			idleSince[member.InstanceID] = worker.IdleSince
		}
		view.Workers[member.Name] = worker
		if closing := c.closings[member.InstanceID]; member.Close.Order != 0 && closing.settled() {
			view.Acks[member.Name] = wire.Ack{Order: member.Close.Order, InstanceID: member.InstanceID, Empty: closing.empty && len(jobs) == 0}
		}
	}
	for _, member := range c.orders.Roster {
		// No pod depends on the head, and what it must keep is saved at each change.
		if !member.Works() && member.Close.Order != 0 {
			view.Acks[member.Name] = wire.Ack{Order: member.Close.Order, InstanceID: member.InstanceID, Empty: true, Stopped: member.Close.Final}
		}
	}
	c.idleSince, view.Jobs = idleSince, append(view.Jobs, c.waitingJobs()...)
	for _, task := range c.orders.Tasks {
		if failure, done := c.state.Tasks[task.ID]; done {
			view.Tasks = append(view.Tasks, wire.TaskResult{ID: task.ID, Error: failure})
		}
	}
	return view, nil
}

func (c *Controller) workers() (workers []wire.Member) {
	for _, member := range c.orders.Roster {
		if member.Works() {
			workers = append(workers, member)
		}
	}
	return workers
}

// agentOf returns a zero status unless that very machine's agent has been heard.
func (c *Controller) agentOf(member wire.Member) head.Status {
	if status := c.agents[member.Name]; status.InstanceID == member.InstanceID {
		return status
	}
	return head.Status{}
}
