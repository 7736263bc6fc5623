package console

import (
	"slices"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// cost prices the machines and volumes that exist, which during a change are not
// those that are described.
func (s subject) cost() *plan.Cost {
	if s.Spec == nil || s.Spec.GCP == nil || s.Phase == plan.PhaseAbsent || s.Phase == plan.PhaseUnknown {
		return nil
	}
	now := *s.Spec
	now.State, now.Pools, now.Volumes = schema.StateRunning, map[string]schema.Pool{}, nil
	if len(s.Nodes) == 0 {
		now.State = schema.StateTerminated
	}
	counts := map[[2]string]int{}
	for _, n := range s.Nodes {
		if n.Pool != "" && !n.Queued {
			counts[[2]string{n.Pool, n.MachineType}]++
		}
	}
	unknown := []string{}
	for of, count := range counts {
		pool, described := s.Spec.Pools[of[0]]
		if !described {
			unknown = append(unknown, "pool "+of[0]+", which has left the config")
			continue
		}
		if pool.MachineType != of[1] {
			pool.Commitment = nil
		}
		pool.MachineType, pool.Size, pool.Adopt = of[1], count, nil
		now.Pools[of[0]+" "+of[1]] = pool
	}
	total := cost.Of(s.board.Fleet.Prices, &now).Cost()
	for _, v := range s.Volumes {
		// The head's state disk is in the bill already.
		if monthly, known := (cost.Book{Own: s.board.Fleet.Prices}).Volume(v); v.Kind != "disk" && known {
			total.Monthly, total.Hourly = total.Monthly+monthly, total.Hourly+cost.Hourly(monthly)
		} else if v.Kind != "disk" {
			unknown = append(unknown, "volume "+v.Name)
		}
	}
	total.Unknown = append(unknown, total.Unknown...)
	slices.Sort(total.Unknown)
	return &total
}

// machinePrice is the difference that one machine of a pool makes to the bill.
func (s subject) machinePrice(c schema.Cluster, name string) *float64 {
	described := c.Pools[name]
	described.Adopt, described.Commitment, c.State = nil, nil, schema.StateRunning
	var bills [2]plan.Cost
	for size := range bills {
		described.Size = size
		c.Pools = map[string]schema.Pool{name: described}
		bills[size] = cost.Of(s.board.Fleet.Prices, &c).Cost()
	}
	if len(bills[1].Unknown) > len(bills[0].Unknown) {
		return nil
	}
	return new(bills[1].Hourly - bills[0].Hourly)
}
