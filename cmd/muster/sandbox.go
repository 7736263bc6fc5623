package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
)

// sandboxVariable holds the URL of the sandbox that commands act on.
const sandboxVariable = "MUSTER_SANDBOX"

func sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a Google Cloud of your own, on this computer",
		Long: `The sandbox is a local server that speaks the Google Cloud APIs that muster uses,
and runs the machines that are made in it. While MUSTER_SANDBOX holds its URL,
muster sends it every call that would go to Google, and needs no credentials.`,
		Example: `  export MUSTER_SANDBOX=$(muster sandbox up --dir /tmp/sandbox | tail -n 1)
  muster apply quickstart --yes
  muster sandbox down --dir /tmp/sandbox`,
		// Without these two, a misspelt subcommand would print help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		sandboxUpCommand(), sandboxDownCommand(), sandboxPrepareCommand(),
		sandboxHostsCommand(), sandboxKubernetesCommand(), sandboxQuotaCommand(), sandboxReservationCommand(), sandboxStockCommand(),
		sandboxMachineTypeCommand(), sandboxImageCommand(), sandboxBucketCommand(),
		sandboxSharedVPCCommand(), sandboxAccountCommand(), sandboxExpireCommand(), sandboxFaultCommand(),
		sandboxShortcut(sandboxMaintenanceCommand()), sandboxShortcut(sandboxPreemptCommand()), sandboxConsoleCommand(), sandboxTunnelCommand(),
	)
	return cmd
}

// sandboxRequires marks flags that the command has already defined.
func sandboxRequires(cmd *cobra.Command, flags ...string) *cobra.Command {
	for _, name := range flags {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err)
		}
	}
	return cmd
}

func sandboxUpCommand() *cobra.Command {
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Start the sandbox in the background, and print its URL",
		Long: `Start the sandbox in the background. The last line printed is its URL.

Real machines run their startup script, the agent, Slurm and sshd. Hollow ones
run nothing, and their head simulates a scheduler. A new sandbox has real
machines wherever they can run, and otherwise says why not.

If the sandbox is running, up prints the same URL again. If it was taken down or
has crashed, up resumes it and boots its machines, on the same port if that is free.`,
		Example: `  export MUSTER_SANDBOX=$(muster sandbox up --dir /tmp/sandbox | tail -n 1)

  # For a thousand machines, with no waiting:
  muster sandbox up --dir /tmp/large --machines hollow --instant`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Notices = cmd.ErrOrStderr()
			status, err := sandbox.Up(cmd.Context(), options)
			if err != nil {
				return err
			}
			state, kind := "up", "real machines, which run Slurm and sshd on simulated GPUs"
			if status.AlreadyUp {
				state = "already up"
			}
			if status.Machines == sandbox.Hollow {
				kind = "hollow machines, which run nothing"
			}
			if options.Instant && !status.Instant {
				fmt.Fprintln(cmd.ErrOrStderr(), "The sandbox was started without --instant; take it down to change that.")
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The sandbox is %s, with %s. Set %s to:\n%s\n", state, kind, sandboxVariable, status.URL)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Dir, "dir", "", "the `DIR` that holds the sandbox's state")
	flags.StringVar(&options.Machines, "machines", "", "the `KIND` of machine: real or hollow (default: real where possible)")
	flags.BoolVar(&options.Instant, "instant", false, "finish operations at once")
	flags.StringVar(&options.Root, "root", "", "boot real machines from this root `DIR`, not from this computer's programs")
	return sandboxRequires(cmd, "dir")
}

func sandboxDownCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "down --dir DIR",
		Short: "Stop the sandbox and all its machines",
		Long: `Stop the sandbox and all its machines. The directory keeps the state, so up
resumes where it left off. Remove the directory to start again.`,
		Example: `  muster sandbox down --dir /tmp/sandbox && rm -rf /tmp/sandbox`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			wasUp, err := sandbox.Down(cmd.Context(), dir)
			switch {
			case err != nil:
			case wasUp:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The sandbox is down. Its state is kept in %s.\n", dir)
			default:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "No sandbox was running in %s.\n", dir)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the sandbox's `DIR`")
	return sandboxRequires(cmd, "dir")
}

func sandboxPrepareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prepare",
		Short: "Download the programs that real machines run",
		Long: `Download the distribution's Slurm, munge and sshd, where this computer lacks
them, and unpack them into your cache or into $` + programs.CacheVariable + `. Nothing is
installed and no service is started. Up does this by itself; prepare is for
doing it ahead of time.`,
		Example: `  muster sandbox prepare`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := programs.Ensure(cmd.Context(), cmd.ErrOrStderr())
			switch {
			case err != nil:
			case dir == "":
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "This computer has every program that real machines run.")
			default:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The programs of real machines are in %s.\n", dir)
			}
			return err
		},
	}
}
