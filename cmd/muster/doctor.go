package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/router"
	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/schema/plan"
)

type diagnosis struct {
	Version int         `json:"version"`
	OK      bool        `json:"ok"`
	Checks  []gcp.Check `json:"checks"`
}

func doctorCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check credentials, APIs, permissions, the store and hosts",
		Long: `Check that Google accepts your credentials, that each project has the APIs and
grants the permissions that its clusters need, and that the store's bucket keeps
versions. Log in to each existing host, and check its sudo and its system. Each
failure says what mends it. It changes nothing, and exits with 1 unless every
check passes.`,
		Example: `  muster doctor
  muster doctor --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			checks := f.providers().Diagnose(cmd.Context(), f.Fleet())
			for _, name := range f.Target(nil).Invalid {
				checks = append(checks, gcp.Check{Name: "config", Subject: name, Message: "the cluster has mistakes, so its needs are unknown", Mend: []string{"muster validate"}})
			}
			result := diagnosis{plan.Version, !slices.ContainsFunc(checks, func(c gcp.Check) bool { return !c.OK }), checks}
			if err := show(repo, cmd.OutOrStdout(), result, printDiagnosis); err != nil || result.OK {
				return err
			}
			return exitError
		},
	}
}

func (f *fleet) providers() router.Router { return f.reconciler.Provider.(router.Router) }

func printDiagnosis(p render.Printer, d diagnosis) {
	for _, c := range d.Checks {
		verdict := "FAIL"
		if c.OK {
			verdict = "ok"
		}
		tell(p, "%-4s  %s: %s", verdict, strings.TrimSuffix(c.Name+" of "+c.Subject, " of "), c.Message)
		for _, command := range c.Mend {
			tell(p, "        %s", command)
		}
	}
}
