package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// policyVersion is the version of the JSON that the policy commands print.
const policyVersion = 1

type ruleList struct {
	Version  int            `json:"version"`
	Findings []plan.Finding `json:"findings"`
	Rules    []policy.Rule  `json:"rules"`
	Waivers  []listedWaiver `json:"waivers"`
}

type listedWaiver struct {
	Name string `json:"name"`
	schema.Waiver
	InForce bool `json:"inForce"`
}

type testReport struct {
	Version int `json:"version"`
	policy.TestReport
}

func policyCommand(repo *repoFlags) *cobra.Command {
	return family("policy", "List the rules and waivers, or test the team's rules", &cobra.Command{
		Use:   "list",
		Short: "List the built-in and team rules, and the waivers",
		Long: `List the built-in rules and the team's, whether each can be waived, and the
waivers. It needs no credentials. It exits with 3 if a fault in the repo may
have left something out.`,
		Example: `  muster policy list
  muster policy list --ref origin/main --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return repo.listRules(cmd) },
	}, &cobra.Command{
		Use:   "test",
		Short: "Run the team's Rego tests",
		Long: `Run the tests in policies/, which are the rules named test_* in files named
*_test.rego. Like the rules, they cannot use the network, the clock or
randomness. It exits with 3 if a test fails or a policy has a fault.`,
		Example: `  muster policy test
  muster policy test --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return repo.testRules(cmd) },
	})
}

func (f *repoFlags) policySnapshot() (gitrepo.Snapshot, error) {
	repo, err := gitrepo.Open(f.dir)
	if err != nil {
		return gitrepo.Snapshot{}, err
	}
	return repo.Read(f.ref)
}

func (f *repoFlags) listRules(cmd *cobra.Command) error {
	snapshot, err := f.policySnapshot()
	if err != nil {
		return err
	}
	config, err := load.Files(cmd.Context(), snapshot.Files)
	if err != nil {
		return err
	}
	now := time.Now()
	result, err := policy.Check(cmd.Context(), snapshot.Files, policy.Input{Fleet: config.Fleet, Now: now})
	if err != nil {
		return err
	}
	list := ruleList{
		Version: policyVersion, Rules: result.Loaded, Waivers: []listedWaiver{},
		Findings: append([]plan.Finding{}, slices.Concat(snapshot.Findings, config.Findings, result.Findings)...),
	}
	for _, name := range slices.Sorted(maps.Keys(config.Fleet.Waivers)) {
		w := config.Fleet.Waivers[name]
		_, exists := config.Sources[w.Cluster]
		list.Waivers = append(list.Waivers, listedWaiver{name, w, exists && policy.InForce(w, result.Loaded, now)})
	}
	return cmp.Or(show(f, cmd.OutOrStdout(), list, printRules), refusedIf(plan.Denied(list.Findings)))
}

func (f *repoFlags) testRules(cmd *cobra.Command) error {
	snapshot, err := f.policySnapshot()
	if err != nil {
		return err
	}
	report, err := policy.RunTests(cmd.Context(), snapshot.Files)
	if err != nil {
		return err
	}
	// A file that could not be read may be a test.
	report.Findings = append(report.Findings, snapshot.Findings...)
	return cmp.Or(show(f, cmd.OutOrStdout(), testReport{policyVersion, report}, printTests), refusedIf(report.Failed()))
}

func refusedIf(refused bool) error {
	if refused {
		return exitRefused
	}
	return nil
}
