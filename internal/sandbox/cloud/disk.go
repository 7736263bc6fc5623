package cloud

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// The disk types.
const (
	pdStandard          = "pd-standard"
	pdBalanced          = "pd-balanced"
	pdSSD               = "pd-ssd"
	pdExtreme           = "pd-extreme"
	hyperdiskBalanced   = "hyperdisk-balanced"
	hyperdiskExtreme    = "hyperdisk-extreme"
	hyperdiskML         = "hyperdisk-ml"
	hyperdiskThroughput = "hyperdisk-throughput"

	maxDiskGiB = 65536
)

var diskTypeFacts = map[string]struct {
	minGiB int64
	// metric is the quota that its size counts against, if the sandbox has it.
	metric string
}{
	pdStandard: {10, "DISKS_TOTAL_GB"}, pdBalanced: {10, "SSD_TOTAL_GB"}, pdSSD: {10, "SSD_TOTAL_GB"}, pdExtreme: {500, "SSD_TOTAL_GB"},
	hyperdiskBalanced: {4, "HDB_TOTAL_GB"}, hyperdiskExtreme: {64, ""}, hyperdiskML: {4, ""}, hyperdiskThroughput: {2048, ""},
}

func diskTypeKeys(r ref) (keys []string) {
	for _, name := range sortedKeys(diskTypeFacts) {
		keys = append(keys, r.sibling(diskTypes, name).key())
	}
	return keys
}

func showDiskType(r ref) proto.Message {
	facts, ok := diskTypeFacts[r.name]
	if !ok {
		return nil
	}
	t := &computepb.DiskType{ValidDiskSize: new(strconv.FormatInt(facts.minGiB, 10) + "GB-" + strconv.Itoa(maxDiskGiB) + "GB")}
	stamp(t, r, "diskType", stableID(r.name), longAgo)
	return t
}

func typeOfDisk(d *computepb.Disk) string { return refOf(d.GetType()).name }

func (c *Cloud) diskDir(d *computepb.Disk) string {
	return c.path(disksDir, strconv.FormatUint(d.GetId(), 10))
}

func diskHolds(r ref, d *computepb.Disk) map[string]int64 {
	if metric := diskTypeFacts[typeOfDisk(d)].metric; metric != "" {
		return holding(r.project, r.region(), metric, d.GetSizeGb())
	}
	return nil
}

// completeDisk checks a new disk in r's zone and fills in its defaults.
func (c *Cloud) completeDisk(field string, r ref, d *computepb.Disk) error {
	typeRef, err := r.resolve(field+".type", d.GetType(), diskTypes)
	if err != nil {
		return err
	}
	facts, known := diskTypeFacts[typeRef.name]
	if !known || typeRef.scope != r.scope {
		return invalidField(field+".type", d.GetType(), "The referenced diskType resource cannot be found in zone %s.", r.location())
	}
	d.Type = new(r.sibling(diskTypes, typeRef.name).link())
	if d.GetSourceImage() != "" {
		image, err := c.findImage(r, field+".sourceImage", d.GetSourceImage())
		if err != nil {
			return err
		}
		orDefault(&d.SizeGb, image.GetDiskSizeGb())
		if d.GetSizeGb() < image.GetDiskSizeGb() {
			return invalidField(field+".sizeGb", d.GetSizeGb(), "Requested disk size cannot be smaller than the image size (%d GB).", image.GetDiskSizeGb())
		}
		d.SourceImage, d.SourceImageId = image.SelfLink, new(strconv.FormatUint(image.GetId(), 10))
		d.Architecture, d.GuestOsFeatures = image.Architecture, image.GuestOsFeatures
	}
	orDefault(&d.SizeGb, max(500, facts.minGiB))
	orDefault(&d.PhysicalBlockSizeBytes, 4096)
	if d.GetSizeGb() < facts.minGiB || d.GetSizeGb() > maxDiskGiB {
		return invalidField(field+".sizeGb", d.GetSizeGb(), "A %s disk has between %d and %d GB.", typeRef.name, facts.minGiB, maxDiskGiB)
	}
	if strings.HasPrefix(typeRef.name, "hyperdisk-") {
		orDefaultText(&d.AccessMode, "READ_WRITE_SINGLE")
	}
	d.LabelFingerprint, d.Params = fingerprint(d.Labels), nil
	return cmp.Or(checkAccessMode(d), checkLabels(d.Labels))
}

