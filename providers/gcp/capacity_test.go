package gcp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// together starts changes in one call, and returns the first failure.
func (w world) together(changes []plan.Change) (err error) {
	for _, result := range w.Start(w.Context(), schema.Cluster{}, changes) {
		for result.Operation != "" {
			time.Sleep(time.Millisecond)
			result = w.Poll(w.Context(), result.Operation)
		}
		err = cmp.Or(err, result.Err)
	}
	return err
}

// ask takes one step towards those of pool gpu's machines that are missing.
func (w world) ask(c schema.Cluster, numbers ...int) error {
	inventory := w.observe(c)
	var changes []plan.Change
	for _, n := range numbers {
		desired := named(w.wanted(c, inventory), plan.Machine, worker)
		if desired.Name = c.MachineName("gpu", n); named(inventory.Owned["lab"], plan.Machine, desired.Name).Name == "" {
			changes = append(changes, plan.Change{Action: plan.Create, Kind: plan.Machine, Name: desired.Name, Pool: "gpu", Desired: &desired})
		}
	}
	return w.together(changes)
}

// queue takes the three steps of a Flex-start request.
func (w world) queue(c schema.Cluster, numbers ...int) {
	w.Helper()
	for range 3 {
		w.ok(w.ask(c, numbers...))
	}
}

func (w world) all(c schema.Cluster, kind plan.Kind) []plan.Resource {
	found := slices.DeleteFunc(w.observe(c).Owned["lab"], func(r plan.Resource) bool { return r.Kind != kind || kind == plan.Machine && r.Pool == "" })
	slices.SortFunc(found, func(a, b plan.Resource) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

func (w world) workers(c schema.Cluster) string {
	running, waiting := 0, 0
	for _, r := range w.all(c, plan.Machine) {
		if r.Queued {
			waiting++
		} else if r.Busy == "" {
			running++
		}
	}
	return fmt.Sprintf("%d running, %d queued", running, waiting)
}

// flexLab returns a cluster that has all but its Flex-start machines.
func (w world) flexLab() schema.Cluster {
	c := withPool(func(p *schema.Pool) {
		p.MachineType, p.Capacity = "g2-standard-4", schema.Capacity{Model: schema.ModelFlexStart, RunTime: "36h"}
	})
	c.Volumes = nil
	bare := c
	bare.Pools = nil
	w.converge(bare)
	return c
}

func (w world) stock(n int) {
	w.ok(w.control.SetStock(w.Context(), "us-central1-a", "g2-standard-4", n))
}

func TestFlexStartMachinesComeTogetherAndAgainWhenTheyExpire(t *testing.T) {
	w := newWorld(t)
	c := w.flexLab()
	w.stock(2)
	w.queue(c, 1, 2, 3)
	w.says(w.workers(c), "0 running, 3 queued")
	desired, waiting := w.desired(c, plan.Machine, worker), w.actual(c, plan.Machine, worker)
	if fields := differences(desired, waiting); len(fields) > 0 || !desired.Together {
		t.Errorf("a queued machine differs in %v, and together is %t", fields, desired.Together)
	}
	w.stock(3)
	w.says(w.workers(c), "3 running, 0 queued")
	// A withdrawal that comes too late takes nothing.
	w.ok(w.do(plan.Change{Action: plan.Delete, Actual: &waiting}))
	if life := time.Until(w.actual(c, plan.Machine, worker).Expires).Round(time.Hour); life != 36*time.Hour {
		t.Errorf("the machine expires in %s", life)
	}
	c.Pools["gpu"].Labels["team"] = "speech"
	w.converge(c)

	group := w.all(c, plan.Queue)[0]
	if err := w.do(plan.Change{Action: plan.Delete, Actual: &group}); err == nil || group.UsedBy == "" {
		t.Errorf("a group with machines is used by %q, and its deletion gave %v", group.UsedBy, err)
	}
	w.ok(w.remove(c, plan.Machine, "lab-gpu-002"))
	w.says(w.workers(c), "2 running, 0 queued")

	_, err := w.control.Expire(t.Context(), control.Expiry{Project: "acme-ml"})
	w.ok(err)
	w.queue(c, 1, 2, 3)
	group = w.actual(c, plan.Queue, group.Name)
	w.says(group.UsedBy+group.Pool, "")
	w.ok(w.do(plan.Change{Action: plan.Delete, Actual: &group}))
	w.says(w.workers(c), "3 running, 0 queued")
	w.ok(providertest.Sweep(t.Context(), w.Provider, trimmed(c)))
}

func TestMachinesAreListedAfterARequestThatTheConfigHasDropped(t *testing.T) {
	w := newWorld(t)
	c := w.flexLab()
	w.stock(0)
	w.queue(c, 1, 2, 3)
	c.Pools = nil
	// The request is granted once the machines have been listed, and before it is read.
	w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/instanceTemplates", Latency: 300 * time.Millisecond, Times: 1}))
	granted := make(chan error)
	time.AfterFunc(150*time.Millisecond, func() { granted <- w.control.SetStock(t.Context(), "us-central1-a", "g2-standard-4", 3) })
	seen := len(w.all(c, plan.Machine))
	if w.ok(<-granted); seen != 3 {
		t.Errorf("%d of 3 machines were seen, queued or running", seen)
	}
}

func TestARequestThatEndedSaysWhyAndIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	c := w.flexLab()
	w.stock(0)
	w.queue(c, 1, 2, 3)
	var withdrawals []plan.Change
	for _, r := range w.all(c, plan.Machine)[1:] {
		withdrawals = append(withdrawals, plan.Change{Action: plan.Delete, Kind: plan.Machine, Name: r.Name, Actual: &r})
	}
	w.ok(w.together(withdrawals))
	w.says(w.workers(c), "0 running, 0 queued")
	w.says(fmt.Sprint(w.ask(c, 1)), "was cancelled")
	w.ok(w.ask(c, 1))
	w.says(w.workers(c), "0 running, 1 queued")

	w.ok(w.control.SetQuota(t.Context(), "acme-ml", "us-central1", "PREEMPTIBLE_NVIDIA_L4_GPUS", 1))
	w.stock(-1)
	w.queue(c, 2, 3)
	w.says(w.actual(c, plan.Machine, "lab-gpu-002").Busy, "QUOTA_EXCEEDED")

	// The request fails for good when one of its names has been taken meanwhile.
	usurper := w.desired(withPool(func(p *schema.Pool) { p.MachineType = "n2-standard-2" }), plan.Machine, worker)
	usurper.Name = "lab-gpu-003"
	w.ok(w.do(plan.Change{Action: plan.Create, Desired: &usurper}))
	w.ok(w.control.SetQuota(t.Context(), "acme-ml", "us-central1", "PREEMPTIBLE_NVIDIA_L4_GPUS", 8))
	w.says(fmt.Sprint(w.ask(c, 2)), "the Flex-start request failed: The resource")
	w.ok(w.ask(c, 2))
	w.says(w.workers(c), "3 running, 0 queued")
}

func TestASharedReservationIsTakenBySubBlock(t *testing.T) {
	w := newWorld(t)
	c, ends := w.reservedLab("a4-highgpu-8g"), time.Now().Add(time.Hour).Truncate(time.Second)
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-gpus", Zone: c.GCP.Zone, Name: "b200", MachineType: "a4-highgpu-8g", Count: 8, Dense: true, Blocks: 2, SharedWith: []string{"acme-ml"}, End: ends,
	}))
	pool := c.Pools["gpu"]
	pool.Capacity = schema.Capacity{
		Model: schema.ModelReservation, Project: "acme-gpus", Reservation: "b200", Block: "b200-block-0002", SubBlock: "b200-block-0002-subblock-0001",
	}
	c.Pools["gpu"] = pool
	w.converge(c)
	w.ok(w.control.AnnounceMaintenance(t.Context(), control.Maintenance{Project: "acme-gpus", Zone: c.GCP.Zone, Reservation: "b200", In: time.Hour}))
	r := w.observe(c).Reservations[0]
	w.says(fmt.Sprint(r.Project, r.Exists, r.Dense, r.Count, r.InUse, r.Ends.Equal(ends), r.Maintenance != nil, r.Users, r.Blocks),
		"acme-gpustrue true 8 1 true true map[lab/gpu:1] "+
			"[{b200-block-0001 4 0 map[]} {b200-block-0002 4 1 map[lab/gpu:1]} {b200-block-0002/b200-block-0002-subblock-0001 4 1 map[lab/gpu:1]}]")

	pool.Capacity.SubBlock = "typo"
	c.Pools["gpu"] = pool
	w.says(w.desired(c, plan.Machine, worker).Aliases["absent"], "has no block b200-block-0002/typo")
}

