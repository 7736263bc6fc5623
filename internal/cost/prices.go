package cost

// This file holds every list price: us-central1's, in US dollars. What is not
// here is unknown. docs/costs.md says where they come from.

// listed is the date of the oldest of them.
const listed = "2026-08"

// machinePrices are for one machine for an hour, with its GPUs and Local SSD.
var machinePrices = map[string]rates{
	"a4-highgpu-8g":  {spot: 39.63, flexStart: 64.44, threeYears: 56.71},
	"a3-ultragpu-8g": {onDemand: 84.81, spot: 50.87, flexStart: 42.40, threeYears: 37.21},
	"a3-megagpu-8g":  {onDemand: 93.40, spot: 55.89, flexStart: 40.32, threeYears: 40.65},
	"g2-standard-4":  {onDemand: 0.7068, spot: 0.42},
	"g2-standard-8":  {onDemand: 0.8536},
	"g2-standard-12": {onDemand: 1.0004},
	"g2-standard-16": {onDemand: 1.1472},
	"g2-standard-24": {onDemand: 2.0008},
	"g2-standard-32": {onDemand: 1.7340},
	"g2-standard-48": {onDemand: 4.0017},
	"g2-standard-96": {onDemand: 8.0034},
	"e2-micro":       {onDemand: 0.008376},
	"e2-small":       {onDemand: 0.016753},
	"e2-medium":      {onDemand: 0.033506},
}

// shapePrices are for the types that differ only in scale. Each gives the
// hourly price of the one that has so many vCPUs.
var shapePrices = map[string]struct {
	cpus int
	rates
}{
	"a3-highgpu":   {208, rates{onDemand: 88.49, spot: 52.96, flexStart: 38.32, threeYears: 38.86}},
	"a2-ultragpu":  {12, rates{onDemand: 5.07, spot: 3.04}},
	"a2-highgpu":   {12, rates{onDemand: 3.67, spot: 2.20}},
	"c2-standard":  {4, rates{onDemand: 0.2088}},
	"c4a-standard": {1, rates{onDemand: 0.0449}},
	"t2a-standard": {1, rates{onDemand: 0.0385}},
}

// seriesPrices are for one vCPU, and one GiB of memory, for an hour.
var seriesPrices = map[string]struct{ cpu, gib rates }{
	"e2":  {rates{onDemand: 0.021811, spot: 0.013090}, rates{onDemand: 0.002923, spot: 0.001754}},
	"n1":  {rates{onDemand: 0.031611, spot: 0.018960}, rates{onDemand: 0.004237, spot: 0.002541}},
	"n2":  {rates{onDemand: 0.031611, spot: 0.018960}, rates{onDemand: 0.004237, spot: 0.002542}},
	"n2d": {rates{onDemand: 0.027502, spot: 0.013410}, rates{onDemand: 0.003686, spot: 0.001795}},
	"n4":  {rates{onDemand: 0.031190, spot: 0.017650}, rates{onDemand: 0.003540, spot: 0.002004}},
	"c3":  {rates{onDemand: 0.034650, spot: 0.013050}, rates{onDemand: 0.003938, spot: 0.001483}},
	"c3d": {rates{onDemand: 0.029563, spot: 0.007210}, rates{onDemand: 0.003959, spot: 0.000966}},
	"c4":  {rates{onDemand: 0.034650, spot: 0.020740}, rates{onDemand: 0.003938, spot: 0.002357}},
	"t2d": {rates{onDemand: 0.027502, spot: 0.016501}, rates{onDemand: 0.003686, spot: 0.002212}},
}

// addressPrice is for one external IPv4 address that is in use, for an hour.
const addressPrice = 0.005

// diskPrices are for one GiB for a month. The types that are charged mostly for
// provisioned performance are left unknown.
var diskPrices = map[string]float64{
	"pd-standard":        0.04,
	"pd-balanced":        0.10,
	"pd-ssd":             0.17,
	"hyperdisk-balanced": 0.08,
}

// filestorePrices are for one GiB for a month.
var filestorePrices = map[string]float64{
	"BASIC_HDD":      0.16,
	"BASIC_SSD":      0.30,
	"ZONAL":          0.25,
	"HIGH_SCALE_SSD": 0.25,
	"REGIONAL":       0.45,
	"ENTERPRISE":     0.45,
}
