package gcp

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema/plan"
)

// lacksAccount reports whether an account is known not to exist. Only the cluster's
// own project is listed, so one of another project is left for Google to refuse.
func (e expansion) lacksAccount(email string) bool {
	id, own := strings.CutSuffix(email, e.accountDomain())
	return own && e.survey.taken != nil && !e.survey.taken[e.global(plan.Account, id)]
}

// missingAccounts returns the accounts that the config names in vain.
func (e expansion) missingAccounts() (resources []plan.Resource) {
	check := func(email, path string) {
		if e.lacksAccount(email) {
			id, _, _ := strings.Cut(email, "@")
			r := plan.Resource{Ref: e.global(plan.Account, id), Path: path, Borrowed: true, Native: accountRecipe{e.site}}
			e.absent(&r, "%s", noAccount(email))
			resources = append(resources, r)
		}
	}
	// One that was deleted under running machines must not hold up the cluster's other changes.
	nodes := e.GCP.NodeServiceAccount
	if !slices.ContainsFunc(e.actual, func(r plan.Resource) bool { return r.Fields[accountField] == nodes && !r.Queued }) {
		check(nodes, "gcp.nodeServiceAccount")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Builds)) {
		if _, begun := e.survey.builds[name]; e.plansImage(name) && !begun && e.survey.built[name] == nil {
			check(e.Builds[name].ServiceAccount, e.Builds[name].Path)
		}
	}
	return resources
}

func noAccount(email string) string { return "service account " + email + " does not exist" }
