package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/schema"
)

func poolCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var (
		pool           edit.NewPool
		labels, taints []string
	)
	cmd := &cobra.Command{
		Use:   "create CLUSTER POOL",
		Short: "Add a pool to the config",
		Long: `Write a pool into a file of its own in the cluster's directory. No machine is made
until the edit is applied; muster plan shows its cost, its quota and what its
reservation has left. A pool has --machine-type and --size, or on existing hosts --hosts.`,
		Example: `  muster pool create lab infer --machine-type g2-standard-24 --size 4
  muster pool create k8s train --machine-type a3-highgpu-8g --size 2 \
      --label team=vision --taint nvidia.com/gpu=present:NoSchedule --gpu-driver 580
  muster pool create rack new --hosts 'gpu-[17-24]'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) != 2 {
				return errors.New("name a cluster and the new pool, as in: muster pool create lab infer --machine-type g2-standard-24 --size 4")
			}
			if sized := cmd.Flags().Changed("size"); len(pool.Hosts) > 0 && (sized || pool.MachineType != "") || len(pool.Hosts) == 0 && (!sized || pool.MachineType == "") {
				return errors.New("give --machine-type and --size, or else --hosts")
			}
			if pool.Labels, err = parseLabels(labels); err != nil {
				return err
			}
			if pool.Taints, err = parseTaints(taints); err != nil {
				return err
			}
			return flags.edit(cmd, edit.CreatePool(args[0], args[1], pool))
		},
	}
	set := cmd.Flags()
	set.StringVar(&pool.MachineType, "machine-type", "", "the machines' `TYPE`")
	set.IntVar(&pool.Size, "size", 0, "make `N` machines")
	set.StringArrayVar(&pool.Hosts, "hosts", nil, "existing hosts, as a `LIST` such as gpu-[01-16]")
	set.StringVar(&pool.Subnet, "subnet", "", "an existing `SUBNET` of the cluster's network (default: the cluster's own)")
	set.StringVar(&pool.Image, "image", "", "the `IMAGE` that the machines boot")
	set.StringVar(&pool.GPUDriver, "gpu-driver", "", "with Kubernetes, the `BRANCH` of NVIDIA's driver, such as 580")
	set.StringArrayVar(&labels, "label", nil, "a label, as `KEY=VALUE`; may be repeated")
	set.StringArrayVar(&taints, "taint", nil, "with Kubernetes, a taint, as `KEY[=VALUE][:EFFECT]`; may be repeated")
	flags.register(cmd)
	return family("pool", "Create a pool", cmd)
}

func parseLabels(values []string) (map[string]string, error) {
	all := map[string]string{}
	for _, text := range values {
		key, value, _ := strings.Cut(text, "=")
		if _, twice := all[key]; twice {
			return nil, fmt.Errorf("--label %q is given twice; keep one", key)
		}
		all[key] = value
	}
	return all, nil
}

// parseTaints reads taints as kubectl spells them.
func parseTaints(texts []string) (map[string]schema.Taint, error) {
	taints := map[string]schema.Taint{}
	for _, text := range texts {
		rest, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(rest, "=")
		if _, twice := taints[key]; twice {
			return nil, fmt.Errorf("--taint %q is given twice; keep one", key)
		}
		taints[key] = schema.Taint{Value: value, Effect: effect}
	}
	return taints, nil
}
