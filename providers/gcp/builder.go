package gcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	script "github.com/muster-hpc/muster/internal/recipe"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	// labelBuilt is set on a builder whose script has succeeded, since the console
	// that says so cannot be read once it is stopped.
	labelBuilt = "muster-built"

	// buildLimit is when muster gives a build up, and builderLife when Google
	// deletes a builder that nobody came back for.
	buildLimit  = 3 * time.Hour
	builderLife = 4 * time.Hour
	// builderDiskGiB becomes the image's size, which no boot disk can be below.
	builderDiskGiB = 50

	consoleBytes = 256 << 10
	logLines     = 20
)

// An imageBuild is how far a builder has got. With no busy and no failure, its
// script has succeeded.
type imageBuild struct {
	builder  plan.Resource
	instance *computepb.Instance
	// busy says why there is no step to take.
	busy    string
	failure error
}

func (p *Provider) inspect(ctx context.Context, builder plan.Resource, instance *computepb.Instance, now time.Time) imageBuild {
	b := imageBuild{builder: builder, instance: instance}
	status, labels := instance.GetStatus(), instance.GetLabels()
	switch stopped := status == "TERMINATED" || status == "STOPPED"; {
	case builder.Busy != "":
		b.busy = "builder " + builder.Name + ": " + builder.Busy
	case !stopped && status != "RUNNING":
		b.busy = "builder " + builder.Name + " is " + status
	case labels[labelBuilt] != "":
	case stopped:
		b.failure = fmt.Errorf("builder %s stopped before the build had ended; a recipe's scripts may not switch it off", builder.Name)
	default:
		project, zone := place(builder.Ref)
		console, err := p.instances.GetSerialPortOutput(ctx, &computepb.GetSerialPortOutputInstanceRequest{
			Project: project, Zone: zone, Instance: builder.Name, Start: new(int64(-consoleBytes)),
		})
		verdict, log := script.Read(labels[labelBuilds], console.GetContents())
		switch {
		case hasStatus(err, http.StatusForbidden) && errors.Is(explain(err), providers.ErrRefused):
			b.failure = fmt.Errorf("read the console of builder %s: %w", builder.Name, explain(err))
		case err != nil:
			b.busy = fmt.Sprintf("the console of builder %s cannot be read: %v", builder.Name, explain(err))
		case verdict == script.Succeeded:
		case verdict == script.Failed:
			b.failure = fmt.Errorf("the build failed; its log ends:%s", logEnd(log, console.GetContents()))
		case now.Sub(builder.Created) > buildLimit:
			b.failure = fmt.Errorf("the build did not end in %.0f hours; its log ends:%s", buildLimit.Hours(), logEnd(log, console.GetContents()))
		default:
			b.busy = "builder " + builder.Name + " is at work" + currentStep(log)
		}
	}
	return b
}

// logEnd falls back on the console, for a build that never began.
func logEnd(log []string, console string) string {
	if len(log) == 0 {
		log = strings.Split(strings.TrimSpace(console), "\n")
	}
	return "\n  " + strings.Join(log[max(len(log)-logLines, 0):], "\n  ")
}

func currentStep(log []string) string {
	for _, line := range slices.Backward(log) {
		if step, ok := strings.CutPrefix(line, "muster: step "); ok && !strings.Contains(step, " ") {
			return ", on step " + step
		}
	}
	return ""
}

type observedBuilder struct{}

func (observedBuilder) remove(ctx context.Context, p *Provider, actual *plan.Resource, id *string) (string, error) {
	if err := p.sameMachine(ctx, actual); err != nil {
		return "", err
	}
	project, zone := place(actual.Ref)
	return started(p.instances.Delete(ctx, &computepb.DeleteInstanceRequest{Project: project, Zone: zone, Instance: actual.Name, RequestId: id}))
}

// An imageRecipe takes the next step toward an image.
type imageRecipe struct {
	site
	survey *survey
	build  schema.Build
}

func (imageRecipe) target(ref plan.Ref) string { return link(ref, "images") }

func (r imageRecipe) start(ctx context.Context, p *Provider, c plan.Change) (operation string, err error) {
	s := r.survey
	s.stepping.Lock()
	defer s.stepping.Unlock()
	b, begun := s.builds[c.Name]
	switch {
	case s.stepped[c.Name] || b.busy != "":
	case s.built[c.Name].GetStatus() == "FAILED":
		operation, err = started(p.images.Delete(ctx, &computepb.DeleteImageRequest{Project: r.GCP.Project, Image: c.Name, RequestId: changeID(c)}))
	case !begun:
		operation, err = r.startBuilder(ctx, p, c)
	case b.failure != nil:
		// If this fails, the builder is still there to fail the next pass.
		_, err = p.remove(ctx, plan.Change{Kind: plan.Builder, Name: b.builder.Name, Actual: &b.builder})
	default:
		operation, err = r.capture(ctx, p, c, b)
	}
	if b.failure != nil {
		s.stepped[c.Name] = err == nil
		return "", errors.Join(fmt.Errorf("%w: %w", providers.ErrRefused, b.failure), explain(err))
	}
	if hasStatus(err, http.StatusConflict) || hasStatus(err, http.StatusPreconditionFailed) {
		// Another process has taken this step.
		err = nil
	}
	s.stepped[c.Name] = err == nil
	return operation, err
}

