package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Terminate returns the request that ends a cluster for good. With force, its
// running jobs are ended too.
func Terminate(cluster string, force bool) Request {
	title := "Terminate " + cluster
	if force {
		title += ", ending its jobs"
	}
	return Request{cluster: cluster, title: title, urgent: true, work: func(ctx context.Context, s *session) error {
		if _, described := s.config.Sources[cluster]; !described && !plan.Denied(s.config.Findings) {
			// A guess at the name could steer what cannot be undone to another cluster.
			return fmt.Errorf("the config has no cluster %q; if clusters/%[1]s was removed, restore it from Git first", cluster)
		}
		if c := find(s.config, cluster); c != nil && c.ForceTerminate && !force {
			s.note("The config sets forceTerminate, so running jobs are ended.")
		}
		return s.set(ctx, cluster, termination(force)...)
	}}
}

func termination(force bool) []Setting {
	settings := []Setting{{Path: []string{"state"}, Value: schema.StateTerminated}}
	if force {
		settings = append(settings, Setting{Path: []string{"forceTerminate"}, Value: true})
	}
	return settings
}

// Delete returns the request that removes the directory of a cluster that has
// ended, or was never built. Files that Git lacks go only with discard.
func Delete(status plan.ClusterStatus, discard bool) Request {
	name := status.Name
	return Request{cluster: name, title: "Delete " + name, work: func(ctx context.Context, s *session) error {
		if err := deletable(status, s.locate(name, "state")); err != nil {
			return err
		}
		if _, described := s.config.Sources[name]; !described {
			return nil
		}
		parent, _ := s.resolve("clusters")
		dir := path.Join(parent, name)
		stored, err := s.tree.list(dir)
		if err != nil {
			return err
		} else if len(stored) == 0 {
			return refuse(s.locate(name), "clusters/%s is not checked out; check it out, or use --pr", name)
		}
		if !discard {
			if err := s.checkSaved(ctx, name, dir); err != nil {
				return err
			}
		}
		next := s.fork()
		for _, file := range slices.Sorted(maps.Keys(s.files)) {
			if actual, _ := s.resolve(file); strings.HasPrefix(file, "clusters/"+name+"/") {
				delete(next.files, file)
			} else if strings.HasPrefix(actual, dir+"/") {
				return refuse(load.Position{File: file, Line: 1}, "this leads through a link into clusters/%s; make it a file of its own first", name)
			}
		}
		if len(s.config.Sources) == 1 {
			next.keepFleet(parent)
		}
		if next.config, err = load.Files(ctx, next.files); err != nil {
			return err
		}
		if strays := s.disturbed(next, name); len(strays) > 0 {
			return refuse(s.locate(name), "removing clusters/%s would also change %s; move what is shared out of it first", name, abridge.Some(strays))
		}
		for _, file := range stored {
			data, err := s.tree.read(ctx, file)
			if err != nil {
				return err
			}
			next.pending[file] = File{Path: file, Removed: true, before: append([]byte{}, data...)}
		}
		*s = *next
		s.noteLeftovers(name)
		return nil
	}}
}

// keepFleet adds a shared file if there is none. Without one, a repo whose last
// cluster has gone would be refused as an empty checkout.
func (s *session) keepFleet(clustersDir string) {
	const name, text = "fleet.cue", "// The files of this directory apply to every cluster.\npackage clusters\n"
	for file, data := range s.files {
		pkg, _ := cuefile.Header(cuefile.Text(data))
		if file == "clusters/"+name || path.Dir(file) == "clusters" && path.Ext(file) == ".cue" && pkg == "clusters" {
			return
		}
	}
	actual := path.Join(clustersDir, name)
	s.files["clusters/"+name], s.pending[actual] = []byte(text), File{Path: actual, after: []byte(text)}
}

func deletable(status plan.ClusterStatus, at load.Position) error {
	switch status.Phase {
	case plan.PhaseTerminated, plan.PhaseFailed, plan.PhaseAbsent:
		return nil
	case plan.PhaseUnknown:
		return refuse(at, "the state of the cluster is unknown, so it may be running; muster status %s says why", status.Name)
	case plan.PhaseTerminating:
		return refuse(at, "state: the cluster is still Terminating; let muster apply %s finish, or end its jobs with muster terminate %[1]s --force", status.Name)
	default:
		return refuse(at, "state: the cluster is %s, and only a terminated or failed one can be deleted; run muster terminate %s first", status.Phase, status.Name)
	}
}

// checkSaved refuses to lose what Git does not have.
func (s *session) checkSaved(ctx context.Context, cluster, dir string) error {
	unsaved, err := s.tree.unsaved(ctx, dir)
	if err != nil || len(unsaved) == 0 {
		return err
	}
	terminated, err := s.asTerminated(ctx, cluster)
	if err != nil {
		return err
	}
	unsaved = slices.DeleteFunc(unsaved, func(file string) bool {
		want, edited := terminated[file]
		data, err := s.tree.read(ctx, file)
		return edited && err == nil && bytes.Equal(cuefile.Text(data), cuefile.Text(want.after))
	})
	if len(unsaved) == 0 {
		return nil
	}
	return refuse(load.Position{File: unsaved[0], Line: 1}, "Git does not have what is in %s; commit or move that first, or pass --discard to lose it", abridge.Some(unsaved))
}

// asTerminated returns the files that Terminate makes of the last commit's, by
// where they are stored.
func (s *session) asTerminated(ctx context.Context, cluster string) (map[string]File, error) {
	c := find(s.config, cluster)
	committed, unreadable := s.repo.Read("HEAD")
	if c == nil || unreadable != nil {
		return nil, nil //nolint:nilerr // With no commit, no file is Terminate's.
	}
	replay := s.fork()
	own := func(name string, _ []byte) bool { return strings.HasPrefix(name, "clusters/"+cluster+"/") }
	maps.DeleteFunc(replay.files, own)
	for name, data := range committed.Files {
		if actual, ok := s.resolve(name); ok && own(name, data) {
			replay.files[name], replay.pending[actual] = data, File{Path: actual, after: data}
		}
	}
	var err error
	if replay.config, err = load.Files(ctx, replay.files); err != nil || find(replay.config, cluster) == nil {
		return nil, err
	}
	err = replay.set(ctx, cluster, termination(c.ForceTerminate)...)
	if _, refused := errors.AsType[refusal](err); refused {
		return nil, nil
	}
	return replay.pending, err
}

// noteLeftovers names the fleet's entries for a cluster that is gone. They would
// hold for the next one of its name.
func (s *session) noteLeftovers(cluster string) {
	var fields []string
	if _, ok := s.config.Fleet.Limits.Clusters[cluster]; ok {
		fields = append(fields, "limits.clusters."+cluster)
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Fleet.Waivers)) {
		if s.config.Fleet.Waivers[name].Cluster == cluster {
			fields = append(fields, "waivers."+name)
		}
	}
	for _, field := range fields {
		at := s.config.Locate(field)
		s.note("fleet.%s (%s:%d) does nothing without %s; you may remove it.", field, at.File, at.Line, cluster)
	}
}
