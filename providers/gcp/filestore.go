package gcp

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/api/file/v1"
	"google.golang.org/grpc/codes"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const shareName = "share"

func (e expansion) expandFilestore(key string) plan.Resource {
	volume := e.Volumes[key]
	r := plan.Resource{
		Ref: e.zonal(plan.Volume, e.Name+"-"+key), Native: filestoreRecipe{e.site, volume},
		// Filestore picks a range that no subnet has, so the subnet comes first.
		Needs:   []plan.Ref{e.subnet()},
		Fields:  filestoreFields(volume, e.network().Name),
		Uses:    filestoreUses(e.GCP.Project, e.GCP.Region(), volume),
		InPlace: map[string]plan.Disruption{protection: plan.None},
	}
	if volume.Tier == "REGIONAL" || volume.Tier == "ENTERPRISE" {
		r.Ref = e.regional(plan.Volume, r.Name)
	}
	if resizable(volume.Tier, e.actualSize(r.Ref), volume.SizeGiB) {
		r.InPlace["sizeGiB"] = plan.None
	}
	return r
}

// largeBandGiB divides the zonal and regional tiers into two bands, each with
// a quota of its own. An instance stays in the band that it was made in.
const largeBandGiB = 10240

func resizable(tier string, from, to int64) bool {
	switch tier {
	case "BASIC_HDD", "BASIC_SSD":
		return to >= from
	case "ZONAL", "REGIONAL":
		return from < largeBandGiB == (to < largeBandGiB)
	}
	return true
}

func filestoreFields(volume schema.Volume, network string) map[string]string {
	return map[string]string{
		"tier": volume.Tier, "sizeGiB": itoa(volume.SizeGiB), "network": network,
		protection: strconv.FormatBool(volume.DeletionProtection),
	}
}

type filestoreRecipe struct {
	site
	volume schema.Volume
}

func (filestoreRecipe) target(plan.Ref) string { return "" }

func (r filestoreRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	parent := "projects/" + r.GCP.Project + "/locations/" + last(c.Desired.Scope)
	instance := &file.Instance{
		FileShares:                []*file.FileShareConfig{{Name: shareName, CapacityGb: r.volume.SizeGiB}},
		DeletionProtectionEnabled: r.volume.DeletionProtection,
	}
	var op *file.Operation
	var err error
	if c.Action == plan.Update {
		var mask []string
		for _, field := range c.Fields {
			mask = append(mask, map[string]string{"sizeGiB": "file_shares", protection: "deletion_protection_enabled"}[field.Name])
		}
		// The whole share is replaced, so it keeps any export options set by hand.
		actual, ok := c.Actual.Native.(observedFilestore)
		if !ok {
			return "", errSucceeded
		}
		share := *actual.share
		share.CapacityGb = r.volume.SizeGiB
		instance.FileShares[0] = &share
		op, err = p.filestore.Projects.Locations.Instances.Patch(parent+"/instances/"+c.Name, instance).
			UpdateMask(strings.Join(mask, ",")).Context(ctx).Do()
	} else {
		instance.Tier, instance.Labels = r.volume.Tier, r.marks()
		instance.Networks = []*file.NetworkConfig{{Network: r.network().Name, Modes: []string{"MODE_IPV4"}}}
		if r.GCP.HostProject != "" {
			// A service project cannot peer the host's network itself.
			instance.Networks[0].Network, instance.Networks[0].ConnectMode = link(r.network(), "networks"), "PRIVATE_SERVICE_ACCESS"
		}
		op, err = p.filestore.Projects.Locations.Instances.Create(parent, instance).InstanceId(c.Name).Context(ctx).Do()
		if hasStatus(err, http.StatusConflict) {
			// Filestore takes no request ID, so a repeat meets its own instance.
			return "", nil
		}
	}
	return startedFilestore(op, err)
}

func startedFilestore(op *file.Operation, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return filestoreOperation + op.Name, nil
}

// sameFilestore reads the instance that was observed, as it is now.
func (p *Provider) sameFilestore(ctx context.Context, actual *plan.Resource) (*file.Instance, error) {
	project, location := place(actual.Ref)
	instance, err := p.filestore.Projects.Locations.Instances.Get("projects/" + project + "/locations/" + location + "/instances/" + actual.Name).Context(ctx).Do()
	if err == nil && instance.CreateTime != actual.ID {
		return nil, errSucceeded
	}
	return instance, err
}

