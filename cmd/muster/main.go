// Command muster keeps GPU training clusters equal to what a Git repo says.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	_ "github.com/muster-hpc/muster/internal/gcfloor" // for a quick start
	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/reconcile"
)

// An exit ends the command with a status, after the reason has been printed.
type exit int

// The statuses other than success. Scripts depend on them.
const (
	exitError         exit = 1
	exitChangesRemain exit = 2
	exitRefused       exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() {
	isolate.Serve(load.Task(), policy.Task())
	sandbox.Serve()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second interrupt ends the process at once, which is safe at any step.
	context.AfterFunc(ctx, stop)
	// The help lists each group's commands in the order of their use.
	cobra.EnableCommandSorting = false
	err := rootCommand().ExecuteContext(ctx)
	isolate.Close()
	if status, ok := errors.AsType[exit](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		// It may hold the name of a file in a stranger's pull request.
		fmt.Fprintln(os.Stderr, "muster:", render.Inert(err.Error()))
		if errors.Is(err, reconcile.ErrRefused) {
			os.Exit(int(exitRefused))
		}
		os.Exit(int(exitError))
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Run GPU training clusters from a Git repo",
		Long: `muster keeps GPU training clusters equal to what the CUE files in a Git repo
say, without killing the jobs on them.

Exit status: 0 success, 1 error, 2 changes remain, 3 refused.`,
		Example: `  muster init --project acme-ml     # write a starter repo
  muster plan                       # see what would change
  muster apply                      # make it so
  muster ssh lab -- sinfo           # use the cluster`,
		Version:       describeBuild().Release,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	repo := &repoFlags{}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "ref") }
	root.PersistentFlags().StringVarP(&repo.dir, "directory", "C", ".", "the config repo, or a `DIR` inside it")
	root.PersistentFlags().StringVar(&repo.ref, "ref", "", "read this commit or other `REV`, not the working tree")
	root.PersistentFlags().BoolVar(&repo.json, "json", false, "print one JSON object")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Plan and apply", initCommand(repo), importCommand(repo), validateCommand(repo), planCommand(repo), applyCommand(repo), policyCommand(repo), doctorCommand(repo))
	group("Edit the config", scaleCommand(repo), poolCommand(repo), imageCommand(repo), keysCommand(repo), commitmentCommand(repo), cloneCommand(repo), terminateCommand(repo), deleteCommand(repo))
	group("Look at a cluster", statusCommand(repo), poolsCommand(repo), nodesCommand(repo), jobsCommand(repo), partitionsCommand(repo), volumesCommand(repo), imagesCommand(repo),
		capacityCommand(repo), topologyCommand(repo), topCommand(repo), usageCommand(repo), logsCommand(repo), historyCommand(repo), gpuCommand(repo), sshCommand(repo))
	group("Act on a cluster", nodeCommand(repo), jobCommand(repo), restartCommand(repo), repairCommand(repo), rotateCommand(repo), checkCommand(repo))
	group("Run from Git", serveCommand(), reconcileCommand(repo), ciCommand(repo), pauseCommand(repo), resumeCommand(repo))
	root.AddCommand(sandboxCommand(), versionCommand(repo))
	addCompletion(root, repo)
	showSwitchesPlainly(root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  muster help node drain"
	return root
}

// helpOrRefuse runs a command that only holds others. Cobra would answer a mistyped
// one of those with the help and success, which a script would take for done.
func helpOrRefuse(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("%s has no command %q; it has %s", cmd.CommandPath(), args[0], strings.Join(names, ", "))
}

// family returns a command that only holds others.
func family(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " COMMAND", Short: short, Example: examplesOf(commands),
		RunE: helpOrRefuse,
		// The flags of the command that was meant would hide the mistake.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	cmd.AddCommand(commands...)
	return cmd
}