func checkAccessMode(d *computepb.Disk) error {
	if d.GetAccessMode() == readOnlyMany && typeOfDisk(d) != hyperdiskML {
		return invalidField("resource.accessMode", readOnlyMany, "Only a %s disk has that mode.", hyperdiskML)
	}
	return nil
}

// updateDisk makes a Hyperdisk ML that has been filled read-only, for good.
func (c *Cloud) updateDisk(q *call, r ref) (*change, error) {
	req := &computepb.Disk{}
	old, err := ready[*computepb.Disk](c, r)
	if err := cmp.Or(decodeMessage(q.body, req), err); err != nil {
		return nil, err
	}
	if cmp.Or(q.query.Get("paths"), q.query.Get("updateMask")) != "accessMode" || req.GetAccessMode() != readOnlyMany {
		return nil, notModelled("updates of a disk other than of accessMode to " + readOnlyMany)
	}
	if users := c.ledger.usersOf(r.key()); len(users) > 0 {
		return nil, inUse(r.key(), users[0])
	}
	req.Type = old.Type
	return alteration(c, r, "update", func(d *computepb.Disk, _ *resource) { d.AccessMode = req.AccessMode }), checkAccessMode(req)
}

func (c *Cloud) insertDisk(q *call, scope ref) (*change, error) {
	d := &computepb.Disk{}
	r, err := c.decodeNew(q, scope, "disk", d)
	if err != nil {
		return nil, err
	}
	orDefaultText(&d.Type, r.sibling(diskTypes, pdStandard).key())
	err = cmp.Or(
		refuseFields(d, "sourceSnapshot", "sourceInstantSnapshot", "sourceDisk", "sourceStorageObject", "replicaZones", "resourcePolicies", "storagePool"),
		c.completeDisk("resource", r, d))
	if err != nil {
		return nil, err
	}
	return c.insertion(r, d, claims{Holds: diskHolds(r, d)}), nil
}

func (c *Cloud) showDisk(r ref) proto.Message {
	d := peek[*computepb.Disk](c, r)
	if d == nil {
		return nil
	}
	d = shallowCopy(d)
	d.Users = links(c.ledger.usersOf(r.key()))
	switch c.underway(r) {
	case "insert":
		d.Status = new("CREATING")
	case "delete":
		d.Status = new("DELETING")
	default:
		d.Status = new("READY")
	}
	return d
}

func (c *Cloud) resizeDisk(q *call, r ref) (*change, error) {
	req := &computepb.DisksResizeRequest{}
	if err := decodeMessage(q.body, req); err != nil {
		return nil, err
	}
	old, err := ready[*computepb.Disk](c, r)
	if err != nil {
		return nil, err
	}
	if req.GetSizeGb() <= old.GetSizeGb() || req.GetSizeGb() > maxDiskGiB {
		return nil, invalidField("sizeGb", req.GetSizeGb(), "New disk size must be larger than the existing size, %d GB, and at most %d GB.", old.GetSizeGb(), maxDiskGiB)
	}
	d := shallowCopy(old)
	d.SizeGb = req.SizeGb
	return &change{target: r, verb: "resize", begin: func(*pending) *apiError {
		holds := diskHolds(r, d)
		if e := c.checkHolds(holds, c.stored(r).Claims.Holds); e != nil {
			return e
		}
		c.store(r, &resource{msg: d, Claims: claims{Holds: holds}})
		for _, user := range usersIn[*computepb.Instance](c, r, instances) {
			edit(c, refOf(user.GetSelfLink()), func(inst *computepb.Instance, _ *resource) {
				inst.Disks = slices.Clone(inst.Disks)
				for i, attached := range inst.Disks {
					if attached.GetSource() == r.link() {
						inst.Disks[i] = shallowCopy(attached)
						inst.Disks[i].DiskSizeGb = d.SizeGb
					}
				}
			})
		}
		return nil
	}}, nil
}

func (c *Cloud) diskCollection() collection {
	return collection{
		name: disks, kind: "disk", levels: []string{zonal},
		list: &computepb.DiskList{}, aggregated: &computepb.DiskAggregatedList{},
		load: c.showDisk, insert: c.insertDisk, remove: c.deleteUnused,
		methods: map[string]mutation{"POST /resize": c.resizeDisk, "POST /setLabels": c.setLabels, "PATCH ": c.updateDisk},
		query:   map[string][]string{"PATCH ": {"paths", "updateMask"}},
	}
}
