package main

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestPlacesAreOrderedByTheirMachinesAndBlocksStayTogether(t *testing.T) {
	var c plan.ClusterStatus
	for i, place := range [][]string{{"c", "ff", "9"}, {"c", "aa", "5"}, {"c", "ff", "1"}} {
		c.Nodes = append(c.Nodes, plan.NodeStatus{Name: fmt.Sprint("n-", i+1), Pool: "gpu", Topology: place})
	}
	var got []string
	for _, g := range neighbors(plan.Status{Clusters: []plan.ClusterStatus{c}}) {
		got = append(got, g.Machines...)
	}
	if fmt.Sprint(got) != "[n-1 n-3 n-2]" {
		t.Errorf("the order is %v", got)
	}
}
