package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// maxDetail bounds the lines of one change, and maxJobs the rows of a table of jobs.
const (
	maxDetail = 30
	maxJobs   = 20
)

func (o *outline) cluster(p plan.Plan, c plan.Cluster) {
	title := "\n#### Cluster " + quoted(c.Name)
	if plan.Denied(c.Findings) || plan.Denied(p.Findings) {
		title += " (refused)"
	}
	section := o.section(title+"\n", "")
	own, existing := split(c.Changes)
	o.changes(section.section("\n```diff\n", "```\n"), ofChanges, own)
	o.changes(section.section("\nAlready due, with or without this merge:\n\n```diff\n", "```\n"), ofExisting, existing)

	jobs := section.section("\nRunning jobs affected:\n"+tableHead("Job", "Name", "User", "Partition", "Nodes", "Ends by", "Awaited"), "")
	// The jobs that hold the change up come first.
	waited, others := splitJobs(c.Jobs)
	for _, job := range slices.Concat(waited, others)[:min(len(c.Jobs), maxJobs)] {
		waits := "no"
		if job.Awaited {
			waits = "yes"
		}
		o.add(jobs, ofJobs, 1, row(cell(job.ID), cell(job.Name), cell(job.User), cell(job.Partition), strconv.Itoa(job.Nodes), endOf(job), waits))
	}
	o.add(section, ofEffects, 1, "\n- Running jobs affected: "+jobCount(p, c)+"\n- Expected wait: "+expectedWait(p, c)+"\n"+quotaLeft(p, c)+costTable(c.Cost))
}

// changes lists changes as the text form does. No line of theirs can close the
// fence, since each starts with a symbol or with six spaces.
func (o *outline) changes(block *part, t topic, changes []plan.Change) {
	for _, g := range groups(changes) {
		var b strings.Builder
		Printer{Out: &b}.group(g)
		lines := strings.Split(strings.TrimSpace(b.String()), "\n")
		if len(lines) > maxDetail {
			lines = append(lines[:maxDetail:maxDetail], fmt.Sprintf("      (%s cut)", count(len(lines)-maxDetail, "more line")))
		}
		for i, line := range lines {
			lines[i] = clip(line, 2*maxName)
		}
		o.add(block, t, len(g.names), strings.Join(lines, "\n")+"\n")
	}
}

func jobCount(p plan.Plan, c plan.Cluster) string {
	switch {
	case p.Offline:
		return "not checked"
	case c.JobsUnknown != "":
		return "unknown, " + code(c.JobsUnknown, maxMessage)
	case len(c.Jobs) == 0:
		return "none"
	case len(c.Jobs) > maxJobs:
		return fmt.Sprintf("%d, of which the table has the first %d; in all, %s", len(c.Jobs), maxJobs, code(owners(c.Jobs), maxMessage))
	}
	return strconv.Itoa(len(c.Jobs))
}

func expectedWait(p plan.Plan, c plan.Cluster) string {
	var waits []string
	if wait := jobWait(c.Jobs); wait != "" {
		waits = append(waits, wait)
	} else if p.Offline || c.JobsUnknown != "" {
		waits = append(waits, "unknown")
	}
	told := map[plan.Wait]bool{}
	for _, change := range c.Changes {
		switch change.WaitingFor {
		case plan.WaitFreeze, plan.WaitReported, plan.WaitRetry, plan.WaitName, plan.WaitRejected, plan.WaitDisruptive, plan.WaitWindow, plan.WaitStalled,
			plan.WaitHost, plan.WaitBreaker:
			if !told[change.WaitingFor] {
				told[change.WaitingFor], waits = true, append(waits, code(change.Waiting, maxMessage))
			}
		}
	}
	return cmp.Or(strings.Join(waits, "; "), "none for jobs")
}

// quotaLeft tells of each quota that the cluster's changes draw on.
func quotaLeft(p plan.Plan, c plan.Cluster) string {
	if p.Offline {
		return "- Quota left: not checked\n"
	}
	var keys []plan.QuotaKey
	takes := map[plan.QuotaKey]int64{}
	for _, change := range c.Changes {
		for _, use := range change.Uses {
			if _, seen := takes[use.QuotaKey]; !seen {
				keys = append(keys, use.QuotaKey)
			}
			takes[use.QuotaKey] += use.Amount
		}
	}
	text := ""
	for _, key := range keys {
		left := "unknown"
		if i := slices.IndexFunc(p.Quotas, func(q plan.Quota) bool { return q.QuotaKey == key && q.Known }); i >= 0 {
			q := p.Quotas[i]
			switch free := q.Limit - q.Used - q.Planned; {
			case q.Limit < 0:
				left = "no limit"
			case free < 0:
				left = fmt.Sprintf("**%d over** the limit of %d", -free, q.Limit)
			default:
				left = fmt.Sprintf("%d of %d", free, q.Limit)
			}
		}
		text += fmt.Sprintf("- Quota left of %s in %s: %s, after this cluster takes %d\n", quoted(key.ID), quoted(key.Project+"/"+key.Region), left, takes[key])
	}
	return cmp.Or(text, "- Quota left: these changes draw on no quota that muster reads\n")
}

func costTable(c *plan.CostChange) string {
	if c == nil {
		return "- Cost: unknown\n"
	}
	text := tableHead("Cost", "Before", "After", "Change")
	for _, p := range []period{hourly, monthly} {
		text += row("per "+string(p), p.of(c.Before), p.of(c.After), p.difference(*c))
	}
	var notes []string
	if c.PricesAsOf != "" {
		notes = append(notes, "Prices as of "+quoted(c.PricesAsOf)+".")
	}
	if missing := unpriced(*c); len(missing) > 0 {
		for i, name := range missing {
			missing[i] = quoted(name)
		}
		notes = append(notes, "No price for "+abridge.List(missing, 8)+".")
	}
	if len(notes) > 0 {
		text += "\n" + strings.Join(notes, " ") + "\n"
	}
	return text
}
