package cost

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A price is for one machine or one GiB. The zero price is an unknown one.
type price struct {
	hourly float64
	asOf   string
}

// A Book looks prices up: the team's own first, and then the list's.
type Book struct{ Own schema.Prices }

// Volume returns what a volume costs a month, to the cent.
func (b Book) Volume(v plan.VolumeStatus) (monthly float64, known bool) {
	var bill Bill
	switch {
	case v.Kind == "filestore":
		bill.add(item{count: v.SizeGiB}, b.filestore(cmp.Or(currentTiers[v.Type], v.Type)))
	case v.Kind == schema.VolumeLustre:
		bill.add(item{count: v.SizeGiB}, b.lustre(nonDigits.ReplaceAllString(v.Type, "")))
	case v.Kind == "disk" && inRegion.MatchString(v.Location):
		bill.add(item{count: 2 * v.SizeGiB}, b.disk(v.Type))
	case v.Kind == "disk":
		bill.add(item{count: v.SizeGiB}, b.disk(v.Type))
	}
	total := bill.Cost()
	return total.Monthly, len(bill.items) > 0 && len(total.Unknown) == 0
}

var (
	// inRegion matches the location of a disk that has a copy in each of two zones.
	inRegion     = regexp.MustCompile(`/[a-z]+-[a-z]+[0-9]+$`)
	nonDigits    = regexp.MustCompile(`[^0-9]`)
	currentTiers = map[string]string{"STANDARD": "BASIC_HDD", "PREMIUM": "BASIC_SSD"}
)

func (b Book) pick(own, list, hours float64) price {
	if own > 0 {
		return price{own / hours, cmp.Or(b.Own.AsOf, listed)}
	}
	return price{list / hours, listed}
}

func (b Book) disk(diskType string) price {
	return b.pick(b.Own.Disks[diskType], diskPrices[diskType], hoursPerMonth)
}

func (b Book) filestore(tier string) price {
	return b.pick(b.Own.Filestore[tier], filestorePrices[tier], hoursPerMonth)
}

// lustre has no list price to fall back on.
func (b Book) lustre(throughput string) price {
	return b.pick(b.Own.Lustre[throughput], 0, hoursPerMonth)
}

func (b Book) machine(name, model string) price {
	own := b.Own.Machines[name][model]
	// Google bills a reserved machine at the on-demand rate, before commitments.
	if model == schema.ModelReservation && own <= 0 {
		return b.machine(name, schema.ModelOnDemand)
	}
	return b.pick(own, listPrice(name, model), 1)
}

// catalogue is muster's own. A repo's entries are never used for pricing, since
// understating a type's size would then lower its price.
var catalogue = sync.OnceValue(schema.Catalogue)

func listPrice(name, model string) float64 {
	if rates, ok := machinePrices[name]; ok {
		return rates.of(model)
	}
	t, known := catalogue()[name]
	if !known {
		return 0
	}
	if shape, ok := shapePrices[name[:strings.LastIndexByte(name, '-')]]; ok {
		return shape.of(model) * float64(t.CPUs) / float64(shape.cpus)
	}
	series, _, _ := strings.Cut(name, "-")
	unit := seriesPrices[series]
	return float64(t.CPUs)*unit.cpu.of(model) + float64(t.MemoryMiB)/1024*unit.gib.of(model)
}

// rates are dollars an hour by capacity model or commitment term, and zero where unknown.
type rates struct{ onDemand, spot, flexStart, threeYears float64 }

func (r rates) of(model string) float64 {
	switch model {
	case schema.ModelOnDemand:
		return r.onDemand
	case schema.ModelSpot:
		return r.spot
	case schema.ModelFlexStart:
		return r.flexStart
	case "3y":
		return r.threeYears
	}
	return 0
}

// Hourly turns a monthly amount into an hourly one.
func Hourly(monthly float64) float64 { return monthly / hoursPerMonth }
