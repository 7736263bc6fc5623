//go:build linux

package slurm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A script is one of those that Slurm runs around a job. Each machine's agent
// writes its file, which does nothing when the team has no such script.
type script struct {
	key, field, file string
	onController     bool
	text             func(*wire.Scripts) *string
}

var scripts = []script{
	{"Prolog", "prolog", "prolog", false, func(s *wire.Scripts) *string { return &s.Prolog }},
	{"Epilog", "epilog", "epilog", false, func(s *wire.Scripts) *string { return &s.Epilog }},
	{"PrologSlurmctld", "controllerProlog", "controller-prolog", true, func(s *wire.Scripts) *string { return &s.ControllerProlog }},
	{"EpilogSlurmctld", "controllerEpilog", "controller-epilog", true, func(s *wire.Scripts) *string { return &s.ControllerEpilog }},
}

func (s script) line() string { return s.key + "=" + host.ConfDir + "/scripts/" + s.file + "\n" }

func scriptsInUse(ordered wire.Scripts) (keys []string) {
	for _, s := range scripts {
		if *s.text(&ordered) != "" {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// keepScripts returns the ordered scripts that l already uses.
func (l *layout) keepScripts(ordered wire.Scripts) wire.Scripts {
	for _, s := range scripts {
		if !slices.Contains(l.Scripts, s.key) {
			*s.text(&ordered) = ""
		}
	}
	return ordered
}

// nodeScripts names the files even while they do nothing, so that adding a
// script restarts no slurmd. It gives way to the team's own setting.
func (l *layout) nodeScripts(e extra) string {
	var lines strings.Builder
	for _, s := range scripts {
		if !s.onController && !e.sets(s.key) {
			lines.WriteString(s.line())
		}
	}
	return lines.String()
}

// controllerScripts names only those in use. Any PrologSlurmctld delays every
// job's start, and exposes it to a restart of the controller at that moment.
func (l *layout) controllerScripts() string {
	var lines strings.Builder
	for _, s := range scripts {
		if s.onController && slices.Contains(l.Scripts, s.key) {
			lines.WriteString(s.line())
		}
	}
	return lines.String()
}

// checkScripts refuses two scripts for one purpose, since Slurm would run one.
func (l *layout) checkScripts(e extra) error {
	for _, s := range scripts {
		if slices.Contains(l.Scripts, s.key) && e.sets(s.key) {
			return fmt.Errorf("slurm.extraConf sets %s, and so does slurm.%s; remove the line, and call its program from the script", s.key, s.field)
		}
	}
	return nil
}
