package edit

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const onKubernetes = "cluster: {scheduler: \"kubernetes\", kubernetes: kubeconfig: \"/k\"}\n"

func TestAPoolIsWrittenIntoItsOwnFile(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{labFile: plainPool + onKubernetes})
	pool := NewPool{MachineType: "g2-standard-8", GPUDriver: "570", Labels: map[string]string{"example.com/a": "B"}, Taints: map[string]schema.Taint{"gpu": {Value: "l4"}}}
	becomes(t, dir, CreatePool("lab", "new-one", pool), files{"clusters/lab/pool-new-one.cue": `
cluster: pools: "new-one": {
	machineType: "g2-standard-8"
	size:        0
	gpuDriver: version:      "570"
	labels: "example.com/a": "B"
	taints: gpu: {
		value: "l4"
	}
}
`})
	pool.Labels = map[string]string{"a": `"}, size: 9 // \(x)`}
	for name, want := range map[string]string{"gpu": "has a pool gpu already", "../other": "cannot name a pool", "quoted": "pools.quoted.labels.a"} {
		if got := report(becomes(t, dir, CreatePool("lab", name, pool), nil)); !strings.Contains(got, want) {
			t.Errorf("pool %s gave %q, want %q", name, got, want)
		}
	}
}

func TestAnAdoptedInstanceComesAndGoesWithoutChangingTheSize(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{labFile: plainPool})
	status := plan.ClusterStatus{Name: "lab", Nodes: []plan.NodeStatus{{Name: "old-1", Pool: "gpu", Adopted: true}}}
	add := AddNodes("lab", "gpu", []string{"old-1", "old-2"}, false)
	for i, step := range []struct {
		Request
		want string
	}{{add, "old-2"}, {RemoveNodes(status, []string{"old-1"}), "removed: true"}, {add, "removed: false"}} {
		result, err := Write(t.Context(), dir, step.Request)
		must(t, err)
		if text := contents(t, dir)[labFile]; result.Refused() || !strings.Contains(text, step.want) || !strings.Contains(text, "size: 2") {
			t.Fatalf("step %d left:\n%s%s", i, text, report(result))
		}
	}
	becomes(t, dir, add, nil)
}

func TestEditsThatHostsCannotHaveSayWhatToDo(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{"clusters/fleet.cue": `fleet: name: "test"`, labFile: `cluster: {hosts: head: "h", pools: gpu: hosts: ["n1"]}`})
	for _, req := range []Request{
		Scale("lab", "gpu", 2), SetImage("lab", "new", ImageOptions{}), Commit("lab", "gpu", "1y", 1), AddNodes("lab", "gpu", []string{"n2"}, false),
		Clone(Origin{Status: plan.ClusterStatus{Name: "lab"}}, CloneOptions{}),
	} {
		if got := report(becomes(t, dir, req, nil)); !strings.Contains(got, "is on existing hosts, which muster does not make; ") {
			t.Errorf("%s gave %q", req.title, got)
		}
	}
}

func TestANewPoolOfHostsIsSummedUpByThem(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{"clusters/fleet.cue": `fleet: name: "test"`, labFile: `cluster: {hosts: head: "h", pools: gpu: hosts: ["n1"]}`})
	result, err := Write(t.Context(), dir, CreatePool("lab", "new", NewPool{Hosts: []string{"gpu-[17-24]"}}))
	must(t, err)
	if len(result.Changes) != 1 || result.Changes[0].String() != `pools.new.hosts: not set -> ["gpu-[17-24]"]` {
		t.Errorf("got %s", report(result))
	}
}
