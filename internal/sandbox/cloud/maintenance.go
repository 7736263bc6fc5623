package cloud

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// The types of the operations that take a machine off its host and bring it back.
const (
	reportFaulty     = "reportHostAsFaulty"
	maintenanceStop  = "compute.instances.terminateOnHostMaintenance"
	automaticRestart = "compute.instances.automaticRestart"
)

const (
	maintenanceWindow = 4 * time.Hour
	// usualRepair stands for Google's hours or days.
	usualRepair = 2 * time.Second
	// repairTimeKey holds the time that was set instead, among the limits.
	repairTimeKey = "repair time"
)

func noticeOf(inst *computepb.Instance) *computepb.UpcomingMaintenance {
	return inst.GetResourceStatus().GetUpcomingMaintenance()
}

func (c *Cloud) setRepairTime(d time.Duration) error {
	if d < 0 {
		return invalid("the time %s is negative", d)
	}
	c.limits.put(repairTimeKey, new(int64(d)))
	return nil
}

func (c *Cloud) finishRepairs(*call) (any, error) {
	for _, key := range c.compute[instances].keys("") {
		if r := refOf(key); peek[*computepb.Instance](c, r).GetStatus() == repairing {
			edit(c, r, func(_ *computepb.Instance, res *resource) { res.BackAt = c.opts.Now() })
		}
	}
	return nil, nil
}

func (c *Cloud) announceMaintenance(m control.Maintenance) error {
	var machines []ref
	switch {
	case (m.Machine == "") == (m.Reservation == ""):
		return invalid("name either a machine or a reservation")
	case m.In < 0:
		return invalid("the maintenance cannot start in the past")
	case m.Machine != "":
		r, err := c.locate(control.Preemption{Project: m.Project, Zone: m.Zone, Machine: m.Machine})
		if err != nil {
			return err
		}
		machines = []ref{r}
	default:
		r := ref{m.Project, "zones/" + m.Zone, reservations, m.Reservation}
		if c.stored(r) == nil {
			return invalid("project %s has no such reservation in zone %q", m.Project, m.Zone)
		}
		machines = c.consumers(r)
	}
	machines = slices.DeleteFunc(machines, func(r ref) bool { return peek[*computepb.Instance](c, r).GetStatus() != running })
	if len(machines) == 0 {
		return invalid("only running machines get notice of maintenance, and none is named")
	}
	start := c.opts.Now().Add(m.In)
	notice := &computepb.UpcomingMaintenance{
		Type: new("SCHEDULED"), MaintenanceStatus: new("PENDING"), CanReschedule: new(!m.Fixed), MaintenanceReasons: []string{"PLANNED_UPDATE"},
		WindowStartTime: new(utcTime(start)), LatestWindowStartTime: new(utcTime(start)), WindowEndTime: new(utcTime(start.Add(maintenanceWindow))),
	}
	if m.Unscheduled {
		notice.Type, notice.MaintenanceReasons = new("UNSCHEDULED"), []string{"FAILURE_GPU"}
	}
	for _, r := range machines {
		edit(c, r, func(inst *computepb.Instance, _ *resource) { ownStatus(inst).UpcomingMaintenance = notice })
	}
	return nil
}

// watchedIn returns the machines of a reservation, block or sub-block that have
// an alarm, as all with a notice or under repair do.
func (c *Cloud) watchedIn(part ref) (machines []*computepb.Instance) {
	for key := range c.alarms {
		if res := c.compute[instances].get(key); res != nil {
			inst := res.msg.(*computepb.Instance)
			info := inst.GetResourceStatus().GetReservationConsumptionInfo()
			if part.holds(cmp.Or(info.GetConsumedReservationSubBlock(), info.GetConsumedReservation())) {
				machines = append(machines, inst)
			}
		}
	}
	return machines
}

// maintenanceIn sums up the notices in a reservation, block or sub-block, or is nil.
func (c *Cloud) maintenanceIn(part ref) *computepb.GroupMaintenanceInfo {
	var first *computepb.UpcomingMaintenance
	counts := map[string]int32{}
	for _, inst := range c.watchedIn(part) {
		if notice := noticeOf(inst); notice != nil {
			if counts[notice.GetMaintenanceStatus()]++; first == nil || notice.GetWindowStartTime() < first.GetWindowStartTime() {
				first = notice
			}
		}
	}
	if first == nil {
		return nil
	}
	waiting, ongoing := counts["PENDING"], counts["ONGOING"]
	return &computepb.GroupMaintenanceInfo{
		UpcomingGroupMaintenance: first, MaintenancePendingCount: &waiting, MaintenanceOngoingCount: &ongoing,
		InstanceMaintenancePendingCount: &waiting, InstanceMaintenanceOngoingCount: &ongoing,
	}
}

func (c *Cloud) performMaintenance(_ *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	return c.hasten(r, []*computepb.Instance{inst})
}

