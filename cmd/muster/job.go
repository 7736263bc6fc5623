package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/schema/plan"
)

func jobCommand(repo *repoFlags) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: plan.VerbCancel}}
	return family("job", "Show or cancel jobs", jobShowCommand(repo), flags.register(&cobra.Command{
		Use:   "cancel CLUSTER ID...",
		Short: "End jobs, running or waiting",
		Long:  "End jobs, whoever owns them. muster jobs lists their IDs.",
		Example: `  muster job cancel atlas 4112
  muster job cancel atlas 4112,4120 --reason "wrong dataset" --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a cluster and its jobs, as in: muster job cancel atlas 4112")
			}
			for _, arg := range args[1:] {
				ids := jobItem.FindAllString(arg, -1)
				if ids == nil || strings.Join(ids, ",") != arg {
					return notAJob(arg, args[0])
				}
				for _, id := range ids {
					if !slices.Contains(flags.request.Jobs, id) {
						flags.request.Jobs = append(flags.request.Jobs, id)
					}
				}
			}
			return flags.file(cmd, args[0], nil)
		},
	}))
}

// jobItem matches a pod after its namespace, or the ID of a job, of an array's tasks
// or of a part of a heterogeneous job.
var jobItem = regexp.MustCompile(`[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*|\d+(?:[_+]\d+|_\[[\d,:%-]+\])?`)

// oneJob matches an argument that is one job's ID, and nothing else.
var oneJob = regexp.MustCompile(`^(?:` + jobItem.String() + `)$`)

func notAJob(arg, cluster string) error {
	return fmt.Errorf("%q is not a job's ID, such as 4112, 4112_7 or NAMESPACE/POD; muster jobs %s lists them", arg, cluster)
}
