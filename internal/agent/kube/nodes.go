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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"

	"github.com/muster-hpc/muster/internal/wire"
)

// The labels that mark a node as a cluster's.
const (
	fleetLabel   = "muster/fleet"
	clusterLabel = "muster/cluster"
	poolLabel    = "muster/pool"
)

// The annotations of a node.
const (
	machineNote  = "muster/machine"
	instanceNote = "muster/instance"
	// labelsNote and taintsNote list the keys that muster has set, and so may remove.
	labelsNote = "muster/labels"
	taintsNote = "muster/taints"
	// closedNote says why muster keeps pods off, and heldNote why a person does. A
	// node that is unschedulable with neither was cordoned by someone else.
	closedNote = "muster/closed"
	heldNote   = "muster/held"
	// drainNote is there while a person's drain lasts.
	drainNote = "muster/drain"
)

// joining is the closure of a node that has never been opened.
const joining = "joining"

// nodeName returns a worker's name in Kubernetes: its pool and its address.
func nodeName(member wire.Member) string {
	return member.Pool + "-" + strings.ReplaceAll(member.Address, ".", "-")
}

func (c *Controller) marks() labels.Set {
	return labels.Set{fleetLabel: c.orders.Kubernetes.Fleet, clusterLabel: c.Cluster}
}

// nodeOf returns the node of that very machine, or nil.
func (c *Controller) nodeOf(member wire.Member) *corev1.Node {
	if node := c.nodes[nodeName(member)]; node != nil && node.Annotations[instanceNote] == member.InstanceID {
		return node
	}
	return nil
}

func (c *Controller) listNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	p := c.plane.Load()
	list, err := p.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: c.marks().String()})
	if err != nil {
		return fmt.Errorf("the kubeconfig %s does not work: %w", p.source, p.explain(err))
	}
	c.nodes = make(map[string]*corev1.Node, len(list.Items))
	for i, node := range list.Items {
		c.nodes[node.Name] = &list.Items[i]
	}
	return nil
}

func isReady(node *corev1.Node) bool {
	return node != nil && condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

func condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// removeNodes deletes the nodes of machines that are doomed or gone. That ends
// their pods, so one that has only left the roster stays while it has a job and
// its kubelet answers.
func (c *Controller) removeNodes(ctx context.Context) (failed error) {
	members, wanted := map[string]wire.Member{}, map[string]bool{}
	for _, member := range c.workers() {
		members[member.InstanceID], wanted[nodeName(member)] = member, true
	}
	for name, node := range c.nodes {
		member, rostered := members[node.Annotations[instanceNote]]
		rostered = rostered && nodeName(member) == name
		switch superseded := !rostered && wanted[name]; {
		case superseded && node.Annotations[instanceNote] == "":
			// Someone has rewritten it, and it may have pods.
			continue
		case rostered && !member.Close.Final:
			continue
		case superseded, member.Close.Evict, !rostered && !isReady(node):
		default:
			// Nothing new may start there meanwhile.
			if err := c.amend(ctx, name, func(n *corev1.Node) { settle(n, cmp.Or(member.Close.Reason, "not in the roster")) }); err != nil {
				failed = errors.Join(failed, err)
				continue
			}
			if pods, err := c.workloads(ctx, node); err != nil || len(pods) > 0 {
				failed = errors.Join(failed, err)
				continue
			}
		}
		if held := cordoned(c.nodes[name]); held != "" {
			c.state.Held = maps.Collect(maps.All(c.state.Held))
			c.state.Held[node.Annotations[machineNote]] = held
			if err := c.save(); err != nil {
				return errors.Join(failed, err)
			}
		}
		c.Log.Info("delete a node", "node", name)
		err := c.plane.Load().CoreV1().Nodes().Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			failed = errors.Join(failed, fmt.Errorf("delete node %s: %w", name, err))
			continue
		}
		delete(c.nodes, name)
	}
	return failed
}

