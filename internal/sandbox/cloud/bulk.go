package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
)

const (
	bulkInsert = "bulkInsert"

	maxBulkCount    = 5000
	maxBulkMachines = 8000
	maxBulkCalls    = 10
)

func (c *Cloud) bulkInsert(q *call, zone ref) (*change, error) {
	req := &computepb.BulkInsertInstanceResource{}
	if err := decodeMessage(q.body, req); err != nil {
		return nil, err
	}
	if err := refuseFields(req, "sourceInstanceTemplate", "instanceFlexibilityPolicy", "locationPolicy"); err != nil {
		return nil, err
	}
	names, err := c.bulkNames(zone, req)
	if err != nil {
		return nil, err
	}
	least := cmp.Or(req.GetMinCount(), int64(len(names)))
	if least < 1 || least > int64(len(names)) {
		return nil, invalidField("resource.minCount", least, "Must be between 1 and count.")
	}
	inst, err := instanceFrom(zone, req.InstanceProperties)
	if err != nil {
		return nil, err
	}
	tpl, err := c.newTemplate(zone, inst)
	if err != nil {
		return nil, err
	}
	if e := cmp.Or(c.checkBulkLoad(zone, len(names)), c.checkBulkQuota(tpl, least)); e != nil {
		return nil, e
	}
	return &change{target: zone, verb: bulkInsert, begin: func(p *pending) *apiError {
		p.op.OperationGroupId = new(uuid.NewString())
		children, created := make([]*pending, len(names)), int64(0)
		for i, name := range names {
			child := c.newOperation(zone.sibling(instances, name), "insert")
			child.op.OperationGroupId = p.op.OperationGroupId
			var hostname *string
			if own := req.PerInstanceProperties[name]; own != nil {
				hostname = own.Hostname
			}
			if child.job.Failure = c.create(tpl, name, hostname, provisioning); child.job.Failure == nil {
				created++
			}
			children[i] = child
		}
		for i, child := range children {
			child.job.RollBack = created < least && child.job.Failure == nil
			c.storeOperation(child, zone.sibling(instances, names[i]))
			p.job.Children = append(p.job.Children, child.at.key())
		}
		status := &computepb.BulkInsertOperationStatus{
			Status: new("CREATING"), TargetVmCount: new(int32(len(names))),
			CreatedVmCount: new(int32(created)), FailedToCreateVmCount: new(int32(len(names)) - int32(created)), DeletedVmCount: new(int32(0)),
		}
		setBulkStatus(p.op, zone, status)
		if created >= least {
			return nil
		}
		status.Status = new("ROLLING_BACK")
		return fail(http.StatusServiceUnavailable, "VM_MIN_COUNT_NOT_REACHED", "Requested minimum count of %d VMs could not be created.", least)
	}}, nil
}

func setBulkStatus(op *computepb.Operation, zone ref, status *computepb.BulkInsertOperationStatus) {
	op.InstancesBulkInsertOperationMetadata = &computepb.InstancesBulkInsertOperationMetadata{
		PerLocationStatus: map[string]*computepb.BulkInsertOperationStatus{zone.scope: status},
	}
}

// finishBulk runs after the children have finished. A call that met its
// minimum has no error, however many machines it lacks.
func (c *Cloud) finishBulk(at ref) {
	job := c.stored(at).Job
	var causes []*computepb.Errors
	for _, key := range job.Children {
		for _, e := range peek[*computepb.Operation](c, refOf(key)).GetError().GetErrors() {
			if !slices.ContainsFunc(causes, func(seen *computepb.Errors) bool { return seen.GetCode() == e.GetCode() }) {
				causes = append(causes, e)
			}
		}
	}
	c.conclude(at, job.Failure)
	edit(c, at, func(op *computepb.Operation, _ *resource) {
		status := op.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus()[at.scope]
		if status == nil {
			return
		}
		status = shallowCopy(status)
		status.Status = new("DONE")
		if job.Failure != nil {
			status.DeletedVmCount = status.CreatedVmCount
			op.Error = &computepb.Error{Errors: slices.Concat(op.Error.Errors, causes)}
		}
		setBulkStatus(op, at, status)
	})
}

var (
	namePatternParts = regexp.MustCompile(`^([^#]+)(#{1,18})([^#]*)$`)
	hostnamePattern  = regexp.MustCompile(`^[a-z](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)+$`)
)

func checkHostname(hostname string) error {
	if hostname != "" && (len(hostname) > 253 || !hostnamePattern.MatchString(hostname)) {
		return invalidField("resource.hostname", hostname, "Must be a domain name of at least two labels.")
	}
	return nil
}

