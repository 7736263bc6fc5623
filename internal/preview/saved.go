package preview

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	savedKind    = "muster-plan"
	savedVersion = 1
	ruleSaved    = "saved-plan"
)

// ErrDenied is the error of loading a plan that schema or policy refused.
var ErrDenied = errors.New("the plan was denied; mend what it names, and plan again")

// A Saved plan is a ceiling on a later apply, and not a list of steps. It thus
// stays good while the cloud moves.
type Saved struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	// Descriptions holds a checksum of each planned cluster that the config
	// describes. Unlike a commit's ID, it survives a merge, a squash or a rebase.
	Descriptions map[string]string `json:"descriptions"`
	Plan         plan.Plan         `json:"plan"`
}

func save(src *source.Source, p plan.Plan) Saved {
	s := Saved{Kind: savedKind, Version: savedVersion, Descriptions: map[string]string{}, Plan: p}
	all := checksums(src.Fleet())
	for _, c := range p.Clusters {
		if sum, described := all[c.Name]; described {
			s.Descriptions[c.Name] = sum
		}
	}
	return s
}

func checksums(fleet schema.Fleet) map[string]string {
	sums := map[string]string{}
	for _, c := range fleet.Clusters {
		// A description was decoded from JSON, so it encodes.
		data, _ := json.Marshal(c)
		sums[c.Name] = fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	}
	return sums
}

// Encode returns the content of a file that Load reads.
func (s Saved) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(s, "", "  ")
	return append(data, '\n'), err
}

// Load reads a saved plan, and refuses one that cannot be applied.
func Load(file string) (Saved, error) {
	var s Saved
	data, err := read(file)
	if err == nil {
		err = s.decode(data)
	}
	if err != nil {
		return Saved{}, fmt.Errorf("read the saved plan %s: %w", file, err)
	}
	return s, nil
}

// maxSaved has room for a plan that makes every machine of the largest fleet.
const maxSaved = 256 << 20

func read(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLarge := fmt.Errorf("it is larger than %d MiB; check its name, or plan fewer clusters", maxSaved>>20)
	if info, err := file.Stat(); err == nil && info.Size() > maxSaved {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSaved+1))
	if len(data) > maxSaved {
		return nil, tooLarge
	}
	return data, err
}

func (s *Saved) decode(data []byte) error {
	// A newer format may have changed the type of any other field.
	var header struct {
		Kind    string
		Version int
	}
	switch err := json.Unmarshal(data, &header); {
	case err != nil:
		return fmt.Errorf("it is cut short, or is not what muster plan --out writes: %w", err)
	case header.Kind != savedKind || header.Version < 1:
		return errors.New("it is not a saved plan; make one with muster plan --out FILE")
	case header.Version > savedVersion:
		return fmt.Errorf("it has version %d, and this muster reads up to %d; upgrade muster, or plan again", header.Version, savedVersion)
	}
	switch err := json.Unmarshal(data, s); {
	case err != nil:
		return fmt.Errorf("it is damaged; plan again: %w", err)
	case s.Plan.Version > plan.Version:
		return errors.New("a newer muster made it; upgrade muster, or plan again")
	case s.Plan.Denied():
		return ErrDenied
	case s.Plan.Offline:
		return errors.New("it was made with --offline, and so shows nothing of what exists; plan again with access to the cloud")
	case s.Plan.Clusters == nil || s.Descriptions == nil:
		return errors.New("it is incomplete; plan again")
	}
	for _, c := range s.Plan.Clusters {
		if c.Error != "" {
			return fmt.Errorf("cluster %s could not be read when it was made; plan again, or name only the other clusters", c.Name)
		}
	}
	return nil
}

