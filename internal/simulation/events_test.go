package simulation

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

// An event is something that befalls a cluster, or that a person does to it.
type event struct {
	weight int
	happen func(w *world, cluster string)
}

var events = map[string]event{
	"reshape":      {8, (*world).reshape},
	"resize":       {6, (*world).resize},
	"retune":       {4, (*world).retune},
	"revert":       {4, (*world).revert},
	"service":      {2, (*world).reshapeService},
	"volume":       {2, (*world).editVolume},
	"bad commit":   {3, (*world).badCommit},
	"hold":         {3, (*world).holdBack},
	"adoption":     {2, (*world).adopt},
	"pause":        {1, (*world).pause},
	"end":          {1, (*world).end},
	"job":          {10, (*world).submit},
	"drain":        {2, (*world).drain},
	"request":      {4, (*world).ask},
	"meddle":       {3, (*world).meddle},
	"stranger":     {2, (*world).addStranger},
	"preemption":   {3, (*world).preempt},
	"gpu fault":    {4, (*world).breakGPU},
	"hang":         {1, (*world).hang},
	"maintenance":  {1, (*world).announceMaintenance},
	"stock-out":    {3, (*world).stockOut},
	"cloud fault":  {3, (*world).cloudFault},
	"bad weather":  {6, (*world).badWeather},
	"stale report": {2, (*world).cutOffHead},
	"scheduler":    {2, (*world).upsetScheduler},
	"skew":         {2, (*world).skewClock},
	"lost store":   {2, (*world).loseStore},
	"kill":         {6, (*world).lightFuse},
}

// anyMachine returns nil if the cluster has none that runs and matches.
func (w *world) anyMachine(cluster string, matches func(*instance) bool) *instance {
	return pick(w, w.check.existing(func(m *instance) bool { return m.cluster.name == cluster && m.status == "RUNNING" && matches(m) })...)
}

func anyRole(*instance) bool  { return true }
func worker(m *instance) bool { return m.pool != "" }

// lasting says how long a fault lasts, which is now and then over ten minutes.
func (w *world) lasting() time.Duration {
	if w.oneIn(8) {
		return w.between(5*time.Minute, 13*time.Minute)
	}
	return w.between(10*time.Second, 3*time.Minute)
}

func (w *world) submit(cluster string) {
	job := simulated.Submission{User: "ada", Nodes: pick(w, 1, 1, 2, 3), Length: w.between(20*time.Second, 8*time.Minute), NoRequeue: w.oneIn(3)}
	if w.oneIn(6) {
		job.From = cluster + "-login-001"
	}
	w.queue(cluster, job)
}

func (w *world) queue(cluster string, job simulated.Submission) {
	s := w.site(cluster)
	if queued, err := s.Submit(job); err == nil {
		w.note("job %s of %s is %s %v, for %s", queued.ID, cluster, queued.State, queued.Nodes, job.Length.Round(time.Second))
		w.check.tally["jobs"]++
		w.stir(s)
	}
}

func (w *world) drain(cluster string) {
	m, reason := w.anyMachine(cluster, worker), fmt.Sprint("ticket ", len(w.trace))
	if m != nil && w.site(cluster).Drain(m.name, reason) == nil {
		w.note("a person drains %s", m.name)
		m.cluster.drained[m.name] = reason
	}
}

func (w *world) ask(cluster string) {
	request := plan.Request{Verb: pick(w, plan.VerbCordon, plan.VerbDrain, plan.VerbUncordon, plan.VerbReplace, plan.VerbReplace, plan.VerbRestart)}
	request.Force = (request.Verb == plan.VerbDrain || request.Verb == plan.VerbReplace) && w.oneIn(3)
	if m := w.anyMachine(cluster, anyRole); m != nil {
		request.Nodes = []string{m.name}
		w.request(w.IntN(2), cluster, request, pick(w, 0, 15*time.Second))
	}
}

