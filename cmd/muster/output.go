package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

func printer(out io.Writer) render.Printer {
	file, ok := out.(*os.File)
	color := ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return render.Printer{Out: out, Color: color}
}

// ticker returns one that writes where it will not spoil the JSON.
func (f *repoFlags) ticker(cmd *cobra.Command) *render.Ticker {
	out := cmd.OutOrStdout()
	if f.json {
		out = cmd.ErrOrStderr()
	}
	return &render.Ticker{Printer: printer(out), Began: time.Now()}
}

// tell prints one line, which may hold text from the config or the cloud.
func tell(p render.Printer, format string, args ...any) {
	_, _ = fmt.Fprintln(p.Out, render.Inert(fmt.Sprintf(format, args...)))
}

// ask puts a question, and returns an error unless it is answered with the word.
func ask(cmd *cobra.Command, question, word string) error {
	answer, err := prompt(cmd, fmt.Sprintf("%s Only %q goes ahead: ", question, word), "nothing was changed; pass --yes to go ahead without asking")
	if err == nil && !strings.EqualFold(answer, word) {
		return errors.New("nothing was changed")
	}
	return err
}

// prompt reads one line. unanswered says what follows from there being none.
func prompt(cmd *cobra.Command, question, unanswered string) (string, error) {
	cmd.PrintErr("\n", render.Inert(question))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- answer
	}()
	select {
	case <-cmd.Context().Done():
		return "", context.Cause(cmd.Context())
	case answer := <-answers:
		if answer == "" {
			cmd.PrintErrln()
			return "", errors.New("there was no one to ask, so " + unanswered)
		}
		return strings.TrimSpace(answer), nil
	}
}

// show prints a value as JSON if that was asked for, and otherwise as text.
func show[T any](f *repoFlags, out io.Writer, value T, text func(render.Printer, T)) error {
	if !f.json {
		text(printer(out), value)
		return nil
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// This is the one sequence by which a JSON string could start a workflow
	// command in a CI log.
	_, err := out.Write(bytes.ReplaceAll(encoded.Bytes(), []byte("##["), []byte(`##\u005b`)))
	return err
}

// listed returns a list that is never null in JSON.
func listed[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// verdict returns the exit status that a plan calls for.
func verdict(p plan.Plan, changesMatter bool) error {
	switch {
	case p.Denied():
		return exitRefused
	case slices.ContainsFunc(p.Clusters, func(c plan.Cluster) bool { return c.Error != "" }):
		return exitError
	case changesMatter && slices.ContainsFunc(p.Clusters, func(c plan.Cluster) bool { return len(c.Changes) > 0 }):
		return exitChangesRemain
	}
	return nil
}
