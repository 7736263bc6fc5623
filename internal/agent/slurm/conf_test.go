//go:build linux

package slurm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

var labController = &Controller{Config: Config{Cluster: "lab", Name: "lab-head", Address: "10.0.0.2"}}

// confOf renders the usual orders after an edit.
func confOf(edit func(*wire.Orders)) conf {
	orders := agenttest.Orders()
	edit(&orders)
	return labController.render((*layout)(nil).next(&orders, nil, nil), "")
}

func closeHead(o *wire.Orders) {
	o.Roster = []wire.Member{{Name: "lab-head", Role: wire.RoleHead, Close: wire.Closure{Order: 3}}}
}

func TestEachChangeRestartsOnlyWhatItMust(t *testing.T) {
	machine := func(name string) func(*wire.Orders) {
		return func(o *wire.Orders) {
			o.Roster = []wire.Member{{Name: name, Role: wire.RoleWorker, Pool: "gpu", MachineType: "small"}}
		}
	}
	before := confOf(func(*wire.Orders) {})
	for name, test := range map[string]struct {
		edit               func(*wire.Orders)
		controller, slurmd bool
	}{
		"a closed head":       {closeHead, false, false},
		"a prolog":            {func(o *wire.Orders) { o.Scripts.Prolog = "true" }, false, false},
		"a controller prolog": {func(o *wire.Orders) { o.Scripts.ControllerProlog = "true" }, true, false},
		"a label":             {func(o *wire.Orders) { o.Features = map[string][]string{"lab-gpu-001": {"a"}} }, true, false},
		"another's hardware":  {machine("lab-gpu-002"), true, false},
		"its own hardware":    {machine("lab-gpu-001"), true, true},
		"more nodes":          {func(o *wire.Orders) { o.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 50} }, true, true},
		"extra text":          {func(o *wire.Orders) { o.ExtraConf = "KillWait=5" }, true, true},
	} {
		after := confOf(test.edit)
		controller := after.text(false) != before.text(false)
		slurmd := SlurmdFingerprint(after.common, "lab-gpu-001") != SlurmdFingerprint(before.common, "lab-gpu-001")
		if controller != test.controller || slurmd != test.slurmd {
			t.Errorf("%s restarts slurmctld: %v, slurmd: %v", name, controller, slurmd)
		}
	}
}

func TestMachinesWaitLongerForAHeadThatIsLeaving(t *testing.T) {
	for extra, want := range map[string][2]string{"": {"60", "600"}, "messagetimeout = 20": {"20", "600"}, "MessageTimeout=900": {"900", "900"}} {
		usual := confOf(func(o *wire.Orders) { o.ExtraConf = extra })
		leaving := confOf(func(o *wire.Orders) { o.ExtraConf = extra; closeHead(o) })
		for i, text := range []string{usual.common, leaving.common} {
			if got := parseExtra(text).values("MessageTimeout"); len(got) != 1 || got[0] != want[i] {
				t.Errorf("with %q, got %v, want %s", extra, got, want[i])
			}
		}
	}
}

func TestExtraConfNeitherLosesNorWinsSilently(t *testing.T) {
	own := confOf(func(o *wire.Orders) { o.ExtraConf = "prolog=/opt/p" })
	if got := parseExtra(own.common).values("Prolog"); len(got) != 1 || got[0] != "/opt/p" {
		t.Errorf("the prologs are %v", got)
	}
	l := &layout{Scripts: []string{"Prolog"}}
	if err := l.checkScripts(parseExtra("prolog=/opt/p")); err == nil || l.checkScripts(parseExtra("Epilog=/opt/e")) != nil {
		t.Errorf("two prologs gave %v, or an epilog was refused", err)
	}
	for text, refused := range map[string]bool{
		"AccountingStorageHost=x": true, "AccountingStorageTRES=gres/gpu:h100": true,
		"AccountingStorageTRES=gres/gpu:h100,gres/gpu": false, "PriorityWeightAge=1": false,
	} {
		e := parseExtra(text)
		if err := labController.checkAccounting(&accounted{}, e); (err != nil) != refused || labController.checkAccounting(nil, e) != nil {
			t.Errorf("%q gave %v", text, err)
		}
	}
	if (&layout{Pools: map[string]pool{"gpu": {Labelled: map[int]string{1: "a State=DOWN"}}}}).checkFeatures() == nil {
		t.Error("a label was let into slurm.conf as a setting")
	}
}

func TestOnlyEmptyMachinesThatAreGoingAreRedeclared(t *testing.T) {
	orders := agenttest.Orders()
	opened := map[string]string{}
	for n, final := range []bool{true, true, true, false} {
		name := nodeName("lab", "gpu", n+1)
		opened[name] = "old"
		orders.Roster = append(orders.Roster, wire.Member{
			Name: name, InstanceID: "old", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big", Close: wire.Closure{Order: 1, Final: final},
		})
	}
	first := (*layout)(nil).next(&orders, nil, nil)
	orders.Pools["gpu"] = wire.Pool{MachineType: "small", MaxSize: 4}
	p := first.next(&orders, reading(first, "UP", wire.Job{Nodes: []string{"lab-gpu-003"}}), opened).Pools["gpu"]
	unread := first.next(&orders, nil, opened).Pools["gpu"]
	for n, gpus := range []int{0, 0, 8, 8} {
		if p.hardware(n+1).GPUs != gpus || unread.hardware(n+1).GPUs != 8 {
			t.Errorf("node %d has %+v, and %+v with no reading", n+1, p.hardware(n+1), unread.hardware(n+1))
		}
	}
}

func TestJobsAreConfinedOnlyFromABootWithCgroups(t *testing.T) {
	root, plain := t.TempDir(), confOf(func(*wire.Orders) {}).common
	expect := func(what, conf string, first, want bool) {
		t.Helper()
		got, err := confine(root, filepath.Dir(ConfPath), conf, first)
		if err != nil || strings.Contains(got, confined) != want || !want && got != conf {
			t.Fatalf("%s: %v\n%s", what, err, got)
		}
	}
	expect("without cgroups", plain, true, false)
	for path, text := range map[string]string{"run/systemd/system": "", "run/dbus/system_bus_socket": "", "sys/fs/cgroup/cgroup.controllers": "cpuset cpu memory\n"} {
		if err := host.Write(filepath.Join(root, path), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	expect("under a slurmd that has run", plain, false, false)
	expect("at boot", plain, true, true)
	expect("from then on", plain, false, true)
	expect("with the team's own plugin", confOf(func(o *wire.Orders) { o.ExtraConf = "TaskPlugin=task/affinity" }).common, true, false)
	if text, _ := os.ReadFile(filepath.Join(root, "etc/slurm/cgroup.conf")); !strings.Contains(string(text), "\nConstrainDevices=yes\n") {
		t.Errorf("cgroup.conf is %q", text)
	}
}
