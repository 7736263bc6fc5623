package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
)

// repoFlags say which config to read, and how to answer.
type repoFlags struct {
	dir, ref string
	json     bool
}

// A fleet is a config repo wired to its cloud and its store.
type fleet struct {
	*source.Source
	// broken, if set, is what was asked for, and Source is its last usable commit.
	broken     *source.Source
	reconciler *reconcile.Reconciler
	// sandbox is its URL, or empty for Google Cloud.
	sandbox string
}

// open reads the repo. A mistake that hides the fleet's name or store must not
// lock anyone out, so those then come from an earlier commit. If there is none,
// it prints the findings and returns exitRefused.
func (f *repoFlags) open(cmd *cobra.Command, only []string) (*fleet, error) {
	ctx := cmd.Context()
	src, err := source.Read(ctx, f.dir, f.ref)
	if err != nil {
		return nil, err
	}
	if src.Usable() {
		return connect(ctx, src, src.Root())
	}
	good := src.LastUsable(ctx, f.dir)
	if good == nil {
		return nil, cmp.Or(f.validate(cmd, src, only), error(exitRefused))
	}
	opened, err := connect(ctx, good, src.Root())
	if err == nil {
		opened.broken = src
	}
	return opened, err
}

// reach is open for a command that goes on to call the cloud.
func (f *repoFlags) reach(cmd *cobra.Command, only []string) (*fleet, error) {
	opened, err := f.open(cmd, only)
	if err != nil {
		return nil, err
	}
	return opened, opened.announceSandbox(cmd)
}

// Target returns what to reach for the named clusters, or for all of them.
func (f *fleet) Target(only []string) reconcile.Target {
	if f.broken == nil {
		return f.Source.Target(only)
	}
	target := f.broken.TargetUnder(f.Source)
	target.Only = only
	return target
}