// pause holds the loop off while a person applies.
func (w *world) pause(cluster string) {
	until, timeout := time.Now().Add(w.lasting()), w.between(10*time.Second, time.Minute)
	w.spawn("apply", w.IntN(2), func(p *process) {
		if p.Pause(p.ctx, p.target(), cluster, until, "") == nil {
			_, _ = p.apply(0, timeout)
		}
	})
}

// meddle changes the cloud behind muster's back.
func (w *world) meddle(cluster string) {
	m := w.anyMachine(cluster, anyRole)
	switch {
	case m == nil || w.oneIn(5):
		w.note("a person deletes a firewall rule of %s", cluster)
		w.call(http.MethodDelete, computePath+"/global/firewalls/"+cluster+"-internal", nil)
	case w.oneIn(2):
		w.deleteByHand(m)
	default:
		w.note("a person stops %s", m.name)
		w.call(http.MethodPost, zonePath+"/instances/"+m.name+"/stop?discardLocalSsd=true", nil)
	}
}

func (w *world) deleteByHand(m *instance) {
	w.note("a person deletes %s", m.name)
	w.call(http.MethodDelete, zonePath+"/instances/"+m.name, nil)
}

// addStranger makes a machine that is not the fleet's, under a name that the
// cluster might want. It may belong to another fleet's cluster of the same name.
func (w *world) addStranger(cluster string) {
	name := fmt.Sprintf("%s-gpu-%03d", cluster, 1+w.IntN(7))
	if slices.ContainsFunc(w.check.machines, func(m *instance) bool { return m.name == name }) {
		return
	}
	w.makeStranger(name, pick(w, object{}, object{"muster-fleet": "rival", "muster-cluster": cluster, "muster-pool": "gpu"}))
}

func (w *world) makeStranger(name string, labels object) {
	w.note("a stranger makes %s", name)
	w.makeMachine(name, "n2-standard-4", "theirs", labels)
	w.strangers = append(w.strangers, name)
}

func (w *world) makeMachine(name, machineType, subnet string, labels object) {
	w.call(http.MethodPost, zonePath+"/instances", object{
		"name": name, "machineType": "zones/" + zone + "/machineTypes/" + machineType, "scheduling": object{"onHostMaintenance": "TERMINATE"},
		"labels":            labels,
		"networkInterfaces": []object{{"subnetwork": "regions/us-central1/subnetworks/" + subnet}},
		"disks":             []object{{"boot": true, "autoDelete": true, "initializeParams": object{"sourceImage": "global/images/one"}}},
	})
}

func (w *world) preempt(cluster string) {
	m := w.anyMachine(cluster, func(m *instance) bool { return m.model == "spot" || m.model == "flex-start" })
	if m != nil && (w.control("preemptions", control.Preemption{Project: project, Machine: m.name}) || w.control("expiries", control.Expiry{Project: project, Machine: m.name})) {
		w.note("the cloud takes %s back", m.name)
		w.check.tally["preemptions"]++
	}
}

func (w *world) breakGPU(cluster string) {
	defect := control.Defect{Kind: pick(w, control.Xid, control.Xid, control.MissingGPU), Code: pick(w, 31, 48, 64, 79), Persist: w.oneIn(3)}
	w.damage(w.anyMachine(cluster, func(m *instance) bool { return m.pool == "gpu" }), defect)
}

func (w *world) hang(cluster string) {
	w.damage(w.anyMachine(cluster, func(m *instance) bool { return m.head() || m.pool != "" }), control.Defect{Kind: control.Hang})
}

func (w *world) damage(m *instance, defect control.Defect) {
	if m != nil && w.control("defects", control.Damage{Project: project, Machine: m.name, Defect: defect}) {
		w.note("%s gets the defect %+v", m.name, defect)
		m.ailing = m.ailing || defect.Kind != control.Xid || defect.Code != 31 // That one is a job's own fault.
	}
}

