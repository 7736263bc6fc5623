package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// sandboxLocator adds --dir to a command, and returns a function that finds the
// URL of the sandbox meant.
func sandboxLocator(cmd *cobra.Command) func() (string, error) {
	dir := cmd.Flags().String("dir", "", "the sandbox's `DIR` (default: the sandbox at $"+sandboxVariable+")")
	return func() (string, error) {
		if *dir != "" {
			return sandbox.URL(*dir)
		}
		switch url := os.Getenv(sandboxVariable); {
		case url == "":
			return "", fmt.Errorf("no sandbox is named: set %s to the URL that muster sandbox up prints, or give --dir", sandboxVariable)
		case !strings.HasPrefix(url, "http://") || strings.ContainsAny(url, " \n"):
			return "", fmt.Errorf("%s is %q, which is no sandbox's URL; set it to the last line that muster sandbox up prints", sandboxVariable, url)
		default:
			return strings.TrimRight(url, "/"), nil
		}
	}
}

// sandboxShaper completes a command that makes one change to a sandbox. The
// change returns the sentence to print if it succeeds.
func sandboxShaper(cmd *cobra.Command, change func(context.Context, *control.Client, []string) (string, error), required ...string) *cobra.Command {
	locate := sandboxLocator(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		url, err := locate()
		if err != nil {
			return err
		}
		done, err := change(cmd.Context(), control.New(url), args)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), done)
		}
		return err
	}
	return sandboxRequires(cmd, required...)
}

func sandboxQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota QUOTA_ID LIMIT --project P --region R",
		Short: "Set a quota",
		Long: `Set a quota. QUOTA_ID is a Cloud Quotas ID or a Compute metric; an unknown one
is answered with the list. A global quota needs no region.`,
		Example: `  muster sandbox quota HighScaleSSDStorageGibPerRegion 10240 --project acme-ml --region us-central1
  muster sandbox quota GPUS_PER_GPU_FAMILY:NVIDIA_H100 16 --project acme-ml --region us-central1`,
		Args: cobra.ExactArgs(2),
	}
	project := cmd.Flags().String("project", "", "the `PROJECT` that has the quota")
	region := cmd.Flags().String("region", "", "the `REGION` that it applies to")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		limit, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil || limit < 0 {
			return "", fmt.Errorf("the limit is %q, and must be a whole number, zero or more", args[1])
		}
		return fmt.Sprintf("Quota %s of %s is %d.", args[0], *project, limit), c.SetQuota(ctx, *project, *region, args[0], limit)
	}, "project")
}

func sandboxStockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stock MACHINE_TYPE COUNT --zone Z",
		Short: "Limit how many unreserved machines a zone has",
		Long: `Limit how many unreserved machines of a type can run in a zone at once, counting
those that already do. A COUNT of "unlimited" lifts the limit.`,
		Example: `  muster sandbox stock a3-highgpu-8g 5 --zone us-central1-a
  muster sandbox stock a3-highgpu-8g unlimited --zone us-central1-a`,
		Args: cobra.ExactArgs(2),
	}
	zone := cmd.Flags().String("zone", "", "the `ZONE` that has the machines")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		count, err := strconv.Atoi(args[1])
		if args[1] == "unlimited" {
			count = -1
		} else if err != nil || count < 0 {
			return "", fmt.Errorf(`the count is %q, and must be a whole number, zero or more, or "unlimited"`, args[1])
		}
		return fmt.Sprintf("The stock of %s in %s is %s.", args[0], *zone, args[1]), c.SetStock(ctx, *zone, args[0], count)
	}, "zone")
}

func sandboxMachineTypeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "machine-type NAME --cpus N --memory-mib N",
		Short:   "Offer a machine type that the catalogue lacks",
		Example: `  muster sandbox machine-type a9-highgpu-8g --cpus 224 --memory-mib 4063232 --gpus 8 --accelerator nvidia-b200`,
		Args:    cobra.ExactArgs(1),
	}
	var t control.MachineType
	flags := cmd.Flags()
	flags.StringVar(&t.Arch, "arch", "amd64", "the `ARCH`: amd64 or arm64")
	flags.IntVar(&t.CPUs, "cpus", 0, "it has `N` vCPUs")
	flags.Int64Var(&t.MemoryMiB, "memory-mib", 0, "it has `N` MiB of memory")
	flags.IntVar(&t.GPUs, "gpus", 0, "it has `N` GPUs")
	flags.StringVar(&t.Accelerator, "accelerator", "", "Google's `NAME` for the GPU")
	flags.IntVar(&t.LocalSSDGiB, "local-ssd-gib", 0, "it has `N` GiB of local SSD")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		t.Name = args[0]
		return fmt.Sprintf("Every zone offers %s.", t.Name), c.AddMachineType(ctx, t)
	}, "cpus", "memory-mib")
}

func sandboxImageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image NAME --project P",
		Short: "Publish a boot image",
		Long: `Publish a boot image. Machines run the same programs whatever their image, unless
it is broken: those of --broken gpu come up with one GPU too few, and those of
--broken boot never run their startup script. A recipe built on --broken build fails.`,
		Example: `  muster sandbox image slurm-2026-11 --project acme-ml --family slurm
  muster sandbox image bad-driver --project acme-ml --broken gpu`,
		Args: cobra.ExactArgs(1),
	}
	var image control.Image
	flags := cmd.Flags()
	flags.StringVar(&image.Project, "project", "", "the `PROJECT` that owns the image")
	flags.StringVar(&image.Family, "family", "", "the `FAMILY` whose newest image it becomes")
	flags.StringVar(&image.Arch, "arch", "", "the `ARCH`: amd64 or arm64 (default: the family's, or amd64)")
	flags.StringVar(&image.Broken, "broken", "", "the `PART` that fails on its machines: gpu, boot or build")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		image.Name = args[0]
		return fmt.Sprintf("Published projects/%s/global/images/%s.", image.Project, image.Name), c.AddImage(ctx, image)
	}, "project")
}

func sandboxBucketCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bucket NAME --project P",
		Short:   "Make a versioned bucket",
		Long:    `Make a bucket that keeps the versions of its objects, as fleet: store: "gs://NAME" needs.`,
		Example: `  muster sandbox bucket acme-muster --project acme-ml`,
		Args:    cobra.ExactArgs(1),
	}
	project := cmd.Flags().String("project", "", "the `PROJECT` that owns the bucket")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		name := strings.TrimSuffix(strings.TrimPrefix(args[0], "gs://"), "/")
		return fmt.Sprintf("Project %s has the versioned bucket gs://%s.", *project, name), c.AddBucket(ctx, control.Bucket{Project: *project, Name: name})
	}, "project")
}

func sandboxPreemptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "preempt MACHINE --project P",
		Short:   "Take a Spot machine back",
		Long:    "Preempt a running Spot machine. It is deleted or stopped, as its instanceTerminationAction says.",
		Example: `  muster sandbox fault preempt atlas-spot-003 --project acme-ml`,
		Args:    cobra.ExactArgs(1),
	}
	var p control.Preemption
	cmd.Flags().StringVar(&p.Project, "project", "", "the machine's `PROJECT`")
	cmd.Flags().StringVar(&p.Zone, "zone", "", "the machine's `ZONE`, if several have one of that name")
	return sandboxShaper(cmd, func(ctx context.Context, c *control.Client, args []string) (string, error) {
		p.Machine = args[0]
		return fmt.Sprintf("Preempted %s.", p.Machine), c.Preempt(ctx, p)
	}, "project")
}
