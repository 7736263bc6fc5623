package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func sandboxSharedVPCCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shared-vpc NETWORK SUBNETWORK --host H --project P --region R",
		Short: "Share a host project's subnetwork with a project",
		Long: `Attach a project to a Shared VPC. The host project gets what it lacks: the network,
the subnetwork with Private Google Access, and firewall rules that admit the
subnetwork and Identity-Aware Proxy.`,
		Example: `  muster sandbox shared-vpc corp gpus --host acme-net --project acme-ml --region us-central1`,
		Args:    cobra.ExactArgs(2),
	}
	var v control.SharedVPC
	flags := cmd.Flags()
	flags.StringVar(&v.Host, "host", "", "the `PROJECT` that owns the network")
	flags.StringVar(&v.Service, "project", "", "the `PROJECT` that may use it")
	flags.StringVar(&v.Region, "region", "", "the subnetwork's `REGION`")
	flags.StringVar(&v.Range, "range", "10.200.0.0/16", "the subnetwork's address `RANGE`")
	flags.IntVar(&v.MTU, "mtu", 8896, "the network's `MTU`")
	flags.BoolVar(&v.DualStack, "dual-stack", false, "add internal IPv6")
	flags.BoolVar(&v.ServiceAccess, "service-access", false, "add private service access, for Filestore and Managed Lustre")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		v.Network, v.Subnetwork = args[0], args[1]
		return fmt.Sprintf("Project %s may use projects/%s/regions/%s/subnetworks/%s.", v.Service, v.Host, v.Region, v.Subnetwork), c.ShareVPC(ctx, v)
	}, "host", "project", "region")
}

func sandboxAccountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "service-account ID --project P",
		Short:   "Make a service account of your own",
		Example: `  muster sandbox service-account trainer --project acme-ml`,
		Args:    cobra.ExactArgs(1),
	}
	project := cmd.Flags().String("project", "", "the `PROJECT` that owns the account")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		a := control.Account{Project: *project, ID: args[0]}
		return fmt.Sprintf("The service account %s exists.", a.Email()), c.AddAccount(ctx, a)
	}, "project")
}
