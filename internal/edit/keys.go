package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
)

// KeyOptions say which of a user's keys are meant.
type KeyOptions struct {
	// Label is the one to add a key under, or whose key is replaced.
	Label string
	// All means every key that the user has in the cluster.
	All bool
	// AllClusters takes the old keys from every account of every cluster that has
	// them, in shared files too.
	AllClusters bool
}

// A keyring is one user's keys in one cluster, by label.
type keyring struct {
	*session
	cluster, user string
	keys          map[string]string
}

// keyRequest runs work on a user's keys. The keys in given are checked, and are
// handed on as the config holds them.
func keyRequest(cluster, user string, given []string, work func(context.Context, keyring, []string) error) Request {
	return Request{cluster: cluster, work: func(ctx context.Context, s *session) error {
		var keys []string
		for _, text := range given {
			read, err := ReadKeys([]byte(text))
			if err != nil {
				return err
			}
			keys = append(keys, read...)
		}
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		if _, ok := c.Users[user]; !ok {
			return fmt.Errorf("%w (a new user needs a uid in the config first)", Unknown("cluster "+cluster+" has no user", user, slices.Collect(maps.Keys(c.Users))))
		}
		return work(ctx, keyring{s, cluster, user, maps.Clone(c.Users[user].SSHKeys)}, keys)
	}}
}

// AddKeys returns the request that gives a user more keys. With no label, each
// is named after its comment.
func AddKeys(cluster, user, label string, keys ...string) Request {
	return keyRequest(cluster, user, keys, func(ctx context.Context, k keyring, keys []string) error {
		if label != "" && len(keys) > 1 {
			return fmt.Errorf("one label cannot name %d keys; leave out --label, or add them one at a time", len(keys))
		}
		var settings []Setting
		var prints []string
		for _, key := range keys {
			if has := k.holding(key); len(has) > 0 {
				k.note("%s has this key already, as %s.", user, abridge.Some(has))
				continue
			}
			name := cmp.Or(label, defaultLabel(key))
			if k.keys[name] != "" {
				return fmt.Errorf("%s has another key labelled %q; choose a --label, or swap it with muster keys replace", user, name)
			}
			k.keys[name] = key
			settings, prints = append(settings, keySetting(user, name, key)), append(prints, fingerprint(key))
		}
		k.result.Title = fmt.Sprintf("Add a key for %s on %s (%s)", user, cluster, strings.Join(prints, ", "))
		return k.set(ctx, cluster, settings...)
	})
}

// ReplaceKey returns the request that puts a key in the place of one of a user's,
// or of them all. With neither chosen, it replaces the user's only key, or the
// one that is labelled with its comment.
func ReplaceKey(cluster, user, key string, opts KeyOptions) Request {
	req := keyRequest(cluster, user, []string{key}, func(ctx context.Context, k keyring, keys []string) error {
		if len(keys) > 1 {
			return fmt.Errorf("that is %d keys; replace with one, and add the others with muster keys add", len(keys))
		}
		key, labels := keys[0], k.labels()
		label := cmp.Or(opts.Label, defaultLabel(key))
		if opts.Label == "" && len(labels) > 0 && k.keys[label] == "" && (len(labels) == 1 || opts.All && opts.AllClusters) {
			label = labels[0]
		}
		wanted := map[string]string{}
		switch {
		case len(labels) == 0:
			return fmt.Errorf("%s has no key to replace; use muster keys add", user)
		case k.keys[label] == "" && opts.Label != "" && (!opts.All || opts.AllClusters):
			return Unknown(user+" has no key labelled", label, labels)
		case opts.All:
			for _, old := range labels {
				wanted[old] = ""
			}
		case k.keys[label] == "":
			return fmt.Errorf("%s has %d keys (%s); choose one with --label, or pass --all", user, len(labels), abridge.Some(labels))
		}
		wanted[label] = key
		k.result.Title = fmt.Sprintf("Replace %s with %s", k.describe(wanted, opts), fingerprint(key))
		return k.change(ctx, wanted, opts)
	})
	req.urgent = true
	return req
}

