package gcp

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

const disksField = "disks"

type volumeSurvey struct{}

func (s *survey) readVolumes(context.Context) {}

func (s *survey) noteVolumes(*plan.Resource, *computepb.Instance) {}

func (e expansion) attachVolumes(*plan.Resource) []*computepb.AttachedDisk { return nil }

func (r machineRecipe) setDisks(context.Context, *Provider, plan.Change) (string, error) {
	return "", nil
}
