//go:build linux

package kube

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/wire"
)

func podID(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func ownerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

// ofTheNode reports whether a pod comes and goes with its node.
func ofTheNode(pod *corev1.Pod) bool {
	return ownerKind(pod) == "DaemonSet" || pod.Annotations[corev1.MirrorPodAnnotationKey] != ""
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isJob reports whether a node must wait for a pod. One that Kubernetes has deleted
// from a node that is lost stays listed for ever, since no kubelet confirms its end.
func isJob(pod *corev1.Pod, node *corev1.Node) bool {
	abandoned := pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time) && !isReady(node)
	return !ofTheNode(pod) && !finished(pod) && !abandoned
}

// safeToEvict is the annotation by which the cluster autoscaler, too, is told what it may move.
const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// movable reports whether evicting a pod loses no work and, for one that will never
// end by itself, why it would.
func movable(pod *corev1.Pod) (ok bool, blocker string) {
	local := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory || v.HostPath != nil && writes(pod, v.Name)
	})
	switch kind := ownerKind(pod); {
	case pod.Annotations[safeToEvict] == "true":
		return true, ""
	case kind == "" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return false, "no controller would start it again"
	case kind != "ReplicaSet" && kind != "ReplicationController" && kind != "StatefulSet":
		return false, ""
	case pod.Annotations[safeToEvict] == "false":
		return false, "it is annotated as not safe to evict"
	case local:
		return false, "it would lose the files of its emptyDir or hostPath; annotate it with " + safeToEvict + "=true"
	}
	return true, ""
}

func writes(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}

func workload(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "pod/" + pod.Name
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); ok && owner.Kind == "ReplicaSet" {
		return "deployment/" + name
	}
	return strings.ToLower(owner.Kind) + "/" + owner.Name
}

// selects returns the keys of the node labels that a pod requires.
func selects(pod *corev1.Pod) []string {
	keys := slices.Collect(maps.Keys(pod.Spec.NodeSelector))
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, e := range term.MatchExpressions {
				if e.Operator != corev1.NodeSelectorOpNotIn && e.Operator != corev1.NodeSelectorOpDoesNotExist {
					keys = append(keys, e.Key)
				}
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func jobOf(pod *corev1.Pod) wire.Job {
	job := wire.Job{ID: podID(pod), Name: workload(pod), User: pod.Namespace, State: "running", Submitted: pod.CreationTimestamp.UTC(), NodeCount: 1}
	for _, container := range pod.Spec.Containers {
		job.GPUs += gpusIn(container.Resources.Limits)
	}
	if started := pod.Status.StartTime; started != nil {
		if job.Started = started.UTC(); pod.Spec.ActiveDeadlineSeconds != nil {
			job.End = job.Started.Add(time.Duration(*pod.Spec.ActiveDeadlineSeconds) * time.Second)
		}
	}
	return job
}

func byID(a, b wire.Job) int { return cmp.Compare(a.ID, b.ID) }

// jobsOn returns the pods that a member's node must wait for.
func (c *Controller) jobsOn(member wire.Member, node *corev1.Node) (jobs []wire.Job) {
	if node == nil {
		return nil
	}
	for _, pod := range c.plane.Load().podsOn(node.Name) {
		if !isJob(pod, node) {
			continue
		}
		job := jobOf(pod)
		job.Partition, job.Nodes, job.Selects = member.Pool, []string{member.Name}, selects(pod)
		if pod.DeletionTimestamp != nil {
			job.State = "completing"
		} else if pod.Status.Phase == corev1.PodPending {
			job.State = "starting"
		}
		if held := c.agentOf(member).Devices[job.ID]; len(held) > 0 {
			job.Devices = map[string][]int{member.Name: held}
		}
		var blocker string
		if job.Movable, blocker = movable(pod); node.Spec.Unschedulable && pod.DeletionTimestamp == nil {
			job.Blocker = cmp.Or(blocker, c.refusals[pod.UID].String())
		}
		jobs = append(jobs, job)
	}
	slices.SortFunc(jobs, byID)
	return jobs
}

// waitingJobs returns the pods that have no node, and that ask for GPUs or for
// labels that one of the cluster's pools has.
func (c *Controller) waitingJobs() (jobs []wire.Job) {
	for _, pod := range c.plane.Load().podsOn("") {
		job := jobOf(pod)
		if ofTheNode(pod) || finished(pod) || job.GPUs == 0 && len(pod.Spec.NodeSelector) == 0 {
			continue
		}
		var pools []string
		for name, pool := range c.orders.Pools {
			own := labels.Merge(labels.Merge(pool.Labels, c.marks()), labels.Set{poolLabel: name, corev1.LabelOSStable: "linux"})
			if labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(own) {
				pools = append(pools, name)
			}
		}
		if slices.Sort(pools); len(pools) == 0 {
			continue
		}
		job.State, job.Partition = "pending", strings.Join(pools, ",")
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled {
				job.Reason = condition.Reason
			}
		}
		jobs = append(jobs, job)
	}
	slices.SortFunc(jobs, byID)
	return jobs
}

// Finished returns the pods that have ended on the cluster's present nodes, and
// that Kubernetes still keeps. It is safe for concurrent use.
func (c *Controller) Finished(q wire.JobsQuery) (wire.FinishedJobs, error) {
	p, members := c.plane.Load(), c.members.Load()
	if p == nil || members == nil {
		return wire.FinishedJobs{}, errors.New("the head has not reached the control plane yet")
	}
	list := wire.FinishedJobs{Jobs: []wire.Job{}}
	for _, member := range *members {
		for _, pod := range p.podsOn(nodeName(member)) {
			if ofTheNode(pod) || !finished(pod) || q.User != "" && q.User != pod.Namespace {
				continue
			}
			job := jobOf(pod)
			job.State, job.Partition, job.Nodes, job.End, job.ExitCode = "completed", member.Pool, []string{member.Name}, job.Started, new(0)
			if pod.Status.Phase == corev1.PodFailed {
				job.State = "failed"
			}
			for _, container := range pod.Status.ContainerStatuses {
				if ended := container.State.Terminated; ended != nil {
					if *job.ExitCode = cmp.Or(*job.ExitCode, int(ended.ExitCode)); ended.FinishedAt.After(job.End) {
						job.End = ended.FinishedAt.UTC()
					}
				}
			}
			list.Jobs = append(list.Jobs, job)
		}
	}
	slices.SortFunc(list.Jobs, func(a, b wire.Job) int { return cmp.Or(b.End.Compare(a.End), byID(a, b)) })
	if most := min(max(q.Limit, 1), wire.MaxJobs); len(list.Jobs) > most {
		list.Jobs, list.More = list.Jobs[:most], true
	}
	return list, nil
}
