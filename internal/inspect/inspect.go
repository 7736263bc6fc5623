// Package inspect answers the questions about a cluster that the commands and the
// console both ask: which nodes, which jobs, and how to reach its head.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// Silence says why the scheduler's side of a cluster is unknown, or returns "".
// Without machines there is no scheduler, which is known to hold nothing.
func Silence(c plan.ClusterStatus) string {
	if c.Jobs != nil || len(c.Nodes) == 0 {
		return ""
	}
	return cmp.Or(strings.Join(c.Problems, "; "), "the head has not reported")
}

// NodeFilter returns the test for "all", "failed", "xid" or "healthy", and nil for
// any other name. A machine whose health is unknown is never healthy, and has not
// failed for that alone.
func NodeFilter(name string) func(plan.NodeStatus) bool {
	switch name {
	case "all":
		return func(plan.NodeStatus) bool { return true }
	case "failed":
		return func(n plan.NodeStatus) bool {
			return !n.Ready || n.Health != nil && (n.Health.State == plan.Faulty || n.Health.State == plan.Dead)
		}
	case "xid":
		return func(n plan.NodeStatus) bool { return n.Health != nil && (len(n.Health.Xids) > 0 || n.Health.Xid != 0) }
	case "healthy":
		return func(n plan.NodeStatus) bool { return n.Ready && n.Health != nil && n.Health.State == plan.Healthy }
	}
	return nil
}

// Logs returns the logs that a machine keeps, the most wanted first. The cluster
// must have a Spec.
func Logs(c plan.ClusterStatus, node plan.NodeStatus) []string {
	return wire.Member{Role: wire.Role(node.Role), Pool: node.Pool, Adopted: node.Adopted}.Logs(c.Spec.Kubernetes != nil)
}

// Headless says why a cluster has no head to ask, or returns nil.
func Headless(c plan.ClusterStatus) error {
	switch {
	case c.Phase == plan.PhaseAbsent:
		return fmt.Errorf("cluster %s does not exist yet; run muster apply %[1]s", c.Name)
	case c.Spec == nil:
		return fmt.Errorf("the config of cluster %s cannot be read; run muster validate %[1]s", c.Name)
	case c.Node(c.Spec.HeadName()).Name == "":
		return fmt.Errorf("cluster %s is %s, and has no head to ask; see muster status %[1]s", c.Name, c.Phase)
	}
	return nil
}

// Head returns the way to query a cluster's head, if it has one.
func Head(ctx context.Context, provider providers.Provider, c plan.ClusterStatus) (query.Client, error) {
	if err := Headless(c); err != nil {
		return query.Client{}, err
	}
	mailbox, err := provider.Mailbox(ctx, *c.Spec)
	return query.Client{Mailbox: mailbox}, err
}

// Prometheus is Head for a question that only Prometheus can answer.
func Prometheus(ctx context.Context, provider providers.Provider, c plan.ClusterStatus) (query.Client, error) {
	head, err := Head(ctx, provider, c)
	if err == nil {
		err = Unmeasured(c)
	}
	return head, err
}

// Unmeasured says why a cluster that has a head has no metrics, or returns nil.
func Unmeasured(c plan.ClusterStatus) error {
	if c.Spec.Metrics.Prometheus {
		return nil
	}
	return fmt.Errorf("cluster %s runs no Prometheus, so it keeps no metrics; set metrics.prometheus to true, and apply that", c.Name)
}
