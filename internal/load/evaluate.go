package load

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// evaluate does the whole load in this process, with no limits of its own.
func evaluate(req request, top *shape) Config {
	isolate.Step(sharedStep)
	r := readRepo(req.Files)
	config := emptyConfig()
	config.Findings = append(config.Findings, r.findings[""]...)

	f := fleet{types: schema.Catalogue(), unsure: true}
	if why := req.Stopped[sharedStep]; why != "" {
		config.Findings = append(config.Findings, runaway(r.start(""), "the files that all clusters share", why))
	} else {
		var findings []plan.Finding
		f, findings = loadFleet(r, top)
		config.Findings = append(config.Findings, findings...)
	}
	config.Fleet, config.Positions = f.settings(), f.positions

	var drafts []*draft
	for _, name := range r.clusters {
		isolate.Step(name)
		d := &draft{reading: newReading(r.start(name), "cluster"), fleet: &f, adopted: map[string]string{}}
		d.Name, d.Fleet = name, f.Name
		d.findings = slices.Clone(r.findings[name])
		switch why := req.Stopped[name]; {
		case why != "":
			d.add(runaway(r.start(name), "cluster "+name, why))
		case req.Stopped[sharedStep] != "", len(r.own(name)) == 0:
			d.partial = true
		default:
			d.load(r, top)
		}
		drafts = append(drafts, d)
	}
	isolate.Step("")
	checkCollisions(drafts)
	checkSharing(drafts)
	checkSharedMachines(drafts)
	checkCensus(drafts)

	config.Findings = tidy(append(config.Findings, common(drafts)...))
	for _, d := range drafts {
		if !d.partial && !d.withheld && !plan.Denied(d.findings) {
			config.Fleet.Clusters = append(config.Fleet.Clusters, d.Cluster)
		}
		own := slices.DeleteFunc(d.findings, func(f plan.Finding) bool {
			return slices.ContainsFunc(config.Findings, func(g plan.Finding) bool { return same(f, g) })
		})
		config.Sources[d.Name] = Source{Findings: tidy(own), Positions: d.positions}
	}
	return config
}

// common returns the denials that every one of several clusters has. They come
// from a shared file, and are worth saying once.
func common(drafts []*draft) []plan.Finding {
	if len(drafts) < 2 {
		return nil
	}
	var findings []plan.Finding
	for _, f := range drafts[0].findings {
		lacks := func(d *draft) bool { return !slices.Contains(d.findings, f) }
		if f.Severity == plan.Deny && !slices.ContainsFunc(drafts, lacks) {
			findings = append(findings, f)
		}
	}
	return findings
}

// A draft is a cluster on its way from CUE to being checked.
type draft struct {
	schema.Cluster
	*reading
	fleet *fleet
	// withheld is set when a mistake in the fleet leaves the cluster incomplete.
	withheld bool
	// adopted holds the field that names each host or adopted instance.
	adopted map[string]string
}

func (d *draft) load(r *repo, top *shape) {
	root, ok := d.build(r, clustersDir+"/"+d.Name, false)
	if !ok {
		return
	}
	d.checkTopLevel(root, top)
	d.checkFleetUntouched(root)
	value := root.LookupPath(cue.MakePath(cue.Str("cluster")))
	if value.Exists() || !d.misspelt["cluster"] {
		d.onHosts = has(value, "hosts") || listsHosts(value) && !has(value, "gcp")
		d.decode(value, top.fields["cluster"], &d.Cluster)
	}
	d.backstop(root)
	// The syntax is large, and a thousand drafts are alive at once.
	d.written = nil

	d.applyDefaults()
	d.checkCapabilities()
	d.checkScheduler()
	d.checkPools()
	if d.onHosts {
		d.checkHosts()
		// The other checks read it.
		defer func() { d.GCP = nil }()
	} else {
		d.checkMachines()
		d.checkAdoptions()
		d.checkNetwork()
	}
	d.checkPartitions()
	d.checkVolumes()
	d.checkAccounts()
	d.checkOSLogin()
	d.checkExtraConf()
	d.checkSSH()
	d.checkFirewall()
	d.checkLoop()
	d.checkLifecycle()
	d.checkRollouts()
	d.checkNodes()
	d.checkScripts()
	d.checkAccounting()
	d.checkRepair()
	d.checkMetrics()
}

// checkFleetUntouched refuses a cluster's own files that set the fleet.
func (d *draft) checkFleetUntouched(root cue.Value) {
	const message = "fleet is set in a cluster's directory; move it to a file directly in clusters/"
	for _, w := range d.written["fleet"] {
		if clusterOf(w.File) == d.Name {
			d.add(deny(ruleSchema, w.Position, message))
			return
		}
	}
	// A comprehension or a template can set it out of sight.
	value := root.LookupPath(cue.MakePath(cue.Str("fleet")))
	if !d.fleet.unsure && !d.partial && !bytes.Equal(fleetJSON(value), d.fleet.source) {
		d.add(deny(ruleSchema, d.positions[""], message))
	}
}

// fleetJSON gives equal values equal bytes, whatever the order of their fields.
func fleetJSON(v cue.Value) []byte {
	var plain any
	if !v.Exists() {
		return nil
	}
	if err := v.Decode(&plain); err != nil {
		return []byte("invalid")
	}
	data, _ := json.Marshal(plain)
	return data
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
