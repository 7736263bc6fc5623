package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func sandboxReservationCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reservation NAME --project P --zone Z --machine-type T --count N",
		Short: "Make, change or remove a reservation",
		Long: `Make a reservation, or change the one of that name, which keeps what no flag sets.
One of a family that only Google can reserve is dense. When a reservation ends or
is removed, its reservation-bound machines are stopped or deleted.`,
		Example: `  muster sandbox reservation b200-block --project acme-ml --zone us-central1-b --machine-type a4-highgpu-8g --count 16
  muster sandbox reservation b200-next --project acme-ml --zone us-central1-b --machine-type a4-highgpu-8g --count 64 --blocks 2 --share acme-lab --end 720h
  muster sandbox reservation b200-block --project acme-ml --zone us-central1-b --remove`,
		Args: cobra.ExactArgs(1),
	}
	var r control.Reservation
	flags := cmd.Flags()
	flags.StringVar(&r.Project, "project", "", "the `PROJECT` that owns the reservation")
	flags.StringVar(&r.Zone, "zone", "", "the `ZONE` that it is in")
	flags.StringVar(&r.MachineType, "machine-type", "", "the machine `TYPE` that it holds")
	flags.IntVar(&r.Count, "count", 0, "it holds `N` machines")
	flags.BoolVar(&r.Dense, "dense", false, "admit only reservation-bound machines")
	flags.BoolVar(&r.Automatic, "automatic", false, "admit machines that name no reservation, and no others")
	flags.StringSliceVar(&r.SharedWith, "share", nil, "the other `PROJECTS` that may use it")
	flags.IntVar(&r.Blocks, "blocks", 0, "a dense one has `N` blocks (default 1)")
	end := flags.String("end", "", "the `TIME` at which it ends: a date, an RFC 3339 time, or a duration from now")
	remove := flags.Bool("remove", false, "end it now")
	for _, name := range []string{"count", "dense", "automatic", "share", "blocks", "end"} {
		cmd.MarkFlagsMutuallyExclusive("remove", name)
	}
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (_ string, err error) {
		if r.Name = args[0]; *remove {
			return fmt.Sprintf("Reservation %s has ended.", r.Name), c.RemoveReservation(ctx, r.Project, r.Zone, r.Name)
		}
		if r.MachineType == "" || !flags.Changed("count") {
			return "", errors.New(`the flags "machine-type" and "count" are required, unless "remove" is set`)
		}
		if r.End, err = parseEnd(*end, time.Now()); err != nil {
			return "", err
		}
		return fmt.Sprintf("Reservation %s holds %d of %s in %s.", r.Name, r.Count, r.MachineType, r.Zone), c.AddReservation(ctx, r)
	}, "project", "zone")
}

// parseEnd returns the zero time for no text.
func parseEnd(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		return now.Add(d), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("--end is %q, and must be like 2027-03-01, 2027-03-01T12:00:00Z or 720h", text)
}

func sandboxExpireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "expire [MACHINE] --project P",
		Short:   "End the run of Flex-start machines now",
		Long:    "End a running Flex-start machine, or all of a project's, as if its run duration were over.",
		Example: `  muster sandbox expire --project acme-ml`,
		Args:    cobra.MaximumNArgs(1),
	}
	project := cmd.Flags().String("project", "", "the machines' `PROJECT`")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		names, err := c.Expire(ctx, control.Expiry{Project: *project, Machine: strings.Join(args, "")})
		return fmt.Sprintf("Expired %s.", strings.Join(names, ", ")), err
	}, "project")
}

func sandboxMaintenanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "maintenance [MACHINE] --project P",
		Short: "Announce maintenance of a machine or a reservation",
		Long: `Announce maintenance of a machine, or of those that run in a reservation. When its
window opens, a machine that cannot migrate is stopped, repaired and restarted.`,
		Example: `  muster sandbox fault maintenance atlas-train-003 --project acme-ml --in 10m
  muster sandbox fault maintenance --reservation b200-block --project acme-ml --zone us-central1-b`,
		Args: cobra.MaximumNArgs(1),
	}
	var m control.Maintenance
	flags := cmd.Flags()
	flags.StringVar(&m.Project, "project", "", "the `PROJECT` of the machine or reservation")
	flags.StringVar(&m.Zone, "zone", "", "its `ZONE`, which a reservation needs")
	flags.StringVar(&m.Reservation, "reservation", "", "the `RESERVATION` whose machines are meant")
	flags.DurationVar(&m.In, "in", 7*24*time.Hour, "the window opens this `DURATION` from now")
	flags.BoolVar(&m.Unscheduled, "unscheduled", false, "announce it as the answer to a fault")
	flags.BoolVar(&m.Fixed, "fixed", false, "do not let it be started early")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		m.Machine = strings.Join(args, "")
		return fmt.Sprintf("Maintenance of %s starts in %s.", m.Machine+m.Reservation, m.In), c.AnnounceMaintenance(ctx, m)
	}, "project")
}
