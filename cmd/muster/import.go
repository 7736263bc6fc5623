package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/toolkit"
	"github.com/muster-hpc/muster/schema/plan"
)

type importResult struct {
	edit.Result
	NotCarried []toolkit.Omission `json:"notCarried"`
}

func importCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var blueprint, name string
	cmd := &cobra.Command{
		Use:   "toolkit FILE",
		Short: "Describe a cluster from a Cluster Toolkit deployment file",
		Long: `Write a cluster's directory from a Cluster Toolkit deployment file, and list what
was not carried over. With --blueprint it takes the nodesets, partitions, file
systems and scripts from there; without, it assumes Google's blueprint for A4X Max,
A4X, A4, A3 Ultra, A3 Mega or A3 High.

It needs no credentials, writes no secret, overwrites nothing, and leaves
Toolkit's cluster alone. Nothing is created until the result is applied.`,
		Example: `  muster import toolkit a4high-slurm-deployment.yaml
  muster import toolkit deployment.yaml --blueprint blueprint.yaml --name atlas`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) != 1 {
				return errors.New("name one deployment file, as in: muster import toolkit deployment.yaml --blueprint blueprint.yaml")
			} else if err := refuseEmpty(cmd, "blueprint", "name"); err != nil {
				return err
			}
			options := toolkit.Options{Name: name}
			if options.Deployment, err = readToolkitFile(args[0]); err != nil {
				return err
			}
			if blueprint != "" {
				file, err := readToolkitFile(blueprint)
				if err != nil {
					return err
				}
				options.Blueprint = &file
			}
			result, err := flags.importCluster(cmd, toolkit.Read(options))
			if err != nil {
				return err
			}
			if err := show(repo, cmd.OutOrStdout(), result, flags.printImport); err != nil || !result.Refused() {
				return err
			}
			return exitRefused
		},
	}
	cmd.Flags().StringVar(&blueprint, "blueprint", "", "the blueprint `FILE` that was deployed (default: Google's own)")
	cmd.Flags().StringVar(&name, "name", "", "the cluster's `NAME` (default: the deployment's)")
	flags.register(cmd)
	return family("import", "Describe a cluster from another tool's files", cmd)
}

// readToolkitFile reads just enough of a file that is too large for that to be seen.
func readToolkitFile(name string) (toolkit.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return toolkit.File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, toolkit.MaxFile+1))
	return toolkit.File{Name: name, Data: data}, err
}

func (f *editFlags) importCluster(cmd *cobra.Command, im *toolkit.Import) (result importResult, err error) {
	title := "Import " + im.Name + " from Cluster Toolkit"
	result.Result = edit.Result{Version: edit.Version, Cluster: im.Name, Title: title}
	if !plan.Denied(im.Findings) {
		if result.Result, err = f.carryOut(cmd, edit.Add(im.Name, title, im)); err != nil {
			return result, err
		}
	}
	if result.Findings = slices.Concat(im.Findings, result.Findings); result.Refused() {
		for i, finding := range result.Findings {
			result.Findings[i] = im.Trace(finding)
		}
	} else {
		result.Notes, result.NotCarried = append(result.Notes, im.Notes...), im.NotCarried
	}
	result.Changes, result.Files, result.Notes = listed(result.Changes), listed(result.Files), listed(result.Notes)
	result.Findings, result.NotCarried = listed(result.Findings), listed(result.NotCarried)
	return result, nil
}

func (f *editFlags) printImport(p render.Printer, result importResult) {
	if len(result.Files) > 0 {
		_, _ = fmt.Fprintln(p.Out, result.Patch())
		printOmissions(p, result.NotCarried)
	}
	// What must be acted on comes last, and so stays on screen.
	if len(result.Findings) > 0 {
		p.Validation(plan.Plan{Findings: result.Findings, Clusters: []plan.Cluster{{Name: result.Cluster}}, Rules: result.Rules})
	}
	for _, note := range result.Notes {
		tell(p, "%s", note)
	}
	f.printNext(p, result.Result)
}

// printOmissions gives each reason once, below all that it is the reason for.
func printOmissions(p render.Printer, omissions []toolkit.Omission) {
	tell(p, "Not carried over:")
	told := map[string]bool{}
	for i, first := range omissions {
		if told[first.Why] {
			continue
		}
		told[first.Why] = true
		for _, o := range omissions[i:] {
			if o.Why == first.Why && o.File == "" {
				tell(p, "  %s", o.What)
			} else if o.Why == first.Why {
				tell(p, "  %s (%s:%d)", o.What, filepath.Base(o.File), o.Line)
			}
		}
		tell(p, "      %s", first.Why)
	}
	tell(p, "")
}