func (observedFilestore) unprotect(ctx context.Context, p *Provider, actual *plan.Resource) (string, error) {
	instance, err := p.sameFilestore(ctx, actual)
	if err != nil || !instance.DeletionProtectionEnabled {
		return "", err
	}
	return startedFilestore(p.filestore.Projects.Locations.Instances.Patch(instance.Name, &file.Instance{}).
		UpdateMask("deletion_protection_enabled").Context(ctx).Do())
}

func (observedFilestore) remove(ctx context.Context, p *Provider, actual *plan.Resource, _ *string) (string, error) {
	instance, err := p.sameFilestore(ctx, actual)
	if err != nil || instance.State == "DELETING" {
		return "", err
	}
	return startedFilestore(p.filestore.Projects.Locations.Instances.Delete(instance.Name).Context(ctx).Do())
}

func (p *Provider) pollFilestore(ctx context.Context, name string) (done bool, outcome, err error) {
	op, err := p.filestore.Projects.Locations.Operations.Get(name).Context(ctx).Do()
	if err != nil || op.Error == nil {
		return err == nil && op.Done, nil, err
	}
	return true, statusFailure(op.Error.Code, op.Error.Message), nil
}

// statusFailure reads the error of an operation outside Compute.
func statusFailure(number int64, message string) error {
	code := codes.Code(number)
	f := failure{status: http.StatusServiceUnavailable, reason: code.String(), message: message}
	if code == codes.InvalidArgument || code == codes.FailedPrecondition || code == codes.PermissionDenied || code == codes.OutOfRange {
		f.status = http.StatusBadRequest
	}
	return f
}

// observedFilestore is the Native of an actual Filestore instance.
type observedFilestore struct {
	share   *file.FileShareConfig
	ipRange string
}

// tierAliases holds the old names under which Google may list the basic tiers.
var tierAliases = map[string]string{"STANDARD": "BASIC_HDD", "PREMIUM": "BASIC_SSD"}

func (s *survey) listFilestores(ctx context.Context) error {
	err := s.filestore.Projects.Locations.Instances.List("projects/"+s.project+"/locations/-").PageSize(500).
		Pages(ctx, func(page *file.ListInstancesResponse) error {
			s.unreachable(page.Unreachable)
			for _, instance := range page.Instances {
				s.addFilestore(instance)
			}
			return nil
		})
	if err != nil && apiDisabled(err) {
		// A project that wants no volumes need not enable the API, and then has none.
		s.fail(fmt.Errorf("list the Filestore instances of project %s: %w", s.project, explain(err)), func(c site) bool {
			return c.hasVolume(func(v schema.Volume) bool { return v.Kind == schema.VolumeFilestore && inCloud(v) })
		})
		return nil
	}
	return err
}

func (s *survey) addFilestore(instance *file.Instance) {
	share, network := &file.FileShareConfig{}, &file.NetworkConfig{}
	if len(instance.FileShares) > 0 {
		share = instance.FileShares[0]
	}
	if len(instance.Networks) > 0 {
		network = instance.Networks[0]
	}
	volume := schema.Volume{Tier: instance.Tier, SizeGiB: share.CapacityGb, DeletionProtection: instance.DeletionProtectionEnabled}
	if tier, ok := tierAliases[volume.Tier]; ok {
		volume.Tier = tier
	}
	parent, name, _ := strings.Cut(instance.Name, "/instances/")
	region := last(parent)
	if strings.Count(region, "-") > 1 {
		region = schema.GCP{Zone: region}.Region()
	}
	r := plan.Resource{
		Ref: s.ref(plan.Volume, parent, name), ID: instance.CreateTime, Native: observedFilestore{share, network.ReservedIpRange},
		Fields: filestoreFields(volume, last(network.Network)), Uses: filestoreUses(s.project, region, volume),
		Created: timeOf(instance.CreateTime),
	}
	s.lodge(s.networkURL(network.Network), instance.Labels, r.Ref, network.ReservedIpRange)
	if len(network.IpAddresses) > 0 {
		r.Address = network.IpAddresses[0] + ":/" + share.Name
	}
	if instance.State != "READY" || r.Address == "" {
		r.Busy = strings.TrimSuffix("the Filestore instance is "+instance.State+": "+instance.StatusMessage, ": ")
	}
	for _, use := range r.Uses {
		s.used[use.QuotaKey] += use.Amount
	}
	s.filestores = append(s.filestores, r)
	s.add(instance.Labels, r)
}
