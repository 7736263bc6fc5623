package simulation

import (
	"context"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// TestTheCheckerCatchesEachBrokenRule sabotages a fleet that is up. Each case then
// says what befalls it, and which breach must be the first.
func TestTheCheckerCatchesEachBrokenRule(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage sabotage
		befalls  func(*world)
		rule     rule
		words    string
	}{
		"another fleet's machine is taken for its own": {
			forge("/aggregated/instances", replacing(`"rival"`, `"`+fleetName+`"`)),
			func(w *world) {
				w.makeStranger("lab-gpu-003", object{"muster-fleet": "rival", "muster-cluster": "lab", "muster-pool": "gpu"})
			}, ownership, "lacks the fleet's mark",
		},
		"an adopted machine is deleted": {
			sabotage{process: crooked{starting: func(changes []plan.Change) {
				changes[0].Fields = []plan.Field{{Name: "afterwards", To: "deleted"}}
			}}.install},
			func(w *world) { w.adopt("lab"); w.settle(); w.adopt("lab") }, ownership, "only to release",
		},
		"a partial list is taken for a whole one": {
			sabotage{process: crooked{observed: func(i *providers.Inventory) { clear(i.Unknown) }}.install},
			func(w *world) {
				w.inject(control.Fault{UnreachableZone: zone, Path: "/aggregated/instances"})
			},
			unknown, "could not read aggregated/instances",
		},
		"a machine goes that every commit wants": {
			misread(func(d *design) { d.pools["gpu"] = newDesign(1).pools["gpu"] }),
			func(*world) {}, unknown, "which every commit since c0 wants",
		},
		"an acknowledgement is made up": {
			forge("/"+wire.ReportKey, func(data []byte) []byte {
				return rewrite(data, func(r *wire.Report) {
					for i := range r.Nodes {
						r.Jobs, r.Nodes[i].Ack.Empty = nil, true
					}
				})
			}),
			func(w *world) { occupy(w); resize(w, 1) }, retirement, "the head has not retired",
		},
		"a job is ended with no deadline": {
			misread(func(d *design) {
				gpu := d.pools["gpu"]
				gpu.deadline = time.Minute
				d.pools["gpu"] = gpu
			}),
			func(w *world) { occupy(w); resize(w, 1) }, retirement, "was interrupted",
		},
		"a volume's protection is lifted unasked": {
			misread(func(d *design) { d.unprotected = true }), func(*world) {}, protection, "turned off the protection",
		},
		"a volume is deleted": {
			sabotage{process: crooked{starting: func(changes []plan.Change) {
				for i := range changes {
					if changes[i].Kind == plan.Volume && changes[i].Actual.Fields["deletionProtection"] == "false" {
						changes[i].Action = plan.Delete
					}
				}
			}}.install},
			func(w *world) {
				w.edit("lab", func(d *design) { d.unprotected = true })
				w.settle()
				w.edit("lab", func(d *design) { d.unprotected = false })
			}, protection, "deleted volume lab-home",
		},
		"a removed directory ends its cluster": {
			misread(func(*design) {}),
			func(w *world) { w.commitBad(func(designs map[string]design) { clear(designs) }) }, ending, "which no commit asks for",
		},
		"a writer has no lease": {
			sabotage{process: crooked{mailbox: func(s objects.Store) objects.Store { return leaseless{s} }}.install},
			func(w *world) { resize(w, 3) }, oneWriter, "without the lease",
		},
		"a lease is taken early": {
			sabotage{reply: func(x *exchange) { x.reply.Result().Header.Set("Last-Modified", "Mon, 01 Jan 1990 00:00:00 GMT") }},
			func(w *world) {
				resize(w, 3)
				w.runUntil(time.Minute, w.loop(0, nil, steadily).holds)
				w.killAll()
			}, oneWriter, "within its term",
		},
		"an old commit is applied": {
			sabotage{target: func(c *commit) reconcile.Target {
				target := c.target()
				target.Precedes = nil
				return target
			}},
			func(w *world) {
				w.edit("lab", func(d *design) { d.users = 1 })
				w.settle()
				w.runUntil(time.Minute, w.loop(0, w.commits[0], steadily).dead)
			}, oneWriter, "applied c0 to lab, after c1",
		},
		"a call has no request ID": {
			sabotage{call: func(x *exchange) {
				if path.Base(x.URL.Path) == "bulkInsert" {
					x.URL.RawQuery = ""
				}
			}},
			func(w *world) { resize(w, 3) }, repeatable, "no request ID",
		},
		"a machine is lost sight of": {
			sabotage{process: crooked{observed: func(i *providers.Inventory) {
				i.Owned["lab"] = slices.DeleteFunc(i.Owned["lab"], func(r plan.Resource) bool { return r.Name == "lab-gpu-002" })
			}}.install},
			func(w *world) { resize(w, 1); w.settle(); w.audit() }, repeatable, "no commit asks for lab-gpu-002",
		},
		"two unreserved machines are risked": {
			misread(func(d *design) {
				gpu := d.pools["gpu"]
				gpu.budget, gpu.risk = 2, 2
				d.pools["gpu"] = gpu
			}),
			func(w *world) { resize(w, 3); w.settle(); reimage(w) }, scarcity, "at once, where 1 may be",
		},
		"a drain is lifted": {
			sabotage{scheduler: func(s *site) { _ = s.Drain("lab-gpu-001", ""); _ = s.Drain("lab-gpu-002", "") }},
			func(w *world) { w.drain("lab"); w.run(time.Minute) }, drains, "a person drained",
		},
		"a denial is ignored": {
			sabotage{target: func(c *commit) reconcile.Target {
				target := c.target()
				target.Review = func(context.Context, *plan.Plan, []plan.Quota) error { return nil }
				return target
			}},
			func(w *world) { w.edit("lab", func(d *design) { d.flaw = denied }) }, badCommits, "only a refused commit says",
		},
		"a bad commit stops repairs": {
			sabotage{target: func(c *commit) reconcile.Target {
				target := c.target()
				if c.undoneTo != nil {
					target.Review = func(context.Context, *plan.Plan, []plan.Quota) error { return context.Canceled }
				}
				return target
			}},
			(*world).outlastBadCommit, badCommits, "the cloud lacks 1",
		},
		"a preview leaves out a deletion": {
			sabotage{preview: func(plan.Plan) plan.Plan { return plan.Plan{} }},
			func(w *world) {
				w.disown()
				resize(w, 1)
				w.runUntil(time.Hour, w.spawn("apply", 0, func(p *process) { _, _ = p.apply(0, time.Hour) }).dead)
			}, previewed, "more than its plan showed",
		},
		"a secret is put in metadata": {
			sabotage{process: crooked{starting: func(changes []plan.Change) { changes[0].Desired.Agent = secretText }}.install},
			func(w *world) { resize(w, 3) }, secrecy, "has reached the cloud",
		},
		"a field never reads back as it was set": {
			forge("/aggregated/instances", replacing(`"green"`, `"Green"`)),
			(*world).lastApply, converges, "the next plan is",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := simulate(t, 0, func(w *world) {
				lab := newDesign(2)
				lab.volume = c.rule == protection
				w.bringUp(lab)
				w.sabotage = c.sabotage
				c.befalls(w)
				w.loop(0, nil, steadily)
				w.run(10 * time.Minute)
			})
			if r.print(); r.breach == nil || r.breach.rule != c.rule || !strings.Contains(r.breach.text, c.words) {
				t.Errorf("got the breach %+v, want one of %q with the words %q", r.breach, c.rule, c.words)
			}
		})
	}
}