func (r imageRecipe) startBuilder(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	text, err := script.Script(c.Name, r.build)
	if err != nil {
		return "", fmt.Errorf("%w: %w", providers.ErrRefused, err)
	}
	base, err := p.getImage(ctx, r.build.Base)
	if err != nil {
		return "", fmt.Errorf("look up the base image %s: %w", r.build.Base, err)
	}
	if arch := archOf(base); arch != "" && arch != r.build.Arch {
		return "", fmt.Errorf("%w: the base image %s is for %s, and %s needs %s", providers.ErrRefused, r.build.Base, arch, r.build.Path, r.build.Arch)
	}
	machineType, diskType := "n2-standard-8", "pd-balanced"
	if r.build.Arch == "arm64" {
		machineType, diskType = "c4a-standard-8", "hyperdisk-balanced"
	}
	marks := r.marks()
	marks[labelBuilds] = c.Name
	instance := &computepb.Instance{
		// The name is the same for every cluster, so that within a zone Google refuses a second.
		Name: new(c.Name + "-builder"), MachineType: new(link(r.zonal("", machineType), "machineTypes")), Labels: marks,
		Description: new(r.description("base=" + partial(base.GetSelfLink()))),
		Disks: []*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{
			SourceImage: new(partial(base.GetSelfLink())), DiskType: new(link(r.zonal("", diskType), "diskTypes")),
			DiskSizeGb: new(max(builderDiskGiB, base.GetDiskSizeGb())), Labels: marks,
		}}},
		NetworkInterfaces:   []*computepb.NetworkInterface{{Subnetwork: new(link(r.subnet(), "subnetworks"))}},
		Scheduling:          &computepb.Scheduling{MaxRunDuration: duration(builderLife), InstanceTerminationAction: new("DELETE")},
		ReservationAffinity: &computepb.ReservationAffinity{ConsumeReservationType: new("NO_RESERVATION")},
		Metadata: &computepb.Metadata{Items: []*computepb.Items{
			// The project's users would otherwise get accounts in the image.
			{Key: new("block-project-ssh-keys"), Value: new("TRUE")}, {Key: new("enable-oslogin"), Value: new("FALSE")},
			{Key: new(script.MetaImage), Value: &c.Name}, {Key: new(startupKey), Value: &text},
		}},
	}
	if r.build.ServiceAccount != "" {
		instance.ServiceAccounts = []*computepb.ServiceAccount{{Email: &r.build.ServiceAccount, Scopes: []string{cloudPlatformScope}}}
	}
	return started(p.instances.Insert(ctx, &computepb.InsertInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, RequestId: changeID(c), InstanceResource: instance,
	}))
}

// capture marks a builder that has succeeded, stops it and makes the image of its
// disk, for as long as each operation is done when its call returns.
func (r imageRecipe) capture(ctx context.Context, p *Provider, c plan.Change, b imageBuild) (string, error) {
	if err := p.sameMachine(ctx, &b.builder); errors.Is(err, errSucceeded) || hasStatus(err, http.StatusNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	project, zone := place(b.builder.Ref)
	unfinished := func(op *compute.Operation, err error) bool {
		return err != nil || !op.Done() || op.Proto().GetError() != nil
	}
	if labels := maps.Clone(b.instance.GetLabels()); labels[labelBuilt] == "" {
		labels[labelBuilt] = "true"
		op, err := p.instances.SetLabels(ctx, &computepb.SetLabelsInstanceRequest{
			Project: project, Zone: zone, Instance: b.builder.Name, RequestId: changeID(c),
			InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{Labels: labels, LabelFingerprint: b.instance.LabelFingerprint},
		})
		if unfinished(op, err) {
			return started(op, err)
		}
	}
	if b.instance.GetStatus() == "RUNNING" {
		op, err := p.instances.Stop(ctx, &computepb.StopInstanceRequest{Project: project, Zone: zone, Instance: b.builder.Name, RequestId: changeID(c)})
		if unfinished(op, err) {
			return started(op, err)
		}
	}
	fields := buildFields(r.build)
	fields["base"] = described(b.instance.GetDescription())["base"]
	description := markPrefix + labelFleet + "=" + r.Fleet
	for _, name := range []string{"base", "driver", "slurm", "plugin"} {
		description += " " + name + "=" + fields[name]
	}
	return started(p.images.Insert(ctx, &computepb.InsertImageRequest{
		Project: project, RequestId: changeID(c),
		ImageResource: &computepb.Image{
			Name: &c.Name, Description: &description, Labels: map[string]string{labelFleet: r.Fleet, labelBuilds: c.Name},
			SourceDisk: new(partial(b.instance.GetDisks()[0].GetSource())),
		},
	}))
}
