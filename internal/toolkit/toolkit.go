// Package toolkit turns a Cluster Toolkit deployment into a cluster's CUE.
//
// It reads the files and nothing else: no expression is evaluated but a plain
// $(vars.NAME), and no cloud is asked. Every variable, module and setting that
// is read is marked, so whatever is left over can be listed.
package toolkit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema/plan"
)

// rule files the findings about Toolkit's files.
const rule = "import"

// A File is a YAML file, under the name that findings give it.
type File struct {
	Name string
	Data []byte
}

// Options say what to import.
type Options struct {
	Deployment File
	// Blueprint is nil for the one that Google publishes for the family.
	Blueprint *File
	// Name is the cluster's. The default is the deployment's.
	Name string
}

// An Omission is something that the cluster does not have.
type Omission struct {
	// File is empty for what no file states, such as a default of Toolkit's.
	File string `json:"file"`
	Line int    `json:"line"`
	What string `json:"what"`
	// Why says what takes its place, or what to do.
	Why string `json:"why"`
}

// An Import is a cluster that has been worked out from Toolkit's files.
type Import struct {
	Name string
	// Findings hold a denial if the input is refused. Nothing else is then of use.
	Findings []plan.Finding
	// Notes say what to do before the first apply.
	Notes      []string
	NotCarried []Omission

	// top is the start of the deployment file.
	top      place
	vars     map[string]*variable
	declared []*variable
	modules  []*module
	fields   []field
	// taken holds the keys that pools, volumes and the like have been given.
	taken map[string]bool
	// onDemand names a pool of GPUs for which no capacity model was chosen.
	onDemand string
	// budget bounds the text that variables expand to.
	budget int
}

// Read works out a cluster. Mistakes in the files become findings, all at once.
func Read(o Options) *Import {
	im := &Import{vars: map[string]*variable{}, taken: map[string]bool{}, budget: 16 * MaxFile}
	deployment := im.parse(o.Deployment, true)
	blueprint := value{}
	if o.Blueprint != nil {
		if blueprint = im.parse(*o.Blueprint, false); blueprint.set() && !im.get(blueprint, "deployment_groups").set() {
			im.deny(blueprint.place(), "this is not a blueprint, since it has no deployment_groups; the deployment file comes first, as in: muster import toolkit DEPLOYMENT --blueprint BLUEPRINT")
		}
	} else if im.get(deployment, "deployment_groups").set() {
		blueprint = deployment
	}
	if plan.Denied(im.Findings) {
		return im
	}
	im.top = deployment.place()
	im.readDeployment(deployment)
	if !blueprint.set() {
		blueprint = im.stockBlueprint(deployment.place())
	}
	im.readBlueprint(blueprint)
	im.chooseName(o.Name, deployment.place())
	im.convert(deployment.place(), blueprint)
	im.checkVariables()
	im.checkSpelling()
	im.listTheRest()
	slices.SortStableFunc(im.Findings, func(a, b plan.Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return im
}

func (im *Import) convert(top place, blueprint value) {
	im.convertPlace(top)
	if !blueprint.set() {
		return
	}
	pools := im.convertNodesets(blueprint.place())
	im.convertPartitions(pools)
	im.convertHeadAndLogin()
	im.convertNetwork()
	im.convertAccounts()
	im.convertFileSystems(pools)
	im.convertScripts(pools)
	im.convertSecrets()
	im.warnOfCollisions()
}

func (im *Import) chooseName(given string, top place) {
	v := im.need("deployment_name", top)
	name, ok := im.text(v)
	if given != "" {
		if im.Name = given; load.CheckClusterName(given) != "" {
			im.deny(place{}, "--name: %s", load.CheckClusterName(given))
		}
		return
	}
	if !ok {
		return
	}
	im.Name = strings.ReplaceAll(name, "_", "-")
	if problem := load.CheckClusterName(im.Name); problem != "" {
		im.deny(im.resolve(v).place(), "deployment_name: %s; choose a name with --name", problem)
	} else if im.Name != name {
		im.note("The cluster is named %s, since a name cannot hold an underscore.", im.Name)
	}
}

func (im *Import) find(severity plan.Severity, at place, format string, args ...any) {
	f := plan.Finding{Rule: rule, Severity: severity, File: at.file, Line: at.line, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(im.Findings, f) {
		im.Findings = append(im.Findings, f)
	}
}

func (im *Import) deny(at place, format string, args ...any) { im.find(plan.Deny, at, format, args...) }

func (im *Import) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(im.Notes, note) {
		im.Notes = append(im.Notes, note)
	}
}

func (im *Import) omit(at place, what, why string) {
	if o := (Omission{at.file, at.line, what, why}); !slices.Contains(im.NotCarried, o) {
		im.NotCarried = append(im.NotCarried, o)
	}
}
