package planner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A history is a model that is stirred at random, and watched by rules that
// do their own counting.
type history struct {
	*model
	random *rand.Rand
	// out holds the wanted machines that were doomed and have no working
	// successor, each with the last job that it had.
	out     map[string]string
	lastJob map[string]string
	// excused is set from a rollout's stop until the open nodes are alike again.
	excused bool
	// ailing adds GPU faults, dead machines and maintenance.
	ailing bool
	log    []moment
}

// A moment is one pass of a history.
type moment struct {
	kind, image, leaves string
	out                 Output
}

func (m moment) String() string {
	return fmt.Sprintf("\n%s toward %q: %q leaves %s", m.kind, m.image, lines(m.out), m.leaves)
}

// Each history is of edits, reverts, jobs, faults, requests and passes that are
// cut off after their orders. The model panics if a job is killed, or if a machine
// that may have one gets a remedy.
func TestRandomHistoriesKeepEveryRuleAndSettle(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { live(t, seed) })
	}
}

func live(t *testing.T, seed uint64) {
	h := &history{model: newModel(4), random: rand.New(rand.NewPCG(seed, 0)), out: map[string]string{}, lastJob: map[string]string{}}
	h.scarce, h.ailing = seed%2 == 0, seed%7 < 4
	h.Cluster.Repair = schema.Repair{Mode: schema.RepairAuto, RepeatWindow: "168h", BreakerLimit: "75%", BreakerWindow: "10m", MaintenanceLead: "72h"}
	h.shape = func(r *plan.Resource) { r.Reportable = seed%7 < 2 }
	h.edit(func(p *schema.Pool) {
		p.Rollout = schema.Rollout{MaxUnavailable: fmt.Sprint(1 + seed%3), MaxAtRisk: 1 + int(seed%5)/4}
	})
	for i := range 120 {
		if h.stir(fmt.Sprint(i)); h.ailing {
			h.afflict()
		}
		if broken := h.advance(); broken != "" {
			t.Fatalf("%s, after%s", broken, h.log[max(len(h.log)-6, 0):])
		}
	}
	h.jobs, h.soldOut, h.demand, h.Cluster.Head.Image = nil, false, nil, "last"
	clear(h.Attempts) // An edit forgets them.
	h.request(plan.Request{Verb: plan.VerbResume})
	h.image("last")
	h.pass(0)
	for range 4 {
		// A machine's sickness goes with it.
		for name := range h.sick {
			h.sick[name] = h.find(name) != nil && h.find(name).Fields["image"] != "last"
		}
		h.rest()
	}
	clear(h.sick)
	h.rest()
	h.rest()
	if out, ledger := h.plan(), h.ledger(); len(out.Changes) > 0 || len(ledger.Outages)+len(ledger.Drains)+len(ledger.Rolling) > 0 {
		t.Fatalf("it ends with %q, outages %v, drains %v and rollouts %v", lines(out), ledger.Outages, ledger.Drains, ledger.Rolling)
	}
	for name, record := range h.ledger().Repairs {
		if record.Remedy != "" || h.find(name) != nil && !h.serving(name) {
			t.Fatalf("it ends with %s and the repair %+v", h.picture(), record)
		}
	}
	if got, want := len(h.Actual)-2, h.Cluster.Pools["gpu"].Size; got != want || len(h.Orders.Roster) != want+1 {
		t.Fatalf("it ends with %d machines and %d members, want %d", got, len(h.Orders.Roster), want)
	}
}

