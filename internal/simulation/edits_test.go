package simulation

import (
	"maps"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func (w *world) anyModel() string {
	return pick(w, schema.ModelOnDemand, schema.ModelOnDemand, schema.ModelSpot, schema.ModelSpot, schema.ModelReservation, schema.ModelFlexStart)
}

func (w *world) anyPool(cluster string) string {
	return pick(w, append(sortedKeys(w.tip().designs[cluster].pools), "gpu")...)
}

func (w *world) reshape(cluster string) {
	pool := w.anyPool(cluster)
	w.editPool(cluster, pool, func(p *poolDesign) {
		switch w.IntN(6) {
		case 0:
			p.image = pick(w, images...)
		case 1:
			p.disk = pick[int64](w, 100, 150, 200)
		case 2:
			if pool == "gpu" {
				p.model = w.anyModel()
			}
		default:
			p.image = map[bool]string{true: "two", false: "one"}[p.image == "one"]
		}
	})
}

func (w *world) resize(cluster string) {
	if !w.oneIn(4) {
		w.editPool(cluster, w.anyPool(cluster), func(p *poolDesign) { p.size, p.extra = w.IntN(6), pick(w, 0, 0, 0, 2) })
		return
	}
	w.edit(cluster, func(d *design) {
		if _, has := d.pools["cpu"]; has {
			delete(d.pools, "cpu")
		} else {
			d.pools["cpu"] = newDesign(1 + w.IntN(2)).pools["gpu"]
		}
	})
}

// retune makes an edit that replaces nothing.
func (w *world) retune(cluster string) {
	if w.oneIn(4) {
		w.edit(cluster, func(d *design) { d.users = w.IntN(3) })
		return
	}
	w.editPool(cluster, w.anyPool(cluster), func(p *poolDesign) {
		p.budget, p.risk, p.deadline, p.label = w.IntN(4), pick(w, 1, 1, 2), pick(w, 0, 0, 3*time.Minute), pick(w, "red", "blue")
	})
}

func (w *world) revert(string) {
	earlier := w.commits[max(len(w.commits)-2-w.IntN(2), 0)].sound()
	w.commit(func(designs map[string]design) {
		clear(designs)
		maps.Copy(designs, earlier.designs)
	})
}

func (w *world) reshapeService(cluster string) {
	w.edit(cluster, func(d *design) {
		disk := pick(w, &d.headDisk, &d.loginDisk)
		*disk = 110 - *disk
	})
}

func (w *world) editVolume(cluster string) {
	w.edit(cluster, func(d *design) { d.volume, d.unprotected = !w.oneIn(3), w.oneIn(3) })
}

// badCommit would do harm if it were applied: it is refused, or lacks the cluster,
// or is an empty checkout.
func (w *world) badCommit(cluster string) {
	kind := w.IntN(6)
	w.commitBad(func(designs map[string]design) {
		switch d, ok := designs[cluster]; {
		case kind == 0:
			clear(designs)
		case kind == 1 || !ok:
			delete(designs, cluster)
		default:
			d.flaw, d.terminated, d.unprotected = pick(w, invalid, denied), w.oneIn(3), true
			d.pools["gpu"] = poolDesign{shape: shape{"two", 300, schema.ModelOnDemand}, size: w.IntN(2), budget: 3, risk: 3}
			if kind == 2 && w.check.byName(cluster+"-head") != nil {
				d.flaw, d.terminated = moved, false
			}
			designs[cluster] = d
		}
	})
}

func (w *world) holdBack(cluster string) {
	w.edit(cluster, func(d *design) {
		d.holds = pick(w,
			holds{}, holds{frozenUntil: time.Now().Add(w.lasting())}, holds{windowFrom: time.Now().Add(w.between(-2*time.Minute, 3*time.Minute))},
			holds{suspended: true}, holds{reportsDrift: true}, holds{repairMode: pick(w, schema.RepairClose, schema.RepairReport)},
		)
	})
}

// adopt has lab take the guest in, or release it.
func (w *world) adopt(string) {
	if w.check.byName("lab-head") != nil && w.get(zonePath+"/instances/"+guest) == nil {
		w.note("a person makes %s", guest)
		w.makeMachine(guest, gpuType, "lab-subnet", object{})
		w.run(15 * time.Second)
	}
	w.edit("lab", func(d *design) { d.adopts = !d.adopts })
}

// commitBad makes a commit that the next one undoes.
func (w *world) commitBad(edit func(map[string]design)) {
	good := w.tip()
	w.commit(edit)
	w.tip().undoneTo = good
}

// end terminates a cluster, or deletes one that is terminated.
func (w *world) end(cluster string) {
	if w.tip().designs[cluster].terminated {
		w.commit(func(designs map[string]design) { delete(designs, cluster) })
	} else {
		w.edit(cluster, func(d *design) { d.terminated, d.forced = true, w.oneIn(4) })
	}
}
