package cost

import (
	"slices"
	"testing"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestOnlyVolumesThatTheClusterMakesAreCharged(t *testing.T) {
	c := lab("big", "on-demand", 0)
	c.Volumes = nil
	bare := Of(round.Prices, c).Cost().Monthly
	c.Volumes = map[string]schema.Volume{
		"home": {Kind: schema.VolumeLustre, Throughput: 500, SizeGiB: 18000}, "theirs": {Kind: schema.VolumeLustre, Existing: "other"},
		"data": {Kind: schema.VolumeBucket, Existing: "data"}, "scratch": {Kind: schema.VolumeScratch},
	}
	if got := Of(round.Prices, c).Cost(); got.Monthly != bare || !slices.Equal(got.Unknown, []string{"Managed Lustre (500 MB/s per TiB)"}) {
		t.Errorf("with no price for Lustre, got %+v", got)
	}
	own := round.Prices
	own.Lustre = map[string]float64{"500": 0.5}
	if got := Of(own, c).Cost(); got.Monthly != bare+9000 || len(got.Unknown) > 0 {
		t.Errorf("got %+v, want %v", got, bare+9000)
	}
}

func TestQuoteIsUnknownUntilTheCloudHasAnswered(t *testing.T) {
	c := *lab("big", "on-demand", 2)
	pool := c.Pools["train"]
	pool.Commitment = &schema.Commitment{Term: "1y", Machines: 2}
	c.Name, c.GCP, c.Pools["train"] = "lab", &schema.GCP{Project: "acme", Zone: "us-east4-b"}, pool
	own := schema.Prices{Machines: map[string]map[string]float64{"big": {"on-demand": 10, "1y": 6}}}
	bought := plan.Purchase{Project: "acme", Region: "us-east4", Cluster: "lab", Pool: "train", MachineType: "big", Machines: 2, Term: "1y"}
	ended := bought
	ended.Ended = true
	for facts, want := range map[*plan.Facts]string{
		nil: plan.QuoteUnknown,
		{CommitmentErrors: map[string]string{"acme/us-east4": "denied"}}: plan.QuoteUnknown,
		{Commitments: []plan.Purchase{ended}}:                            plan.QuoteUnbought,
		{Commitments: []plan.Purchase{ended, bought}}:                    plan.QuoteBought,
	} {
		if q := Quotes(own, c, facts)[0]; q.State != want || *q.Total != 2*6*8760 || *q.Saving != 2*4*8760 {
			t.Errorf("with %+v got %s, %v and %v; want %s", facts, q.State, *q.Total, *q.Saving, want)
		}
	}
}