func (w *world) announceMaintenance(cluster string) {
	m, in := w.anyMachine(cluster, func(m *instance) bool { return m.pool == "gpu" }), w.between(time.Minute, 10*time.Minute)
	if m != nil && w.control("maintenance", control.Maintenance{Project: project, Machine: m.name, In: in}) {
		w.note("%s is to be maintained in %s", m.name, in.Round(time.Second))
	}
}

func (w *world) stockOut(string) {
	w.setStock(w.IntN(4))
	w.after(w.lasting(), func() { w.setStock(-1) })
}

func (w *world) setStock(count int) {
	w.note("the stock of GPUs is %d", count)
	w.control("stock", control.Stock{Zone: zone, MachineType: gpuType, Count: count})
}

// cloudFault has operations fail, or lists leave things out.
func (w *world) cloudFault(string) {
	fault := pick(w,
		control.Fault{OperationError: pick(w, "INTERNAL_ERROR", "ZONE_RESOURCE_POOL_EXHAUSTED", "QUOTA_EXCEEDED"), Times: 1 + w.IntN(3)},
		control.Fault{UnreachableZone: zone, Path: "/aggregated/" + pick(w, "instances", "disks", "operations"), Times: 1 + w.IntN(4)},
		control.Fault{HideNewMachines: true, Path: "/aggregated/", Times: 1 + w.IntN(4)},
	)
	w.note("the cloud has the fault %+v", fault)
	w.inject(fault)
}

func (w *world) badWeather(string) {
	w.cast(spell{
		until: time.Now().Add(w.between(10*time.Second, 2*time.Minute)), harm: pick(w, throttled, lostReply, slow), oneIn: pick(w, 1, 2, 4),
		delay: w.between(3*time.Second, 25*time.Second), party: pick(w, "", "", "loop", "apply", "head"),
		call: pick(w, "", "POST ", "DELETE ", "POST /upload", "POST /compute", "/storage/", "store/", "/instances", "/operations", "/disks"),
	})
}

func (w *world) cutOffHead(cluster string) {
	w.cast(spell{until: time.Now().Add(w.lasting()), harm: throttled, oneIn: 1, party: cluster + "-head", call: pick(w, "", "GET ", "POST ")})
}

func (w *world) cast(s spell) {
	w.note("%s for %s: one in %d of %q by %q", s.harm, time.Until(s.until).Round(time.Second), s.oneIn, s.call, s.party)
	w.weather = append(w.weather, s)
}

func (w *world) upsetScheduler(cluster string) {
	faults := pick(w, simulated.Faults{Unreadable: "timed out"}, simulated.Faults{Reject: "no"}, simulated.Faults{Omit: []string{cluster + "-gpu-001"}})
	w.note("the scheduler of %s has the faults %+v", cluster, faults)
	w.site(cluster).SetFaults(faults)
	w.after(w.lasting(), func() { w.site(cluster).SetFaults(simulated.Faults{}) })
}

func (w *world) skewClock(cluster string) {
	w.setSkew(cluster, pick(w, -12*time.Minute, -3*time.Minute, -time.Minute, time.Minute, 5*time.Minute, 20*time.Minute))
	w.after(w.lasting(), func() { w.setSkew(cluster, 0) })
}

func (w *world) setSkew(cluster string, skew time.Duration) {
	s := w.site(cluster)
	if s.skew != skew {
		w.note("the clocks of %s are ahead by %s", cluster, skew)
	}
	if s.skew = skew; s.head != nil {
		s.head.skew.Store(int64(skew))
	}
}

func (w *world) loseStore(string) {
	i := pick(w, 0, 0, 1)
	w.note("store %d is lost", i)
	w.must(store.DeleteAll(context.Background(), w.stores[i], ""))
}

// lightFuse has a process killed as one of its next writes arrives, or at any moment.
func (w *world) lightFuse(string) {
	p := pick(w, w.alive()...)
	switch {
	case p == nil:
	case w.oneIn(4) || strings.HasPrefix(p.name, "request"):
		p.fuse = 1
		w.burnFuse(p)
	default:
		p.fuse = 1 + w.IntN(8)
	}
}
