package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/secret"
	"github.com/muster-hpc/muster/schema/plan"
)

// editFlags are those of every command that edits the config.
type editFlags struct {
	*repoFlags
	pr       bool
	proposal edit.Proposal
	forge    forge.Config
}

func (f *editFlags) register(cmd *cobra.Command) {
	cmd.PreRunE = f.check
	cmd.Flags().BoolVar(&f.pr, "pr", false, "open a pull request, and leave the working tree alone")
	cmd.Flags().StringVar(&f.proposal.Remote, "remote", "origin", "with --pr, the `NAME` of the Git remote")
	cmd.Flags().StringVar(&f.proposal.Base, "base", "", "with --pr, the `BRANCH` to merge into (default: the remote's own)")
	cmd.Flags().StringVar(&f.forge.Kind, "forge", "", "with --pr, the `KIND` of forge, github or gitea (default: worked out)")
	cmd.Flags().StringVar(&f.forge.APIURL, "forge-api", "", "with --pr, the `URL` of the forge's API, if the remote's does not lead to it")
}

func (f *editFlags) check(cmd *cobra.Command, _ []string) error {
	if f.ref != "" {
		return errors.New("a commit cannot be edited; leave out --ref, or use --pr with --base")
	}
	for _, name := range []string{"remote", "base", "forge", "forge-api"} {
		if !f.pr && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is for a pull request; add --pr, or leave it out", name)
		}
	}
	return nil
}

// carryOut makes an edit in the working tree, or as a pull request.
func (f *editFlags) carryOut(cmd *cobra.Command, req edit.Request) (edit.Result, error) {
	if f.pr {
		f.proposal.Connect = f.connectForge
		return edit.Propose(cmd.Context(), f.dir, req, f.proposal)
	}
	return edit.Write(cmd.Context(), f.dir, req)
}

// edit carries out a request, and shows the result.
func (f *editFlags) edit(cmd *cobra.Command, req edit.Request) error {
	result, err := f.carryOut(cmd, req)
	if err != nil {
		return err
	}
	if err := show(f.repoFlags, cmd.OutOrStdout(), result, f.print); err != nil || !result.Refused() {
		return err
	}
	return exitRefused
}

// observe connects to the cloud, and returns what a cluster is doing.
func (f *editFlags) observe(cmd *cobra.Command, cluster string) (*fleet, plan.ClusterStatus, error) {
	src, err := f.reach(cmd, nil)
	if err != nil {
		return nil, plan.ClusterStatus{}, err
	}
	status, err := src.cluster(cmd.Context(), []string{cluster})
	return src, status, err
}

func (f *editFlags) connectForge(ctx context.Context, repoURL string) (edit.Forge, error) {
	token, err := new(secret.Keeper).Env(forge.TokenVariables()...)()
	if err != nil {
		return nil, err
	}
	if token == "" {
		return nil, errors.New("opening a pull request needs a token; set MUSTER_FORGE_TOKEN to one that may open them")
	}
	config := f.forge
	config.RepoURL, config.Token = repoURL, token
	return forge.New(ctx, config)
}

func (f *editFlags) print(p render.Printer, result edit.Result) {
	printEdit(p, result)
	f.printNext(p, result)
}

func printEdit(p render.Printer, result edit.Result) {
	if len(result.Files) > 0 {
		_, _ = fmt.Fprintln(p.Out, result.Patch())
	}
	if len(result.Findings) > 0 {
		p.Validation(plan.Plan{Clusters: []plan.Cluster{{Name: result.Cluster, Findings: result.Findings}}, Rules: result.Rules})
	}
	for _, change := range result.Changes {
		tell(p, "%s: %s", change.Cluster, change)
	}
	for _, note := range result.Notes {
		tell(p, "%s", note)
	}
}

func (f *editFlags) printNext(p render.Printer, result edit.Result) {
	switch pr := result.PullRequest; {
	case result.Refused():
		tell(p, "Nothing was written.")
	case len(result.Files) == 0 && f.pr:
		tell(p, "The remote's branch says so already; no pull request is needed.")
	case len(result.Files) == 0:
		tell(p, "The config says so already; nothing was written.")
	case pr == nil:
		clusters := []string{result.Cluster}
		for _, change := range result.Changes {
			if !slices.Contains(clusters, change.Cluster) {
				clusters = append(clusters, change.Cluster)
			}
		}
		tell(p, "Next: see the effect with muster plan %s, then commit the change.", strings.Join(clusters, " "))
	case pr.Existing:
		tell(p, "A pull request for this is already open:")
		tell(p, "%s", pr.URL)
	default:
		tell(p, "Opened a pull request from %s into %s:", pr.Branch, pr.Base)
		tell(p, "%s", pr.URL)
	}
}
