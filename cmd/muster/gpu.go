package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
)

// An inspection is the JSON of muster gpu inspect, in which null is no reading.
type inspection struct {
	GPUs   []inspectedGPU `json:"gpus"`
	Events []inspectedXid `json:"events"`
	Action wire.Action    `json:"action"`
}

type inspectedGPU struct {
	Index              *int     `json:"index"`
	UtilizationPercent *float64 `json:"utilizationPercent"`
	MemoryPercent      *float64 `json:"memoryPercent"`
	TemperatureC       *float64 `json:"temperatureC"`
	PowerW             *float64 `json:"powerW"`
}

type inspectedXid struct {
	Xid int     `json:"xid"`
	Bus *string `json:"bus"`
}

func gpuCommand(repo *repoFlags) *cobra.Command {
	return family("gpu", "Judge saved GPU telemetry", &cobra.Command{
		Use:   "inspect FILE",
		Short: "Judge a saved scrape or kernel log as a node's agent would",
		Long: `Read a scrape of dcgm-exporter or AMD's device-metrics-exporter, or a kernel
log, and print each GPU's readings, the Xids and the action that they call for
by the built-in table. FILE may be - for standard input. It needs no repo and no
credentials, and exits with 0 whatever the action.`,
		Example: `  muster gpu inspect scrape.prom
  muster ssh atlas train-003 -- sudo dmesg | muster gpu inspect - --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one file, or - for standard input; see %s --help", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return repo.inspectGPUs(cmd, args[0]) },
	})
}

func (f *repoFlags) inspectGPUs(cmd *cobra.Command, name string) error {
	input := cmd.InOrStdin()
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	// An interrupt must end a read that waits on a terminal or a pipe.
	pipe, feed := io.Pipe()
	defer pipe.Close()
	defer context.AfterFunc(cmd.Context(), func() { feed.CloseWithError(context.Cause(cmd.Context())) })()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()
	found, err := gpu.Inspect(pipe)
	if err != nil {
		return fmt.Errorf("inspect %s: %w", name, err)
	}
	for _, note := range found.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), render.Inert("warning: "+name+": "+note))
	}
	report := inspection{GPUs: []inspectedGPU{}, Events: []inspectedXid{}, Action: found.Action}
	for _, r := range found.GPUs {
		value := func(metric gpu.Metric) *float64 {
			value, ok := r.Values[metric]
			return orNull(value, ok)
		}
		report.GPUs = append(report.GPUs, inspectedGPU{
			Index: orNull(r.Index, r.Index >= 0), UtilizationPercent: value(gpu.Utilization), MemoryPercent: orNull(r.MemoryPercent()),
			TemperatureC: value(gpu.Temperature), PowerW: value(gpu.Power),
		})
	}
	for _, xid := range found.Xids {
		report.Events = append(report.Events, inspectedXid{xid.Code, orNull(xid.Bus, xid.Bus != "")})
	}
	return show(f, cmd.OutOrStdout(), report, func(p render.Printer, _ inspection) { p.Inspection(found) })
}

func orNull[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}
