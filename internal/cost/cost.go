// Package cost estimates what clusters cost, from dated list prices and a
// team's own. What has no price is named, and never counted as free.
package cost

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// hoursPerMonth is a twelfth of a year, as in Google's own estimates.
const hoursPerMonth = 730

// Change returns what a cluster costs before and after a change, both at the
// fleet's prices. A side that is nil costs nothing.
func Change(fleet schema.Fleet, before, after *schema.Cluster) plan.CostChange {
	from, to := Of(fleet.Prices, before), Of(fleet.Prices, after)
	return plan.CostChange{Before: from.Cost(), After: to.Cost(), PricesAsOf: cmp.Or(oldest(from.asOf, to.asOf), listed)}
}

// A Bill is what some clusters are charged for.
type Bill struct {
	items []item
	asOf  string
	// grown counts pools at their maxSize.
	grown bool
}

// An item is a number of machines or of GiB, at one price.
type item struct {
	name  string
	count int64
	// micros is what all of them cost a month, in millionths of a dollar, and zero
	// when the price is unknown. It is a whole number, so that sums do not depend
	// on their order and moving machines never looks like a rise.
	micros float64
	// entry is the part of the cluster that asks for them, such as "pools.train",
	// and size the field there that says how many, if one does.
	entry, size string
}

// Of returns the bill of the clusters that are not nil, at list prices with
// own laid over them. Each pool counts at its size.
func Of(own schema.Prices, clusters ...*schema.Cluster) Bill {
	return Bill{}.with(own, clusters)
}

// AtMost is like Of, with each pool grown to its maxSize.
func AtMost(own schema.Prices, clusters ...*schema.Cluster) Bill {
	return Bill{grown: true}.with(own, clusters)
}

func (b Bill) with(own schema.Prices, clusters []*schema.Cluster) Bill {
	for _, c := range clusters {
		// No cloud bills for existing hosts.
		if c != nil && c.Hosts == nil {
			b.addCluster(Book{own}, c)
		}
	}
	return b
}

// Cost adds the bill up, to the cent a month.
func (b Bill) Cost() plan.Cost {
	var micros float64
	for _, it := range b.items {
		micros += it.micros
	}
	return plan.Cost{
		Hourly:  math.Round(micros/hoursPerMonth/100) / 1e4,
		Monthly: math.Round(micros/1e4) / 100,
		Unknown: append([]string{}, slices.Sorted(maps.Keys(b.unpriced()))...),
	}
}

func (b Bill) unpriced() map[string]int64 {
	counts := map[string]int64{}
	for _, it := range b.items {
		if it.micros == 0 {
			counts[it.name] += it.count
		}
	}
	return counts
}

// UnknownBeyond returns what has no price and of which one cluster's bill has
// more than before, each with the path of an entry that asks for it.
func (b Bill) UnknownBeyond(before Bill) map[string]string {
	now, then := b.unpriced(), before.unpriced()
	paths := map[string]string{}
	for _, it := range b.items {
		if now[it.name] > then[it.name] && (paths[it.name] == "" || !slices.Contains(before.items, it)) {
			paths[it.name] = it.entry
		}
	}
	return paths
}

// Dearest returns the path of the field that adds most to one cluster's bill,
// compared with before. It is empty when none adds anything.
func (b Bill) Dearest(before Bill) string {
	added := map[string]float64{}
	for _, it := range b.items {
		added[it.entry] += it.micros
	}
	had := map[string]int64{}
	for _, it := range before.items {
		added[it.entry] -= it.micros
		if it.size != "" {
			had[it.entry] = it.count
		}
	}
	path, most := "", 0.0
	for _, it := range b.items {
		if added[it.entry] > most {
			path, most = it.entry, added[it.entry]
			if it.size != "" && it.count > had[it.entry] {
				path = it.size
			}
		}
	}
	return path
}

func (b *Bill) addCluster(prices Book, c *schema.Cluster) {
	disk := func(entry string, d schema.Disk, count int64) {
		// A regional disk is charged for each of its copies.
		copies := int64(max(len(d.ReplicaZones), 1))
		b.add(item{name: d.Type + " disk", count: count * copies * d.SizeGiB, entry: entry}, prices.disk(d.Type))
	}
	machines := func(it item, machineType, model string, boot schema.Disk) {
		it.name = fmt.Sprintf("%s (%s)", machineType, model)
		b.add(it, prices.machine(machineType, model))
		disk(it.entry, boot, it.count)
	}

	// Terminating keeps the volumes, of which the head's state disk is one.
	disk("head.stateDisk", c.Head.StateDisk, 1)
	for _, name := range slices.Sorted(maps.Keys(c.Volumes)) {
		v, entry := c.Volumes[name], "volumes."+name
		switch it := (item{count: v.SizeGiB, entry: entry, size: entry + ".sizeGiB"}); {
		case !v.Made():
		case v.Kind == schema.VolumeLustre:
			it.name = fmt.Sprintf("Managed Lustre (%d MB/s per TiB)", v.Throughput)
			b.add(it, prices.lustre(strconv.Itoa(v.Throughput)))
		default:
			it.name = "Filestore " + v.Tier
			b.add(it, prices.filestore(v.Tier))
		}
	}
	if c.State == schema.StateTerminated {
		return
	}
	machines(item{count: 1, entry: "head"}, c.Head.MachineType, schema.ModelOnDemand, c.Head.BootDisk)
	if c.LoginName() != "" {
		machines(item{count: 1, entry: "login"}, c.Login.MachineType, schema.ModelOnDemand, c.Login.BootDisk)
	}
	if c.Login.ExternalIP != nil {
		b.add(item{name: "external address", count: 1, entry: "login.externalIP"}, price{addressPrice, listed})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		p, entry := c.Pools[name], "pools."+name
		it := item{count: int64(p.Size), entry: entry, size: entry + ".size"}
		if b.grown && p.MaxSize > p.Size {
			it.count, it.size = int64(p.MaxSize), entry+".maxSize"
		}
		machines(it, p.MachineType, cmp.Or(p.Capacity.Model, schema.ModelOnDemand), p.BootDisk)
		machines(item{count: int64(len(p.Adopt)), entry: entry + ".adopt"}, p.MachineType, cmp.Or(p.Capacity.Model, schema.ModelOnDemand), p.BootDisk)
	}
}

func (b *Bill) add(it item, p price) {
	if it.count == 0 {
		return
	}
	if p.hourly > 0 {
		it.micros = float64(it.count) * max(math.Round(p.hourly*hoursPerMonth*1e6), 1)
		b.asOf = oldest(b.asOf, p.asOf)
	}
	b.items = append(b.items, it)
}

// oldest returns the earlier of two dates, either of which may be empty.
func oldest(a, b string) string { return cmp.Or(min(a, b), a, b) }
