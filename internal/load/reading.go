package load

import (
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/schema/plan"
)

// A reading is one pass over a top-level field, cluster or fleet. Its paths
// are dotted, and relative to that field.
type reading struct {
	top       string
	findings  []plan.Finding
	positions map[string]Position
	// blocks marks the fields that are written as text of several lines.
	blocks map[string]bool
	// bad marks the fields that have been reported, or whose value is unknown.
	// They are left at zero, and later checks say no more about them.
	bad map[string]bool
	// partial is set when some of the CUE could not be evaluated. Whatever
	// seems to be missing may be there, so only what is present is judged.
	partial bool
	// onHosts is set for a cluster of existing hosts, which needs other fields.
	onHosts bool

	// unknown marks the fields that the schema lacks, and disallowed holds what
	// the team's own definitions say of such fields, which is the same again.
	unknown    map[string]bool
	disallowed []plan.Finding
	// refusedKeys marks the entries of maps whose names have been reported.
	refusedKeys map[string]bool

	written map[string][]mention
	// undeclared lists the names, and absent the imports, that are stood in for.
	undeclared, absent []string
	// misspelt marks the top-level fields that a wrong name was meant for.
	misspelt map[string]bool
}

func newReading(start Position, top string) *reading {
	return &reading{
		top: top, positions: map[string]Position{"": start},
		blocks: map[string]bool{}, bad: map[string]bool{}, misspelt: map[string]bool{}, unknown: map[string]bool{}, refusedKeys: map[string]bool{},
	}
}

func (r *reading) add(findings ...plan.Finding) { r.findings = append(r.findings, findings...) }

func (r *reading) at(path string) Position { return Source{Positions: r.positions}.Locate(path) }

// has reports whether the team wrote a field, rightly or not.
func (r *reading) has(path string) bool {
	_, ok := r.positions[path]
	return ok
}

// unsure reports whether a field, or one that holds it, is bad.
func (r *reading) unsure(path string) bool {
	for !r.bad[path] && path != "" {
		path = path[:max(strings.LastIndexByte(path, '.'), 0)]
	}
	return r.bad[path]
}

// deny reports a mistake in a field. The message follows the field's name.
func (r *reading) deny(path, format string, args ...any) {
	r.report(plan.Deny, r.at(path), path, format, args...)
}

func (r *reading) warn(path, format string, args ...any) {
	r.report(plan.Warn, r.at(path), path, format, args...)
}

func (r *reading) report(severity plan.Severity, at Position, path, format string, args ...any) {
	name := path
	if r.top != "cluster" || path == "" {
		name = join(r.top, path)
	}
	f := deny(ruleSchema, at, "%s: %s", name, fmt.Sprintf(format, args...))
	f.Severity = severity
	if r.top == "cluster" {
		f.Path = path
	}
	r.add(f)
}

// checkTopLevel reports the package's errors and its unknown fields.
func (r *reading) checkTopLevel(root cue.Value, top *shape) {
	r.explain(root.Validate(), r.positions[""])
	if root.Err() == nil && root.IncompleteKind() != cue.StructKind && root.IncompleteKind() != cue.TopKind {
		r.add(deny(ruleSchema, r.positions[""], "the package holds a bare value; it should set cluster: {...}"))
	}
	fields, err := root.Fields(cue.Hidden(true))
	for err == nil && fields.Next() {
		if fields.Selector().LabelType() != cue.StringLabel {
			continue
		}
		name := fields.Selector().Unquoted()
		if top.fields[name] != nil || slices.Contains(r.undeclared, name) {
			continue
		}
		at := r.positions[""]
		if mentions := r.written[name]; len(mentions) > 0 {
			at = mentions[0].Position
		} else if pos := fields.Value().Pos(); usable(pos) {
			at = position(pos)
		}
		advice := suggest(name, top.order, "only cluster and fleet are, so start the name of a helper with _")
		if top.fields["cluster"].fields[name] != nil {
			advice = fmt.Sprintf("did you mean cluster: %s: ...?", name)
			r.partial = true
		}
		r.misspelt[closest(name, top.order)] = true
		r.add(deny(ruleSchema, at, "%s is not a top-level field; %s", quote(name), advice))
	}
	r.partial = r.partial || r.misspelt[r.top]
}

// backstop refuses whatever CUE itself would not export, should the walk have
// found nothing wrong with it.
func (r *reading) backstop(v cue.Value) {
	if r.partial || plan.Denied(r.findings) {
		return
	}
	r.explain(v.Validate(cue.Concrete(true)), r.positions[""])
}
