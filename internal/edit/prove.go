package edit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A goal holds the settings that must hold afterwards, by cluster.
type goal map[string][]Setting

// A trial is what one candidate would do.
type trial struct {
	next *session
	// denials are set if a cluster no longer loads. Nothing below is then.
	denials []plan.Finding
	// reached is set if every field has the value that was asked for.
	reached bool
	changes []Change
	// strays names what else changed.
	strays []string
}

func (t *trial) exact() bool { return t.reached && len(t.strays) == 0 }

// try loads the repo as a candidate would leave it.
func (s *session) try(ctx context.Context, c candidate, g goal) (*trial, error) {
	next := s.fork()
	if err := next.rewrite(ctx, c); err != nil {
		return nil, err
	}
	return s.prove(ctx, next, g)
}

// prove loads a fork, and sorts every difference into changes and strays.
func (s *session) prove(ctx context.Context, next *session, g goal) (*trial, error) {
	var err error
	if next.config, err = load.Files(ctx, next.files); err != nil {
		return nil, err
	}
	t := &trial{next: next}
	clusters := slices.Sorted(maps.Keys(g))
	for _, name := range clusters {
		if t.denials = denials(next.config, name); len(t.denials) > 0 {
			return t, nil
		}
	}
	t.reached = true
	for _, name := range clusters {
		t.compare(name, flatten(find(s.config, name)), flatten(find(next.config, name)), g[name])
	}
	t.strays = append(t.strays, s.disturbed(next, clusters...)...)
	return t, nil
}

func (t *trial) compare(cluster string, before, after map[string]any, settings []Setting) {
	asked := map[string]bool{}
	var follows []string
	for _, setting := range settings {
		k := key(setting.Path)
		asked[k], t.reached = true, t.reached && setting.holds(after)
		if before[k] != after[k] {
			t.changes = append(t.changes, Change{cluster, dotted(k), before[k], after[k]})
		}
		for _, path := range setting.Follows {
			follows = append(follows, key(path))
		}
	}
	for _, k := range differences(before, after) {
		switch {
		case asked[k]:
		case !slices.ContainsFunc(follows, func(prefix string) bool { return strings.HasPrefix(k, prefix) }):
			t.strays = append(t.strays, dotted(k))
		case cmp.Or(before[k], any(false)) != cmp.Or(after[k], any(false)):
			// The false fields of an entry that comes or goes are not worth a line.
			t.changes = append(t.changes, Change{cluster, dotted(k), before[k], after[k]})
		}
	}
}

// disturbed names what a loaded fork changes outside the given clusters.
func (s *session) disturbed(next *session, clusters ...string) []string {
	settings := func(fleet schema.Fleet) map[string]any {
		fleet.Clusters, fleet.Waivers = nil, maps.Clone(fleet.Waivers)
		for name, waiver := range fleet.Waivers {
			waiver.Line = 0
			fleet.Waivers[name] = waiver
		}
		return flatten(fleet)
	}
	var strays []string
	for _, k := range differences(settings(s.config.Fleet), settings(next.config.Fleet)) {
		strays = append(strays, "fleet."+dotted(k))
	}
	for _, name := range slices.Sorted(maps.Keys(next.config.Sources)) {
		if !slices.Contains(clusters, name) && s.disturbs(next, name) {
			strays = append(strays, "cluster "+name)
		}
	}
	return strays
}

// disturbs reports whether a fork changes another cluster. One that does not
// load cannot be compared, so its files must be the same.
func (s *session) disturbs(next *session, cluster string) bool {
	was, is := find(s.config, cluster), find(next.config, cluster)
	if was != nil || is != nil {
		return !maps.Equal(flatten(was), flatten(is))
	}
	for name, data := range next.files {
		if strings.HasPrefix(name, "clusters/"+cluster+"/") && !bytes.Equal(data, s.files[name]) {
			return true
		}
	}
	return false
}

// separator ends each part of a key. A dot would not do: a name may hold one.
const separator = "\x00"

func key(path []string) string { return strings.Join(path, separator) + separator }

func dotted(key string) string {
	return strings.ReplaceAll(strings.TrimSuffix(key, separator), separator, ".")
}

// An opaque is a list, as JSON.
type opaque string

func (o opaque) MarshalJSON() ([]byte, error) { return []byte(o), nil }

// flatten returns the values in v's JSON by key. Each can be compared with ==.
func flatten(v any) map[string]any {
	if c, ok := v.(*schema.Cluster); ok && c != nil {
		v = *c
	}
	if c, ok := v.(schema.Cluster); ok {
		v = asWritten(c)
	}
	data, _ := json.Marshal(v) // A fleet came from JSON, and a request's value has been spelt.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var root any
	_ = decoder.Decode(&root)
	fields := map[string]any{}
	var visit func(prefix string, v any)
	visit = func(prefix string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for name, child := range v {
				visit(prefix+name+separator, child)
			}
		case []any:
			text, _ := json.Marshal(v)
			fields[prefix] = opaque(text)
		case nil:
		default:
			fields[prefix] = v
		}
	}
	visit("", root)
	return fields
}

func differences(a, b map[string]any) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(k string) bool { return a[k] == b[k] })
}
