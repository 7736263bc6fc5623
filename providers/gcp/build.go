package gcp

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// labelBuilds marks a machine as the builder of the image that it names.
const labelBuilds = "muster-builds"

type buildSurvey struct{ builders []*computepb.Instance }

func (s *survey) readBuilds(context.Context) {}

func (e expansion) expandBuilds() []plan.Resource { return nil }

func (e expansion) imageNeeds(schema.Pool) []plan.Ref { return nil }
