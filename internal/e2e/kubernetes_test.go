package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
	"github.com/muster-hpc/muster/schema/plan"
)

// kubeClient is the real kubectl, at a control plane in the sandbox.
type kubeClient struct {
	*world
	program, dir string
}

func (w *world) kubernetes() kubeClient {
	w.Helper()
	program, err := programs.EnsureKubernetes(w.Context(), io.Discard)
	if err != nil && os.Getenv("CI") == "" {
		w.Skip(err)
	}
	w.must(err)
	k := kubeClient{w, program, w.TempDir()}
	w.muster(0, "sandbox", "kubernetes", "--project", "acme-ml", "--out", k.dir)
	return k
}

func (k kubeClient) feed(input string, args ...string) string {
	k.Helper()
	cmd := exec.Command(k.program, append([]string{"--kubeconfig", filepath.Join(k.dir, "kubeconfig"), "--cache-dir", k.dir}, args...)...)
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		k.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func (k kubeClient) kubectl(args ...string) string {
	k.Helper()
	return k.feed("", args...)
}

func (k kubeClient) get(what, template string) string {
	k.Helper()
	return k.kubectl(append([]string{"get", "--ignore-not-found", "--output", "jsonpath=" + template}, strings.Fields(what)...)...)
}

// pod returns the template of one that runs until it has /tmp/go.
func pod(app, restart, selector string, gpus int) string {
	return fmt.Sprintf(`{"metadata": {"labels": {"app": %q}}, "spec": {"restartPolicy": %q, "nodeSelector": {%s}, "terminationGracePeriodSeconds": 1,
		"tolerations": [{"key": "gpu", "operator": "Exists"}], "containers": [{"name": "main", "image": "busybox:1", "resources": {"limits": {"nvidia.com/gpu": %d}},
		"command": ["sh", "-c", "echo GPUs $CUDA_VISIBLE_DEVICES; until [ -e /tmp/go ]; do sleep 0.2; done"]}]}}`, app, restart, selector, gpus)
}

func (k kubeClient) create(version, kind, metadata, spec string) string {
	k.Helper()
	return k.feed(fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {%s}, "spec": {%s}}`, version, kind, metadata, spec),
		"create", "--filename", "-", "--output", "jsonpath={.metadata.name}")
}

func (k kubeClient) submit(node plan.NodeStatus) string {
	return k.create("batch/v1", "Job", `"generateName": "train-"`,
		`"backoffLimit": 0, "template": `+pod("train", "Never", fmt.Sprintf(`"kubernetes.io/hostname": %q`, node.Hostname), 1))
}

func (k kubeClient) release(job string) {
	// The pod may end before the command has.
	k.kubectl("exec", "job/"+job, "--", "sh", "-c", "(sleep 0.5; touch /tmp/go) >/dev/null 2>&1 &")
}

func (k kubeClient) state(job string) string {
	status := k.get("job/"+job, "{.status.ready}/{.status.succeeded}/{.status.failed}")
	return map[string]string{"1//": "running", "0/1/": "completed"}[status]
}

func (k kubeClient) takesJobs(node plan.NodeStatus) bool {
	return k.get("node/"+node.Hostname, `{.spec.unschedulable}{.status.conditions[?(@.type=="Ready")].status}`) == "True"
}

// nodesAre checks that Kubernetes has exactly the nodes of those machines, all ready.
func (k kubeClient) nodesAre(machines ...string) {
	k.Helper()
	status, want := k.status("lab"), []string{}
	for _, name := range machines {
		want = append(want, status.Node(name).Hostname+"=True")
	}
	slices.Sort(want)
	if got := strings.Fields(k.get("nodes", `{range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status} {end}`)); !slices.Equal(got, want) {
		k.Fatalf("Kubernetes has the nodes %q, want %q", got, want)
	}
}

func TestKubernetes(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	k := w.kubernetes()
	describe := func(secret string) {
		w.write("clusters/lab/cluster.cue", `cluster: {scheduler: "kubernetes", gcp: network: "premises"}`,
			`cluster: kubernetes: kubeconfig: "projects/acme-ml/secrets/`+secret+`"`, `cluster: pools: spare: {machineType: "n2-standard-4", size: 0}`)
	}
	const first, second, third = "lab-nodepool-001", "lab-nodepool-002", "lab-nodepool-003"

	t.Log("a bad kubeconfig is named, and not quoted")
	w.must(w.control.AddSecret(t.Context(), control.Secret{Project: "acme-ml", Name: "wrong", Text: "token: [hunter2"}))
	describe("wrong")
	apply := w.start(w.command("apply", "--yes", "--timeout", "4m"))
	w.eventually("the head complains", func() bool {
		return strings.Contains(w.muster(0, "status", "lab"), "secrets/wrong/versions/latest does not work: it is not a kubeconfig")
	})
	_ = apply.Process.Signal(os.Interrupt)
	if _ = apply.Wait(); strings.Contains(w.muster(0, "status", "lab", "--json")+w.muster(0, "logs", "lab"), "hunter2") {
		t.Error("the secret is shown")
	}
	describe("kubeconfig")

	t.Log("a pool is created, and its kubelet joins with a minted token")
	w.muster(0, "pool", "create", "lab", "nodepool", "--machine-type", "g2-standard-24", "--size", "1",
		"--label", "example.com/team=Vision", "--taint", "gpu=l4:NoSchedule", "--gpu-driver", "580")
	w.converge()
	if pools := w.muster(0, "pools", "lab"); !regexp.MustCompile(`nodepool +Running +g2-standard-24 +1 +1 +1 +0/2`).MatchString(pools) {
		t.Errorf("the pools are:\n%s", pools)
	}
	one := w.node(first)
	if want := "nodepool-" + strings.ReplaceAll(one.Address, ".", "-"); one.Hostname != want {
		t.Errorf("the hostname is %q, want %q", one.Hostname, want)
	}
	k.nodesAre(first)
	w.contains(k.get("node/"+one.Hostname, "{.metadata.labels} {.spec.taints}"), `"example.com/team":"Vision"`, `{"effect":"NoSchedule","key":"gpu","value":"l4"}`)
	w.contains(k.get("csr", "{.items[*].spec.username}"), "system:bootstrap:")
	w.eventually("the token is revoked", func() bool { return k.get("secrets --namespace kube-system", "{.items[*].metadata.name}") == "" })

	t.Log("it grows, and is labelled beside someone else's label")
	w.muster(0, "scale", "lab", "nodepool", "2")
	w.converge()
	k.nodesAre(first, second)
	k.kubectl("label", "node", one.Hostname, "theirs=kept")
	w.muster(0, "node", "label", "lab", one.Hostname, second, "rack=a")
	w.converge()
	k.create("apps/v1", "DaemonSet", `"name": "watch"`, `"selector": {"matchLabels": {"app": "watch"}}, "template": `+pod("watch", "Always", "", 0))
	k.kubectl("cordon", w.node(second).Hostname)
	k.create("apps/v1", "StatefulSet", `"name": "serve"`, `"selector": {"matchLabels": {"app": "serve"}}, "template": `+pod("serve", "Always", `"rack": "a"`, 2))
	k.create("policy/v1", "PodDisruptionBudget", `"name": "keep-serving"`, `"minAvailable": 1, "selector": {"matchLabels": {"app": "serve"}}`)
	k.kubectl("rollout", "status", "statefulset/serve", "--timeout", "2m")
	w.contains(k.kubectl("logs", "serve-0"), "GPUs ", "0", "1")
	w.eventually("muster lists the pod and its GPUs", func() bool {
		var list struct{ Jobs []plan.JobStatus }
		w.must(json.Unmarshal([]byte(w.muster(0, "jobs", "lab", "--json")), &list))
		queue := list.Jobs
		return len(queue) == 1 && queue[0].Name == "statefulset/serve" && queue[0].GPUs == 2 && len(queue[0].Devices[first]) == 2
	})
	w.contains(w.muster(0, "jobs", "lab"), "default/serve-0")
	w.eventually("top shows the pod", func() bool {
		top := w.command("top", "lab", "--job", "default/serve-0")
		return top.Run() == nil && strings.Contains(top.stdout.String(), "nodepool-001")
	})
	w.muster(0, "node", "label", "lab", first, "rack-")
	w.contains(w.muster(0, "plan"), "the label rack goes or changes", "default/serve-0")
	w.converge()
	if labels := k.get("node/"+one.Hostname, "{.metadata.labels.rack}/{.metadata.labels.theirs}"); labels != "/kept" || k.takesJobs(w.node(second)) {
		t.Errorf("others' labels and cordons should stay, and the labels are %q", labels)
	}
	k.kubectl("uncordon", w.node(second).Hostname)

	t.Log("a drain waits for a disruption budget, says so, and spares the pod's successor")
	const identity = "{.metadata.uid} {.spec.nodeName} {.status.phase}"
	before := k.get("pod/serve-0", identity)
	drain := w.start(w.command("node", "drain", "lab", first, "--yes", "--timeout", "3m"))
	w.eventually("the wait is explained", func() bool {
		return regexp.MustCompile(`default/serve-0.* refused from \S+ on: the disruption budget keep-serving`).MatchString(drain.stdout.String() + drain.stderr.String())
	})
	w.contains(w.muster(0, "jobs", "lab", "--json"), "keep-serving")
	if now := k.get("pod/serve-0", identity); now != before {
		t.Fatalf("the pod was %q, and under its budget is %q", before, now)
	}
	k.kubectl("delete", "pdb", "keep-serving")
	w.finish(drain, 0)
	var successor string
	w.eventually("the pod runs elsewhere", func() bool {
		successor = k.get("pod/serve-0", identity)
		return strings.HasSuffix(successor, w.node(second).Hostname+" Running")
	})
	w.contains(k.get("pods --selector app=watch", "{.items[*].spec.nodeName}"), one.Hostname)
	w.muster(0, "node", "uncordon", "lab", first, "--yes")
	if now := k.get("pod/serve-0", identity); now != successor {
		t.Errorf("the new pod was %q, and is %q", successor, now)
	}
	w.contains(w.muster(0, "job", "cancel", "lab", "default/serve-0", "--yes"), "statefulset/serve may start another")
	w.eventually("the pod has been replaced", func() bool { return k.get("pod/serve-0", "{.metadata.uid}") != strings.Fields(successor)[0] })
	k.kubectl("delete", "statefulset", "serve", "--cascade=foreground")

	// These pods never end, so the rollout must move them.
	k.create("apps/v1", "Deployment", `"name": "web"`, `"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": `+pod("web", "Always", "", 0))
	k.create("policy/v1", "PodDisruptionBudget", `"name": "web"`, `"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}`)
	w.drainAndRoll(k, first, second, func() {
		file := filepath.Join(w.repo, "clusters/lab/pool-nodepool.cue")
		text, err := os.ReadFile(file)
		w.must(err)
		w.must(os.WriteFile(file, []byte(strings.Replace(string(text), "580", "570", 1)), 0o644))
	})
	k.nodesAre(first, second)
	k.kubectl("rollout", "status", "deployment/web", "--timeout", "2m")
	k.kubectl("delete", "pdb", "web")

	t.Log("a fault is a condition, and is mended")
	w.fault("xid", first, "79")
	const condition = `{.spec.unschedulable} {.status.conditions[?(@.type=="MusterFault")].status}`
	w.eventually("the node has the condition", func() bool { return k.get("node/"+w.node(first).Hostname, condition) == "true True" })
	w.muster(0, "scale", "lab", "nodepool", "3")
	w.converge()
	w.eventually("the node is back", func() bool { return k.get("node/"+w.node(first).Hostname, condition) == "False" })

	t.Log("the head is replaced, and a node too, whose cordon stays")
	k.kubectl("cordon", w.node(second).Hostname)
	w.muster(0, "node", "replace", "lab", "head", "--yes", "--timeout", "2m")
	w.muster(0, "node", "replace", "lab", second, "--yes", "--timeout", "2m")
	w.converge()
	if k.nodesAre(first, second, third); k.takesJobs(w.node(second)) {
		t.Error("the cordon went with the old machine")
	}

	t.Log("nodes are deleted in a batch, and none outlasts the cluster")
	w.muster(0, "node", "remove", "lab", "nodepool-[001-002]")
	w.converge()
	k.nodesAre(third)
	w.muster(0, "terminate", "lab", "--yes")
	w.converge()
	k.nodesAre()
}

func TestHostsJoinKubernetes(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	k := w.kubernetes()
	r := w.rack("gpu-[01-02]")
	kubeconfig, err := os.ReadFile(filepath.Join(k.dir, "head.kubeconfig"))
	w.must(err)
	compact, err := json.Marshal(json.RawMessage(kubeconfig))
	w.must(err)
	r.on("gpu-01", "echo '"+string(compact)+"' >kubeconfig")
	r.describe("gpu-02", `cluster: {scheduler: "kubernetes", kubernetes: kubeconfig: "/home/admin/kubeconfig"}`)
	w.converge()
	k.nodesAre("gpu-02")
	w.complete(k, w.busy(k, "gpu-02"))

	t.Log("a pod whose volume is on the host is not evicted")
	const storage = `"accessModes": ["ReadWriteOnce"], "storageClassName": "", `
	k.create("v1", "PersistentVolume", `"name": "disk"`, storage+`"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/srv"}`)
	k.create("v1", "PersistentVolumeClaim", `"name": "data"`, storage+`"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}`)
	k.create("apps/v1", "StatefulSet", `"name": "db"`, `"selector": {"matchLabels": {"app": "db"}}, "template": `+
		strings.Replace(pod("db", "Always", "", 0), `"containers"`, `"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}], "containers"`, 1))
	k.kubectl("rollout", "status", "statefulset/db", "--timeout", "2m")
	w.muster(0, "node", "remove", "lab", "gpu-02")
	removal := w.start(w.command("apply", "--yes", "--timeout", "3m"))
	w.eventually("the wait is explained", func() bool {
		return strings.Contains(w.muster(0, "plan"), "its volume disk is on the node's own disks")
	})
	k.kubectl("delete", "statefulset", "db")
	w.finish(removal, 0)
	k.nodesAre()
	if left := r.on("gpu-02", "ps -eo comm= | grep -E '^(kubelet|containerd|agent)$'; ls -d /var/lib/muster/kubelet 2>/dev/null; true"); left != "" {
		t.Errorf("the removed host has:\n%s", left)
	}
}
