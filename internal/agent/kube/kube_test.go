//go:build linux

package kube

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestOnlyAPodThatLosesNothingIsMoved(t *testing.T) {
	for _, c := range []struct {
		owner, annotation string
		emptyDir, want    bool
	}{
		{owner: "ReplicaSet", want: true}, {owner: "StatefulSet", want: true}, {owner: "Job"}, {owner: "PyTorchJob"}, {},
		{owner: "ReplicaSet", emptyDir: true}, {owner: "ReplicaSet", annotation: "false"}, {owner: "Job", annotation: "true", emptyDir: true, want: true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{safeToEvict: c.annotation}}}
		if c.owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Controller: new(true)}}
		}
		if c.emptyDir {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		}
		if got, _ := movable(pod); got != c.want {
			t.Errorf("%+v: movable is %t", c, got)
		}
	}
}

func TestAPodThatWritesToItsNodeStays(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}}}, Spec: corev1.PodSpec{
			Volumes:    []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}}},
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data", ReadOnly: readOnly}}}},
		}}
		if got, _ := movable(pod); got != readOnly {
			t.Errorf("read-only: %t; movable: %t", readOnly, got)
		}
	}
}

func TestAnOutsidersCordonOutlastsAClosure(t *testing.T) {
	for _, theirs := range []bool{false, true} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: theirs}}
		if settle(node, "rollout"); !node.Spec.Unschedulable {
			t.Error("a closed node is schedulable")
		}
		if settle(node, ""); node.Spec.Unschedulable != theirs || len(node.Annotations) > 0 {
			t.Errorf("cordoned by another: %t; afterwards: %+v", theirs, node)
		}
	}
}

func TestOnlyMustersLabelsAndTaintsAreTakenAway(t *testing.T) {
	theirs := []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoExecute}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"theirs": "1"}}, Spec: corev1.NodeSpec{Taints: slices.Clone(theirs)}}
	if dress(node, map[string]string{"ours": "2"}, map[string]wire.Taint{"gpu": {Effect: "NoSchedule"}}); len(node.Labels) != 2 || len(node.Spec.Taints) != 2 {
		t.Fatalf("dressed, the node is %+v", node)
	}
	if dress(node, nil, nil); !maps.Equal(node.Labels, map[string]string{"theirs": "1"}) || !slices.Equal(node.Spec.Taints, theirs) {
		t.Errorf("undressed, the node is %+v", node)
	}
}

func TestABadKubeconfigIsExplainedAndNotQuoted(t *testing.T) {
	with := func(cluster, user string) string {
		return "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], " +
			"clusters: [{name: c, cluster: {" + cluster + "}}], users: [{name: u, user: {token: hunter2, " + user + "}}]}"
	}
	const server = "server: 'https://plane.invalid'"
	for text, want := range map[string]string{
		"token: [hunter2": "is not a kubeconfig", "": "lacks a current context",
		with("server: 'https://127.0.0.1:6443'", ""):          "where no worker can reach it",
		with("server: 'https://u:hunter2@plane.invalid'", ""): "not a plain https:// URL",
		with(server+", insecure-skip-tls-verify: true", ""):   "skips the check",
		with(server, "client-certificate: /no/such/file"):     "names files that the head does not have",
	} {
		if _, err := dial([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
