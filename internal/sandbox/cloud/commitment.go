package cloud

import "cloud.google.com/go/compute/apiv1/computepb"

const commitments = "commitments"

func (c *Cloud) commitmentCollection() collection {
	return collection{
		name: commitments, kind: "commitment", levels: []string{regional},
		list: &computepb.CommitmentList{}, aggregated: &computepb.CommitmentAggregatedList{},
	}
}