func (h *history) stir(id string) {
	name := gpu(1 + h.random.IntN(6))
	switch h.random.IntN(26) {
	case 0:
		h.resize(h.random.IntN(7))
	case 1, 2:
		h.image([]string{"", "b", "c", badImage, brokenImage}[h.random.IntN(5)])
	case 3:
		h.edit(func(p *schema.Pool) {
			p.MaxSize, h.demand = p.Size+h.random.IntN(3), map[string]int{"gpu": h.random.IntN(3)}
		})
	case 4:
		h.lose(name)
		h.jobs = slices.DeleteFunc(h.jobs, func(job wire.Job) bool { return slices.Contains(job.Nodes, name) })
	case 5:
		h.soldOut = h.random.IntN(3) == 0
	case 6:
		h.Now = h.Now.Add(20 * time.Minute)
	case 7:
		if h.find(name) != nil {
			h.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{name}})
		}
	case 8:
		h.Cluster.Head.Image = []string{"", "b", badImage}[h.random.IntN(3)]
	case 9:
		h.sick[name] = !h.sick[name]
	case 10, 11, 12, 13:
		if len(h.jobs) > 0 {
			h.end(h.jobs[h.random.IntN(len(h.jobs))].ID)
		}
	case 14, 15, 16, 17, 18, 19:
		var nodes []int
		for _, n := range []int{number(name), number(name) + 1}[:1+h.random.IntN(2)] {
			if h.serving(gpu(n)) && !h.busy(gpu(n)) {
				nodes, h.lastJob[gpu(n)] = append(nodes, n), id
			}
		}
		if len(nodes) > 0 {
			h.run(id, time.Hour, nodes...)
		}
	}
}

// afflict may give a machine an ailment, or have the cloud or a person end one.
func (h *history) afflict() {
	n := 1 + h.random.IntN(6)
	r, event := h.find(gpu(n)), h.random.IntN(24)
	switch {
	case r == nil:
	case event < 3 && h.faults[r.ID] == nil:
		h.fail(n, []wire.Action{wire.ActionReset, wire.ActionReboot, wire.ActionReplace}[event], ladder[h.random.IntN(len(ladder))])
	case event == 3 && h.silent[r.ID].IsZero():
		h.silent[r.ID], h.cures[r.ID] = h.Now, ladder[1+h.random.IntN(3)]
		h.jobs = slices.DeleteFunc(h.jobs, func(job wire.Job) bool { return slices.Contains(job.Nodes, r.Name) })
	case event == 4 || event == 5:
		r.Maintenance = &plan.Maintenance{Start: h.Now.Add(time.Duration(1+h.random.IntN(144)) * time.Hour), Early: h.random.IntN(4) > 0}
	case event == 6:
		h.request(plan.Request{Verb: plan.VerbResume})
	case event < 11:
		h.release(r.Name)
	}
	h.report()
}

// rest lets the cloud finish with every host, and an hour or, if machines ail, a day pass.
func (h *history) rest() {
	for _, r := range h.Actual {
		h.release(r.Name)
	}
	if h.ailing {
		h.Now = h.Now.Add(replaceAgainAfter)
	}
	h.pass(time.Hour)
}

// release ends the cloud's work on a machine's host.
func (h *history) release(name string) {
	r := h.find(name)
	r.Maintenance, r.Repairing, r.Busy = nil, false, ""
}

// serving reports whether a job could start on a machine.
func (h *history) serving(name string) bool {
	r, member := h.find(name), h.member(name)
	return r != nil && member.InstanceID == r.ID && member.Close.Order == 0 && !h.sick[name] && h.faults[r.ID] == nil && h.silent[r.ID].IsZero() &&
		r.Fields["image"] != badImage && r.Fields["image"] != brokenImage
}

// advance makes one pass, and says which rule it broke.
func (h *history) advance() string {
	whole := h.plan()
	out, kind := whole, "plan"
	switch h.random.IntN(12) {
	case 0:
		out.Changes, kind = nil, "cut off"
	case 1:
		out, kind = Repair(h.Input), "repair"
	case 2:
		out, kind = Serve(h.Input), "serve"
	}
	broken := ""
	if next, _ := ReadLedger(out.Orders); out.Orders != nil {
		last := h.ledger()
		broken = cmp.Or(h.checkRemedies(out, last, next), h.checkBudget(out, last, next))
	}
	h.step(out)
	h.log = append(h.log, moment{kind, h.Cluster.Pools["gpu"].Image, h.picture(), out})
	if broken != "" {
		return broken
	}
	if len(h.killed) > 0 {
		return fmt.Sprint("jobs were killed: ", h.killed)
	}
	images := map[string]bool{}
	for _, member := range h.Orders.Roster {
		if member.Pool != "" && h.Orders.Pools[member.Pool].MaxSize < number(member.Name) {
			return member.Name + " is not declared"
		}
		if member.Pool != "" && h.serving(member.Name) {
			images[h.find(member.Name).Fields["image"]] = true
		}
	}
	stopped := (kind == "plan" || kind == "cut off") &&
		slices.ContainsFunc(whole.Changes, func(c plan.Change) bool { return c.Pool != "" && c.WaitingFor == plan.WaitStalled })
	if stopped && len(images) > 1 && !slices.Contains(lines(out), "warn mixed-pool") {
		return "old and new nodes are open, with no warning"
	}
	if h.excused = stopped || h.excused && h.unlike(); len(images) > 1 && !h.excused {
		return "old and new nodes are both open"
	}
	return ""
}

