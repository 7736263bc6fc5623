package cloud

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// The statuses that the sandbox's machines pass through.
const (
	queued       = "PENDING"
	provisioning = "PROVISIONING"
	staging      = "STAGING"
	running      = "RUNNING"
	repairing    = "REPAIRING"
	stopping     = "STOPPING"
	terminated   = "TERMINATED"
)

func (c *Cloud) insertInstance(q *call, zone ref) (*change, error) {
	inst := &computepb.Instance{}
	r, err := c.decodeNew(q, zone, "instance", inst)
	if err != nil {
		return nil, err
	}
	tpl, err := c.newTemplate(zone, inst)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkQueueing(inst), checkHostname(inst.GetHostname())); err != nil {
		return nil, err
	}
	patience := time.Duration(inst.GetParams().GetRequestValidForDuration().GetSeconds()) * time.Second
	inst.Params = nil
	return &change{target: r, verb: "insert", begin: func(p *pending) *apiError {
		e := c.create(tpl, r.name, inst.Hostname, provisioning)
		if e != nil && e.Status == http.StatusServiceUnavailable && patience > 0 {
			if e = c.create(tpl, r.name, inst.Hostname, queued); e == nil {
				p.job.QueuedUntil, p.op.Status = c.opts.Now().Add(patience), computepb.Operation_PENDING.Enum()
			}
		}
		return e
	}}, nil
}

// create makes one machine and its new disks, or nothing.
func (c *Cloud) create(tpl *template, name string, hostname *string, status string) *apiError {
	r := tpl.zone.sibling(instances, name)
	if c.stored(r) != nil {
		return alreadyExists(r.key())
	}
	inst := shallowCopy(tpl.instance)
	stamp(inst, r, "instance", newID(), c.opts.Now())
	inst.Hostname, inst.Status = hostname, &status
	res := &resource{msg: inst, Claims: claims{Holds: idleHolds(r), Uses: keysOf(inst.ResourcePolicies)}}
	if status != queued {
		var e *apiError
		if res.Claims.Holds, inst.ResourceStatus, e = c.place(r, inst); e != nil {
			return e
		}
	}
	if len(inst.ServiceAccounts) > 0 {
		email := inst.ServiceAccounts[0].GetEmail()
		id, ok := c.usableAccount(email)
		if !ok {
			return fail(http.StatusBadRequest, "EXTERNAL_RESOURCE_NOT_FOUND", "The resource '%s' of type 'serviceAccount' was not found.", email)
		}
		res.Identity = &identity{AccountID: id, Token: "sandbox." + rand.Text()}
	}
	newDisks, e := c.attachDisks(tpl, r, res)
	if e != nil {
		return e
	}
	holds := maps.Clone(res.Claims.Holds)
	for _, disk := range newDisks {
		for counter, n := range disk.Claims.Holds {
			holds[counter] += n
		}
	}
	if e := c.checkHolds(holds, nil); e != nil {
		return e
	}
	if e := c.attachInterfaces(tpl, res); e != nil {
		return e
	}
	for at, disk := range newDisks {
		c.store(at, disk)
	}
	c.store(r, res)
	return nil
}

// attachDisks names a machine's disks, and returns those that must be made.
func (c *Cloud) attachDisks(tpl *template, r ref, res *resource) (map[ref]*resource, *apiError) {
	inst, made := res.msg.(*computepb.Instance), map[ref]*resource{}
	inst.Disks = slices.Clone(inst.Disks)
	for i, model := range tpl.newDisks {
		if model == nil {
			res.Claims.Uses = append(res.Claims.Uses, keyOf(inst.Disks[i].GetSource()))
			continue
		}
		name := r.name
		if i > 0 {
			name = fmt.Sprintf("%.59s-%d", name, i)
		}
		at := r.sibling(disks, cmp.Or(model.GetName(), name))
		// Google attaches a leftover disk of that name, old image and all.
		disk := peek[*computepb.Disk](c, at)
		switch {
		case c.ledger.inUse(at.key()) || slices.Contains(res.Claims.Uses, at.key()):
			return nil, alreadyExists(at.key())
		case c.busy[at.key()] != "":
			return nil, notReady(at.key())
		case disk == nil:
			disk = shallowCopy(model)
			stamp(disk, at, "disk", newID(), c.opts.Now())
			made[at] = &resource{msg: disk, Claims: claims{Holds: diskHolds(at, disk)}}
		}
		inst.Disks[i] = shallowCopy(inst.Disks[i])
		inst.Disks[i].Source, inst.Disks[i].DiskSizeGb = disk.SelfLink, disk.SizeGb
		res.Claims.Uses = append(res.Claims.Uses, at.key())
	}
	return made, nil
}

// provision takes what a stopped or queued machine needs in order to run.
func (c *Cloud) provision(r ref) *apiError {
	holds, status, e := c.place(r, peek[*computepb.Instance](c, r))
	if e = cmp.Or(e, c.checkHolds(holds, c.stored(r).Claims.Holds)); e == nil {
		edit(c, r, func(inst *computepb.Instance, res *resource) {
			inst.Status, inst.StatusMessage, inst.ResourceStatus, res.Claims.Holds = new(provisioning), nil, status, holds
		})
	}
	return e
}

// dequeue reports whether a Flex-start request has its capacity. If not, it
// waits on or has given up.
func (c *Cloud) dequeue(at ref) bool {
	res, now := c.stored(at), c.opts.Now()
	r := refOf(res.msg.(*computepb.Operation).GetTargetLink())
	if peek[*computepb.Instance](c, r).GetStatus() != queued {
		return true
	}
	switch e := c.provision(r); {
	case e == nil:
		return true
	case now.Before(res.Job.QueuedUntil):
		c.due[at.key()] = now
	default:
		c.removeInstance(r)
		c.conclude(at, e)
	}
	return false
}

func (c *Cloud) deleteInstance(_ *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	isQueued := peek[*computepb.Instance](c, r).GetStatus() == queued && c.underway(r) == "insert"
	_, waits := c.due[c.busy[r.key()]]
	isReported := waits && c.underway(r) == reportFaulty
	if isReported {
		inst, err = peek[*computepb.Instance](c, r), nil
	}
	if err != nil && !isQueued {
		return nil, err
	}
	if inst.GetDeletionProtection() {
		return nil, invalidField("resource.deletionProtection", true, "Resource cannot be deleted if it's protected against deletion.")
	}
	return alteration(c, r, "delete", func(inst *computepb.Instance, _ *resource) {
		if isQueued {
			c.conclude(refOf(c.busy[r.key()]), fail(http.StatusConflict, "OPERATION_CANCELED_BY_USER", "The instance was deleted while it waited for capacity."))
		}
		if isReported {
			c.conclude(refOf(c.busy[r.key()]), fail(http.StatusConflict, "OPERATION_CANCELED_BY_USER", "The instance was deleted before its host was reported."))
		}
		if inst.GetStatus() != terminated {
			inst.Status = new(stopping)
		}
	}), nil
}

// removeInstance removes a machine and the disks that go with it.
func (c *Cloud) removeInstance(r ref) {
	inst := peek[*computepb.Instance](c, r)
	c.remove(r)
	for _, attached := range inst.Disks {
		if attached.GetAutoDelete() && attached.GetSource() != "" {
			c.remove(refOf(attached.GetSource()))
		}
	}
}
