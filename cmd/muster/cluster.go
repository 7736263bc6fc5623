package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// look connects to the cloud, and returns the status of the one cluster that is
// named or, if none is, of the only one there is.
func (f *repoFlags) look(cmd *cobra.Command, named []string) (*fleet, plan.ClusterStatus, error) {
	src, err := f.reach(cmd, named)
	if err != nil {
		return nil, plan.ClusterStatus{}, err
	}
	c, err := src.cluster(cmd.Context(), named)
	return src, c, err
}

// cluster is look for a fleet that is connected. A cluster that cannot be read is an error.
func (f *fleet) cluster(ctx context.Context, named []string) (plan.ClusterStatus, error) {
	c, _, err := f.survey(ctx, named)
	return c, err
}

// survey is cluster, with what else was seen.
func (f *fleet) survey(ctx context.Context, named []string) (plan.ClusterStatus, reconcile.Survey, error) {
	survey, err := f.reconciler.Survey(ctx, unjudged(f.Target(named)))
	if err != nil {
		return plan.ClusterStatus{}, survey, err
	}
	c, err := onlyCluster(survey.Status)
	return c, survey, err
}

// unjudged leaves policy out of a target, since what that makes of the config has
// no bearing on what exists, and a denied change must not lock anyone out.
func unjudged(target reconcile.Target) reconcile.Target {
	target.Review = func(context.Context, *plan.Plan, []plan.Quota) error { return nil }
	return target
}

func onlyCluster(status plan.Status) (plan.ClusterStatus, error) {
	switch len(status.Clusters) {
	case 0:
		return plan.ClusterStatus{}, errors.New("the config has no clusters")
	case 1:
	default:
		var names []string
		for _, c := range status.Clusters {
			names = append(names, c.Name)
		}
		return plan.ClusterStatus{}, fmt.Errorf("name one of the clusters: %s", strings.Join(names, ", "))
	}
	c := status.Clusters[0]
	if c.Phase == plan.PhaseUnknown {
		return c, fmt.Errorf("the state of cluster %s is unknown: %s", c.Name, cmp.Or(c.Error, "its config cannot be read; run muster validate "+c.Name))
	}
	return c, nil
}

// described returns a cluster of the config, or nil if it is not there or has a mistake.
func (f *fleet) described(name string) *schema.Cluster {
	for _, c := range f.Target(nil).Fleet.Clusters {
		if c.Name == name {
			return &c
		}
	}
	return nil
}

// oneCluster checks the arguments of a command that takes a single cluster.
func oneCluster(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one cluster, as in: muster %s", cmd.Use)
	}
	return nil
}

func atMostOneCluster(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("name one cluster at most, as in: %s atlas", cmd.CommandPath())
	}
	return nil
}
