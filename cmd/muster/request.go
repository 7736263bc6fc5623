package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// requestHelp ends the help of every command that files a request.
const requestHelp = `

It shows the jobs that it would hit, asks, and files a request in the cluster's
journal. It exits with 0 when that is done, 1 when it has failed, 3 when it is
refused, and 2 when it is filed and still waiting; the next apply, or the loop, then
carries it on. With --json, progress goes to standard error and the receipt to
standard output.`

// requestFlags are those of every command that files a request.
type requestFlags struct {
	*repoFlags
	request     plan.Request
	yes, noWait bool
	timeout     time.Duration
}

func (f *requestFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.Long += requestHelp
	cmd.Flags().StringVar(&f.request.Reason, "reason", "", "say why, in one line of `TEXT`")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "begin it, and do not wait")
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultTimeout, "wait this `DURATION` at most for it to be done")
	return cmd
}

func (f *requestFlags) check(cmd *cobra.Command) error {
	switch {
	case f.timeout <= 0:
		return errors.New("--timeout must be above zero, such as 20m; --no-wait does not wait at all")
	case f.noWait && cmd.Flags().Changed("timeout"):
		return errors.New("--no-wait and --timeout disagree; give one of them")
	case strings.ContainsFunc(f.request.Reason, unicode.IsControl):
		return errors.New("--reason must be one line of plain text")
	}
	return nil
}

// file files the request, for the nodes if any are named, and sees it through.
func (f *requestFlags) file(cmd *cobra.Command, cluster string, nodes []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	src, err := f.reach(cmd, []string{cluster})
	if err != nil {
		return err
	}
	if len(nodes) > 0 {
		status, err := src.cluster(cmd.Context(), []string{cluster})
		if err != nil {
			return err
		}
		if f.request.Nodes, err = nodeNames(status, nodes); err != nil {
			return err
		}
	}
	ticker, agreed := f.ticker(cmd), false
	options := reconcile.RequestOptions{
		Confirm: func(r plan.Receipt) (err error) {
			ticker.Request(r)
			if !f.yes {
				err = ask(cmd, "Go ahead?", "yes")
			}
			ticker.Began, agreed = time.Now(), err == nil
			return err
		},
		Progress: func(p reconcile.Progress) { ticker.Tick(time.Now(), p.Cluster, p.Started, p.Waiting, p.Obstacle) },
	}
	if !f.noWait {
		options.Timeout = f.timeout
	}
	receipt, err := src.reconciler.Request(cmd.Context(), src.Target([]string{cluster}), cluster, f.request, options)
	ticker.Flush(time.Now())
	switch interrupted := err != nil && cmd.Context().Err() != nil; {
	case interrupted && !agreed:
		return errors.New("interrupted; nothing was changed")
	case interrupted:
		return fmt.Errorf("interrupted; a request that was filed carries on with the next apply or the loop, and muster history %s shows it", cluster)
	case err != nil:
		return err
	}
	receipt.Jobs, receipt.Warnings = listed(receipt.Jobs), listed(receipt.Warnings)
	ticker.Receipt(receipt, time.Since(ticker.Began))
	if err := show(f.repoFlags, cmd.OutOrStdout(), receipt, func(render.Printer, plan.Receipt) {}); err != nil {
		return err
	}
	return receiptVerdict(receipt)
}

func receiptVerdict(r plan.Receipt) error {
	switch {
	case r.Error != "":
		return exitError
	case !r.Done:
		return exitChangesRemain
	}
	return nil
}
