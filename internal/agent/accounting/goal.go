//go:build linux

package accounting

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// Slurm's database starts with these two.
	rootAccount = "root"
	normalQOS   = "normal"
	// defaultAccount holds the users who are in no other.
	defaultAccount = "default"
)

// A goal is the orders, with nothing left to defaults or inheritance.
type goal struct {
	accounts map[string]association
	// order has each account after its parent.
	order []string
	// users maps each user to their accounts, sorted.
	users map[string][]string
	qos   map[string]quality
}

// plainName matches what sacctmgr reads as one name, and keeps as it is.
var plainName = regexp.MustCompile(`^[a-z_][-_.a-z0-9]*$`)

func makeGoal(ordered *wire.Accounting, users map[string]int, ours ledger) (*goal, error) {
	g := &goal{accounts: map[string]association{}, users: map[string][]string{}, qos: map[string]quality{}}
	accounts := map[string]wire.Account{defaultAccount: {FairShare: 1}}
	maps.Copy(accounts, ordered.Accounts)
	names := slices.Collect(maps.Keys(users))

	if has(ours, qosKey(normalQOS)) {
		// It cannot be removed, so leaving the orders only clears it.
		g.qos[normalQOS] = quality{onPreempt: "requeue"}
	}
	for name, q := range ordered.QOS {
		g.qos[name] = quality{
			priority: q.Priority, graceSeconds: q.GraceSeconds, maxMinutes: q.MaxMinutes,
			maxGPUs: q.MaxGPUs, perUser: q.MaxGPUsPerUser, perJob: q.MaxGPUsPerJob,
			onPreempt: cmp.Or(q.OnPreempt, "requeue"), preempts: slices.Sorted(slices.Values(q.Preempts)),
		}
		names = append(append(names, name, g.qos[name].onPreempt), q.Preempts...)
	}

	sorted := slices.Sorted(maps.Keys(accounts))
	g.addBelow(rootAccount, association{qos: []string{normalQOS}, defaultQOS: normalQOS}, accounts, sorted)
	for _, name := range sorted {
		if !has(g.accounts, name) {
			return nil, fmt.Errorf("account %q is not below root: its parent %q is missing, or is below it", name, accounts[name].Parent)
		}
		names = append(append(names, name, g.accounts[name].defaultQOS), accounts[name].QOS...)
		for _, user := range accounts[name].Users {
			if has(users, user) {
				g.users[user] = append(g.users[user], name)
			}
		}
	}
	for user := range users {
		if !has(g.users, user) {
			g.users[user] = []string{defaultAccount}
		}
	}
	for _, name := range names {
		if !plainName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot be a name in Slurm's database; use lower-case letters, digits, '-' and '_'", name)
		}
	}
	return g, nil
}

func (g *goal) addBelow(parent string, above association, accounts map[string]wire.Account, sorted []string) {
	for _, name := range sorted {
		ordered := accounts[name]
		if cmp.Or(ordered.Parent, rootAccount) != parent || name == rootAccount {
			continue
		}
		a := association{parent: parent, fairShare: ordered.FairShare, maxGPUs: ordered.MaxGPUs, qos: ordered.QOS, defaultQOS: ordered.DefaultQOS}
		if len(a.qos) == 0 {
			a.qos = above.qos
		}
		for _, choice := range []string{above.defaultQOS, normalQOS, a.qos[0]} {
			if a.defaultQOS == "" && slices.Contains(a.qos, choice) {
				a.defaultQOS = choice
			}
		}
		g.accounts[name], g.order = a, append(g.order, name)
		g.addBelow(name, a, accounts, sorted)
	}
}
