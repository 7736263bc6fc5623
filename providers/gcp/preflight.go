package gcp

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

type preflightSurvey struct{}

func (s *survey) readPreflight(context.Context) {}

func (s *survey) countMachine(*computepb.Instance) {}

func (s *survey) addFacts(*plan.Facts) {}

func (e expansion) uses(plan.Resource) []plan.Use { return nil }
