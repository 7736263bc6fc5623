package load

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A fleet is what the shared files say about the whole repo.
type fleet struct {
	Name         string                                    `json:"name"`
	Store        string                                    `json:"store"`
	MachineTypes map[string]json.RawMessage                `json:"machineTypes"`
	Limits       schema.Limits                             `json:"limits"`
	Waivers      map[string]schema.Waiver                  `json:"waivers"`
	Prices       schema.Prices                             `json:"prices"`
	Firewalls    map[string]map[string]schema.FirewallRule `json:"firewalls"`
	Console      schema.Console                            `json:"console"`

	positions map[string]Position
	// types is the catalogue with the team's entries.
	types map[string]schema.MachineType
	// source is the field as written, to compare with each cluster's view.
	source []byte
	// unsure is set when the field has a mistake or could not be read.
	unsure bool
}

// loadFleet evaluates the shared files alone. It judges only their fleet
// field, since the rest may make sense only within a cluster.
func loadFleet(repo *repo, top *shape) (fleet, []plan.Finding) {
	f := fleet{types: schema.Catalogue()}
	r := newReading(repo.start(""), "fleet")
	if root, ok := r.build(repo, clustersDir, true); ok {
		r.checkSharedTopLevel(root, top)
		value := root.LookupPath(cue.MakePath(cue.Str("fleet")))
		f.source = fleetJSON(value)
		r.decode(value, top.fields["fleet"], &f)
		if value.Exists() {
			r.backstop(value)
		} else if len(r.written["fleet"]) > 0 && root.Err() != nil {
			// An error at the very top leaves no fields to look up.
			r.explain(root.Err(), r.positions[""])
		}
	}
	for _, name := range sortedKeys(f.MachineTypes) {
		f.types[name] = r.machineType(name, f.MachineTypes[name], f.types)
	}
	r.checkLimits(&f, repo.clusters)
	r.checkWaivers(&f, repo.clusters)
	r.checkPrices(&f)
	r.checkFirewallGroups(&f)
	f.positions = r.positions
	// A default must not take the place of a name that is there but unreadable.
	if f.unsure = r.partial || plan.Denied(r.findings); !f.unsure {
		f.Name, f.Store = cmp.Or(f.Name, "default"), cmp.Or(f.Store, ".muster")
	}
	return f, r.findings
}

// settings returns the fleet without its clusters.
func (f fleet) settings() schema.Fleet {
	own := map[string]schema.MachineType{}
	for name := range f.MachineTypes {
		own[name] = f.types[name]
	}
	return schema.Fleet{
		Name: f.Name, Store: f.Store, MachineTypes: own, Console: f.Console,
		Limits: f.Limits, Waivers: f.Waivers, Prices: f.Prices, Firewalls: orEmpty(f.Firewalls), Clusters: []schema.Cluster{},
	}
}

// checkSharedTopLevel reports a misspelt fleet field, which would otherwise
// give the fleet its default name.
func (r *reading) checkSharedTopLevel(root cue.Value, top *shape) {
	all := *r
	all.findings = nil
	all.checkTopLevel(root, top)
	if r.misspelt["fleet"] {
		r.partial = true
		r.add(slices.DeleteFunc(all.findings, func(f plan.Finding) bool { return f.Path != "" })...)
	}
}

// machineType completes one of the team's entries.
func (r *reading) machineType(name string, entry json.RawMessage, known map[string]schema.MachineType) schema.MachineType {
	path := "machineTypes." + name
	var t schema.MachineType
	builtIn, overrides := known[name]
	if overrides {
		r.warn(path, "overrides facts of a type that muster knows, and policies rely on them; remove the entry unless that is meant")
		// Going through JSON keeps the catalogue's own lists from being written to.
		data, _ := json.Marshal(builtIn)
		_ = json.Unmarshal(data, &t)
	}
	if err := json.Unmarshal(entry, &t); err != nil {
		r.deny(path, "%v", err)
	}
	series, _, _ := strings.Cut(name, "-")
	t.Family = cmp.Or(t.Family, strings.ToUpper(series))
	t.Arch = cmp.Or(t.Arch, "amd64")
	if t.ThreadsPerCore == 0 {
		t.ThreadsPerCore = 2
		if t.Arch == "arm64" || t.CPUs%2 == 1 {
			t.ThreadsPerCore = 1
		}
	}
	if t.CPUs%t.ThreadsPerCore != 0 {
		r.deny(path+".threadsPerCore", "%d does not divide %d CPUs; set it to 1", t.ThreadsPerCore, t.CPUs)
	}
	if t.GPUs > 0 {
		t.GPUType = cmp.Or(t.GPUType, strings.TrimPrefix(t.Accelerator, "nvidia-"), "gpu")
		t.NoLiveMigration = t.NoLiveMigration || !r.has(path+".noLiveMigration")
	}
	if f := t.Fabric; f != nil {
		if f.ExtraMTU = cmp.Or(f.ExtraMTU, f.MTU); f.RDMAInterfaces > 0 {
			f.RDMAProfile, f.RDMAMTU = cmp.Or(f.RDMAProfile, "roce"), cmp.Or(f.RDMAMTU, f.MTU)
		}
	}
	if t.Home != nil {
		t.Home.Tier = currentTier(t.Home.Tier)
	}
	for _, facts := range []*[]string{&t.BootDiskTypes, &t.Models, &t.Zones, &t.ConfidentialZones} {
		*facts = append([]string{}, *facts...)
	}
	return t
}
