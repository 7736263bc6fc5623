package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/source"
)

func validateCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "validate [CLUSTER...]",
		Short: "Check the config against the schema and policies",
		Long: `Check the config against the schema and policies, and report every mistake with
its file and line. It needs no credentials, and lists the rules that it could
not check without them.`,
		Example: `  muster validate
  muster validate atlas --ref origin/main --json`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			policy.Prepare()
			src, err := source.Read(cmd.Context(), repo.dir, repo.ref)
			if err != nil {
				return err
			}
			return repo.validate(cmd, src, clusters)
		},
	}
}

func (f *repoFlags) validate(cmd *cobra.Command, src *source.Source, clusters []string) error {
	result, err := src.Validate(cmd.Context(), clusters)
	if err != nil {
		return err
	}
	return cmp.Or(show(f, cmd.OutOrStdout(), result, render.Printer.Validation), verdict(result, false))
}
