package cost

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// round has prices that are easy to add up: a GiB is a tenth of a cent an hour.
var round = schema.Fleet{Prices: schema.Prices{
	AsOf: "2027-01-15",
	Machines: map[string]map[string]float64{
		"big":   {"on-demand": 10, "spot": 4},
		"small": {"on-demand": 1},
	},
	Disks:     map[string]float64{"pd-balanced": 0.73},
	Filestore: map[string]float64{"ZONAL": 0.73},
}}

func lab(machineType, model string, size int) *schema.Cluster {
	disk := schema.Disk{Type: "pd-balanced", SizeGiB: 100}
	return &schema.Cluster{
		State: schema.StateRunning,
		Head:  schema.Head{MachineType: "small", BootDisk: disk, StateDisk: disk},
		Login: schema.Login{MachineType: "small", BootDisk: disk},
		Pools: map[string]schema.Pool{"train": {
			MachineType: machineType, Size: size, MaxSize: 99, BootDisk: disk, Capacity: schema.Capacity{Model: model},
		}},
		Volumes: map[string]schema.Volume{"home": {Kind: schema.VolumeFilestore, Tier: "ZONAL", SizeGiB: 1000}},
	}
}

func TestEveryPartOfAClusterCounts(t *testing.T) {
	terminated, regional := lab("big", "on-demand", 2), lab("big", "on-demand", 0)
	terminated.State = schema.StateTerminated
	regional.Head.StateDisk.ReplicaZones = []string{"a", "b"}
	// Head, login, their three disks and the volume come to 3.3.
	for name, c := range map[string]struct {
		cluster *schema.Cluster
		hourly  float64
		unknown []string
	}{
		"none":             {nil, 0, nil},
		"on demand":        {lab("big", "on-demand", 2), 23.5, nil},
		"spot":             {lab("big", "spot", 2), 11.5, nil},
		"reserved":         {lab("big", "reservation", 2), 23.5, nil},
		"no price":         {lab("big", "flex-start", 2), 3.5, []string{"big (flex-start)"}},
		"none of no price": {lab("big", "flex-start", 0), 3.3, nil},
		"no list price":    {lab("a4x-highgpu-4g", "reservation", 1), 3.4, []string{"a4x-highgpu-4g (reservation)"}},
		"terminated":       {terminated, 1.1, nil},
		"a regional disk":  {regional, 3.4, nil},
	} {
		want := plan.Cost{Hourly: c.hourly, Monthly: math.Round(c.hourly*73000) / 100, Unknown: append([]string{}, c.unknown...)}
		if diff := cmp.Diff(want, Change(round, nil, c.cluster).After); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTheDateIsThatOfTheOldestPriceUsed(t *testing.T) {
	own, list := lab("big", "spot", 1), lab("a3-highgpu-8g", "spot", 1)
	if got := Change(round, own, own).PricesAsOf; got != "2027-01-15" {
		t.Errorf("with the team's prices alone: %s", got)
	}
	if got := Change(round, list, own).PricesAsOf; got != listed {
		t.Errorf("with a list price before: %s", got)
	}
}

// The figures are whole-machine prices as published, not products of our table.
func TestListPricesMatchPublishedOnes(t *testing.T) {
	for name, want := range map[string]float64{
		"n2-standard-4": 0.1942, "e2-standard-8": 0.2680, "n1-standard-4": 0.19, "n4-standard-8": 0.3628,
		"n2d-standard-8": 0.338, "c2-standard-30": 1.566, "c4a-standard-8": 0.3592, "a2-highgpu-2g": 7.3468,
	} {
		if got := listPrice(name, schema.ModelOnDemand); math.Abs(got-want) > want/500 {
			t.Errorf("%s costs %v, want %v", name, got, want)
		}
	}
}

func TestEveryListPriceIsOfACatalogueType(t *testing.T) {
	known := map[string]bool{}
	for name := range catalogue() {
		series, _, _ := strings.Cut(name, "-")
		known[name], known[series], known[name[:strings.LastIndexByte(name, '-')]] = true, true, true
	}
	check := func(name string) {
		if !known[name] {
			t.Errorf("%s has a price and is not in the catalogue", name)
		}
	}
	for name := range machinePrices {
		check(name)
	}
	for name := range shapePrices {
		check(name)
	}
	for name, unit := range seriesPrices {
		check(name)
		if (unit.cpu.spot == 0) != (unit.gib.spot == 0) || unit.cpu.onDemand == 0 || unit.gib.onDemand == 0 {
			t.Errorf("%s has half a price, which would pass for a whole one", name)
		}
	}
}

func TestARepoCannotLowerAPriceByItsFacts(t *testing.T) {
	honest, shrunk := lab("n2-standard-64", "on-demand", 1), lab("n2-standard-64", "on-demand", 1)
	shrunk.MachineTypes = map[string]schema.MachineType{"n2-standard-64": {CPUs: 1, MemoryMiB: 1}}
	if got := Change(round, honest, shrunk); got.After.Monthly != got.Before.Monthly {
		t.Errorf("got %+v", got)
	}
	if got := Change(round, nil, lab("n2-custom-96", "on-demand", 1)).After.Unknown; len(got) != 1 {
		t.Errorf("a type of the team's own has unknowns %q", got)
	}
}

func TestWhatAChangeAddsIsLocated(t *testing.T) {
	grown := lab("big", "spot", 2)
	grown.Volumes["home"] = schema.Volume{Kind: schema.VolumeFilestore, Tier: "ZONAL", SizeGiB: 2000}
	for name, c := range map[string]struct {
		before, after *schema.Cluster
		dearest       string
		unknown       int
	}{
		"new":          {nil, lab("big", "spot", 2), "pools.train.size", 0},
		"larger":       {lab("big", "spot", 2), lab("big", "spot", 3), "pools.train.size", 0},
		"dearer":       {lab("big", "spot", 2), lab("big", "on-demand", 2), "pools.train", 0},
		"more storage": {lab("big", "spot", 2), grown, "volumes.home.sizeGiB", 0},
		"smaller":      {lab("big", "spot", 2), lab("big", "spot", 1), "", 0},
		"less unknown": {lab("odd", "spot", 2), lab("odd", "spot", 1), "", 0},
		"same unknown": {lab("odd", "spot", 2), lab("odd", "spot", 2), "", 0},
		"more unknown": {lab("odd", "spot", 2), lab("odd", "spot", 3), "pools.train.size", 1},
	} {
		before, after := Of(round.Prices, c.before), Of(round.Prices, c.after)
		if got, unknown := after.Dearest(before), after.UnknownBeyond(before); got != c.dearest || len(unknown) != c.unknown {
			t.Errorf("%s: dearest is %q, and unknown %v", name, got, unknown)
		}
	}
}

func TestLiveFieldsArePriced(t *testing.T) {
	c := lab("big", "on-demand", 2)
	c.Volumes["shared"] = schema.Volume{Existing: "other-home"}
	c.Login.ExternalIP = &schema.ExternalIP{}
	if got := Of(round.Prices, c).Cost(); got.Hourly != 23.505 || len(got.Unknown) > 0 {
		t.Errorf("at size: %+v", got)
	}
	most := AtMost(round.Prices, c)
	if got, path := most.Cost().Hourly, most.Dearest(Of(round.Prices, c)); got != 1003.205 || path != "pools.train.maxSize" {
		t.Errorf("at maxSize: %v, added by %s", got, path)
	}
	c.State = schema.StateTerminated
	if got := AtMost(round.Prices, c).Cost().Hourly; got != 1.1 {
		t.Errorf("terminated: %v", got)
	}
}

func TestAVolumeIsPricedOrUnknown(t *testing.T) {
	for _, c := range []struct {
		kind, typ, location string
		size                int64
		monthly             float64
	}{
		{"filestore", "ZONAL", "p/us-central1-a", 1000, 730},
		{"filestore", "REGIONAL", "p/us-central1", 1000, 450},
		{"filestore", "STANDARD", "p/us-central1-a", 1000, 160},
		{"disk", "pd-balanced", "p/us-central1-a", 100, 73},
		{"disk", "pd-balanced", "p/us-central1", 100, 146},
		{"disk", "pd-extreme", "p/us-central1-a", 100, 0},
		{"disk", "pd-balanced", "p/us-central1-a", 0, 0},
	} {
		monthly, known := Book{round.Prices}.Volume(plan.VolumeStatus{Kind: c.kind, Type: c.typ, Location: c.location, SizeGiB: c.size})
		if monthly != c.monthly || known != (c.monthly > 0) {
			t.Errorf("%+v: got %v, %v", c, monthly, known)
		}
	}
}
