package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/internal/preview"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// markdownLimit keeps the Markdown form within GitHub's 65,536 characters for a
// comment, with room for a few lines of the poster's own.
const markdownLimit = 65_000

type planFlags struct {
	preview.Request
	format, out string
	detailed    bool
}

func planCommand(repo *repoFlags) *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan [CLUSTER...]",
		Short: "Show what apply would change",
		Long: `Compare the config with what exists, check the difference against policy, and
show it. It needs only read access, and writes nothing but the file of --out.

With --base it previews a pull request: it plans what merging into that revision
would give, under that revision's policies, limits and waivers, and sets apart
the changes that are due with or without the merge.`,
		Example: `  muster plan
  muster plan atlas --ref my-branch
  muster plan --json --detailed-exitcode
  muster plan --base origin/main --format markdown
  muster plan --base origin/main --offline     # needs no credentials
  muster plan --out reviewed.plan              # for apply --plan`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			if err := flags.check(cmd, repo); err != nil {
				return err
			}
			policy.Prepare()
			flags.Dir, flags.Head, flags.Only = repo.dir, repo.ref, clusters
			flags.Connect = connector(cmd)
			saved, err := preview.Save(cmd.Context(), flags.Request)
			if err != nil {
				return err
			}
			return cmp.Or(flags.show(repo, cmd.OutOrStdout(), saved.Plan), flags.save(saved), verdict(saved.Plan, flags.detailed))
		},
	}
	cmd.Flags().StringVar(&flags.Base, "base", "", "preview the result of merging into this `REV`")
	cmd.Flags().BoolVar(&flags.Offline, "offline", false, "with --base, compare the two commits alone, and call nothing")
	cmd.Flags().StringVar(&flags.format, "format", "text", "the plan's `FORMAT`: text, json or markdown")
	cmd.Flags().StringVar(&flags.out, "out", "", "save the plan in `FILE`, for apply --plan")
	cmd.Flags().BoolVar(&flags.detailed, "detailed-exitcode", false, "exit with 2 when there are changes")
	rollbackFlag(cmd, &flags.AllowRollback)
	return cmd
}

// rollbackFlag is shared by plan and apply, so that one previews the other.
func rollbackFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-rollback", false, "accept a commit that is older than the applied one")
}

// refuseEmpty catches a variable that a script left unset. Taking the flag as
// absent would drop the very check that it asks for.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func (f *planFlags) check(cmd *cobra.Command, repo *repoFlags) error {
	switch {
	case f.format != "text" && f.format != "json" && f.format != "markdown":
		return fmt.Errorf("--format is %q; choose text, json or markdown", f.format)
	case repo.json && cmd.Flags().Changed("format") && f.format != "json":
		return fmt.Errorf("--json and --format %s disagree; give one of them", f.format)
	}
	if info, err := os.Stat(f.out); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--out %s is not a plain file; name one, such as reviewed.plan", f.out)
	}
	repo.json = repo.json || f.format == "json"
	return refuseEmpty(cmd, "base", "out")
}

func (f *planFlags) show(repo *repoFlags, out io.Writer, p plan.Plan) error {
	if f.format == "markdown" {
		_, err := io.WriteString(out, render.Markdown(p, markdownLimit))
		return err
	}
	return show(repo, out, p, render.Printer.Plan)
}

// save writes a denied plan too, so that no earlier one is left to be applied.
func (f *planFlags) save(saved preview.Saved) error {
	if f.out == "" {
		return nil
	}
	data, err := saved.Encode()
	if err == nil {
		err = renameio.WriteFile(f.out, data, 0o644)
	}
	if err != nil {
		return fmt.Errorf("save the plan in %s: %w", f.out, err)
	}
	return nil
}
