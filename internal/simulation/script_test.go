package simulation

import (
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/schema/plan"
)

// bringUp makes cluster lab, for a test that then says what befalls it.
func (w *world) bringUp(lab design) {
	w.commit(func(designs map[string]design) { designs["lab"] = lab })
	w.settle()
}

func steadily(plan.Round) time.Duration { return 15 * time.Second }

// holds reports whether the process has lab's lease.
func (p *process) holds() bool { return p.w.check.cluster("lab").holder == p }

func resize(w *world, size int) { w.editPool("lab", "gpu", func(p *poolDesign) { p.size = size }) }
func reimage(w *world)          { w.editPool("lab", "gpu", func(p *poolDesign) { p.image = "two" }) }

func occupy(w *world) {
	w.queue("lab", simulated.Submission{Nodes: 2, Length: time.Hour})
	w.run(20 * time.Second)
}