// RemoveKeys returns the request that takes keys from a user. Each is given by
// its label, its SHA256 fingerprint or its text.
func RemoveKeys(cluster, user string, which []string, opts KeyOptions) Request {
	req := keyRequest(cluster, user, nil, func(ctx context.Context, k keyring, _ []string) error {
		which := which
		switch {
		case slices.ContainsFunc(which, load.IsPrivateKey):
			return ErrPrivateKey
		case opts.All:
			which = k.labels()
		case len(which) == 0:
			return fmt.Errorf("say which key to remove, or pass --all; %s has %s", user, cmp.Or(abridge.Some(k.labels()), "none"))
		}
		wanted, elsewhere := map[string]string{}, map[string]string{}
		for _, name := range which {
			labels, sum := k.holding(name), cmp.Or(fingerprint(name), name)
			switch {
			case k.keys[name] != "":
				labels = []string{name}
			case len(labels) > 0:
			case !strings.HasPrefix(sum, "SHA256:"):
				return Unknown(user+" has no key labelled", name, k.labels())
			case opts.AllClusters:
				elsewhere[sum] = ""
			default:
				return fmt.Errorf("%s has no key with the fingerprint %s in cluster %s; --all-clusters looks everywhere", user, sum, cluster)
			}
			for _, label := range labels {
				wanted[label] = ""
			}
		}
		k.result.Title = strings.Join(append([]string{"Remove", k.describe(wanted, opts)}, slices.Sorted(maps.Keys(elsewhere))...), " ")
		if len(wanted) > 0 && len(wanted) == len(k.keys) {
			k.note("%s has no key left in cluster %s, and cannot log in.", user, cluster)
		}
		if opts.AllClusters {
			maps.Copy(elsewhere, k.swaps(wanted))
			return k.swapEverywhere(ctx, elsewhere)
		}
		return k.change(ctx, wanted, opts)
	})
	req.urgent = true
	return req
}

// change gives labels their new keys. An empty key removes its label.
func (k keyring) change(ctx context.Context, wanted map[string]string, opts KeyOptions) error {
	swaps := k.swaps(wanted)
	if opts.AllClusters {
		return k.swapEverywhere(ctx, swaps)
	}
	var settings []Setting
	for _, label := range slices.Sorted(maps.Keys(wanted)) {
		settings = append(settings, keySetting(k.user, label, wanted[label]))
	}
	err := k.set(ctx, k.cluster, settings...)
	if reasons, refused := errors.AsType[refusal](err); refused {
		if actual, _ := k.resolve(reasons[0].File); !strings.HasPrefix(actual, "clusters/"+k.cluster+"/") ||
			!strings.HasPrefix(k.locate(k.cluster, settings[0].Path...).File, "clusters/"+k.cluster+"/") {
			reasons[0].Message += "; to change it in every cluster that has it, add --all-clusters"
		}
	} else if err == nil {
		k.noteHolders(swaps)
	}
	return err
}

// swaps maps the fingerprint of each old key to what takes its place.
func (k keyring) swaps(wanted map[string]string) map[string]string {
	swaps := map[string]string{}
	for label, key := range wanted {
		if old := fingerprint(k.keys[label]); old != "" {
			swaps[old] = cmp.Or(swaps[old], key)
		}
	}
	return swaps
}

func (k keyring) describe(wanted map[string]string, opts KeyOptions) string {
	where := k.cluster
	if opts.AllClusters {
		where = "every cluster"
	}
	return strings.Join(strings.Fields(fmt.Sprintf("%s's key %s on %s", k.user, strings.Join(slices.Sorted(maps.Keys(wanted)), ", "), where)), " ")
}

func (k keyring) labels() []string { return slices.Sorted(maps.Keys(k.keys)) }

// holding returns the labels of a key, given as its text or its fingerprint.
func (k keyring) holding(key string) []string {
	sum := cmp.Or(fingerprint(key), key)
	return slices.DeleteFunc(k.labels(), func(label string) bool { return fingerprint(k.keys[label]) != sum })
}

func keySetting(user, label, key string) Setting {
	setting := Setting{Path: []string{"users", user, "sshKeys", label}}
	setting.Respell = func(text string) string { clean, _ := load.PublicKey(text); return clean }
	if key != "" {
		setting.Value = key
	}
	return setting
}

// defaultLabel is a key's comment, or else a name made from its fingerprint.
func defaultLabel(key string) string {
	const longest = 128
	label := []rune(strings.Join(strings.FieldsFunc(comment(key), func(r rune) bool { return !unicode.IsPrint(r) }), ""))
	letters := strings.NewReplacer("SHA256:", "", "+", "", "/", "").Replace(fingerprint(key))
	return cmp.Or(strings.TrimSpace(string(label[:min(len(label), longest)])), "key-"+letters[:8])
}
