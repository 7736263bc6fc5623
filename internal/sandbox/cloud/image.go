package cloud

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

var publicFamilies = []control.Image{
	{Project: "ubuntu-os-accelerator-images", Family: "ubuntu-accelerator-2404-amd64-with-nvidia-580"},
	{Project: "ubuntu-os-accelerator-images", Family: "ubuntu-accelerator-2404-arm64-with-nvidia-580", Arch: "arm64"},
	{Project: "ubuntu-os-accelerator-images", Family: "ubuntu-accelerator-2404-amd64-with-nvidia-570"},
	{Project: "ubuntu-os-accelerator-images", Family: "ubuntu-accelerator-2204-amd64-with-nvidia-570"},
	{Project: "ubuntu-os-cloud", Family: "ubuntu-2404-lts-amd64"},
	{Project: "ubuntu-os-cloud", Family: "ubuntu-2404-lts-arm64", Arch: "arm64"},
	{Project: "ubuntu-os-cloud", Family: "ubuntu-2204-lts"},
	{Project: "debian-cloud", Family: "debian-12"},
	{Project: "debian-cloud", Family: "debian-12-arm64", Arch: "arm64"},
}

// addPublicImages gives each public family that has no image its first.
func (c *Cloud) addPublicImages() {
	for _, image := range publicFamilies {
		if c.newestImage(image.Project, image.Family) == nil {
			image.Name = image.Family + "-v20261001"
			c.storeImage(image, time.Date(2026, time.October, 1, 0, 0, 0, 0, time.UTC))
		}
	}
}

// architecture returns Compute's name for one of Go's.
func architecture(arch string) string {
	if arch == "arm64" {
		return "ARM64"
	}
	return "X86_64"
}

func (c *Cloud) storeImage(spec control.Image, created time.Time) {
	image := &computepb.Image{
		Architecture: new(architecture(spec.Arch)), DiskSizeGb: new(int64(10)), SourceType: new("RAW"), Status: new("READY"),
		LabelFingerprint: fingerprint(map[string]string{}),
		GuestOsFeatures:  []*computepb.GuestOsFeature{{Type: new("UEFI_COMPATIBLE")}, {Type: new("GVNIC")}},
	}
	if spec.Family != "" {
		image.Family = &spec.Family
	}
	r := ref{spec.Project, global, images, spec.Name}
	stamp(image, r, "image", newID(), created)
	c.store(r, &resource{msg: image, Broken: spec.Broken})
}

// addImage publishes an image, and deprecates the one that headed its family.
func (c *Cloud) addImage(spec control.Image) error {
	err := cmp.Or(checkProject(spec.Project), checkName("name", spec.Name),
		checkName("family", cmp.Or(spec.Family, spec.Name)), oneOf("arch", spec.Arch, "amd64", "arm64"),
		oneOf("broken", spec.Broken, control.BrokenGPU, control.BrokenBoot, control.BrokenBuild))
	if err != nil {
		return err
	}
	r := ref{spec.Project, global, images, spec.Name}
	if c.stored(r) != nil {
		return alreadyExists(r.key())
	}
	if previous := c.newestImage(spec.Project, spec.Family); previous != nil {
		spec.Arch = cmp.Or(spec.Arch, strings.ToLower(previous.GetArchitecture()))
		edit(c, refOf(previous.GetSelfLink()), func(image *computepb.Image, _ *resource) {
			image.Deprecated = &computepb.DeprecationStatus{State: new("DEPRECATED"), Replacement: new(r.link())}
		})
	}
	c.storeImage(spec, c.opts.Now())
	return nil
}

func (c *Cloud) newestImage(project, family string) *computepb.Image {
	for _, key := range c.storedKeys(ref{project, global, images, ""}) {
		if image := peek[*computepb.Image](c, refOf(key)); family != "" && image.GetFamily() == family && image.Deprecated == nil {
			return image
		}
	}
	return nil
}

