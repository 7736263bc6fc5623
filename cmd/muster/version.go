package main

import (
	"cmp"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// release is set by the linker in the builds of make dist.
var release string

type versionSheet struct {
	Version int    `json:"version"`
	Release string `json:"release"`
	Commit  string `json:"commit,omitempty"`
	Go      string `json:"go"`
	// Platform is OS/ARCHITECTURE.
	Platform string `json:"platform"`
	// Agents maps each architecture whose agent was found to its file.
	Agents map[string]string `json:"agents"`
}

func describeBuild() versionSheet {
	sheet := versionSheet{Version: plan.Version, Release: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		sheet.Release = cmp.Or(sheet.Release, strings.Trim(info.Main.Version, "v()"))
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				sheet.Commit = setting.Value
			}
		}
	}
	sheet.Release = cmp.Or(sheet.Release, "devel")
	return sheet
}

func versionCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show which build this is, and which agents it has found",
		Example: "  muster version\n  muster version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sheet := describeBuild()
			sheet.Agents = findAgents()
			return show(repo, cmd.OutOrStdout(), sheet, func(p render.Printer, s versionSheet) {
				tell(p, "muster %s, for %s, built with %s", s.Release, s.Platform, s.Go)
				if s.Commit != "" {
					tell(p, "commit %s", s.Commit)
				}
				for _, arch := range slices.Sorted(maps.Keys(s.Agents)) {
					tell(p, "agent for %s: %s", arch, s.Agents[arch])
				}
				if len(s.Agents) == 0 {
					tell(p, "no agent is beside it or in MUSTER_AGENT_DIR, so it cannot build a cluster")
				}
			})
		},
	}
}
