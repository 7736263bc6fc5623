package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/router"
	"github.com/muster-hpc/muster/internal/scaffold"
)

func initCommand(repo *repoFlags) *cobra.Command {
	var options scaffold.Options
	var keyFile string
	var createStore bool
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starter config repo",
		Long: `Write a config repo with one small GPU cluster, and a copy of the schema for
cue vet and editors. In an existing config repo it only refreshes that copy.
It overwrites none of your files. It creates nothing in the cloud, unless
--create-store asks for the store's bucket: versioned, private, and in the project
and region of the first cluster.

With --ci github it also writes workflows that preview each pull request, apply
each merge and reconcile on a schedule. They need the store to be a bucket.`,
		Example: `  muster init --project acme-ml --user ada --ssh-key ~/.ssh/id_ed25519.pub
  muster init my-fleet --store gs://acme-muster --create-store
  muster init --ci github`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := repo.dir
			if len(args) > 0 {
				dir = args[0]
				if !filepath.IsAbs(dir) {
					dir = filepath.Join(repo.dir, dir)
				}
			}
			if keyFile != "" {
				key, err := os.ReadFile(keyFile)
				if err != nil {
					return fmt.Errorf("read the public key: %w", err)
				}
				options.SSHKey = string(key)
			}
			written, err := scaffold.Init(dir, options)
			if err != nil {
				return err
			}
			result := initResult{Version: 1, Written: append([]string{}, written...)}
			if createStore || options.Store != "" {
				if result.Created, err = settleStore(cmd, dir, options.Store, createStore); err != nil {
					return fmt.Errorf("the repo is written, but its store is not ready: %w", err)
				}
			}
			return show(repo, cmd.OutOrStdout(), result, func(p render.Printer, _ initResult) {
				for _, name := range written {
					fmt.Fprintln(p.Out, "wrote", filepath.Join(dir, name))
				}
				if result.Created != "" {
					tell(p, "created %s", result.Created)
				} else if createStore {
					tell(p, "The store's bucket exists, and is left as it is; muster doctor checks it.")
				}
				fmt.Fprintln(p.Out, "Edit the files under clusters/, then run muster validate and muster plan.")
				if options.CI != "" {
					adviseOnWorkflows(p.Out, options.Store)
				}
			})
		},
	}
	cmd.Flags().StringVar(&options.Fleet, "fleet", "", "the fleet's `NAME`, which marks its resources (default \"default\")")
	cmd.Flags().StringVar(&options.Project, "project", "", "the Google Cloud project's `ID` (default \"my-project\")")
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the first cluster's `ZONE` (default \"us-central1-a\")")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "the first cluster's `NAME` (default \"lab\")")
	cmd.Flags().StringVar(&options.Store, "store", "", "keep records at this `URL`, gs://BUCKET (default: in .muster/)")
	cmd.Flags().BoolVar(&createStore, "create-store", false, "create the store's bucket")
	cmd.Flags().StringVar(&options.User, "user", "", "the first user's login `NAME`")
	cmd.Flags().StringVar(&keyFile, "ssh-key", "", "the `FILE` that holds that user's public key")
	cmd.Flags().StringVar(&options.CI, "ci", "", "also write workflows for this `SERVICE`: github")
	cmd.Flags().StringVar(&options.Branch, "branch", "", "the `BRANCH` that the workflows apply (default: the repository's default branch)")
	return cmd
}

// settleStore checks that the config has the store that was asked for, if any,
// and returns it if it was created.
func settleStore(cmd *cobra.Command, dir, asked string, create bool) (string, error) {
	repo := &repoFlags{dir: dir}
	f, err := repo.open(cmd, nil)
	if err != nil {
		return "", err
	}
	fleet := f.Fleet()
	fleet.Clusters = router.OnGoogle(fleet.Clusters)
	switch {
	case asked != "" && asked != fleet.Store:
		return "", fmt.Errorf("its own files keep the store at %s; set fleet: store: %q there", fleet.Store, asked)
	case !create:
		return "", nil
	case len(fleet.Clusters) == 0:
		return "", errors.New("no cluster says which project the bucket belongs in; add one first")
	}
	if err := f.announceSandbox(cmd); err != nil {
		return "", err
	}
	if made, err := f.providers().CreateStore(cmd.Context(), fleet, *fleet.Clusters[0].GCP); !made {
		return "", err
	}
	return fleet.Store, nil
}

// adviseOnWorkflows says what is left to do, given the store that was asked for, if any.
func adviseOnWorkflows(out io.Writer, store string) {
	fmt.Fprint(out, `
A workflow that was already there is left as it is. Before the workflows can run, set
these variables of the repository:
  MUSTER_SOURCE             where your team keeps a build of muster, or its source
  MUSTER_SHA256             the checksum of that build, if it is an archive
  MUSTER_IDENTITY_PROVIDER  the Workload Identity provider's full name
  MUSTER_PREVIEW_ACCOUNT    a service account that can only read
  MUSTER_APPLY_ACCOUNT      one that can write, and only from the default branch
`)
	if !strings.HasPrefix(store, "gs://") {
		fmt.Fprintln(out, `The store must be a bucket, as with fleet: store: "gs://BUCKET". A runner's disk is thrown away.`)
	}
	fmt.Fprintln(out, "docs/pull-requests.md, in muster's source, gives the commands.")
}

type initResult struct {
	Version int      `json:"version"`
	Written []string `json:"written"`
	// Created is the store, if its bucket was created.
	Created string `json:"created,omitempty"`
}
