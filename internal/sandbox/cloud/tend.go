package cloud

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// systemUser is the user of the operations that Google begins by itself.
const systemUser = "system"

func (c *Cloud) indexResource(key string, r *resource, sign int) {
	c.ledger.enter(key, r.Claims, sign)
	delete(c.alarms, key)
	if at := alarmOf(r); sign > 0 && !at.IsZero() {
		c.alarms[key] = at
	}
}

// alarmOf returns when a resource next changes by itself, or the zero time.
func alarmOf(res *resource) time.Time {
	switch m := res.msg.(type) {
	case *computepb.InstanceGroupManager:
		return longAgo
	case *computepb.Reservation:
		if !m.GetSpecificReservationRequired() && !res.Offered {
			return longAgo
		}
		return timeOf(m.GetDeleteAtTime())
	case *computepb.Instance:
		times := []time.Time{endOf(m), timeOf(noticeOf(m).GetWindowStartTime())}
		if m.GetStatus() == repairing {
			times[1] = res.BackAt
		}
		if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) > 0 {
			return slices.MinFunc(times, time.Time.Compare)
		}
	}
	return time.Time{}
}

// timeOf reads a time that has been checked, or returns zero for none.
func timeOf(text string) (t time.Time) {
	if text != "" {
		t, _ = time.Parse(time.RFC3339, text)
	}
	return t
}

func reached(t, now time.Time) bool { return !t.IsZero() && !t.After(now) }

// tend begins what Google does unasked, as far as it is due.
func (c *Cloud) tend(now time.Time) {
	var due []string
	for key, at := range c.alarms {
		if !at.After(now) {
			due = append(due, key)
		}
	}
	slices.Sort(due)
	for _, key := range due {
		switch r := refOf(key); {
		case r.collection == groups:
			c.tendGroup(r)
		case c.busy[key] != "":
		case r.collection == reservations && reached(timeOf(peek[*computepb.Reservation](c, r).GetDeleteAtTime()), now):
			c.endReservation(r)
		case r.collection == reservations:
			c.offer(r)
		case reached(endOf(peek[*computepb.Instance](c, r)), now):
			c.terminate(r, "Instance reached the end of its run duration.")
		default:
			c.maintain(r)
		}
	}
}

// chore begins an operation of Google's own on a machine that has none.
func (c *Cloud) chore(r ref, verb, message string) ref {
	p := c.newOperation(r, verb)
	p.op.User, p.op.StatusMessage, p.job.Due = new(systemUser), &message, c.dueAfter(instances)
	c.storeOperation(p, r)
	return p.at
}

// terminate stops or deletes a machine, as its instanceTerminationAction says.
func (c *Cloud) terminate(r ref, why string) {
	verb := "stop"
	if peek[*computepb.Instance](c, r).GetScheduling().GetInstanceTerminationAction() == "DELETE" {
		verb = "delete"
	}
	c.shutDown(r, verb, why)
}

func (c *Cloud) shutDown(r ref, verb, why string) {
	edit(c, r, func(inst *computepb.Instance, _ *resource) { inst.Status = new(stopping) })
	c.chore(r, verb, why)
}

// settle returns when an instant cloud has finished all that follows from the
// calls so far. It takes the lock by itself.
func (c *Cloud) settle() {
	for deadline := time.Now().Add(longestWait); time.Now().Before(deadline); {
		var finished chan struct{}
		_ = c.locked(func() error {
			if c.tend(c.opts.Now()); len(c.chores) > 0 {
				c.advance(c.opts.Now())
				finished = c.finished
			}
			return nil
		})
		if finished == nil {
			return
		}
		select {
		case <-finished:
		case <-time.After(tick):
		}
	}
}

// settling makes a control call to an instant cloud wait for its consequences.
func (c *Cloud) settling(handle func(*call) (any, error)) func(*call) (any, error) {
	return func(q *call) (any, error) {
		reply, err := handle(q)
		if _, waits := reply.(later); err != nil || waits || !c.opts.Instant || !q.writes() {
			return reply, err
		}
		return later(func() (any, error) {
			c.settle()
			return reply, nil
		}), nil
	}
}

// ownStatus replaces the resourceStatus of an instance being edited by a copy,
// which it returns.
func ownStatus(inst *computepb.Instance) *computepb.ResourceStatus {
	inst.ResourceStatus = shallowCopy(cmp.Or(inst.ResourceStatus, &computepb.ResourceStatus{}))
	return inst.ResourceStatus
}

func endOf(inst *computepb.Instance) time.Time {
	return timeOf(inst.GetResourceStatus().GetScheduling().GetTerminationTimestamp())
}

func setEnd(inst *computepb.Instance, end time.Time) {
	ownStatus(inst).Scheduling = &computepb.ResourceStatusScheduling{TerminationTimestamp: new(utcTime(end))}
}

// limitRun says when a machine that has just started will be terminated. A
// restart after a repair does not put that off.
func limitRun(inst *computepb.Instance, now time.Time) {
	switch s := inst.GetScheduling(); {
	case !endOf(inst).IsZero():
	case s.GetMaxRunDuration().GetSeconds() > 0:
		setEnd(inst, now.Add(time.Duration(s.GetMaxRunDuration().GetSeconds())*time.Second))
	case !timeOf(s.GetTerminationTime()).IsZero():
		setEnd(inst, timeOf(s.GetTerminationTime()))
	}
}

func (c *Cloud) expire(q *call) (any, error) {
	var request control.Expiry
	if err := decodeJSON(q.body, &request); err != nil {
		return nil, err
	}
	var names []string
	for _, key := range c.compute[instances].keys("projects/" + request.Project + "/") {
		r := refOf(key)
		inst := peek[*computepb.Instance](c, r)
		if cmp.Or(request.Machine, r.name) == r.name && inst.GetScheduling().GetProvisioningModel() == flexStart && !endOf(inst).IsZero() {
			edit(c, r, func(inst *computepb.Instance, _ *resource) { setEnd(inst, c.opts.Now()) })
			names = append(names, r.name)
		}
	}
	switch {
	case names != nil:
		return names, nil
	case request.Machine != "":
		return nil, invalid("project %s has no running Flex-start machine %s", request.Project, request.Machine)
	}
	return nil, invalid("project %s has no running Flex-start machine", request.Project)
}
