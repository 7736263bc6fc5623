package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// quickSeeds is how many seeds have short storms, since every run of the tests plays them.
const quickSeeds = 100

// story is what a seed plays: a fleet comes up, goes through a storm, and is
// then brought to rest.
func story(w *world) {
	w.cloudSkew = pick(w, 0, 0, -90*time.Second, 90*time.Second)
	w.commit(func(designs map[string]design) {
		lab := newDesign(2 + w.IntN(3))
		gpu := lab.pools["gpu"]
		gpu.model, gpu.budget = w.anyModel(), 1+w.IntN(3)
		lab.pools["gpu"], lab.volume = gpu, w.oneIn(3)
		if designs["lab"] = lab; w.oneIn(5) {
			designs["ops"] = newDesign(1)
		}
	})
	// Most storms find the fleet up, with jobs on it.
	if !w.oneIn(5) {
		w.settle()
		for range w.IntN(4) {
			w.submit("lab")
		}
	}
	count := 3 + w.IntN(5)
	if w.seed > quickSeeds {
		count = 3 * (count + 1)
	}
	w.storm(w.menu(), count, w.oneIn(4))
	w.calm()
	switch w.IntN(10) {
	case 0:
		w.dismantle()
	case 1:
		w.outlastBadCommit()
	case 2:
		w.lastApply()
	}
}

// menu leaves out many kinds of event, so that the rest meet each other more
// often than they would in a crowd.
func (w *world) menu() (menu []string) {
	for _, name := range sortedKeys(events) {
		if w.oneIn(2) {
			menu = append(menu, name)
		}
	}
	return append(menu, "kill", pick(w, "reshape", "resize"))
}

// storm has so many events happen while muster works: either a loop, which a
// second one now and then competes with, or two people who apply.
func (w *world) storm(menu []string, count int, byHand bool) {
	var weighted []string
	for _, name := range menu {
		weighted = append(weighted, slices.Repeat([]string{name}, events[name].weight)...)
	}
	clusters := append(sortedKeys(w.commits[0].designs), "lab")
	write := w.keepLooping
	if byHand {
		w.disown()
		write = w.keepApplying
	}
	for range count {
		events[pick(w, weighted...)].happen(w, pick(w, clusters...))
		write()
		w.run(pick(w, w.between(0, 5*time.Second), w.between(0, 40*time.Second), w.between(0, 90*time.Second)))
		if w.oneIn(60) {
			w.note("no muster runs for a while")
			w.killAll()
			w.run(w.between(3*time.Minute, 12*time.Minute))
		}
	}
}

func (w *world) count(kind string) int {
	return len(slices.DeleteFunc(w.alive(), func(p *process) bool { return !strings.HasPrefix(p.name, kind) }))
}

// checkout returns the latest commit or, now and then, an earlier one.
func (w *world) checkout() *commit {
	return w.commits[max(len(w.commits)-pick(w, 1, 1, 1, 2, 3), 0)]
}

func (w *world) keepLooping() {
	switch loops := w.count("loop"); {
	case loops == 0:
		w.loop(0, nil, func(round plan.Round) time.Duration {
			if round.Busy {
				return w.between(3*time.Second, 25*time.Second)
			}
			return w.between(20*time.Second, time.Minute)
		})
	case loops == 1 && w.oneIn(6):
		passes := 1 + w.IntN(4)
		w.loop(w.IntN(2), w.checkout(), func(plan.Round) time.Duration {
			passes--
			return time.Duration(min(passes, 1)) * w.between(time.Second, 10*time.Second)
		})
	}
}

func (w *world) keepApplying() {
	if applies := w.count("apply"); applies == 0 || applies == 1 && w.oneIn(4) {
		thinking, timeout := pick(w, 0, 0, w.between(0, time.Minute)), w.between(10*time.Second, 90*time.Second)
		w.spawn("apply", pick(w, 0, 0, 1), func(p *process) { _, _ = p.apply(thinking, timeout) }).commit = w.checkout()
	}
}
