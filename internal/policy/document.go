package policy

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// inputVersion changes when a field of the document is removed or changes its
// meaning. Adding a field does not change it.
const inputVersion = 1

// A document is what Rego sees as input, once for each cluster. It declares
// the shape from which the type checker's view and the reference in the docs
// are both derived.
type document struct {
	// Version is 1. It changes only when a field is removed or changes meaning.
	Version int `json:"version"`
	// Cluster is the cluster being judged, with every default applied.
	Cluster schema.Cluster `json:"cluster"`
	// Before is the description that the change starts from: the base's in a
	// preview, and otherwise the last accepted. A new cluster has none.
	Before *schema.Cluster `json:"before"`
	// Now is when the plan was made.
	Now time.Time `json:"now"`
	// Observed is false when the cloud was not read. There are then no quotas,
	// reservations or facts, and under validate no changes.
	Observed bool `json:"observed"`
	// Offline is set when the changes come from comparing two commits.
	Offline bool `json:"offline"`
	// Changes is this cluster's plan, including what has to wait.
	Changes []plan.Change `json:"changes"`
	// FormerMachineTypes holds the built-in catalogue's entry for each type that
	// a change moves a machine away from, and that the cluster no longer uses.
	FormerMachineTypes map[string]schema.MachineType `json:"formerMachineTypes"`
	// Quotas are the limits that the plans of the whole repo draw on.
	Quotas []plan.Quota `json:"quotas"`
	// Reservations are those that the clusters of the whole repo name.
	Reservations []plan.Reservation `json:"reservations"`
	// Facts are what else was read from the cloud.
	Facts plan.Facts `json:"facts"`
	// Scheduler is the name and version that the head reports, or empty.
	Scheduler string `json:"scheduler"`
	// Commitments prices this cluster's commitment entries.
	Commitments []plan.Quote `json:"commitments"`
	// Cost is what this cluster costs.
	Cost clusterCost `json:"cost"`
	// Fleet is the whole repo, for rules that compare clusters.
	Fleet fleet `json:"fleet"`
}

// A fleet is the part of the input that is the same for every cluster.
type fleet struct {
	Name string `json:"name"`
	// Clusters holds every valid cluster by name, judged in this run or not.
	Clusters map[string]schema.Cluster `json:"clusters"`
	// Limits are the base branch's, in a preview.
	Limits schema.Limits `json:"limits"`
	// Cost is what all clusters cost together.
	Cost fleetCost `json:"cost"`
	// Filestores holds each instance that a cluster makes or mounts, by PROJECT/NAME.
	Filestores map[string]filestore `json:"filestores"`
}

type filestore struct {
	// Tier is empty unless a cluster of the repo gives it.
	Tier string `json:"tier"`
	// Clients counts the machines of the running clusters that mount it, with
	// every pool at its `maxSize`.
	Clients int `json:"clients"`
}

type clusterCost struct {
	// Before is the cost without the change. It is the same as After when there
	// is nothing to compare with, as under validate.
	Before plan.Cost `json:"before"`
	// After is in US dollars, at the prices of [costs.md](costs.md), with every
	// pool at its `maxSize`.
	After plan.Cost `json:"after"`
	// AtSize is the same with every pool at its `size`, which is what a plan shows.
	AtSize plan.Cost `json:"atSize"`
	// Path is the field that adds most, or that costs most if none adds anything.
	Path string `json:"path"`
	// AddsUnknown maps what has no price, and of which the change asks for more,
	// to the path of the entry that asks.
	AddsUnknown map[string]string `json:"addsUnknown"`
}

type fleetCost struct {
	Before plan.Cost `json:"before"`
	// After counts a cluster that is removed, or has mistakes, at what it cost.
	After plan.Cost `json:"after"`
	// Dearest names the cluster that costs most, of those judged in this run.
	Dearest string `json:"dearest"`
}

// documents makes each cluster's input. The fleet and the cloud's facts are
// converted once and shared, so that the work grows with the clusters, not their square.
type documents struct {
	Input
	specs map[string]schema.Cluster
	costs map[string]clusterCost
	// converting guards terms and ready, which holds the fields that are converted already.
	converting sync.Mutex
	terms      *converter
	ready      map[string]*ast.Term
}

func newDocuments(in Input) (*documents, error) {
	d := &documents{Input: in, specs: map[string]schema.Cluster{}, terms: newConverter()}
	for _, c := range in.Fleet.Clusters {
		d.specs[c.Name] = c
	}
	for _, name := range in.Clusters {
		if _, ok := d.specs[name]; !ok {
			return nil, fmt.Errorf("the fleet has no cluster %q", name)
		}
	}
	if in.Offline {
		d.Observed, d.Quotas, d.Reservations, d.Facts = false, nil, nil, plan.Facts{}
	}
	if d.Now.IsZero() {
		d.Now = time.Now()
	}
	var total fleetCost
	d.costs, total = costs(in)
	whole := d.term(fleet{Name: in.Fleet.Name, Clusters: d.specs, Limits: in.Fleet.Limits, Cost: total, Filestores: filestores(in.Fleet.Clusters)})
	d.ready = map[string]*ast.Term{"fleet": whole, "quotas": d.term(d.Quotas), "reservations": d.term(d.Reservations), "facts": d.term(d.Facts)}
	return d, nil
}

// input returns the document of a cluster that is to be judged. It is safe for
// concurrent use.
func (d *documents) input(name string) ast.Value {
	d.converting.Lock()
	defer d.converting.Unlock()
	d.ready["cluster"] = d.ready["fleet"].Get(d.term("clusters")).Get(d.term(name))
	return d.terms.object(reflect.ValueOf(document{
		Version:            inputVersion,
		Before:             d.Before[name],
		Now:                d.Now,
		Scheduler:          d.Schedulers[name],
		Commitments:        d.Quotes(d.specs[name]),
		Observed:           d.Observed,
		Offline:            d.Offline,
		Cost:               d.costs[name],
		Changes:            d.Changes[name],
		FormerMachineTypes: formerTypes(d.specs[name], d.Changes[name]),
	}), d.ready).Value
}

// Quotes prices a cluster's commitments, and says which are known to be bought.
func (in Input) Quotes(c schema.Cluster) []plan.Quote {
	if !in.Observed || in.Offline {
		return cost.Quotes(in.Fleet.Prices, c, nil)
	}
	return cost.Quotes(in.Fleet.Prices, c, &in.Facts)
}

func (d *documents) term(v any) *ast.Term { return d.terms.convert(reflect.ValueOf(v)) }

func formerTypes(c schema.Cluster, changes []plan.Change) map[string]schema.MachineType {
	var catalogue map[string]schema.MachineType
	former := map[string]schema.MachineType{}
	for _, change := range changes {
		for _, field := range change.Fields {
			if _, used := c.MachineTypes[field.From]; used || field.Name != "machineType" || field.From == "" {
				continue
			}
			if catalogue == nil {
				catalogue = schema.Catalogue()
			}
			if facts, ok := catalogue[field.From]; ok {
				former[field.From] = facts
			}
		}
	}
	return former
}
