//go:build linux

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/drain"
)

// workloads asks the control plane itself for the pods that kubectl drain would
// have to remove from a node, and returns those that have not ended.
func (c *Controller) workloads(ctx context.Context, node *corev1.Node) ([]corev1.Pod, error) {
	// What may be evicted is decided by movable, so the helper is to refuse nothing.
	helper := drain.Helper{Ctx: ctx, Client: c.plane.Load(), Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Out: io.Discard, ErrOut: io.Discard}
	list, errs := helper.GetPodsForDeletion(node.Name)
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node.Name, err)
	}
	return slices.DeleteFunc(list.Pods(), func(pod corev1.Pod) bool { return !isJob(&pod, node) }), nil
}

// evictAgain is the pause between two evictions of one pod, as kubectl's is.
const evictAgain = 5 * time.Second

// A refusal is the answer to the evictions of one pod.
type refusal struct {
	since, last time.Time
	cause       string
}

func (r refusal) String() string {
	if r.cause == "" {
		return ""
	}
	return fmt.Sprintf("its eviction has been refused from %s on: %s", r.since.UTC().Format(time.RFC3339), r.cause)
}

// evict clears the nodes that closures and people's drains say to. Only Evict ends
// a pod that cannot move, or overrides a budget.
func (c *Controller) evict(ctx context.Context) (failed error) {
	refusals := map[types.UID]refusal{}
	for _, member := range c.workers() {
		node := c.nodeOf(member)
		if node == nil || !node.Spec.Unschedulable || !member.Close.Evict && !member.Close.Vacate && node.Annotations[drainNote] == "" {
			continue
		}
		for _, pod := range c.plane.Load().podsOn(node.Name) {
			switch moves, _ := movable(pod); {
			case !isJob(pod, node) || pod.DeletionTimestamp != nil:
			case member.Close.Evict:
				failed = errors.Join(failed, c.deletePod(ctx, pod))
			case moves:
				refusals[pod.UID] = c.evictPod(ctx, pod, c.refusals[pod.UID])
			}
		}
	}
	c.refusals = refusals
	return failed
}

// thatVeryPod spares a later pod of the same name, as a StatefulSet makes them.
// kubectl's own eviction has no such condition.
func thatVeryPod(pod *corev1.Pod) *metav1.DeleteOptions {
	return metav1.NewPreconditionDeleteOptions(string(pod.UID))
}

func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod, last refusal) refusal {
	if time.Since(last.last) < evictAgain {
		return last
	}
	err := c.checkClaims(ctx, pod)
	if err == nil {
		err = c.plane.Load().PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: thatVeryPod(pod),
		})
	}
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		c.Log.Info("evict a pod", "pod", podID(pod), "error", err)
		return refusal{last: time.Now()}
	}
	if last.last = time.Now(); last.cause == "" {
		last.since = last.last
	}
	last.cause = err.Error()
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		last.cause = strings.Replace(cause.Message, "The disruption", "the disruption", 1)
	}
	return last
}

// checkClaims refuses a pod whose persistent volume is on its node's own disks.
func (c *Controller) checkClaims(ctx context.Context, pod *corev1.Pod) error {
	core := c.plane.Load().CoreV1()
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil || pod.Annotations[safeToEvict] == "true" {
			continue
		}
		var volume *corev1.PersistentVolume
		claim, err := core.PersistentVolumeClaims(pod.Namespace).Get(ctx, v.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err == nil {
			volume, err = core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		}
		if err != nil {
			// It is not wrapped, since "not found" would be taken for the pod's end.
			return fmt.Errorf("its claim %s cannot be read: %s", v.PersistentVolumeClaim.ClaimName, err.Error())
		} else if volume.Spec.Local != nil || volume.Spec.HostPath != nil {
			return fmt.Errorf("its volume %s is on the node's own disks; move the data, or annotate the pod with %s=true", volume.Name, safeToEvict)
		}
	}
	return nil
}

func (c *Controller) deletePod(ctx context.Context, pod *corev1.Pod) error {
	c.Log.Info("delete a pod", "pod", podID(pod))
	err := c.plane.Load().CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *thatVeryPod(pod))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete pod %s: %w", podID(pod), err)
	}
	return nil
}