func (c *Cloud) bulkNames(zone ref, req *computepb.BulkInsertInstanceResource) ([]string, error) {
	names := sortedKeys(req.PerInstanceProperties)
	count := cmp.Or(req.GetCount(), int64(len(names)))
	switch {
	case (len(names) == 0) == (req.GetNamePattern() == ""):
		return nil, invalid("Exactly one of 'namePattern' and 'perInstanceProperties' must be specified.")
	case count < 1 || count > maxBulkCount:
		return nil, invalidField("resource.count", count, "Must be between 1 and %d.", maxBulkCount)
	case len(names) > 0 && count != int64(len(names)):
		return nil, invalidField("resource.count", count, "Must equal the number of perInstanceProperties, %d.", len(names))
	case len(names) == 0:
		parts := namePatternParts.FindStringSubmatch(req.GetNamePattern())
		if parts == nil {
			return nil, invalidField("resource.namePattern", req.GetNamePattern(), "Must have one run of '#'.")
		}
		// Numbering goes on from the highest name that exists.
		prefix, width, suffix, last := zone.sibling(instances, parts[1]).key(), len(parts[2]), parts[3], uint64(0)
		for _, key := range c.compute[instances].keys(prefix) {
			digits, ok := strings.CutSuffix(key[len(prefix):], suffix)
			if n, err := strconv.ParseUint(digits, 10, 64); ok && err == nil && len(digits) == width {
				last = max(last, n)
			}
		}
		if len(strconv.FormatUint(last+uint64(count), 10)) > width {
			return nil, invalidField("resource.namePattern", req.GetNamePattern(), "It has too few '#' for %d more instances.", count)
		}
		for i := range uint64(count) {
			names = append(names, fmt.Sprintf("%s%0*d%s", parts[1], width, last+1+i, suffix))
		}
	}
	for _, name := range names {
		if err := cmp.Or(checkName("resource.name", name), checkHostname(req.PerInstanceProperties[name].GetHostname())); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// instanceFrom turns a bulk call's properties, whose types are bare names, into
// an instance, whose types are URLs.
func instanceFrom(zone ref, properties *computepb.InstanceProperties) (*computepb.Instance, error) {
	const field = "resource.instanceProperties"
	if properties == nil {
		return nil, required(field)
	}
	inst := &computepb.Instance{}
	for from, value := range properties.ProtoReflect().Range {
		if to := fieldNamed(inst.ProtoReflect().Descriptor(), from.JSONName()); to != nil {
			inst.ProtoReflect().Set(to, value)
		}
	}
	if err := checkName(field+".machineType", inst.GetMachineType()); err != nil {
		return nil, err
	}
	inst.MachineType = new(zone.sibling(machineTypes, inst.GetMachineType()).key())
	for _, attached := range inst.Disks {
		params := attached.InitializeParams
		if attached.GetSource() != "" && attached.GetMode() != "READ_ONLY" || params.GetDiskName() != "" {
			return nil, invalidField(field+".disks", attached.GetSource()+params.GetDiskName(), "Instances made in bulk cannot share a disk, unless it is READ_ONLY.")
		}
		if source := attached.GetSource(); source != "" && !strings.Contains(source, "/") {
			attached.Source = new(zone.sibling(disks, source).key())
		}
		if params.GetDiskType() != "" {
			if err := checkName(field+".disks.initializeParams.diskType", params.GetDiskType()); err != nil {
				return nil, err
			}
			params.DiskType = new(zone.sibling(diskTypes, params.GetDiskType()).key())
		}
	}
	for i, name := range inst.ResourcePolicies {
		if err := checkName(field+".resourcePolicies", name); err != nil {
			return nil, err
		}
		inst.ResourcePolicies[i] = ref{zone.project, "regions/" + zone.region(), resourcePolicies, name}.key()
	}
	for _, nic := range inst.NetworkInterfaces {
		if nic.GetNetworkIP() != "" {
			return nil, invalidField(field+".networkInterfaces.networkIP", nic.GetNetworkIP(), "Instances made in bulk cannot have a fixed address.")
		}
	}
	return inst, nil
}

// checkBulkLoad limits the bulk creation that a project has under way in a region.
func (c *Cloud) checkBulkLoad(zone ref, machines int) *apiError {
	calls := 1
	for key := range c.due {
		at, res := refOf(key), c.compute[operations].get(key)
		if res != nil && len(res.Job.Children) > 0 && at.project == zone.project && at.region() == zone.region() {
			calls, machines = calls+1, machines+len(res.Job.Children)
		}
	}
	if calls <= maxBulkCalls && machines <= maxBulkMachines {
		return nil
	}
	e := refuse(http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded: at most %d bulk operations, of %d instances in all, run at once.", maxBulkCalls, maxBulkMachines)
	e.Cause = "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"
	return e
}

// checkBulkQuota refuses at once a call whose minimum exceeds a quota. A lack of
// capacity shows only in the operation.
func (c *Cloud) checkBulkQuota(tpl *template, least int64) *apiError {
	holds := tpl.holdsOf(least)
	maps.DeleteFunc(holds, func(counter string, _ int64) bool { return !strings.HasPrefix(counter, "quota ") })
	return c.checkHolds(holds, nil)
}
