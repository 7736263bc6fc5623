package cost

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
)

// A Share is what some jobs held of a cluster's GPUs, and what that cost.
type Share struct {
	// User and Partition are empty in a share that is of all of them.
	User      string  `json:"user,omitempty"`
	Partition string  `json:"partition,omitempty"`
	GPUHours  float64 `json:"gpuHours"`
	// IdleGPUHours and UnreadGPUHours are parts of GPUHours, as in wire.UsageRow.
	IdleGPUHours   float64 `json:"idleGpuHours"`
	UnreadGPUHours float64 `json:"unreadGpuHours"`
	// Dollars and IdleDollars are nil if any pool of the share has no price.
	Dollars     *float64 `json:"dollars"`
	IdleDollars *float64 `json:"idleDollars"`
}

// An Attribution divides the cost of a cluster's GPU time among its users.
type Attribution struct {
	// Shares has the most GPUHours first.
	Shares []Share `json:"shares"`
	Total  Share   `json:"total"`
	// Unpriced names the pools that have no price, or have left the config.
	Unpriced []string `json:"unpriced"`
	// PricesAsOf is the date of the oldest price used, if any was.
	PricesAsOf string `json:"pricesAsOf,omitempty"`
}

// Attribute prices usage, with one share for the rows that have the same user
// and partition. A GPU bears an equal part of the price of its whole machine, as
// its pool is described now.
func (b Book) Attribute(c schema.Cluster, rows []wire.UsageRow) Attribution {
	open := func(user, partition string) Share {
		return Share{User: user, Partition: partition, Dollars: new(0.0), IdleDollars: new(0.0)}
	}
	a := Attribution{Shares: []Share{}, Total: open("", "")}
	places, unpriced := map[[2]string]int{}, map[string]bool{}
	for _, row := range rows {
		rate := b.gpu(c, row.Pool)
		if a.PricesAsOf = oldest(a.PricesAsOf, rate.asOf); rate.hourly == 0 {
			unpriced[row.Pool] = true
		}
		key := [2]string{row.User, row.Partition}
		if _, met := places[key]; !met {
			places[key], a.Shares = len(a.Shares), append(a.Shares, open(row.User, row.Partition))
		}
		a.Shares[places[key]].add(row, rate)
		a.Total.add(row, rate)
	}
	a.Total.round()
	for i := range a.Shares {
		a.Shares[i].round()
	}
	slices.SortStableFunc(a.Shares, func(x, y Share) int { return cmp.Compare(y.GPUHours, x.GPUHours) })
	a.Unpriced = append([]string{}, slices.Sorted(maps.Keys(unpriced))...)
	return a
}

func (b Book) gpu(c schema.Cluster, name string) price {
	pool, described := c.Pools[name]
	gpus := c.MachineTypes[pool.MachineType].GPUs
	if !described || gpus == 0 {
		return price{}
	}
	machine := b.machine(pool.MachineType, cmp.Or(pool.Capacity.Model, schema.ModelOnDemand))
	if machine.hourly <= 0 {
		return price{}
	}
	return price{machine.hourly / float64(gpus), machine.asOf}
}

func (s *Share) add(row wire.UsageRow, rate price) {
	s.GPUHours += row.GPUHours
	s.IdleGPUHours += row.IdleGPUHours
	s.UnreadGPUHours += row.UnreadGPUHours
	if rate.hourly == 0 || s.Dollars == nil {
		s.Dollars, s.IdleDollars = nil, nil
		return
	}
	*s.Dollars += row.GPUHours * rate.hourly
	*s.IdleDollars += row.IdleGPUHours * rate.hourly
}

func (s *Share) round() {
	if s.Dollars != nil {
		*s.Dollars, *s.IdleDollars = math.Round(*s.Dollars*100)/100, math.Round(*s.IdleDollars*100)/100
	}
}
