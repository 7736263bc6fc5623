package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/hostlist"
	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/sandbox/premises"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
)

// sandboxFurnisher completes a command that adds to the premises, and writes files
// for reaching them. Furnish returns the text to print.
func sandboxFurnisher(cmd *cobra.Command, furnish func(site premises.Site, out string, args []string) (string, error)) *cobra.Command {
	var site premises.Site
	locate := sandboxLocator(cmd)
	cmd.Flags().StringVar(&site.Project, "project", "my-project", "the `PROJECT` of the machines")
	cmd.Flags().StringVar(&site.Zone, "zone", "us-central1-a", "their `ZONE`")
	out := cmd.Flags().String("out", "", "the `DIR` for the files that reach them")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if site.URL, err = locate(); err != nil {
			return err
		}
		text, err := furnish(site, *out, args)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text)
		}
		return err
	}
	return sandboxRequires(cmd, "out")
}

func sandboxHostsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hosts NAME... --out DIR",
		Short: "Start servers that run only sshd",
		Long: `Start servers for trying a cluster of existing hosts, or for adopting. Each runs
only sshd, and has the user admin, who may use sudo. Those that exist are left as
they are. The last line printed is the path of an SSH config that reaches them all.`,
		Example: `  export MUSTER_SSH_CONFIG=$(muster sandbox hosts 'gpu-[01-03]' --out /tmp/hosts | tail -n 1)
  ssh -F "$MUSTER_SSH_CONFIG" gpu-01 nvidia-smi -L`,
		Args: cobra.MinimumNArgs(1),
	}
	machineType := cmd.Flags().String("machine-type", "g2-standard-24", "the `TYPE` whose GPUs they have")
	return sandboxFurnisher(cmd, func(site premises.Site, out string, args []string) (string, error) {
		names, err := hostlist.Expand(strings.Join(args, ","))
		if err != nil {
			return "", fmt.Errorf("that is not a list of hosts: %w; write it as in gpu-[01-03]", err)
		}
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		config, err := site.Hosts(cmd.Context(), names, *machineType, out, self)
		return fmt.Sprintf("The hosts are up, on network %s of project %s. Set %s to:\n%s", premises.Network, site.Project, openssh.ConfigVariable, config), err
	})
}

func sandboxKubernetesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubernetes --out DIR",
		Short: "Start a Kubernetes control plane",
		Long: `Start etcd, kube-apiserver, the controller manager and the scheduler on a machine of
their own, for a cluster's pools to join. Kubernetes is downloaded from conda-forge
with micromamba, and containerd with apt; only machines that boot afterwards have
them. The last line printed is the path of a kubeconfig for this computer.`,
		Example: `  export KUBECONFIG=$(muster sandbox kubernetes --out /tmp/kubernetes | tail -n 1)
  kubectl get nodes`,
		Args: cobra.NoArgs,
	}
	return sandboxFurnisher(cmd, func(site premises.Site, out string, _ []string) (string, error) {
		kubectl, err := programs.EnsureKubernetes(cmd.Context(), cmd.ErrOrStderr())
		if err != nil {
			return "", err
		}
		kubeconfig, err := site.Kubernetes(cmd.Context(), out)
		return fmt.Sprintf(`The control plane is up. A cluster joins it with:
	gcp: {project: %q, zone: %q, network: %q}
	scheduler: "kubernetes"
	kubernetes: kubeconfig: "projects/%[1]s/secrets/%[4]s"
There is a kubectl at %s. Set KUBECONFIG to:
%s`, site.Project, site.Zone, premises.Network, premises.Secret, kubectl, kubeconfig), err
	})
}
