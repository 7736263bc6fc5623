//go:build linux

package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/wire"
)

// doTasks carries out the new tasks in order, and stops at one that must be tried again.
func (c *Controller) doTasks(ctx context.Context) (err error) {
	done := map[string]string{}
	for _, task := range c.orders.Tasks {
		if refused, known := c.state.Tasks[task.ID]; known {
			done[task.ID] = refused
		} else if err == nil {
			if refused, err = c.do(ctx, task); err == nil {
				done[task.ID] = refused
			}
		}
	}
	if maps.Equal(done, c.state.Tasks) {
		return err
	}
	c.state.Tasks = done
	return errors.Join(err, c.save())
}

// do says why a task cannot be carried out, now or later, if it cannot.
func (c *Controller) do(ctx context.Context, task wire.Task) (refused string, err error) {
	switch task.Verb {
	case wire.TaskCancel:
		return c.cancel(ctx, task.Jobs)
	case wire.TaskCordon, wire.TaskDrain, wire.TaskEvict, wire.TaskUncordon, wire.TaskDismiss:
	default:
		return fmt.Sprintf("a Kubernetes cluster's head cannot %q", task.Verb), nil
	}
	unknown := slices.Clone(task.Nodes)
	for _, member := range c.workers() {
		if node := c.nodeOf(member); node != nil && slices.Contains(task.Nodes, member.Name) {
			unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == member.Name })
			err = errors.Join(err, c.doOn(ctx, task, member, node))
		}
	}
	if len(unknown) > 0 {
		refused = "Kubernetes has no node for " + strings.Join(unknown, ", ")
	}
	return refused, err
}

func (c *Controller) doOn(ctx context.Context, task wire.Task, member wire.Member, node *corev1.Node) error {
	if task.Verb == wire.TaskDismiss {
		if fault := c.agentOf(member).Condition.Fault; fault != nil {
			c.state.Pardons = maps.Collect(maps.All(c.state.Pardons))
			c.state.Pardons[member.Name] = fault.ID
		}
		return nil
	}
	err := c.amend(ctx, node.Name, func(n *corev1.Node) {
		if task.Verb == wire.TaskUncordon {
			note(n, heldNote, "")
			note(n, drainNote, "")
			n.Spec.Unschedulable = n.Annotations[closedNote] != ""
			return
		}
		note(n, heldNote, cmp.Or(cordoned(n), task.Reason, "cordoned"))
		if n.Spec.Unschedulable = true; task.Verb != wire.TaskCordon {
			note(n, drainNote, "true")
		}
	})
	if err != nil || task.Verb != wire.TaskEvict {
		return err
	}
	pods, err := c.workloads(ctx, node)
	for i := range pods {
		err = errors.Join(err, c.deletePod(ctx, &pods[i]))
	}
	return err
}

// cancel deletes pods, and only those that the report lists.
func (c *Controller) cancel(ctx context.Context, ids []string) (refused string, err error) {
	jobs := c.waitingJobs()
	for _, member := range c.workers() {
		jobs = append(jobs, c.jobsOn(member, c.nodeOf(member))...)
	}
	var missing []string
	for _, id := range ids {
		pod, exists, _ := c.plane.Load().pods.GetStore().GetByKey(id)
		if exists && slices.ContainsFunc(jobs, func(job wire.Job) bool { return job.ID == id }) {
			err = errors.Join(err, c.deletePod(ctx, pod.(*corev1.Pod)))
		} else {
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		refused = "the cluster has no unfinished pod " + abridge.Some(missing)
	}
	return refused, err
}

// passPardons hands on those whose faults still stand.
func (c *Controller) passPardons() {
	maps.DeleteFunc(c.state.Pardons, func(name, id string) bool {
		fault := c.agents[name].Condition.Fault
		return fault == nil || fault.ID != id
	})
	c.Pardon(c.state.Pardons)
}
