package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// agentFile stands for the agent's binary.
var agentFile string

// A process is one run of muster.
type process struct {
	*party
	*reconcile.Reconciler
	w *world
	// fuse is how many more writes it lives to see arrive, or zero for all.
	fuse int
	// commit is the one that it works toward.
	commit *commit
	dossier
}

// spawn starts a muster with one of the stores. Its work touches the world only
// through within.
func (w *world) spawn(kind string, store int, work func(*process)) *process {
	p := &process{party: newParty(fmt.Sprint(kind, len(w.processes))), w: w, commit: w.tip(), dossier: newDossier()}
	provider, err := gcp.New(p.ctx, gcp.Options{Sandbox: endpoint, Transport: line{w: w, from: p.party, deliver: p.deliver, heard: p.heard}})
	w.must(err)
	p.Reconciler = &reconcile.Reconciler{
		Provider: provider, Store: shelf{w, p, w.stores[store]}, Agents: map[string]string{"amd64": agentFile}, Actor: p.name,
	}
	if w.sabotage.process != nil {
		w.sabotage.process(p)
	}
	w.processes = append(w.processes, p)
	w.note("%s starts, with store %d", p.name, store)
	w.running.Go(func() {
		if p.within(func() {}) {
			work(p)
			p.within(p.kill)
		}
	})
	return p
}

// within runs do as a step, and reports whether the process still lives.
func (p *process) within(do func()) bool {
	return p.w.send(p.ctx, p.party, "self", func() {
		if !p.dead() {
			do()
		}
	}) == nil
}

func (p *process) deliver(x *exchange) {
	w := p.w
	if w.sabotage.call != nil {
		w.sabotage.call(x)
	}
	if !x.writes() {
		w.read(x)
		return
	}
	judge := w.check.writing(p, x)
	w.cloud.ServeHTTP(x.reply, x.Request)
	if judge(); !strings.Contains(x.URL.Path, "/storage/") {
		w.advanceCloud()
	}
	w.burnFuse(p)
}

func (w *world) burnFuse(p *process) {
	if p.fuse--; p.fuse == 0 && !p.dead() {
		w.note("%s is killed", p.name)
		w.check.tally["kills"]++
		p.kill()
	}
}

func (w *world) alive() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), (*process).dead)
}

func (w *world) killAll() {
	for _, p := range w.alive() {
		p.kill()
	}
}

func (p *process) target() reconcile.Target {
	if tamper := p.w.sabotage.target; tamper != nil {
		return tamper(p.commit)
	}
	return p.commit.target()
}

// loop makes passes until rest, which is shown each, returns zero. It fetches the
// latest commit for each, unless it has a stale checkout.
func (w *world) loop(store int, stale *commit, rest func(plan.Round) time.Duration) *process {
	return w.spawn("loop", store, func(p *process) {
		loop := p.NewLoop(reconcile.LoopOptions{Source: "main"})
		for pause := time.Nanosecond; pause > 0 && p.sleep(pause); {
			if !p.within(func() {
				if p.commit = w.tip(); stale != nil {
					p.commit = stale
				}
			}) {
				return
			}
			round, err := loop.Pass(p.ctx, p.target())
			if !p.within(func() {
				p.show(round.Plan, err)
				round.Busy = round.Busy || err != nil
				pause = rest(round)
			}) {
				return
			}
		}
	})
}

// apply is a person's, who thinks for a while before saying yes.
func (p *process) apply(thinking, timeout time.Duration) (plan.Plan, error) {
	last, err := p.Apply(p.ctx, p.target(), reconcile.ApplyOptions{
		Timeout: timeout, Progress: func(reconcile.Progress) {},
		Confirm: func(shown plan.Plan, _ bool) error {
			p.within(func() {
				if tamper := p.w.sabotage.preview; tamper != nil {
					shown = tamper(shown)
				}
				p.show(shown, nil)
				p.w.check.confirmed(p, shown)
			})
			p.sleep(thinking)
			return nil
		},
	})
	p.within(func() { p.show(last, err) })
	return last, err
}

// sleep reports whether the process still lives.
func (p *process) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-p.ctx.Done():
	}
	return !p.dead()
}

func (w *world) request(store int, cluster string, request plan.Request, timeout time.Duration) *process {
	return w.spawn("request", store, func(p *process) {
		// A refusal is as good an end as any.
		_, _ = p.Request(p.ctx, p.target(), cluster, request, reconcile.RequestOptions{Timeout: timeout, Confirm: func(plan.Receipt) error {
			p.within(func() { w.check.requested(cluster, request) })
			return nil
		}})
	})
}

// show puts a plan in the trace, unless it is the same as the process's last.
func (p *process) show(shown plan.Plan, err error) {
	data, _ := json.Marshal(shown) // A plan is plain data.
	p.w.check.public("a plan", data)
	p.w.check.tally["plans"]++
	if text := describe(shown, err); text != p.said {
		p.said = text
		p.w.note("%s plans c%d:%s", p.name, p.commit.number, text)
	}
}

func describe(p plan.Plan, err error) (text string) {
	if err != nil {
		text = " an error"
	}
	for _, c := range p.Clusters {
		if c.Error != "" {
			text += " " + c.Name + " has an error;"
		}
		for _, f := range c.Findings {
			if f.Severity == plan.Deny {
				text += fmt.Sprintf(" %s is refused (%s);", c.Name, f.Rule)
			}
		}
		for _, change := range c.Changes {
			text += fmt.Sprintf(" %s %s %s (%s);", change.Action, change.Kind, change.Name,
				strings.Join(strings.Fields(fmt.Sprint(change.Cause, " ", change.Remedy, " ", change.WaitingFor)), " "))
		}
	}
	return text
}
