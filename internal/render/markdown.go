package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// What a comment lists, in the order in which it is kept.
var (
	ofDenials     = topic{0, "denial"}
	ofErrors      = topic{0, "error"}
	ofDestruction = topic{0, "destructive change"}
	ofOffline     = topic{0, "note"}
	ofAmendments  = topic{1, "warning"}
	ofNotes       = topic{1, "note"}
	ofWarnings    = topic{2, "warning"}
	ofEffects     = topic{2, "cluster overview"}
	ofChanges     = topic{2, "change"}
	ofJobs        = topic{3, "job"}
	ofExisting    = topic{3, "already due change"}
)

// Markdown returns a plan as a comment for a pull request, of at most limit
// bytes. What does not fit is cut, denials and destructive changes last, and the
// comment says so. All foreign text in it is quoted as code.
func Markdown(p plan.Plan, limit int) string {
	headline := "### muster: " + Headline(p) + "\n"
	opening := headline + "\n" + provenance(p) + "\n"

	o := &outline{places: map[topic]int{}}
	findings := gather(p)
	o.findings("Denied", findings, plan.Deny)
	o.errors(p)
	o.destruction(p)
	o.findings("Warnings", findings, plan.Warn)
	if p.Offline {
		o.add(&o.part, ofOffline, 1, "\n"+offlineNote(p, quoted)+"\n")
	}
	var quiet []string
	for _, c := range p.Clusters {
		switch {
		case len(c.Changes) > 0 || c.Error == "" && c.Cost != nil && c.Cost.Before.Monthly != c.Cost.After.Monthly:
			o.cluster(p, c)
		case c.Error == "" && !plan.Denied(c.Findings) && !plan.Denied(p.Findings):
			quiet = append(quiet, quoted(c.Name))
		}
	}
	if len(quiet) > 0 {
		o.add(&o.part, ofNotes, 1, "\nNo changes to "+abridge.List(quiet, 10)+".\n")
	}

	for _, text := range []string{opening + o.fit(limit-len(opening)), headline + "\nThe rest was cut to fit.\n"} {
		if len(text) <= limit {
			return text
		}
	}
	return headline[:min(max(limit, 0), len(headline))]
}

func provenance(p plan.Plan) string {
	short := func(commit string) string { return quoted(commit[:min(len(commit), 12)]) }
	text := "Checked " + tally(p) + "."
	if p.Base != "" {
		if p.Commit == p.Base {
			return "Merging the working tree into " + short(p.Base) + ". " + text
		}
		return "Merging " + short(p.Commit) + " into " + short(p.Base) + ". " + text
	} else if p.Commit != "" {
		return "Commit " + short(p.Commit) + ". " + text
	}
	return text
}

func (o *outline) findings(title string, all []placed, severity plan.Severity) {
	list := o.section("\n#### "+title+"\n\n", "")
	for _, f := range all {
		if f.Severity != severity {
			continue
		}
		t := ofDenials
		if severity != plan.Deny {
			// Those of the whole repo tell of changes to the rules themselves.
			if t = ofWarnings; f.cluster == "" {
				t = ofAmendments
			}
		}
		var where []string
		if f.cluster != "" {
			where = append(where, "cluster "+quoted(f.cluster))
		}
		if f.File != "" && f.Line > 0 {
			where = append(where, code(fmt.Sprintf("%s:%d", clip(f.File, 2*maxName), f.Line), maxMessage))
		} else if f.File != "" {
			where = append(where, code(f.File, 2*maxName))
		}
		where = append(where, "rule "+quoted(f.Rule))
		// The text starts with a word of ours, since three backticks could open a fence.
		o.add(list, t, 1, "- From "+strings.Join(where, ", ")+": "+code(f.Message, maxMessage)+"\n")
	}
}

func (o *outline) errors(p plan.Plan) {
	list := o.section("\n#### Could not be read\n\n", "")
	for _, c := range p.Clusters {
		if c.Error != "" {
			o.add(list, ofErrors, 1, "- The changes to "+quoted(c.Name)+" are unknown: "+code(c.Error, maxMessage)+"\n")
		}
	}
}

// destruction lists what is deleted, replaced or interrupted, the worst first.
func (o *outline) destruction(p plan.Plan) {
	var all []*group
	for _, c := range p.Clusters {
		for _, g := range groups(slices.DeleteFunc(slices.Clone(c.Changes), func(c plan.Change) bool { return harm(c) == 0 })) {
			g.Cluster, all = c.Name, append(all, g)
		}
	}
	slices.SortStableFunc(all, func(a, b *group) int { return cmp.Compare(harm(b.Change), harm(a.Change)) })
	list := o.section("\n#### Destructive\n\n", "")
	for _, g := range all {
		text := "- In " + quoted(g.Cluster) + ": " + code(g.deed(g.names), 2*maxName)
		if effect := effectOf(g.Change); effect != "" {
			text += ": **" + effect + "**"
		}
		if g.Remedy != "" {
			text += g.cause()
		}
		if g.Existing {
			text += " (already due)"
		}
		if holding := members(slices.DeleteFunc(slices.Clone(g.waits), func(w *wait) bool { return !held(w.code) })); len(holding) > 0 {
			text += fmt.Sprintf(" (%d held back)", len(holding))
		}
		o.add(list, ofDestruction, len(g.names), text+"\n")
	}
}

// harm orders changes by what they take away. It is 0 for those that take nothing.
func harm(c plan.Change) int {
	level := 2 * max(slices.Index([]plan.Disruption{plan.None, plan.Restart, plan.Release, plan.Destroy}, c.Disruption), 0)
	if c.Action == plan.Delete || c.Action == plan.Replace {
		level++
	}
	return level
}
