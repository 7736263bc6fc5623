package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func sshCommand(repo *repoFlags) *cobra.Command {
	var session openssh.Session
	cmd := &cobra.Command{
		Use:   "ssh CLUSTER [NODE] [-- COMMAND]",
		Short: "Log in to a cluster",
		Long: `Run OpenSSH to the login node, or to another machine of the cluster. The
connection needs no external address: it goes through gcloud's Identity-Aware
Proxy tunnel, or through the sandbox. The host key is checked against the one
that the cluster's head reports. An existing host is reached and checked as your
SSH config says. With Kubernetes, which has no login node, the default is the
head. The exit status is OpenSSH's.`,
		Example: `  muster ssh atlas
  muster ssh atlas train-003 --user ada -i ~/.ssh/work
  muster ssh atlas -- srun -N2 --gpus-per-node=8 hostname`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, session.Command = args[:dash], args[dash:]
			}
			if len(args) == 0 || len(args) > 2 {
				return errors.New("name a cluster and at most one node, and put a command after --, as in: muster ssh atlas -- sinfo")
			}
			f, err := repo.open(cmd, args[:1])
			if err != nil {
				return err
			}
			if err := f.address(cmd.Context(), &session, args[0], strings.Join(args[1:], "")); err != nil {
				return err
			}
			err = session.Run(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			if ended, ok := errors.AsType[*exec.ExitError](err); ok {
				return max(exit(ended.ExitCode()), exitError)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&session.User, "user", "l", "", "log in as this `NAME` (default: the cluster's only user, or your own name)")
	cmd.Flags().StringVarP(&session.Identity, "identity", "i", "", "the private key's `FILE`")
	cmd.Flags().BoolVarP(&session.TTY, "tty", "t", false, "give the command a terminal")
	return cmd
}

// address fills in who logs in where, and how to get there.
func (f *fleet) address(ctx context.Context, session *openssh.Session, cluster, node string) error {
	status, err := f.reconciler.Status(ctx, unjudged(f.Target([]string{cluster})))
	if err != nil {
		return err
	}
	if len(status.Clusters) == 0 || status.Clusters[0].Phase == plan.PhaseAbsent {
		return fmt.Errorf("cluster %s does not exist yet; run muster apply %[1]s", cluster)
	}
	current := status.Clusters[0]
	if current.Error != "" {
		return errors.New(current.Error)
	} else if current.Spec == nil {
		return fmt.Errorf("the config of cluster %s cannot be read; run muster validate %[1]s", cluster)
	}
	machine := current.Node(cmp.Or(current.Spec.LoginName(), current.Spec.HeadName()))
	if node != "" {
		names, err := nodeNames(current, []string{node})
		if err != nil {
			return fmt.Errorf("%w, and put a command after --", err)
		} else if len(names) > 1 {
			return fmt.Errorf("%s names %d machines; log in to one at a time", node, len(names))
		}
		machine = current.Node(names[0])
	}
	switch {
	case current.Phase == plan.PhaseTerminated || current.Phase == plan.PhaseFailed:
		return fmt.Errorf("cluster %s is %s, so there is nothing to log in to; see muster status %[1]s", cluster, current.Phase)
	case machine.Name == "":
		return fmt.Errorf("cluster %s has no login node; muster apply %[1]s makes it", cluster)
	case current.Scheduler == "simulated":
		return errors.New("the sandbox's machines are hollow, so there is no sshd to log in to; start one with --machines real")
	case current.Spec.Hosts != nil:
		return addressHost(session, *current.Spec, machine.Name)
	case machine.HostKey == "":
		return fmt.Errorf("the head has not reported the host key of %s yet; see muster status %s", machine.Name, cluster)
	}
	session.Host, session.HostKey = machine.Name, machine.HostKey
	if session.User == "" {
		if session.User, err = defaultUser(*current.Spec); err != nil {
			return err
		}
	}
	session.Proxy, err = f.tunnel(*current.Spec.GCP, machine.Name)
	return err
}

// addressHost leaves the way to an existing host, and its key, to ssh's config.
func addressHost(session *openssh.Session, c schema.Cluster, name string) (err error) {
	listed := []schema.Host{c.Hosts.Head, c.Hosts.Login}
	for _, pool := range c.Pools {
		listed = append(listed, pool.Hosts...)
	}
	i := slices.IndexFunc(listed, func(host schema.Host) bool { return host.Name == name })
	if i < 0 {
		return fmt.Errorf("%s has left the config, which had its address; log in with ssh itself", name)
	}
	session.Host, session.Port, session.Config = listed[i].Address, c.Hosts.Port, os.Getenv(openssh.ConfigVariable)
	switch {
	case session.User != "":
	case len(c.Users) == 0:
		session.User = c.Hosts.User
	default:
		session.User, err = defaultUser(c)
	}
	return err
}

func defaultUser(c schema.Cluster) (string, error) {
	switch users := slices.Sorted(maps.Keys(c.Users)); {
	case len(users) == 0:
		return "", fmt.Errorf("cluster %s has no users; add one with a key under cluster.users, and apply", c.Name)
	case len(users) == 1:
		return users[0], nil
	case slices.Contains(users, loginName()):
		return loginName(), nil
	default:
		return "", fmt.Errorf("pass --user with one of %s's users: %s", c.Name, strings.Join(users, ", "))
	}
}

// tunnel returns the command that joins its input and output to a machine's sshd.
func (f *fleet) tunnel(place schema.GCP, machine string) ([]string, error) {
	where := []string{machine, "22", "--project=" + place.Project, "--zone=" + place.Zone}
	if f.sandbox != "" {
		self, err := os.Executable()
		return append([]string{self, "sandbox", "tunnel"}, where...), err
	}
	gcloud, err := exec.LookPath("gcloud")
	if err != nil {
		return nil, errors.New("gcloud is needed for the tunnel to the machine, and is not on PATH; install the Google Cloud CLI")
	}
	return append([]string{gcloud, "compute", "start-iap-tunnel", "--listen-on-stdin", "--verbosity=error"}, where...), nil
}
