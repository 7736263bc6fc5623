package load

import (
	"path"
	"slices"
	"strings"
	"time"
)

// A name that matches nothing is only a warning in these checks. Limits, waivers
// and prices must be merged before the cluster that needs them.

func (r *reading) checkLimits(f *fleet, clusters []string) {
	limits := &f.Limits
	limits.Clusters = orEmpty(limits.Clusters)
	for _, name := range sortedKeys(limits.Clusters) {
		if at := "limits.clusters." + name; !slices.Contains(clusters, name) {
			r.warn(at, "there is no cluster %s, so this limits nothing; %s", quote(name),
				suggest(name, clusters, "remove the entry unless the cluster is still to come"))
		}
	}

	const at = "limits.machineTypes"
	if limits.MachineTypes = asSet(limits.MachineTypes); len(limits.MachineTypes) == 0 && r.has(at) && !r.unsure(at) {
		r.deny(at, "is empty, which would allow no pool; list a type, or remove the field to allow any")
	}
	var names []string
	for name, t := range f.types {
		names = append(names, name, t.Family)
	}
	names = asSet(names)
	for _, pattern := range limits.MachineTypes {
		if matchesAny(pattern, names) {
			continue
		}
		advice := suggest(pattern, names, "correct it or remove it")
		if matchesAny(pattern+"*", names) {
			advice = "did you mean " + quote(pattern+"*") + "?"
		}
		r.warn(at, "%s matches no machine type or family; %s", quote(pattern), advice)
	}
}

func matchesAny(pattern string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name)) // The schema allows no bad pattern.
		return ok
	})
}

// checkWaivers leaves the names of rules to the policies, which know them.
func (r *reading) checkWaivers(f *fleet, clusters []string) {
	f.Waivers = orEmpty(f.Waivers)
	for name, w := range f.Waivers {
		at := "waivers." + name
		if _, err := time.Parse(time.DateOnly, w.Expires); err != nil && r.has(at+".expires") && !r.unsure(at+".expires") {
			r.deny(at+".expires", `%s is not a date; write the waiver's last day as year, month and day, like "2027-03-31"`, quote(w.Expires))
		}
		if w.Rule == "" || w.Cluster == "" || w.Reason == "" || w.Expires == "" {
			delete(f.Waivers, name) // What it lacks has been reported.
			continue
		}
		if !slices.Contains(clusters, w.Cluster) {
			r.warn(at+".cluster", "there is no cluster %s, so this waives nothing; %s", quote(w.Cluster),
				suggest(w.Cluster, clusters, "remove the waiver unless the cluster is still to come"))
		}
		place := r.at(at)
		w.File, w.Line = place.File, place.Line
		f.Waivers[name] = w
	}
}

func (r *reading) checkPrices(f *fleet) {
	prices := &f.Prices
	prices.Machines, prices.Disks, prices.Filestore = orEmpty(prices.Machines), orEmpty(prices.Disks), orEmpty(prices.Filestore)
	prices.Lustre = orEmpty(prices.Lustre)
	_, notDay := time.Parse(time.DateOnly, prices.AsOf)
	_, notMonth := time.Parse("2006-01", prices.AsOf)
	if notDay != nil && notMonth != nil && r.has("prices.asOf") && !r.unsure("prices.asOf") {
		r.deny("prices.asOf", `%s is not a date; write one like "2027-03-31" or "2027-03"`, quote(prices.AsOf))
	}
	for name := range prices.Machines {
		if _, known := f.types[name]; !known {
			r.warn("prices.machines."+name, "%s is not a known machine type, so this prices nothing; %s", quote(name),
				suggest(name, sortedKeys(f.types), "remove the entry, or add the type under fleet.machineTypes"))
		}
	}
	for _, tier := range sortedKeys(prices.Filestore) {
		current := currentTier(tier)
		if current == tier {
			continue
		}
		if _, both := prices.Filestore[current]; both {
			r.deny("prices.filestore."+tier, "is an older name for %s, which has a price too; keep one", current)
		}
		prices.Filestore[current] = prices.Filestore[tier]
		r.positions["prices.filestore."+current] = r.at("prices.filestore." + tier)
		delete(prices.Filestore, tier)
	}
}