// unlike reports whether machines of several images are left open, well or not.
func (h *history) unlike() bool {
	images := map[string]bool{}
	for _, member := range h.Orders.Roster {
		if r := h.find(member.Name); r != nil && member.Pool != "" && member.Close.Order == 0 {
			images[r.Fields["image"]] = true
		}
	}
	return len(images) > 1
}

// checkRemedies looks at the remedies that begin, and at the machines that some orders open.
func (h *history) checkRemedies(out Output, last, next Ledger) string {
	for _, member := range out.Orders.Roster {
		r, was, is := h.find(member.Name), last.Repairs[member.Name], next.Repairs[member.Name]
		switch {
		case r == nil || is.Instance != r.ID || is.Remedy == "" || is.Begun.IsZero() || is.Away || next.Outages[member.Name] == Outage{}:
		case member.Close.Order == 0:
			return member.Name + " is open during its remedy"
		case !was.Begun.IsZero() && was.Remedy == is.Remedy || was.Away:
		case h.busy(member.Name):
			return member.Name + " gets a remedy under a job"
		case is.Remedy != plan.Maintain && next.Tripped["gpu"] != nil:
			return member.Name + " gets a remedy although the breaker has tripped"
		case was.Begun.IsZero() && is.Remedy != plan.Maintain && h.faults[r.ID] == nil && h.silent[r.ID].IsZero():
			return member.Name + " gets a remedy for nothing"
		}
	}
	return ""
}

// checkBudget looks at the wanted machines that some orders doom or begin to mend.
func (h *history) checkBudget(out Output, last, next Ledger) string {
	for name := range h.out {
		// The pool may have shrunk, so that it needs no successor.
		if _, awaited := next.Outages[name]; !awaited || h.serving(name) {
			delete(h.out, name)
		}
	}
	settings, before, risked := h.Cluster.Pools["gpu"].Rollout, len(h.out), false
	for _, member := range out.Orders.Roster {
		outage, awaited := next.Outages[member.Name]
		doomed := member.Close.Final && !h.member(member.Name).Close.Final && outage.Old == member.InstanceID
		mended := awaited && !next.Repairs[member.Name].Begun.IsZero() && last.Repairs[member.Name].Begun.IsZero()
		if member.Pool == "" || !doomed && !mended {
			continue
		}
		_, already := h.out[member.Name]
		if risked = risked || doomed; already || last.Outages[member.Name] != (Outage{}) {
			h.out[member.Name] = ""
			continue
		}
		job, together := h.lastJob[member.Name], false
		for _, other := range h.out {
			together = together || job != "" && other == job
		}
		if len(h.out) >= allowance(settings.MaxUnavailable, 0) && !together {
			return fmt.Sprintf("%s goes while %v are out (%d before the pass)", member.Name, h.out, before)
		}
		h.out[member.Name] = job
	}
	atRisk := 0
	for _, name := range keysOf(h.out, nil) {
		doomed := slices.ContainsFunc(out.Orders.Roster, func(m wire.Member) bool {
			return m.Name == name && m.Close.Final && h.find(name) != nil && h.find(name).ID == m.InstanceID
		})
		if h.find(name) == nil || doomed {
			atRisk++
		}
	}
	if h.scarce && risked && atRisk > settings.MaxAtRisk {
		return fmt.Sprintf("the GPUs of %d of %v are at risk", atRisk, h.out)
	}
	return ""
}