// familyView matches the URL that gcloud gives for a public family.
var familyView = regexp.MustCompile(`zones/[^/]+/imageFamilyViews/`)

// findImage follows the URL of an image, a family, or a zone's view of a family.
// Images reach every zone at once.
func (c *Cloud) findImage(from ref, field, url string) (*computepb.Image, error) {
	r, err := from.resolve(field, familyView.ReplaceAllString(url, "global/images/family/"), images)
	if err != nil {
		return nil, err
	}
	image := peek[*computepb.Image](c, r)
	if family, ok := strings.CutPrefix(r.name, "family/"); ok {
		image = c.newestImage(r.project, family)
	}
	if image == nil {
		return nil, notFound(r.key())
	}
	if at := refOf(image.GetSelfLink()); c.busy[at.key()] != "" {
		return nil, notReady(at.key())
	}
	return image, nil
}

func (c *Cloud) getImageFamily(_ *call, r ref) (any, error) {
	return c.findImage(r, "family", "global/images/family/"+r.name)
}

func (c *Cloud) getImageFamilyView(_ *call, r ref) (any, error) {
	image, err := c.findImage(r, "family", "global/images/family/"+r.name)
	return &computepb.ImageFamilyView{Image: image}, err
}

// flaw says how the image that a machine boots from is broken, if it is.
func (c *Cloud) flaw(inst *computepb.Instance) string {
	return c.flawOf(peek[*computepb.Disk](c, refOf(inst.Disks[0].GetSource())))
}

func (c *Cloud) flawOf(disk *computepb.Disk) string {
	// An image can be deleted while disks that were made from it remain.
	if image := disk.GetSourceImage(); image != "" && c.stored(refOf(image)) != nil {
		return c.stored(refOf(image)).Broken
	}
	return ""
}

func (c *Cloud) imageCollection() collection {
	return collection{
		name: images, kind: "image", levels: []string{global}, list: &computepb.ImageList{},
		load: c.showImage, insert: c.insertImage, remove: c.deleteUnused,
	}
}

// insertImage makes an image of a disk. It takes the disk's description and none
// of its files, since the sandbox's machines all boot one root file system.
func (c *Cloud) insertImage(q *call, scope ref) (*change, error) {
	image := &computepb.Image{}
	r, err := c.decodeNew(q, scope, "image", image)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(refuseFields(image, "rawDisk", "sourceImage", "sourceSnapshot", "family"), checkLabels(image.Labels)); err != nil {
		return nil, err
	}
	if image.GetSourceDisk() == "" {
		return nil, required("resource.sourceDisk")
	}
	source, disk, err := follow[*computepb.Disk](c, r, "resource.sourceDisk", image.GetSourceDisk(), disks)
	if err != nil {
		return nil, err
	}
	for _, user := range usersIn[*computepb.Instance](c, source, instances) {
		if user.GetStatus() != terminated {
			return nil, inUse(source.key(), keyOf(user.GetSelfLink()))
		}
	}
	image.SourceDisk, image.SourceDiskId = disk.SelfLink, new(strconv.FormatUint(disk.GetId(), 10))
	image.DiskSizeGb, image.SourceType, image.Status = disk.SizeGb, new("RAW"), new("READY")
	image.Architecture, image.LabelFingerprint = cmp.Or(image.Architecture, disk.Architecture), fingerprint(image.Labels)
	image.GuestOsFeatures = slices.Concat(disk.GuestOsFeatures, image.GuestOsFeatures)
	return &change{target: r, verb: "insert", begin: func(*pending) *apiError {
		c.store(r, &resource{msg: image, Broken: c.flawOf(disk)})
		return nil
	}}, nil
}

func (c *Cloud) showImage(r ref) proto.Message {
	image := peek[*computepb.Image](c, r)
	if image == nil {
		return nil
	}
	if status := map[string]string{"insert": "PENDING", "delete": "DELETING"}[c.underway(r)]; status != "" {
		image = shallowCopy(image)
		image.Status = &status
	}
	return image
}
