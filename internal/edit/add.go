package edit

import (
	"context"
	"path"
	"slices"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Draft is the file of a new cluster, which was not written with this repo in mind.
type Draft interface {
	// Text returns the file as it now stands.
	Text() ([]byte, error)
	// Yield changes the file to meet the loader's denials, and reports whether it
	// could. It must run out of changes.
	Yield(denials []plan.Finding) bool
}

// clusterFile returns the file that describes a new cluster.
func clusterFile(cluster string) string { return "clusters/" + cluster + "/cluster.cue" }

// Add returns the request that writes a new cluster's directory, in a repo that
// may be empty. It is refused if anything has the directory's name.
func Add(cluster, title string, draft Draft) Request {
	return Request{cluster: cluster, title: title, work: func(ctx context.Context, s *session) error {
		name := clusterFile(cluster)
		at := load.Position{File: path.Dir(name)}
		if problem := load.CheckClusterName(cluster); problem != "" {
			return refuse(load.Position{}, "%s", problem)
		}
		parent, exists := s.resolve("clusters")
		if !exists {
			// A link that leads nowhere, or out of the repo, is still in the way.
			if stored, err := s.tree.list("clusters"); err != nil {
				return err
			} else if len(stored) > 0 {
				return refuse(at, "clusters does not lead to a directory of this repo; mend or remove the link")
			}
			parent = "clusters"
		}
		stored, err := s.tree.list(parent + "/" + cluster)
		if err != nil {
			return err
		}
		_, described := s.config.Sources[cluster]
		if _, there := s.resolve(at.File); there || described || len(stored) > 0 {
			return refuse(at, "%s exists already, and is never overwritten; choose another name with --name, or move it away", at.File)
		}
		next, actual := s.fork(), parent+"/"+cluster+"/cluster.cue"
		if next.files == nil {
			next.files = map[string][]byte{}
		}
		for {
			text, err := draft.Text()
			if err != nil {
				return err
			}
			next.files[name], next.pending[actual] = text, File{Path: actual, after: text}
			if next.config, err = load.Files(ctx, next.files); err != nil {
				return err
			}
			reasons := denials(next.config, cluster)
			if len(reasons) == 0 {
				break
			} else if !draft.Yield(slices.Clone(reasons)) {
				return reasons
			}
		}
		// Before its first cluster, a repo has no settings to compare.
		if strays := s.disturbed(next, cluster); len(strays) > 0 && len(s.config.Sources) > 0 {
			return refuse(at, "the new cluster would also change %s; choose another name with --name", abridge.Some(strays))
		}
		*s = *next
		return nil
	}}
}
