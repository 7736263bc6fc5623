package edit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
)

// A holding is one place where a key lets someone in.
type holding struct{ cluster, user, label, fingerprint string }

// holdings lists where the keys are that swaps would change. It maps an old key's
// fingerprint to the new key, or to "" for none.
func (s *session) holdings(swaps map[string]string) []holding {
	var found []holding
	for _, c := range s.config.Fleet.Clusters {
		for _, user := range slices.Sorted(maps.Keys(c.Users)) {
			keys := c.Users[user].SSHKeys
			for _, label := range slices.Sorted(maps.Keys(keys)) {
				sum := fingerprint(keys[label])
				if key, ok := swaps[sum]; ok && key != keys[label] {
					found = append(found, holding{c.Name, user, label, sum})
				}
			}
		}
	}
	return found
}

// noteHolders says where old keys still work.
func (s *session) noteHolders(swaps map[string]string) {
	var places []string
	for _, h := range s.holdings(swaps) {
		if fingerprint(swaps[h.fingerprint]) != h.fingerprint {
			places = append(places, fmt.Sprintf("%s in %s (%s)", h.user, h.cluster, h.label))
		}
	}
	if len(places) > 0 {
		s.note("The old key still lets in %s. To end that too, remove it there with --all-clusters.", abridge.Some(places))
	}
}

// swapEverywhere replaces or removes keys in any file of the config, for every
// account that has them.
func (s *session) swapEverywhere(ctx context.Context, swaps map[string]string) error {
	var broken []string
	for _, name := range slices.Sorted(maps.Keys(s.config.Sources)) {
		if find(s.config, name) == nil {
			broken = append(broken, name)
		}
	}
	if len(broken) > 0 {
		s.note("These clusters have mistakes, so they were neither checked nor edited, and may still have the key: %s.", strings.Join(broken, ", "))
	}
	held, g := s.holdings(swaps), goal{}
	if len(held) == 0 {
		return nil
	}
	for _, h := range held {
		g[h.cluster] = append(g[h.cluster], keySetting(h.user, h.label, swaps[h.fingerprint]))
	}
	editable := func(actual string) bool {
		return !slices.ContainsFunc(broken, func(name string) bool { return strings.HasPrefix(actual, "clusters/"+name+"/") })
	}
	// swapFor returns what takes the place of a literal, if it is an old key.
	swapFor := func(lit ast.Expr) (string, bool) {
		value, _ := valueOf(lit)
		text, _ := value.(string)
		key, ok := swaps[fingerprint(text)]
		return key, ok
	}

	replaced := s.fork()
	for _, f := range s.parsed(editable) {
		var splices []splice
		ast.Walk(f.syntax, nil, func(n ast.Node) {
			if lit, ok := n.(*ast.BasicLit); ok {
				if key, _ := swapFor(lit); key != "" {
					value, _ := spell(key)
					splices = append(splices, over(lit, value))
				}
			}
		})
		if len(splices) > 0 {
			if err := replaced.rewrite(ctx, candidate{{f, splices}}); err != nil {
				return err
			}
		}
	}

	spelt := func(e entry) bool {
		return slices.ContainsFunc(literals(e.Value), func(lit ast.Expr) bool { key, ok := swapFor(lit); return ok && key == "" })
	}
	// A key that is kept under a name, such as _keys.ada, goes with its uses.
	refers := func(e entry) bool {
		return len(literals(e.Value)) == 0 && slices.ContainsFunc(held, func(h holding) bool {
			return swaps[h.fingerprint] == "" && strings.HasSuffix(separator+key(e.labels), separator+key([]string{h.user, "sshKeys", h.label}))
		})
	}
	either := func(e entry) bool { return spelt(e) || refers(e) }
	files := replaced.parsed(editable)
	for _, c := range []candidate{erase(files, true, spelt), erase(files, false, spelt), erase(files, true, either), erase(files, false, refers)} {
		next := replaced.fork()
		if err := next.rewrite(ctx, c); err != nil {
			return err
		}
		t, err := s.prove(ctx, next, g)
		if err != nil {
			return err
		}
		if t.exact() {
			s.adopt(t)
			return nil
		}
	}
	var reasons refusal
	seen := map[load.Position]bool{}
	for _, h := range held {
		if at := s.locate(h.cluster, "users", h.user, "sshKeys", h.label); !seen[at] {
			seen[at] = true
			reasons = append(reasons, refuse(at, "%s has the key here, as %s; not every place is written in a way that muster can change, so edit each by hand", h.user, h.label)...)
		}
	}
	return reasons
}
