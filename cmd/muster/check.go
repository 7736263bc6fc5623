package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// checkGrace is how long the head has to take on a check, to end one, and to
// report one that has reached its timeout.
const checkGrace = 2 * time.Minute

type checkFlags struct {
	*repoFlags
	order      plan.Check
	pool, show string
	expect     float64
	timeout    time.Duration
}

type checkOutcome struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	wire.CheckResult
}

func checkCommand(repo *repoFlags) *cobra.Command {
	f := &checkFlags{repoFlags: repo}
	cmd := &cobra.Command{
		Use:   "check CLUSTER [NODE...]",
		Short: "Test GPU nodes with diagnostics and NCCL, and name the bad ones",
		Long: `Run DCGM's diagnostic on each GPU node and, with --nccl, an all-gather on pairs of
them, pairing again until a slow or failed result is narrowed to a node. The tests
are ordinary Slurm jobs that queue behind everyone's. No node's state is changed.

It exits with 0 when every node has passed, 1 when one is bad, suspect or cannot be
tested, 2 when some were not checked, and 3 when it is refused. An interrupt cancels
its jobs. With --json, progress goes to standard error.`,
		Example: `  muster check atlas
  muster check atlas --pool train --nccl
  muster check atlas 'train-[001-004]' --nccl --expect 300 --level 2`,
		Args: f.check,
		RunE: f.run,
	}
	cmd.Flags().StringVar(&f.pool, "pool", "", "check only the nodes of this `POOL`")
	cmd.Flags().BoolVar(&f.order.NCCL, "nccl", false, "also measure bus bandwidth between nodes")
	cmd.Flags().Float64Var(&f.expect, "expect", 0, "the least bus `BANDWIDTH` that passes, in GB/s, in place of the family's; 0 for none")
	cmd.Flags().IntVar(&f.order.Level, "level", 1, "DCGM's diagnostic `LEVEL`: 1 takes seconds, 2 minutes, 3 a quarter of an hour, 4 over an hour")
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Hour, "cancel the jobs that have not ended after this `DURATION` (3h with --level 4)")
	cmd.Flags().StringVar(&f.show, "show", "", "start nothing, and show the check with this `ID`")
	return cmd
}

func (f *checkFlags) check(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	if f.order.Level == 4 && !given("timeout") {
		f.timeout = 3 * time.Hour
	}
	f.order.Seconds = int(f.timeout.Seconds())
	switch {
	case len(args) == 0:
		return errors.New("name a cluster, as in: muster check atlas --nccl")
	case given("show") && (len(args) > 1 || slices.ContainsFunc([]string{"pool", "nccl", "expect", "level", "timeout"}, given)):
		return errors.New("--show starts nothing, so it takes only a cluster")
	case given("pool") && len(args) > 1:
		return errors.New("name nodes or pass --pool, not both")
	case given("expect") && !f.order.NCCL:
		return errors.New("--expect is for NCCL tests; add --nccl")
	case f.expect < 0 || math.IsNaN(f.expect) || math.IsInf(f.expect, 0):
		return fmt.Errorf("--expect %v: give a bandwidth in GB/s, such as 120", f.expect)
	}
	return errors.Join(wire.CheckOrder(f.order).Check(), refuseEmpty(cmd, "pool"), refuseEmpty(cmd, "show"))
}

func (f *checkFlags) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	src, c, err := f.look(cmd, args[:1])
	if err != nil {
		return err
	}
	head, err := inspect.Head(ctx, src.reconciler.Provider, c)
	if err != nil {
		return err
	}
	var result wire.CheckResult
	if f.show != "" {
		result, err = head.Check(ctx, f.show)
	} else {
		result, err = f.conduct(cmd, src, c, head, args[1:])
	}
	if err != nil {
		return explainSilence(c.Name, err)
	}
	outcome := checkOutcome{plan.Version, c.Name, result}
	if err := show(f.repoFlags, cmd.OutOrStdout(), outcome, func(p render.Printer, o checkOutcome) { p.Check(o.Cluster, o.CheckResult) }); err != nil {
		return err
	}
	return checkVerdict(result)
}

