//go:build linux

package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// outsiders is the reason of a cordon that was not made through muster.
const outsiders = "cordoned outside muster"

// cordoned returns why a person keeps pods off the node, if one does.
func cordoned(node *corev1.Node) string {
	switch {
	case !node.Spec.Unschedulable:
		return ""
	case node.Annotations[closedNote] == "":
		return cmp.Or(node.Annotations[heldNote], outsiders)
	}
	return node.Annotations[heldNote]
}

// settle closes a node for a reason or, with none, lifts muster's own closure. It
// cordons, where a taint would keep off the DaemonSets that a node needs to be ready.
func settle(node *corev1.Node, reason string) {
	held := cordoned(node)
	if node.Spec.Unschedulable = reason != "" || held != ""; held == "" {
		note(node, drainNote, "")
	}
	if held == outsiders && reason == "" {
		held = ""
	}
	note(node, heldNote, held)
	note(node, closedNote, reason)
}

// offered counts the GPUs, or the parts of them, that a device plugin offers.
func offered(node *corev1.Node) int { return gpusIn(node.Status.Allocatable) }

func gpusIn(resources corev1.ResourceList) (n int) {
	for name, quantity := range resources {
		if strings.HasPrefix(string(name), "nvidia.com/gpu") || strings.HasPrefix(string(name), "nvidia.com/mig-") || name == "amd.com/gpu" {
			n += int(quantity.Value())
		}
	}
	return n
}

// unfit says why Kubernetes could not run a job on a member's node.
func (c *Controller) unfit(member wire.Member, node *corev1.Node) string {
	if node == nil {
		return cmp.Or(c.problems[member.Name], "it has no Node object")
	}
	switch ready := condition(node, corev1.NodeReady); {
	case ready.Status == "":
		return "its kubelet has not reported yet"
	case ready.Status != corev1.ConditionTrue:
		return "Kubernetes has it as not ready: " + ready.Message
	case c.orders.Hardware[member.MachineType].GPUs > 0 && offered(node) == 0:
		return "it offers Kubernetes no GPU; run a device plugin's DaemonSet that tolerates the pool's taints"
	}
	return ""
}

// closure returns why a member's node must be closed, if it must.
func (c *Controller) closure(member wire.Member, node *corev1.Node) string {
	agent := c.agentOf(member)
	if c.fit[member.Name] = node.Annotations[closedNote] != joining || agent.Ready && c.unfit(member, node) == ""; !c.fit[member.Name] {
		return joining
	}
	reason := cmp.Or(head.ClosingFault(c.orders, member, agent), agent.Withdrawn)
	if member.Close.Order != 0 {
		return cmp.Or(reason, member.Close.Reason, "closed")
	}
	if agent.Boot == "" && reason == "" {
		// A head that has just started has not heard of the faults yet.
		return node.Annotations[closedNote]
	}
	return reason
}

// tendNodes gives each node its labels, taints and condition, and opens or closes it.
func (c *Controller) tendNodes(ctx context.Context) error {
	c.fit = map[string]bool{}
	var closing, rest error
	var opening []string
	for _, member := range c.workers() {
		node := c.nodeOf(member)
		if node == nil {
			continue
		}
		// Closing is a write of its own, since a label that is refused must not hold it up.
		if reason := c.closure(member, node); reason == "" && node.Annotations[closedNote] != "" {
			opening = append(opening, node.Name)
		} else {
			closing = errors.Join(closing, c.amend(ctx, node.Name, func(n *corev1.Node) { settle(n, reason) }))
		}
	}
	for _, member := range c.workers() {
		if node := c.nodeOf(member); node != nil {
			rest = errors.Join(rest, c.showFault(ctx, member, node),
				c.amend(ctx, node.Name, func(n *corev1.Node) { dress(n, c.orders.LabelsOf(member), c.orders.Pools[member.Pool].Taints) }))
		}
	}
	// Nothing opens until all else has closed, so that no job starts on a mix of
	// old machines and new.
	if closing != nil || len(opening) == 0 {
		return errors.Join(closing, rest)
	}
	if !c.state.Worked {
		c.state.Worked = true
		if err := c.save(); err != nil {
			c.state.Worked = false
			return errors.Join(rest, err)
		}
	}
	for _, name := range opening {
		c.Log.Info("open a node", "node", name)
		rest = errors.Join(rest, c.amend(ctx, name, func(n *corev1.Node) { settle(n, "") }))
	}
	return rest
}