func (c *Cloud) performGroupMaintenance(q *call, r ref) (*change, error) {
	if c.stored(r.outermost()) == nil || r.collection != reservations && len(c.racksIn(r)) == 0 {
		return nil, notFound(r.key())
	}
	// A block's request has the same field, and a sub-block's has no body.
	req := &computepb.ReservationsPerformMaintenanceRequest{}
	if len(q.body) > 0 {
		if err := decodeMessage(q.body, req); err != nil {
			return nil, err
		}
	}
	if req.GetMaintenanceScope() == "UNUSED_CAPACITY" {
		return &change{target: r, verb: "performMaintenance"}, nil
	}
	return c.hasten(r, c.watchedIn(r))
}

// hasten is the change that opens machines' maintenance windows now.
func (c *Cloud) hasten(r ref, machines []*computepb.Instance) (*change, error) {
	machines = slices.DeleteFunc(machines, func(inst *computepb.Instance) bool {
		return noticeOf(inst).GetMaintenanceStatus() != "PENDING" || !noticeOf(inst).GetCanReschedule()
	})
	if len(machines) == 0 {
		return nil, invalid("The resource '%s' has no pending maintenance that can be rescheduled.", r.key())
	}
	return &change{target: r, verb: "performMaintenance", begin: func(*pending) *apiError {
		for _, inst := range machines {
			c.editNotice(refOf(inst.GetSelfLink()), func(notice *computepb.UpcomingMaintenance) {
				notice.WindowStartTime, notice.WindowEndTime = new(utcTime(c.opts.Now())), new(utcTime(c.opts.Now().Add(maintenanceWindow)))
			})
		}
		return nil
	}}, nil
}

func (c *Cloud) editNotice(r ref, change func(*computepb.UpcomingMaintenance)) {
	edit(c, r, func(inst *computepb.Instance, _ *resource) {
		notice := shallowCopy(noticeOf(inst))
		change(notice)
		ownStatus(inst).UpcomingMaintenance = notice
	})
}

// maintain takes the next step for a machine whose window has opened, or whose
// repair is over. It keeps its capacity and disks throughout.
func (c *Cloud) maintain(r ref) {
	switch inst := peek[*computepb.Instance](c, r); {
	case inst.GetStatus() == repairing && !inst.GetScheduling().GetAutomaticRestart():
		c.setStopped(r, nil)
	case inst.GetStatus() == repairing:
		edit(c, r, func(inst *computepb.Instance, res *resource) {
			status := ownStatus(inst)
			// A reported machine moves, unless it is in an NVLink domain, which has no spare.
			if status.UpcomingMaintenance == nil && status.PhysicalHostTopology != nil && familyOf(c.typeOf(inst).Name).domain == 0 {
				setHost(status, status.PhysicalHostTopology)
			}
			inst.Status, status.UpcomingMaintenance, res.BackAt = new(provisioning), nil, time.Time{}
		})
		c.chore(r, automaticRestart, "Instance automatically restarted by Compute Engine.")
	case inst.GetScheduling().GetOnHostMaintenance() == "MIGRATE":
		edit(c, r, func(inst *computepb.Instance, _ *resource) { ownStatus(inst).UpcomingMaintenance = nil })
	default:
		c.editNotice(r, func(notice *computepb.UpcomingMaintenance) {
			notice.MaintenanceStatus, notice.CanReschedule = new("ONGOING"), new(false)
		})
		c.chore(r, maintenanceStop, "Instance terminated during Compute Engine maintenance.")
	}
}

func (c *Cloud) beginRepair(r ref) {
	takes := usualRepair
	if set := c.limits.get(repairTimeKey); set != nil {
		takes = time.Duration(*set)
	} else if c.opts.Instant {
		takes = 0
	}
	edit(c, r, func(inst *computepb.Instance, res *resource) {
		inst.Status, res.BackAt, res.Defects = new(repairing), c.opts.Now().Add(takes), nil
		if noticeOf(inst) == nil {
			// A reported machine loses its Local SSD, as a stopped one does.
			inst.LastStopTimestamp = new(computeTime(c.opts.Now()))
		}
	})
}

// https://docs.cloud.google.com/ai-hypercomputer/docs/manage/report-faulty-host
func (c *Cloud) reportHostAsFaulty(q *call, r ref) (*change, error) {
	req := &computepb.InstancesReportHostAsFaultyRequest{}
	inst, err := ready[*computepb.Instance](c, r)
	if err := cmp.Or(decodeMessage(q.body, req), err); err != nil {
		return nil, err
	}
	switch {
	case req.GetDisruptionSchedule() != "IMMEDIATE":
		return nil, invalidField("resource.disruptionSchedule", req.GetDisruptionSchedule(), "Must be IMMEDIATE.")
	case len(req.FaultReasons) == 0:
		return nil, required("resource.faultReasons")
	case !familyOf(c.typeOf(inst).Name).hasFabric():
		return nil, invalid("The host of a %s instance cannot be reported as faulty.", c.typeOf(inst).Name)
	case inst.GetScheduling().GetProvisioningModel() == spot:
		return nil, invalid("The host of a Spot instance cannot be reported as faulty.")
	case inst.GetStatus() != running:
		return nil, invalid("The instance is %s, and must be RUNNING.", inst.GetStatus())
	}
	return &change{target: r, verb: reportFaulty}, nil
}
