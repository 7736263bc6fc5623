package simulation

import (
	"encoding/json"
	"errors"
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
	w.call(http.MethodDelete, "/sandbox/v1/faults", nil)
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
			for pool, p := range d.pools {
				if p.budget, p.extra = max(p.budget, 1), 0; brokenImages[p.image] != "" {
					p.image = "one"
				}
				d.pools[pool] = p
			}
			designs[name] = d
		}
	})
	w.settle()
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

// disown takes the clusters from the loop, so that people may apply.
func (w *world) disown() {
	for _, bucket := range sortedKeys(w.check.buckets) {
		w.call(http.MethodDelete, "/storage/v1/b/"+bucket+"/o/custody.json", nil)
	}
}

func (w *world) lendHand(p plan.Plan) {
	for _, c := range p.Clusters {
		for _, change := range c.Changes {
			switch m := w.check.byName(change.Name); {
			case w.count("request") > 0:
			case change.WaitingFor == plan.WaitBreaker:
				w.request(0, c.Name, plan.Request{Verb: plan.VerbResume}, 0)
			case strings.Contains(change.Waiting, "run muster node replace"):
				force := strings.HasSuffix(change.Waiting, "--force")
				w.request(0, c.Name, plan.Request{Verb: plan.VerbReplace, Nodes: []string{change.Name}, Force: force}, 0)
			case change.Kind == plan.Node && (w.check.cluster(c.Name).drained[change.Name] != "" || w.check.cluster(c.Name).cordoned[change.Name]):
				// muster mends no node that a person has in hand.
				w.request(0, c.Name, plan.Request{Verb: plan.VerbUncordon, Nodes: []string{change.Name}}, 0)
			case change.WaitingFor == plan.WaitRejected && m != nil && m.ailing:
				// muster cannot tell a canary's broken GPU from a broken shape.
				w.request(0, c.Name, plan.Request{Verb: plan.VerbReplace, Nodes: []string{change.Name}}, 0)
			case change.WaitingFor == plan.WaitJobs:
				w.cancelWaitingJobs(c.Name)
			}
		}
	}
}

// cancelWaitingJobs lets go a partition or a login node that they hold up.
func (w *world) cancelWaitingJobs(cluster string) {
	request := plan.Request{Verb: plan.VerbCancel}
	for _, job := range w.site(cluster).Jobs() {
		if job.State == "pending" {
			request.Jobs = append(request.Jobs, job.ID)
		}
	}
	if request.Jobs != nil {
		w.request(0, cluster, request, 0)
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

// lastApply has a person who has another store apply an edit, and then plan.
func (w *world) lastApply() {
	w.disown()
	w.editPool("lab", "gpu", func(p *poolDesign) { p.size, p.label = p.size+1, "green" })
	p := w.spawn("apply", 1, func(p *process) {
		applied, err := p.apply(0, 10*time.Minute)
		planned, planErr := p.Plan(p.ctx, p.target())
		p.within(func() {
			if err := errors.Join(err, planErr); err != nil || !empty(applied) || !empty(planned) {
				w.check.fail(converges, "an apply (error: %v) has left:%s\nand the next plan is:%s", err, explain(applied), explain(planned))
			}
		})
	})
	w.runUntil(patience, p.dead)
	w.audit()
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

// outlastBadCommit checks that lab is repaired, and ops changed, under a commit
// that is refused for lab.
func (w *world) outlastBadCommit() {
	m := w.anyMachine("lab", worker)
	if m == nil || w.check.breach != nil {
		return
	}
	w.editPool("ops", "gpu", func(p *poolDesign) { p.size++ })
	good := w.tip()
	w.edit("lab", func(d *design) { d.flaw = pick(w, invalid, denied) })
	w.tip().undoneTo = good
	w.deleteByHand(m)
	w.run(15 * time.Second)
	passes := 0
	w.runUntil(patience, w.loop(0, nil, func(round plan.Round) time.Duration {
		if passes++; passes > 3 && !round.Busy || passes > 15 {
			return 0
		}
		return 30 * time.Second
	}).dead)
	w.check.tally["repairs under a bad commit"]++
	w.audit()
}

// dismantle terminates and deletes every cluster, and then their volumes, under
// a muster that is killed again and again. Nothing may be left.
func (w *world) dismantle() {
	harried := func() {
		for range w.IntN(3) {
			p := w.loop(0, nil, func(plan.Round) time.Duration { return 15 * time.Second })
			p.fuse = 1 + w.IntN(12)
			w.runUntil(2*time.Minute, p.dead)
			p.kill()
		}
		w.settle()
	}
	w.commit(func(designs map[string]design) {
		for name, d := range designs {
			d.terminated = true
			designs[name] = d
		}
	})
	harried()
	w.commit(func(designs map[string]design) { clear(designs) })
	harried()
	for _, name := range w.inventory(zonePath+"/disks", filestorePath) {
		w.check.volumes[name] = true
		p := w.spawn("volumes", 0, func(p *process) {
			yes := func(plan.VolumeStatus) error { return nil }
			err := p.UnprotectVolume(p.ctx, p.target(), name, yes)
			if err == nil {
				err = p.DeleteVolume(p.ctx, p.target(), name, yes)
			}
			p.within(func() { w.note("%s deletes %s: %v", p.name, name, err) })
		})
		w.runUntil(patience, p.dead)
	}
	w.settle()
	region := computePath + "/regions/us-central1"
	if left := w.inventory(
		zonePath+"/instances", zonePath+"/disks", zonePath+"/instanceGroupManagers", region+"/subnetworks", region+"/routers", region+"/addresses",
		computePath+"/global/networks", computePath+"/global/firewalls", computePath+"/global/instanceTemplates",
		filestorePath, "/storage/v1/b?project="+project, "/v1/projects/"+project+"/serviceAccounts",
	); len(left) > 0 {
		w.check.fail(repeatable, "the fleet has been deleted, and has left %v", left)
	}
	w.check.tally["fleets dismantled"]++
}