// faultCondition is true on a node whose agent has found a fault.
const faultCondition corev1.NodeConditionType = "MusterFault"

func (c *Controller) showFault(ctx context.Context, member wire.Member, node *corev1.Node) error {
	agent := c.agentOf(member)
	want := corev1.NodeCondition{Type: faultCondition, Status: corev1.ConditionFalse, Reason: "ChecksPassed", Message: "no fault is known"}
	if fault := agent.Condition.Fault; fault != nil {
		want.Status, want.Reason, want.Message = corev1.ConditionTrue, "HardwareFault", fault.Reason
	} else if agent.Condition.Checked.IsZero() {
		return nil
	}
	if have := condition(node, faultCondition); have.Status == want.Status && have.Message == want.Message {
		return nil
	}
	want.LastHeartbeatTime, want.LastTransitionTime = metav1.Now(), metav1.Now()
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"conditions": []corev1.NodeCondition{want}}})
	if err != nil {
		return err
	}
	next, err := c.plane.Load().CoreV1().Nodes().PatchStatus(ctx, node.Name, patch)
	if err != nil {
		return fmt.Errorf("set the condition of node %s: %w", node.Name, err)
	}
	c.nodes[node.Name] = next
	return nil
}

// bindingTime is how long a pod that the scheduler had already placed may take to
// show on a node that has been closed.
const bindingTime = 2 * time.Second

// A closing follows one node from when it was first seen closed.
type closing struct {
	since time.Time
	// empty is set once the control plane itself, and no cache, has shown no job there.
	empty bool
}

func (c closing) settled() bool { return !c.since.IsZero() && time.Since(c.since) >= bindingTime }

func (c *Controller) confirmClosures(ctx context.Context) (failed error) {
	closings := map[string]closing{}
	for _, member := range c.workers() {
		node, now := c.nodeOf(member), c.closings[member.InstanceID]
		switch {
		case node != nil && (!node.Spec.Unschedulable || node.Annotations[closedNote] == ""):
			continue
		case now.since.IsZero():
			now.since = time.Now()
		case node == nil:
			// The node may only have lost muster's marks. The pods of another's node of that
			// name are not on this machine, which never got a token.
			agent := c.agentOf(member)
			now.empty = agent.Boot != "" && !agent.Joined || !slices.ContainsFunc(c.plane.Load().podsOn(nodeName(member)), func(pod *corev1.Pod) bool { return isJob(pod, nil) })
		case len(c.jobsOn(member, node)) > 0:
			now.empty = false
		case now.settled() && !now.empty:
			pods, err := c.workloads(ctx, node)
			now.empty, failed = err == nil && len(pods) == 0, errors.Join(failed, err)
		}
		closings[member.InstanceID] = now
	}
	c.closings = closings
	return failed
}

// describe returns a member's node in the report's words.
func (c *Controller) describe(member wire.Member, node *corev1.Node, jobs []wire.Job) head.Worker {
	w := head.Worker{Hostname: nodeName(member), Problem: c.unfit(member, node), State: "down"}
	if node == nil {
		return w
	}
	if w.GPUs = offered(node); c.fit[member.Name] {
		w.InstanceID = member.InstanceID
	}
	for _, job := range jobs {
		w.GPUsUsed += job.GPUs
	}
	switch {
	case !isReady(node):
	case len(jobs) == 0:
		w.State = "idle"
	case w.GPUsUsed < w.GPUs || w.GPUs == 0:
		w.State = "mixed"
	default:
		w.State = "allocated"
	}
	w.Drain, w.Reason = node.Spec.Unschedulable, cordoned(node)
	if w.Cordoned = w.Reason != ""; !w.Cordoned && w.Drain {
		w.Reason = "muster: closed (" + node.Annotations[closedNote] + ")"
	}
	if node.Annotations[closedNote] == joining {
		w.Problem = cmp.Or(w.Problem, "it has not been opened yet")
	}
	for _, key := range slices.Sorted(maps.Keys(c.orders.LabelsOf(member))) {
		if value, has := node.Labels[key]; has {
			w.Features = append(w.Features, key+"="+value)
		}
	}
	return w
}