// Select returns the plan's clusters that an apply should work on: those named,
// or all. If there are none, there is nothing to apply.
func (s Saved) Select(named []string) ([]string, error) {
	var clusters []string
	for _, c := range s.Plan.Clusters {
		// A cluster that has left the config is only ever reported.
		if s.Descriptions[c.Name] != "" && (len(named) == 0 || slices.Contains(named, c.Name)) {
			clusters = append(clusters, c.Name)
		}
	}
	for _, name := range named {
		if !slices.Contains(clusters, name) {
			return nil, fmt.Errorf("cluster %q is not in the saved plan", name)
		}
	}
	return clusters, nil
}

// Mismatches returns a denial for each of the clusters that fleet describes
// otherwise than when the plan was made.
func (s Saved) Mismatches(fleet schema.Fleet, clusters []string) []plan.Finding {
	var findings []plan.Finding
	sums := checksums(fleet)
	for _, name := range clusters {
		if sums[name] != s.Descriptions[name] {
			findings = append(findings, plan.Finding{
				Rule: ruleSaved, Severity: plan.Deny, File: "clusters/" + name,
				Message: "cluster " + name + " is not described as it was in the saved plan; " +
					"check out what was planned (for a plan made with --base, the merge), or plan again",
			})
		}
	}
	return findings
}

// Bind returns a target whose every pass denies the changes that are more
// disruptive than the plan showed.
func (s Saved) Bind(target reconcile.Target) reconcile.Target {
	// Which of a pool's machines go depends on which are idle by then, so those
	// are held to a number and not to names.
	type subject struct {
		cluster, location, name string
		kind                    plan.Kind
	}
	subjectOf := func(cluster string, c plan.Change) subject {
		if c.Kind == plan.Machine && c.Pool != "" && c.Action == plan.Delete {
			return subject{cluster, c.Location, "of pool " + c.Pool, c.Kind}
		}
		return subject{cluster, c.Location, c.Name, c.Kind}
	}
	shown := map[subject][]plan.Change{}
	for _, c := range s.Plan.Clusters {
		for _, change := range c.Changes {
			key := subjectOf(c.Name, change)
			shown[key] = append(shown[key], change)
		}
	}
	review := target.Review
	target.Review = func(ctx context.Context, p *plan.Plan, quotas []plan.Quota) error {
		for i := range p.Clusters {
			c := &p.Clusters[i]
			deleted := map[subject]int{}
			for _, change := range c.Changes {
				// These follow from what was accepted earlier, or asked for apart from any commit.
				if slices.Contains([]plan.Cause{plan.Pending, plan.Requested, plan.Demand}, change.Cause) || covers(plan.Change{Disruption: plan.None}, change) {
					continue
				}
				key := subjectOf(c.Name, change)
				before := shown[key]
				if key.name != change.Name {
					before = before[min(deleted[key], len(before)):]
					deleted[key]++
				}
				if !slices.ContainsFunc(before, func(b plan.Change) bool { return covers(b, change) }) {
					c.Findings = append(c.Findings, excess(change, before))
				}
			}
		}
		return review(ctx, p, quotas)
	}
	return target
}

// covers reports whether whoever accepted one change has accepted another too.
func covers(shown, now plan.Change) bool {
	order := []plan.Disruption{plan.None, plan.Restart, plan.Release, plan.Destroy}
	level := slices.Index(order, now.Disruption)
	removes := func(c plan.Change) bool { return c.Action == plan.Delete || c.Action == plan.Replace }
	return level >= 0 && level <= slices.Index(order, shown.Disruption) && (removes(shown) || !removes(now))
}

func excess(change plan.Change, before []plan.Change) plan.Finding {
	showed := "no change to it"
	if len(before) > 0 {
		showed = fmt.Sprintf("only %s (disruption: %s)", before[0].Action, before[0].Disruption)
	}
	return plan.Finding{
		Rule: ruleSaved, Severity: plan.Deny, Path: change.Path,
		Message: fmt.Sprintf("%s %s %s (disruption: %s) is needed now, and the saved plan showed %s; plan again, and review it",
			change.Action, change.Kind, change.Name, change.Disruption, showed),
	}
}