// request returns one for the GPU nodes that were asked for.
func (f *checkFlags) request(cmd *cobra.Command, c plan.ClusterStatus, named []string) (plan.Request, error) {
	request := plan.Request{Verb: plan.VerbCheck, Check: f.order}
	names, err := nodeNames(c, named)
	if err != nil {
		return request, err
	}
	if f.pool != "" && !slices.ContainsFunc(c.Pools, func(p plan.PoolStatus) bool { return p.Name == f.pool }) {
		return request, fmt.Errorf("cluster %s has no pool %q; see muster status %[1]s", c.Name, f.pool)
	}
	request.Check.Expected = map[string]float64{}
	catalogue := schema.Catalogue()
	for _, node := range c.Nodes {
		// A machine that awaits replacement may be of a type that the config no longer has.
		kind, described := c.Spec.MachineTypes[node.MachineType]
		if !described {
			kind = catalogue[node.MachineType]
		}
		if len(names) > 0 && !slices.Contains(names, node.Name) || f.pool != "" && node.Pool != f.pool {
			continue
		}
		if node.Pool == "" || kind.GPUs == 0 && node.GPUs == 0 {
			if len(names) > 0 {
				return request, fmt.Errorf("%s is no GPU worker, so there is nothing to check on it", node.Name)
			}
			continue
		}
		request.Nodes, request.Check.Expected[node.MachineType] = append(request.Nodes, node.Name), float64(kind.BusBandwidth)
		if cmd.Flags().Changed("expect") {
			request.Check.Expected[node.MachineType] = f.expect
		}
	}
	if len(request.Nodes) == 0 {
		return request, fmt.Errorf("there is no GPU worker to check; see muster nodes %s", c.Name)
	}
	return request, nil
}

// conduct begins a check and follows it. If it cannot see it through, it ends it.
func (f *checkFlags) conduct(cmd *cobra.Command, src *fleet, c plan.ClusterStatus, head query.Client, named []string) (result wire.CheckResult, err error) {
	request, err := f.request(cmd, c, named)
	if err != nil {
		return result, err
	}
	var id string
	file := func(ctx context.Context, request plan.Request, confirm func(plan.Receipt) error) error {
		receipt, err := src.reconciler.Request(ctx, src.Target([]string{c.Name}), c.Name, request, reconcile.RequestOptions{Confirm: confirm, Timeout: checkGrace})
		switch {
		case err != nil:
			return err
		case receipt.Error != "":
			return errors.New(receipt.Error)
		case !receipt.Done:
			return fmt.Errorf("the head has not taken it on: %s", receipt.Waiting)
		}
		return nil
	}
	say := f.narrator(cmd)
	if err = file(cmd.Context(), request, func(r plan.Receipt) error { id = r.Request.ID; return nil }); err == nil {
		say(fmt.Sprintf("check %s has begun, and waits up to %v for nodes that are busy", id, f.timeout))
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout+checkGrace)
		defer cancel()
		err = head.FollowCheck(ctx, id, func(r wire.CheckResult) {
			if result = r; !r.Done {
				say(render.CheckProgress(r))
			}
		}, say)
		if errors.Is(err, context.DeadlineExceeded) {
			return result, fmt.Errorf("the head has not finished the check by its timeout; see muster status %s, and muster check %[1]s --show %s", c.Name, id)
		}
	}
	if err == nil || id == "" {
		return result, err
	}
	if cmd.Context().Err() != nil {
		err = errors.New("interrupted")
	}
	say("ending the check")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), 2*checkGrace)
	defer cancel()
	end := plan.Request{Verb: plan.VerbEndCheck, Check: plan.Check{Of: id}, Reason: id}
	if endErr := file(ctx, end, func(plan.Receipt) error { return nil }); endErr != nil {
		return result, fmt.Errorf("%w; nor could the check be ended (%w), so any jobs of it are cancelled at its timeout", err, endErr)
	}
	return result, fmt.Errorf("%w; the head cancels the check's jobs, and muster check %s --show %s has what it found", err, c.Name, id)
}

// narrator returns a function that prints each line of progress that is new.
func (f *checkFlags) narrator(cmd *cobra.Command) func(string) {
	p, last := f.ticker(cmd).Printer, ""
	return func(text string) {
		if text != last {
			last = text
			tell(p, "%s", text)
		}
	}
}

func checkVerdict(r wire.CheckResult) (status error) {
	if !r.Done {
		return exitChangesRemain
	}
	for _, node := range r.Nodes {
		if node.Verdict == wire.VerdictUnchecked {
			status = exitChangesRemain
		} else if node.Verdict != wire.VerdictPassed {
			return exitError
		}
	}
	return status
}
