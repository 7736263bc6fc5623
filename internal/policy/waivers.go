package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// waiverRule is the name under which a waiver that waives nothing is reported.
// That is only a warning: the denial stands anyway, and a denial that came from
// the base branch would block the pull request that mends it.
const waiverRule = "waiver"

// ownChecks are the names of the findings that come from loading a repo and
// from the reconciler, and not from a rule.
var ownChecks = []string{
	"layout", "syntax", "schema", "limits", "merge-conflict", waiverRule,
	"cluster-moved", "cluster-removed", "cluster-renamed", "cluster-terminated", "fleet-renamed", "id-changed", "loop-owned",
	"name-taken", "not-found", "cannot-adopt", "scheduler-changed", "cannot-share", "pool-renamed", "rollback", "volume-renamed", "volume-replaced",
}

// waive turns the denials that waivers cover into warnings.
func (r *Result) waive(in Input) {
	now := in.Now
	if now.IsZero() {
		now = time.Now()
	}
	// A rule that has a fault is not loaded, and would seem not to exist.
	complete := !plan.Denied(r.Findings)
	type subject struct{ rule, cluster string }
	latest := map[subject]string{}
	waivers := in.Fleet.Waivers
	for _, name := range keysOf(waivers, nil) {
		w := waivers[name]
		if problem := ruleProblem(w.Rule, r.Loaded); problem != "" {
			if complete {
				r.Findings = append(r.Findings, waiverWarning(name, w, problem))
			}
			continue
		}
		if expired(w, now) {
			r.Findings = append(r.Findings, waiverWarning(name, w, "its last day was "+w.Expires+"; remove it, or set a later date"))
		}
		if key := (subject{w.Rule, w.Cluster}); w.Expires > waivers[latest[key]].Expires {
			latest[key] = name
		}
	}
	for cluster, findings := range r.Clusters {
		for i := range findings {
			f := &findings[i]
			name, covered := latest[subject{f.Rule, cluster}]
			switch w := waivers[name]; {
			case !covered || f.Severity != plan.Deny:
			case expired(w, now):
				f.Message += fmt.Sprintf(" (waiver %s expired after %s)", name, w.Expires)
			default:
				f.Severity = plan.Warn
				f.Message = fmt.Sprintf("waived through %s by %s (%s): %s", w.Expires, name, oneLine(w.Reason), f.Message)
			}
		}
	}
}

// InForce reports whether a waiver would waive a denial now.
func InForce(w schema.Waiver, rules []Rule, now time.Time) bool {
	return ruleProblem(w.Rule, rules) == "" && !expired(w, now)
}

// expired reports whether a waiver's last day is over, or is not a date.
func expired(w schema.Waiver, now time.Time) bool {
	day, err := time.Parse(time.DateOnly, w.Expires)
	return err != nil || !now.Before(day.AddDate(0, 0, 1))
}

// ruleProblem says why a rule of this name cannot be waived, if it cannot.
func ruleProblem(name string, rules []Rule) string {
	var names []string
	for _, r := range rules {
		switch {
		case r.Name != name:
			names = append(names, r.Name)
		case r.Waivable:
			return ""
		case r.HardLimit:
			return name + " is one of the cloud's hard limits, which cannot be waived; remove the waiver, and follow the denial's advice"
		default:
			return name + " only warns, so there is no denial to waive; remove the waiver"
		}
	}
	// A team's rule is easily named without the start of its package.
	if i := slices.IndexFunc(names, func(full string) bool { return strings.HasSuffix(full, "."+name) }); i >= 0 {
		return fmt.Sprintf("there is no rule %q; did you mean %q?", name, names[i])
	}
	switch {
	case strings.HasPrefix(name, "policy-"):
		return name + " reports on the policies themselves, and cannot be waived; remove the waiver, and mend the policy"
	case slices.Contains(ownChecks, name):
		return name + " is one of muster's own checks, which cannot be waived; remove the waiver, and follow the denial's advice"
	}
	guess := didYouMean(builtinName(name), names)
	return fmt.Sprintf("there is no rule %q%s", clip(name), cmp.Or(didYouMean(name, names), guess, "; muster policy list shows the rules"))
}

func waiverWarning(name string, w schema.Waiver, problem string) plan.Finding {
	f := fault(waiverRule, w.File, w.Line, "fleet.waivers.%s waives nothing: %s", name, problem)
	f.Severity = plan.Warn
	return f
}
