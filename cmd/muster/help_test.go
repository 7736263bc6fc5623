package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasExamplesThatItsFlagsAccept(t *testing.T) {
	call, word := regexp.MustCompile(`\bmuster ((?:"[^"]*"|[^|#)>;&\n])*)`), regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		calls := call.FindAllStringSubmatch(strings.ReplaceAll(cmd.Example, "\\\n", ""), -1)
		if !strings.Contains(cmd.Example, cmd.CommandPath()) && !cmd.Hidden {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for _, c := range calls {
			named, rest, err := rootCommand().Find(word.FindAllString(c[1], -1))
			if err == nil {
				err = named.ParseFlags(rest)
			}
			if err != nil || strings.HasSuffix(named.Use, " COMMAND") {
				t.Errorf("%s has the example %q, which names %s: %v", cmd.CommandPath(), c[0], named.CommandPath(), err)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	root := rootCommand()
	root.InitDefaultHelpCmd() // Running a command adds it.
	visit(root)
}

func TestTheHelpShowsEachFlagAloneOrWithACapitalPlaceholder(t *testing.T) {
	flag, plain := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--.*?)(?:  |$)`), regexp.MustCompile(`^--[-a-z0-9]+( [A-Z][^a-z]*)?$`)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.InitDefaultHelpFlag()
		_, flags, found := strings.Cut(cmd.UsageString(), "\nFlags:\n")
		if !found {
			t.Errorf("%s lists no flags", cmd.CommandPath())
		}
		for _, shown := range flag.FindAllStringSubmatch(flags, -1) {
			if !plain.MatchString(shown[1]) {
				t.Errorf("%s shows %s", cmd.CommandPath(), shown[1])
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}
