package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/source"
)

// addCompletion gives root the command that prints a shell's script.
func addCompletion(root *cobra.Command, repo *repoFlags) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	for _, shell := range completion.Commands() {
		shell.Example = "  " + map[string]string{
			"bash": "source <(muster completion bash)", "zsh": "source <(muster completion zsh)", "fish": "muster completion fish | source",
			"powershell": "muster completion powershell | Out-String | Invoke-Expression",
		}[shell.Name()]
	}
	completion.Example, completion.Args, completion.RunE = examplesOf(completion.Commands()), cobra.ArbitraryArgs, helpOrRefuse
	repo.completeNames(root)
}

// completeNames has each command offer what its usage line calls for: the config's
// clusters, and their pools and users. It never calls the cloud.
func (f *repoFlags) completeNames(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		f.completeNames(sub)
	}
	slots := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(cmd.Use))[1:]
	if len(slots) == 0 || !strings.HasPrefix(slots[0], "CLUSTER") {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		slot := slots[0]
		if slot != "CLUSTER..." {
			slot = slots[min(len(args), len(slots)-1)]
		}
		if strings.Contains(slot, "FILE") || strings.Contains(slot, "KEY") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		src, err := source.Read(cmd.Context(), f.dir, f.ref)
		if err != nil || len(args) >= len(slots) && slot != "CLUSTER..." {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if strings.HasPrefix(slot, "CLUSTER") {
			names = src.Target(nil).Invalid
		}
		for _, c := range src.Fleet().Clusters {
			switch {
			case strings.HasPrefix(slot, "CLUSTER"):
				names = append(names, c.Name)
			case c.Name == args[0] && strings.HasPrefix(slot, "POOL"):
				names = slices.Collect(maps.Keys(c.Pools))
			case c.Name == args[0] && slot == "USER":
				names = slices.Collect(maps.Keys(c.Users))
			}
		}
		slices.Sort(names)
		return slices.DeleteFunc(names, func(name string) bool { return slot == "CLUSTER..." && slices.Contains(args, name) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// examplesOf returns the first example of each command.
func examplesOf(commands []*cobra.Command) string {
	var lines []string
	for _, cmd := range commands {
		if first, _, _ := strings.Cut(strings.ReplaceAll(cmd.Example, "\\\n", ""), "\n"); first != "" && !cmd.Hidden {
			lines = append(lines, first)
		}
	}
	return strings.Join(lines, "\n")
}
