package render

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// split separates a merge's own changes from those that the base needs as well.
func split(changes []plan.Change) (own, existing []plan.Change) {
	for _, c := range changes {
		if c.Existing {
			existing = append(existing, c)
		} else {
			own = append(own, c)
		}
	}
	return own, existing
}

func offlineNote(p plan.Plan, quote func(string) string) string {
	note := "Offline: this compares two commits. Not checked: what exists in the cloud, drift, running jobs and quota"
	var rules []string
	for _, rule := range p.Unchecked {
		rules = append(rules, quote(rule))
	}
	if len(rules) > 0 {
		note += ", and these rules: " + abridge.List(rules, 12)
	}
	return note + "."
}

// jobWait says how long the awaited jobs may yet run. It is empty if there are none.
func jobWait(jobs []plan.Job) string {
	var last time.Time
	awaited, unlimited := 0, 0
	for _, job := range jobs {
		if !job.Awaited {
			continue
		}
		if awaited++; job.End.IsZero() {
			unlimited++
		} else if job.End.After(last) {
			last = job.End
		}
	}
	switch {
	case awaited == 0:
		return ""
	case unlimited > 0:
		return fmt.Sprintf("open-ended, for %s, %d with no time limit", count(awaited, "job"), unlimited)
	}
	return fmt.Sprintf("until %s at the latest, for %s", minuteOf(last), count(awaited, "job"))
}

func minuteOf(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// A period is a length of time that a cost is given for.
type period string

const (
	hourly  period = "hour"
	monthly period = "month"
)

func (p period) amount(c plan.Cost) float64 {
	if p == hourly {
		return c.Hourly
	}
	return c.Monthly
}

// of never gives a figure for a cost that lacks a price, except as a lower bound.
func (p period) of(c plan.Cost) string {
	switch amount := p.amount(c); {
	case len(c.Unknown) == 0:
		return p.dollars(amount)
	case amount >= 1:
		return "unknown (at least " + p.dollars(amount) + ")"
	}
	return "unknown"
}

func (p period) difference(c plan.CostChange) string {
	switch amount := p.amount(c.After) - p.amount(c.Before); {
	case len(unpriced(c)) > 0:
		return "unknown"
	case math.Abs(amount) < 0.005:
		return "none"
	case amount < 0:
		return "-" + p.dollars(-amount)
	default:
		return "+" + p.dollars(amount)
	}
}

func (p period) dollars(amount float64) string {
	decimals := 2
	if p == monthly && (amount >= 10 || amount == 0) {
		decimals = 0
	}
	return Dollars(amount, decimals)
}

// Dollars writes an amount that is not negative, with commas between its thousands.
func Dollars(amount float64, decimals int) string {
	text := strconv.FormatFloat(amount, 'f', decimals, 64)
	for i := strings.IndexByte(text+".", '.') - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return "$" + text
}

func unpriced(c plan.CostChange) []string {
	names := slices.Concat(c.Before.Unknown, c.After.Unknown)
	slices.Sort(names)
	return slices.Compact(names)
}

// costChanges is true, too, of a cost that may change for all that is known.
func costChanges(c plan.CostChange) bool { return monthly.difference(c) != "none" }