// addNodes makes each new worker's node, closed, before its kubelet has a token.
func (c *Controller) addNodes(ctx context.Context) (failed error) {
	c.problems = map[string]string{}
	for _, member := range c.workers() {
		name := nodeName(member)
		if c.nodes[name] != nil && c.nodes[name].Annotations[instanceNote] == "" {
			c.problems[member.Name] = "its node has lost muster's annotations; drain and delete " + name + " with kubectl, and muster makes it again"
		}
		if c.nodes[name] != nil || member.Close.Final {
			continue
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: labels.Merge(c.marks(), labels.Set{poolLabel: member.Pool, corev1.LabelHostname: name, corev1.LabelInstanceTypeStable: member.MachineType}),
			Annotations: map[string]string{
				machineNote: member.Name, instanceNote: member.InstanceID, "volumes.kubernetes.io/controller-managed-attach-detach": "true",
			},
		}}
		node.Spec.Unschedulable = c.state.Held[member.Name] != ""
		note(node, heldNote, c.state.Held[member.Name])
		settle(node, joining)
		dress(node, c.orders.LabelsOf(member), c.orders.Pools[member.Pool].Taints)
		c.Log.Info("create a node", "node", name, "machine", member.Name)
		switch made, err := c.plane.Load().CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); {
		case apierrors.IsAlreadyExists(err):
			c.problems[member.Name] = "Kubernetes has a node " + name + " that is not this cluster's; delete that one, or give the pool another name"
		case err != nil:
			failed = errors.Join(failed, fmt.Errorf("create node %s: %w", name, err))
		default:
			c.nodes[name] = made
		}
	}
	// A cordon is carried only until the machine has a node that is to stay, or has left.
	before := len(c.state.Held)
	maps.DeleteFunc(c.state.Held, func(name, _ string) bool {
		return !slices.ContainsFunc(c.orders.Roster, func(m wire.Member) bool { return m.Name == name && (m.Close.Final || c.nodeOf(m) == nil) })
	})
	if len(c.state.Held) < before {
		return errors.Join(failed, c.save())
	}
	return failed
}

// amend changes a node, on the condition that nobody else has since it was read.
func (c *Controller) amend(ctx context.Context, name string, change func(*corev1.Node)) error {
	nodes := c.plane.Load().CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, after := c.nodes[name].DeepCopy(), c.nodes[name].DeepCopy()
		change(after)
		if equality.Semantic.DeepEqual(before.Spec, after.Spec) && maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) {
			return nil
		}
		patch, err := difference(before, after)
		if err != nil {
			return err
		}
		next, err := nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		if err == nil {
			c.nodes[name] = next
		} else if current, getErr := nodes.Get(ctx, name, metav1.GetOptions{}); getErr == nil && current.UID == before.UID {
			c.nodes[name] = current
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("change node %s: %w", name, err)
	}
	return nil
}

// difference returns a patch that holds the node's version, which makes it conditional.
func difference(before, after *corev1.Node) ([]byte, error) {
	before.ResourceVersion = ""
	from, fromErr := json.Marshal(before)
	to, toErr := json.Marshal(after)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Node{})
}

func note(node *corev1.Node, key, value string) {
	if value == "" {
		delete(node.Annotations, key)
	} else {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
	}
}

// dress gives a node its labels and taints, and takes away only those that muster gave it.
func dress(node *corev1.Node, own map[string]string, taints map[string]wire.Taint) {
	for key := range strings.FieldsSeq(node.Annotations[labelsNote]) {
		delete(node.Labels, key)
	}
	maps.Copy(node.Labels, own)
	note(node, labelsNote, strings.Join(slices.Sorted(maps.Keys(own)), " "))

	wanted := map[corev1.Taint]bool{}
	for key, taint := range taints {
		wanted[corev1.Taint{Key: key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}] = true
	}
	given := strings.Fields(node.Annotations[taintsNote])
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		// A key can have one value for each effect.
		rival := taints[t.Key].Effect == string(t.Effect)
		return !wanted[t] && (rival || slices.Contains(given, t.Key+":"+string(t.Effect)))
	})
	given = nil
	for _, taint := range slices.SortedFunc(maps.Keys(wanted), func(a, b corev1.Taint) int { return cmp.Compare(a.Key, b.Key) }) {
		if given = append(given, taint.Key+":"+string(taint.Effect)); !slices.Contains(node.Spec.Taints, taint) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	note(node, taintsNote, strings.Join(given, " "))
}
