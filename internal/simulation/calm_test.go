package simulation

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/schema/plan"
)

// patience is how long a fleet without faults has to come to rest.
const patience = 3 * time.Hour

// calm ends every fault, commits something that can be reached, and demands that it is.
func (w *world) calm() {
	w.note("the storm is over")
	w.killAll()
	w.weather = nil
	w.clearFaults()
	w.run(30 * time.Second) // The last calls arrive.
	w.setStock(-1)
	for _, name := range sortedKeys(w.rack.sites) {
		w.site(name).SetFaults(simulated.Faults{})
		w.setSkew(name, 0)
	}
	for _, name := range w.strangers {
		if w.check.byName(name) == nil {
			w.call(http.MethodDelete, zonePath+"/instances/"+name, nil)
		}
	}
	w.commit(func(designs map[string]design) {
		for name, d := range w.commits[0].designs {
			if _, kept := designs[name]; !kept {
				designs[name] = d.clone()
			}
		}
		for name, d := range designs {
			// A cluster's end cannot be undone.
			d.terminated = d.terminated || w.check.cluster(name).phase != ""
			d.holds, d.adopts = holds{}, false
			for pool, p := range d.pools {
				if p.budget, p.extra = max(p.budget, 1), 0; brokenImages[p.image] != "" {
					p.image = "one"
				}
				d.pools[pool] = p
			}
			designs[name] = d
		}
	})
	w.disown()
	w.settle()
	w.call(http.MethodDelete, zonePath+"/instances/"+guest, nil)
	w.run(15 * time.Second)
	w.audit()
}

// settle makes passes until nothing is left to do. A person does what a plan says
// that only a person can.
func (w *world) settle() {
	var last plan.Plan
	began, changed, said := time.Now(), time.Now(), ""
	rest := func(round plan.Round) time.Duration {
		p := round.Plan
		if text := describe(p, nil); text != said {
			changed, said = time.Now(), text
		}
		if last = p; !round.Busy && empty(p) {
			return 0
		}
		if time.Since(changed) > time.Minute {
			w.lendHand(p)
		}
		// Like a real loop, it soon follows up what it has started. A head waits only so long.
		if slices.ContainsFunc(round.Outcomes, func(o plan.Outcome) bool { return len(o.Started) > 0 }) {
			return 20 * time.Second
		}
		return min(20*time.Second+time.Since(changed), 5*time.Minute)
	}
	p := w.loop(0, nil, rest)
	if !w.runUntil(patience, p.dead) {
		w.check.fail(w.unsettled(), "after %s without a fault, the plan is still:%s", time.Since(began), explain(last))
	}
}

func empty(p plan.Plan) bool {
	return !slices.ContainsFunc(p.Clusters, func(c plan.Cluster) bool { return len(c.Changes) > 0 || c.Error != "" })
}

// unsettled names the rule that a fleet breaks by not coming to rest.
func (w *world) unsettled() rule {
	if w.tip().undoneTo != nil {
		return badCommits
	}
	return converges
}

// disown takes the clusters from the loop, so that people may apply. It ends any pause.
func (w *world) disown() {
	for _, bucket := range sortedKeys(w.check.buckets) {
		w.call(http.MethodDelete, "/storage/v1/b/"+bucket+"/o/custody.json", nil)
	}
}

func explain(p plan.Plan) (text string) {
	for _, c := range p.Clusters {
		for _, f := range c.Findings {
			text += "\n\t" + f.Message
		}
		for _, change := range c.Changes {
			text += fmt.Sprintf("\n\t%s %s %s: %s", change.Action, change.Kind, change.Name, change.Waiting)
		}
		text += strings.TrimRight("\n\t"+c.Error, "\n\t")
	}
	return text
}

// audit compares the cloud with the latest commit, which an empty plan says are alike.
func (w *world) audit() {
	c := &w.check
	if c.breach != nil {
		return
	}
	want := map[string]int{}
	for name, d := range w.tip().sound().designs {
		if c.cluster(name).phase != "" || d.terminated {
			continue
		}
		want[fmt.Sprint(name, "-head ", d.headDisk)]++
		want[fmt.Sprint(name, "-login-001 ", d.loginDisk)]++
		for pool, p := range d.pools {
			want[fmt.Sprint(name, " ", pool, p.shape, p.label)] += p.size
		}
	}
	machines := c.existing(anyRole)
	for _, m := range machines {
		key := fmt.Sprint(m.cluster.name, " ", m.pool, m.shape, m.team)
		if m.pool == "" {
			key = fmt.Sprint(m.name, " ", m.disk)
		}
		if want[key]--; want[key] < 0 {
			c.fail(repeatable, "the plan is empty, and no commit asks for %s (%s)", m.name, key)
		} else if m.closure.Order != 0 {
			c.fail(converges, "the plan is empty, and %s is closed for %q", m.name, m.closure.Reason)
		}
	}
	for _, key := range sortedKeys(want) {
		if want[key] > 0 {
			c.fail(w.unsettled(), "the plan is empty, and the cloud lacks %d of %s", want[key], key)
		}
	}
	for _, disk := range w.inventory(zonePath + "/disks") {
		if !strings.HasSuffix(disk, "-state") && c.byName(disk) == nil {
			c.fail(repeatable, "disk %s has outlived its machine", disk)
		}
	}
}

// inventory returns the names of what carries the fleet's mark in some lists.
func (w *world) inventory(lists ...string) (names []string) {
	for _, path := range lists {
		var list struct{ Items, Accounts, Instances []json.RawMessage }
		w.must(json.Unmarshal(w.get(path), &list))
		for _, item := range slices.Concat(list.Items, list.Accounts, list.Instances) {
			var resource struct{ Name string }
			if w.must(json.Unmarshal(item, &resource)); w.check.owner(item) != nil {
				names = append(names, resource.Name[strings.LastIndexByte(resource.Name, '/')+1:])
			}
		}
	}
	return names
}
