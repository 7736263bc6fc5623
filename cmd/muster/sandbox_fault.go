package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func sandboxFaultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault",
		Short: "Make something go wrong with a machine",
		Long: `Make something go wrong with a running machine, real or hollow.

A fault of its hardware lasts until it next boots. With --persist, it comes back
after each GPU reset and boot, until the machine is replaced or its host repaired.`,
		Example: `  muster sandbox fault xid atlas-train-003 79 --gpu 5 --project acme-ml
  muster sandbox fault slow-link atlas-train-007 --persist --project acme-ml
  muster sandbox fault maintenance atlas-train-001 --in 10m --project acme-ml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		sandboxDefectCommand(control.Xid, "Have a GPU's driver log an Xid", "Xid 79 also takes the GPU off the bus."),
		sandboxDefectCommand(control.MissingGPU, "Take a GPU away", "The kernel's log says nothing of it."),
		sandboxDefectCommand(control.Hang, "Stop all that runs on a machine", "The cloud still shows it as RUNNING."),
		sandboxDefectCommand(control.FrozenTelemetry, "Freeze the readings of a machine's GPUs", "Jobs and the kernel's log go on."),
		sandboxDefectCommand(control.SlowLink, "Cut a machine's bandwidth to others to a tenth", "Only an NCCL test that spans machines shows it."),
		sandboxPreemptCommand(), sandboxMaintenanceCommand(),
	)
	return cmd
}

// sandboxShortcut hides a command of sandbox fault that also works without that word.
func sandboxShortcut(cmd *cobra.Command) *cobra.Command {
	cmd.Hidden = true
	return cmd
}

func sandboxDefectCommand(kind, short, more string) *cobra.Command {
	d := control.Damage{Defect: control.Defect{Kind: kind}}
	operands, example, count := "MACHINE", "atlas-train-003", 1
	if kind == control.Xid {
		operands, example, count = "MACHINE CODE", example+" 79", 2
	}
	cmd := &cobra.Command{
		Use:     kind + " " + operands + " --project P",
		Short:   short,
		Long:    short + ". " + more,
		Example: "  muster sandbox fault " + kind + " " + example + " --project acme-ml",
		Args:    cobra.ExactArgs(count),
	}
	flags := cmd.Flags()
	flags.StringVar(&d.Project, "project", "", "the machine's `PROJECT`")
	flags.StringVar(&d.Zone, "zone", "", "the machine's `ZONE`, if several have one of that name")
	flags.BoolVar(&d.Persist, "persist", false, "outlast GPU resets and boots")
	if kind == control.Xid || kind == control.MissingGPU {
		flags.IntVar(&d.GPU, "gpu", 0, "the GPU's `INDEX`")
	}
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (_ string, err error) {
		if d.Machine = args[0]; kind == control.Xid {
			if d.Code, err = strconv.Atoi(args[1]); err != nil {
				return "", fmt.Errorf("the code is %q, and must be a number, such as 79", args[1])
			}
		}
		return map[string]string{
			control.Xid:             fmt.Sprintf("GPU %d of %s has logged Xid %d.", d.GPU, d.Machine, d.Code),
			control.MissingGPU:      fmt.Sprintf("GPU %d of %s is missing.", d.GPU, d.Machine),
			control.Hang:            d.Machine + " hangs.",
			control.FrozenTelemetry: "The telemetry of " + d.Machine + " is frozen.",
			control.SlowLink:        d.Machine + " has a slow link.",
		}[kind], c.Damage(ctx, d)
	}, "project")
}
