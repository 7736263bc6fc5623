package head

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

func FuzzOrders(f *testing.F) {
	last := agenttest.Orders()
	last.Generation, last.Agents = 1, map[string]string{"amd64": strings.Repeat("a", 64)}
	last.Roster = []wire.Member{{
		Name: "lab-gpu-001", InstanceID: "2", Address: "10.0.0.3", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big",
		Topology: []string{"c", "b", "s"}, Close: wire.Closure{Order: 1, Reason: "rollout"},
	}}
	last.Users["ada"], last.Groups["ml"] = wire.User{UID: 2001, Groups: []string{"ml"}}, 3000
	last.Mounts["/data"], last.Features = wire.Mount{Source: "10.9.0.2:/data"}, map[string][]string{"lab-gpu-001": {"fast"}}
	last.Accounting = &wire.Accounting{Accounts: map[string]wire.Account{"ml": {Users: []string{"ada"}}}}
	last.Tasks = []wire.Task{{ID: "a", Verb: wire.TaskCancel, Jobs: []string{"7_[1-3]"}}, {ID: "b", Verb: wire.TaskCordon, Nodes: []string{"lab-gpu-001"}}}
	seed, err := json.Marshal(last)
	if err != nil || validate(&last, "lab") != nil {
		f.Fatal(err, validate(&last, "lab"))
	}
	f.Add(seed)
	f.Add([]byte(`{"version": 2, "generation": 9, "cluster": "lab", "agents": {"amd64": "../sh"}, "roster": 1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		l := &loop{Config: Config{Cluster: "lab"}}
		orders, err := l.parse(data)
		if err != nil {
			orders = salvage(&last, orders)
		}
		// Whatever arrives, what the head acts on and keeps is valid.
		kept, err := json.Marshal(orders)
		if err == nil {
			_, err = l.parse(kept)
		}
		if err != nil {
			t.Fatalf("the head would act on %s: %v", kept, err)
		}
		for _, word := range commandWords(orders) {
			if strings.HasPrefix(word, "-") || strings.ContainsAny(word, " \t\r\n\x00\"'`$;|&<>\\#=") {
				t.Errorf("%q would reach a command or a config file", word)
			}
		}
	})
}

func commandWords(o *wire.Orders) []string {
	words := slices.Concat(slices.Collect(maps.Keys(o.Users)), slices.Collect(maps.Keys(o.Groups)), slices.Collect(maps.Keys(o.Partitions)),
		slices.Collect(maps.Keys(o.Mounts)), slices.Collect(maps.Values(o.Agents)))
	for _, m := range o.Roster {
		words = append(words, m.Name, m.InstanceID, m.Address)
	}
	for name, pool := range o.Pools {
		words = append(append(words, o.Cluster+"-"+name, o.Hardware[pool.MachineType].GPUType), pool.Features...)
	}
	for _, user := range o.Users {
		words = append(words, user.Groups...)
	}
	for _, mount := range o.Mounts {
		words = append(words, mount.Source)
	}
	tasks, _ := soundTasks(o.Tasks)
	for _, task := range tasks {
		words = slices.Concat(words, task.Nodes, task.Jobs)
	}
	return words
}
