package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// A logSource starts the JSON of muster logs.
type logSource struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	Log     string `json:"log"`
}

type logListing struct {
	logSource
	wire.LogLines
}

type logLine struct {
	logSource
	Line string `json:"line"`
}

func logsCommand(repo *repoFlags) *cobra.Command {
	var (
		q      wire.LogQuery
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "logs CLUSTER [NODE]",
		Short: "Show the log of the controller or of a node",
		Long: `Show the end of the controller's log or, with a node, of that node's slurmd.
Every machine also has the logs "agent" and "lifecycle", and the head has
"slurmdbd". A Kubernetes node has "kubelet" and "containerd", and an existing
host "setup". The head fetches the log and leaves it in the cluster's mailbox, so
this needs write access to the mailbox, and no route into the cluster.

With --follow and --json, each line of the log is one object on a line of its own.`,
		Example: `  muster logs atlas
  muster logs atlas train-003 --tail 20 --follow
  muster logs atlas login --log lifecycle`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return errors.New("name a cluster and at most one node, as in: muster logs atlas train-003")
			}
			if q.Tail < 0 || q.Tail > wire.MaxLogLines {
				return fmt.Errorf("--tail %d: give a number of lines from 0 to %d", q.Tail, wire.MaxLogLines)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, c, err := repo.look(cmd, args[:1])
			if err != nil {
				return err
			}
			head, err := inspect.Head(ctx, f.reconciler.Provider, c)
			if err != nil {
				return err
			}
			if q, err = chooseLog(c, args[1:], q); err != nil {
				return err
			}
			return explainSilence(c.Name, repo.printLog(cmd, head, c.Name, q, follow))
		},
	}
	cmd.Flags().IntVarP(&q.Tail, "tail", "n", 100, "show the last `N` lines")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new lines until interrupted")
	cmd.Flags().StringVar(&q.Log, "log", "", "show the log with this `NAME`, such as slurmd, kubelet, agent or lifecycle")
	return cmd
}

// chooseLog fills in the machine, which is the head unless one is named, and
// that machine's first log unless the query names another.
func chooseLog(c plan.ClusterStatus, named []string, q wire.LogQuery) (wire.LogQuery, error) {
	q.Node = c.Spec.HeadName()
	if len(named) > 0 {
		var err error
		if q.Node, err = nodeName(c, named[0]); err != nil {
			return q, err
		}
	}
	logs := inspect.Logs(c, c.Node(q.Node))
	q.Log = cmp.Or(q.Log, logs[0])
	return q, q.Check(logs)
}

func (f *repoFlags) printLog(cmd *cobra.Command, head query.Client, cluster string, q wire.LogQuery, follow bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	source := logSource{Version: plan.Version, Cluster: cluster, Node: q.Node, Log: q.Log}
	warn := func(words string) { cmd.PrintErrln("muster:", render.Inert(words)) }
	each := func(some wire.LogLines) error {
		if some.Cut {
			warn(fmt.Sprintf("only the last %d KiB of the log are shown", wire.MaxLogBytes>>10))
		}
		for _, line := range some.Lines {
			if err := f.printLogLine(out, logLine{source, line}); err != nil {
				return err
			}
		}
		return nil
	}
	if follow {
		if err := head.FollowLog(ctx, q, each, warn); ctx.Err() == nil {
			return err
		}
		return nil // An interrupt is how following ends.
	}
	lines, err := head.Log(ctx, q)
	switch {
	case err != nil:
		return err
	case f.json:
		return show(f, out, logListing{source, lines}, nil)
	case len(lines.Lines) == 0 && q.Tail > 0:
		warn(fmt.Sprintf("the %s log of %s is empty", q.Log, q.Node))
	}
	return each(lines)
}

func (f *repoFlags) printLogLine(out io.Writer, line logLine) error {
	if !f.json {
		_, err := fmt.Fprintln(out, render.Inert(line.Line))
		return err
	}
	var indented, compact bytes.Buffer
	if err := show(f, &indented, line, nil); err != nil {
		return err
	}
	if err := json.Compact(&compact, indented.Bytes()); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, &compact)
	return err
}

func explainSilence(cluster string, err error) error {
	if errors.Is(err, query.ErrSilent) {
		return fmt.Errorf("cluster %s: %w; see muster status %[1]s", cluster, err)
	}
	return err
}