func TestAReservationThatCannotBeReadIsNotTakenForMissing(t *testing.T) {
	w := newWorld(t)
	c := w.reservedLab("a3-highgpu-8g")
	w.converge(c)
	w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/reservations", Status: 409}))
	if r := w.observe(c).Reservations[0]; r.Error == "" || r.Users["lab/gpu"] != 1 {
		t.Errorf("the reservation is %+v", r)
	}
	err := w.ask(c, 2)
	if w.says(fmt.Sprint(err), "cannot be read"); errors.Is(err, providers.ErrRefused) || !w.desired(c, plan.Machine, worker).Absent {
		t.Errorf("it should hold a rollout back without ending it, and gave %v", err)
	}
}

func TestOnDemandWorkersTakeUpAnOpenReservation(t *testing.T) {
	w := newWorld(t)
	c := withPool(func(p *schema.Pool) { p.MachineType, p.Capacity.Model = "g2-standard-4", schema.ModelOnDemand })
	c.Volumes = nil
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-ml", Zone: c.GCP.Zone, Name: "open", MachineType: "g2-standard-4", Count: 1, Automatic: true,
	}))
	w.converge(c)
	w.says(w.instance(c, worker).GetResourceStatus().GetReservationConsumptionInfo().GetConsumedReservation(), "reservations/open")
}

func TestAHostIsReportedOrMaintainedAndTheMachineStays(t *testing.T) {
	for _, remedy := range []plan.Remedy{plan.ReportHost, plan.Maintain} {
		w := newWorld(t)
		c := w.reservedLab("a3-ultragpu-8g")
		w.converge(c)
		w.ok(w.control.SetRepairTime(t.Context(), time.Hour))
		w.ok(w.control.AnnounceMaintenance(t.Context(), control.Maintenance{Project: "acme-ml", Machine: worker, In: 48 * time.Hour}))
		before := w.actual(c, plan.Machine, worker)
		if m := before.Maintenance; m == nil || !m.Early || m.Ongoing || time.Until(m.Start).Round(time.Hour) != 48*time.Hour || before.Busy != "" {
			t.Fatalf("the notice is %+v, and busy is %q", m, before.Busy)
		}
		for range 2 {
			w.ok(w.Start(t.Context(), c, []plan.Change{{Action: plan.Update, Actual: &before, Token: "once", Remedy: remedy, Fault: "XID 79"}})[0].Err)
		}
		if r := w.actual(c, plan.Machine, worker); !r.Repairing || r.Busy == "" || r.Stopped || r.ID != before.ID {
			t.Errorf("after %s the machine is %+v", remedy, r)
		}
	}
}
