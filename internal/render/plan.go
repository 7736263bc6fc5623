package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// Validation prints the findings of a plan that was made without the cloud.
func (p Printer) Validation(result plan.Plan) {
	p.findings(result)
	if result.Denied() {
		p.line(red, "Refused: %s.", tally(result))
	} else {
		p.line(green, "Valid: %s.", tally(result))
	}
	if len(result.Unchecked) > 0 {
		p.line(plain, "Not checked without the cloud (muster plan checks them): %s.", strings.Join(result.Unchecked, ", "))
	}
}

// Plan prints every change, and then the findings, which thus stay on screen.
func (p Printer) Plan(result plan.Plan) {
	if result.Base != "" {
		merged := fmt.Sprintf("%.12s", result.Commit)
		if result.Commit == result.Base {
			merged = "the working tree"
		}
		p.line(plain, "Preview of merging %s into %.12s.", merged, result.Base)
		p.line(plain, "")
	}
	for _, c := range result.Clusters {
		if len(c.Changes) == 0 {
			continue
		}
		if plan.Denied(c.Findings) || plan.Denied(result.Findings) {
			p.line(bold, "Cluster %s (refused, so these edits will not be applied)", c.Name)
		} else {
			p.line(bold, "Cluster %s", c.Name)
		}
		p.changes(c)
		p.line(plain, "")
	}
	p.findings(result)
	p.errors(result)
	p.line(bold, "%s", summary(result))
	if result.Denied() {
		p.line(red, "Refused: %s.", tally(result))
	} else {
		p.line(plain, "Checked: %s.", tally(result))
	}
	if result.Offline {
		p.line(yellow, "%s", offlineNote(result, func(rule string) string { return rule }))
	}
}

// changes prints a cluster's changes, and then what follows from them.
func (p Printer) changes(c plan.Cluster) {
	own, existing := split(c.Changes)
	for _, g := range groups(own) {
		p.group(g)
	}
	if len(existing) > 0 {
		p.line(bold, "  Already due, with or without this merge:")
	}
	for _, g := range groups(existing) {
		p.group(g)
	}
	p.jobs("  ", c.Jobs)
	if c.JobsUnknown != "" {
		p.line(yellow, "  running jobs are unknown: %s", c.JobsUnknown)
	}
	if cost := c.Cost; cost != nil && costChanges(*cost) {
		p.line(plain, "  cost: %s -> %s an hour, %s -> %s a month (prices of %s)", hourly.of(cost.Before), hourly.of(cost.After),
			monthly.of(cost.Before), monthly.of(cost.After), cmp.Or(cost.PricesAsOf, "no known date"))
		if missing := unpriced(*cost); len(missing) > 0 {
			p.line(plain, "  no price for: %s; give yours in fleet.prices", abridge.List(missing, 8))
		}
	}
}

func (p Printer) findings(result plan.Plan) {
	all := slices.Clone(result.Findings)
	for _, c := range result.Clusters {
		for _, f := range c.Findings {
			// A shared file's line does not say which cluster is meant.
			if !strings.HasPrefix(f.File+"/", "clusters/"+c.Name+"/") {
				f.Message = "cluster " + c.Name + ": " + f.Message
			}
			all = append(all, f)
		}
	}
	for _, f := range all {
		p.finding("", f)
	}
	if len(all) > 0 {
		p.line(plain, "")
	}
}

func (p Printer) finding(indent string, f plan.Finding) {
	place := f.File + ": "
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d: ", f.File, f.Line)
	} else if f.File == "" {
		place = ""
	}
	color := yellow
	if f.Severity == plan.Deny {
		color = red
	}
	p.line(color, "%s%s%s: %s [%s]", indent, place, f.Severity, f.Message, f.Rule)
}

// errors prints each distinct error once, since clusters share their causes.
func (p Printer) errors(result plan.Plan) {
	var order []string
	clusters := map[string][]string{}
	for _, c := range result.Clusters {
		if c.Error != "" && clusters[c.Error] == nil {
			order = append(order, c.Error)
		}
		clusters[c.Error] = append(clusters[c.Error], c.Name)
	}
	for _, message := range order {
		p.line(red, "error: %s: %s", strings.Join(clusters[message], ", "), message)
	}
}

func tally(result plan.Plan) string {
	severities := map[plan.Severity]int{}
	for _, f := range result.Findings {
		severities[f.Severity]++
	}
	for _, c := range result.Clusters {
		for _, f := range c.Findings {
			severities[f.Severity]++
		}
	}
	rules := "against " + count(result.Rules, "rule")
	// The built-in rules are always loaded, so there are none only if policy was not reached.
	if result.Rules == 0 {
		rules = "before any rule ran"
	}
	return fmt.Sprintf("%s %s, with %s and %s", count(len(result.Clusters), "cluster"), rules,
		count(severities[plan.Deny], "denial"), count(severities[plan.Warn], "warning"))
}

func summary(result plan.Plan) string {
	actions := map[plan.Action]int{}
	holding, unknown, existing := 0, 0, 0
	for _, c := range result.Clusters {
		if c.Error != "" {
			unknown++
		}
		for _, change := range c.Changes {
			actions[change.Action]++
			if change.Existing {
				existing++
			}
			if held(change.WaitingFor) {
				holding++
			}
		}
	}
	text := fmt.Sprintf("Plan: %d to create, %d to update, %d to replace, %d to delete.",
		actions[plan.Create], actions[plan.Update], actions[plan.Replace], actions[plan.Delete])
	if existing > 0 {
		text += fmt.Sprintf(" The base needs %d of these as well.", existing)
	}
	switch {
	case unknown > 0 && len(actions) == 0:
		return "No plan: " + count(unknown, "cluster") + " could not be read."
	case unknown > 0:
		return text + " It leaves out " + count(unknown, "cluster") + " that could not be read."
	case len(actions) == 0 && result.Denied():
		return "Nothing can be planned for what is refused."
	case len(actions) == 0 && result.Offline:
		return "No changes. The merge leaves every cluster as the base describes it."
	case len(actions) == 0:
		return "No changes. What exists matches the config."
	case holding > 0:
		return fmt.Sprintf("%s It holds %d of these back, for the reasons given.", text, holding)
	}
	return text
}
