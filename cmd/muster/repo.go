package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/router"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/providers/hosts"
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

// connect wires a usable source to its cloud and its store, without calling
// either. A store that is a relative directory lies below root.
func connect(ctx context.Context, src *source.Source, root string) (*fleet, error) {
	sandbox, set := os.LookupEnv("MUSTER_SANDBOX")
	if set && sandbox == "" {
		// This is what a failed `muster sandbox up` leaves in a script.
		return nil, errors.New("MUSTER_SANDBOX is set but empty; set it to a sandbox's URL, or unset it to use Google Cloud")
	}
	provider, err := gcp.New(ctx, gcp.Options{Sandbox: sandbox})
	if err != nil {
		return nil, err
	}
	store, err := openStore(ctx, provider, src.Fleet().Store, root)
	if err != nil {
		return nil, err
	}
	agents := findAgents()
	existing := hosts.New(hosts.Options{Agents: agents, SSHConfig: os.Getenv(openssh.ConfigVariable), Sandbox: sandbox != ""})
	reconciler := &reconcile.Reconciler{Provider: router.Router{Provider: provider, Hosts: existing}, Store: store, Agents: agents, Actor: actor()}
	return &fleet{Source: src, reconciler: reconciler, sandbox: sandbox}, nil
}

// connector is connect for the commands that leave reading the repo to a package.
func connector(cmd *cobra.Command) func(context.Context, *source.Source) (*reconcile.Reconciler, error) {
	return func(ctx context.Context, src *source.Source) (*reconcile.Reconciler, error) {
		f, err := connect(ctx, src, src.Root())
		if err != nil {
			return nil, err
		}
		return f.reconciler, f.announceSandbox(cmd)
	}
}

// announceSandbox keeps anyone from taking the sandbox for the real thing.
func (f *fleet) announceSandbox(cmd *cobra.Command) error {
	if f.sandbox == "" {
		return nil
	}
	info, err := control.New(f.sandbox).Info(cmd.Context())
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("no sandbox answers at %s; start one with muster sandbox up, or unset MUSTER_SANDBOX", f.sandbox)
	} else if err == nil {
		cmd.PrintErrf("Using the sandbox at %s, with %s machines.\n", f.sandbox, info.Machines)
	}
	return nil
}

func openStore(ctx context.Context, provider *gcp.Provider, location, root string) (objects.Store, error) {
	if path, inBucket := strings.CutPrefix(location, "gs://"); inBucket {
		bucket, prefix, _ := strings.Cut(path, "/")
		return provider.Bucket(ctx, bucket, prefix)
	}
	if !filepath.IsAbs(location) {
		location = filepath.Join(root, location)
	}
	return objstore.Dir(location), nil
}

// findAgents looks beside muster itself, or in MUSTER_AGENT_DIR.
func findAgents() map[string]string {
	dir := os.Getenv("MUSTER_AGENT_DIR")
	if self, err := os.Executable(); dir == "" && err == nil {
		self, _ = filepath.EvalSymlinks(self)
		dir = filepath.Dir(self)
	}
	agents := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		names := []string{"muster-agent-linux-" + arch}
		if runtime.GOOS == "linux" && runtime.GOARCH == arch {
			names = append(names, "muster-agent")
		}
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				agents[arch] = filepath.Join(dir, name)
			}
		}
	}
	return agents
}

// actor names the person or job for the journal and the lease.
func actor() string {
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("MUSTER_ACTOR"), loginName()+"@"+host)
}

func loginName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(os.Getenv("USER"), "unknown")
}

// oneCluster checks the arguments of a command that takes a single cluster.
func oneCluster(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one cluster, as in: muster %s", cmd.Use)
	}
	return nil
}
