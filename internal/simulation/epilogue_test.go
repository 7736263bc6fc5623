package simulation

import (
	"errors"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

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
