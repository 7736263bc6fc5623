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

// connect wires a usable source to its cloud and its store, without calling
// either. A store that is a relative directory lies below root.
func connect(ctx context.Context, src *source.Source, root string) (*fleet, error) {
	sandbox, err := sandboxURL()
	if err != nil {
		return nil, err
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

// sandboxURL returns the sandbox that stands in for Google Cloud, or "" if none does.
func sandboxURL() (string, error) {
	url, set := os.LookupEnv(sandboxVariable)
	if set && url == "" {
		// This is what a failed `muster sandbox up` leaves in a script.
		return "", errors.New("MUSTER_SANDBOX is set but empty; set it to a sandbox's URL, or unset it to use Google Cloud")
	}
	return url, nil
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
