package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A plainSwitch hides IsBoolFlag, for which the help would show --json[=true|false].
type plainSwitch struct{ pflag.Value }

// showSwitchesPlainly has the help list a boolean flag by its name alone.
func showSwitchesPlainly(root *cobra.Command) {
	usage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.Value.Type() == "bool" {
					flag.Value = plainSwitch{flag.Value}
				}
			})
		}
		return usage(cmd)
	})
}
