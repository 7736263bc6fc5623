package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/hostlist"
	"github.com/muster-hpc/muster/schema/plan"
)

// nodeEditCommands returns the commands under muster node that edit the config.
func nodeEditCommands(repo *repoFlags) []*cobra.Command {
	return []*cobra.Command{nodeAddCommand(repo), nodeRemoveCommand(repo), nodeLabelCommand(repo)}
}

func nodeAddCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var deleteOnRemoval bool
	cmd := &cobra.Command{
		Use:   "add CLUSTER POOL INSTANCE...",
		Short: "Have a pool adopt existing instances, in the config",
		Long: `Name instances of Google Cloud for a pool to adopt, besides the machines of its
size. The plan checks that each is of the pool's zone, network and type. Nothing is
recreated or restarted: an instance joins when its startup script next runs. One
that is later removed is cleaned and left running.`,
		Example: `  muster node add lab gpu trainer-1 trainer-2
  muster node add lab gpu 'trainer-[1-8]' --pr`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 3 {
				return errors.New("name a cluster, a pool and instances, as in: muster node add lab gpu trainer-1")
			}
			names, err := hostlist.Expand(strings.Join(args[2:], ","))
			if err != nil {
				return fmt.Errorf("that is not a list of instances: %w; write it as in trainer-[1-8]", err)
			}
			return flags.edit(cmd, edit.AddNodes(args[0], args[1], names, deleteOnRemoval))
		},
	}
	cmd.Flags().BoolVar(&deleteOnRemoval, "delete-on-removal", false, "delete each instance when it leaves the cluster")
	flags.register(cmd)
	return cmd
}

func nodeRemoveCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	cmd := &cobra.Command{
		Use:   "remove CLUSTER NODE...",
		Short: "Take named workers out of their pools, in the config",
		Long: `Mark workers as removed in the CUE, and lower each pool's size by as many. The
other nodes keep their names and machines. When the edit is applied, each is
closed to new jobs, and its machine is deleted once its jobs have ended. An
existing host or an adopted instance is cleaned instead, and left running.`,
		Example: `  muster node remove lab gpu-003
  muster node remove lab 'gpu-[003-005]' --pr`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a cluster and its nodes, as in: muster node remove lab gpu-003")
			}
			status, nodes, err := flags.nodes(cmd, args[0], args[1:])
			if err != nil {
				return err
			}
			return flags.edit(cmd, edit.RemoveNodes(status, nodes))
		},
	}
	flags.register(cmd)
	return cmd
}

func nodeLabelCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	cmd := &cobra.Command{
		Use:   "label CLUSTER NODE... KEY=VALUE|KEY-...",
		Short: "Set or remove labels of named workers, in the config",
		Long: `Set labels with KEY=VALUE, or remove them with KEY-. Once the edit is applied, a
label is the Slurm feature KEY_VALUE, or KEY if the value is empty, and a job asks
for it with --constraint. On Kubernetes it is the node's label. No job is disturbed.`,
		Example: `  muster node label lab 'gpu-[001-004]' rack=a
  muster node label lab gpu-002 rack- flaky=`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var names []string
			labels := map[string]*string{}
			for _, arg := range args[min(1, len(args)):] {
				key, value, sets := strings.Cut(arg, "=")
				given := &value
				if !sets {
					if key, given = strings.TrimSuffix(arg, "-"), nil; key == arg {
						names = append(names, arg)
						continue
					}
				}
				if _, twice := labels[key]; twice {
					return fmt.Errorf("the label %q is given twice; keep one", key)
				}
				labels[key] = given
			}
			if len(names) == 0 || len(labels) == 0 {
				return errors.New("name a cluster, its nodes, and labels as KEY=VALUE or KEY-, as in: muster node label lab gpu-003 rack=a")
			}
			status, nodes, err := flags.nodes(cmd, args[0], names)
			if err != nil {
				return err
			}
			return flags.edit(cmd, edit.LabelNodes(status, nodes, labels))
		},
	}
	flags.register(cmd)
	return cmd
}

// nodes returns the full names of a cluster's machines, and of nodes that only
// its config still has.
func (f *editFlags) nodes(cmd *cobra.Command, cluster string, args []string) (plan.ClusterStatus, []string, error) {
	src, status, err := f.observe(cmd, cluster)
	if err != nil {
		return status, nil, err
	}
	known := status
	if c := src.described(cluster); c != nil {
		for name := range c.Nodes {
			if status.Node(name).Name == "" {
				known.Nodes = append(slices.Clip(known.Nodes), plan.NodeStatus{Name: name})
			}
		}
	}
	names, err := nodeNames(known, args)
	return status, names, err
}
