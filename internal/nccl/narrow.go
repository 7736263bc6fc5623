package nccl

import (
	"math/bits"
	"slices"
)

// A Node is one of those that can be paired with each other.
type Node struct {
	Name string
	// Group is its NVLink domain or its block, or empty.
	Group string
	// Busy is set while it cannot be given a test.
	Busy bool
}

// A Pair names the two nodes of a test.
type Pair [2]string

// A Trial is a test that is under way, or has ended.
type Trial struct {
	Pair
	Ended, Passed bool
}

// A Standing is what the trials show of a node.
type Standing int

// The standings.
const (
	Untested Standing = iota
	// Good nodes have passed with some partner.
	Good
	// Bad ones have never passed, and have failed twice, at least once with a
	// good partner.
	Bad
	// Suspect ones have only failed, and that does not show them to be the cause.
	Suspect
	// GroupSuspect ones would be bad, but that no other node of their group has
	// passed either. What they share may be the cause.
	GroupSuspect
)

// blindTries is how often a node fails before it waits for a good partner.
const blindTries = 3

// A history is what the trials say of one node.
type history struct {
	Node
	good, engaged bool
	// round is that of its latest trial, which is one after the later of its nodes'.
	round int
	// failedWith has its partner in each trial that failed.
	failedWith []string
}

type histories map[string]*history

func recall(nodes []Node, trials []Trial) histories {
	all := histories{}
	for _, node := range nodes {
		all[node.Name] = &history{Node: node}
	}
	for _, trial := range trials {
		a, b := all[trial.Pair[0]], all[trial.Pair[1]]
		if a == nil || b == nil {
			continue
		}
		round := max(a.round, b.round) + 1
		for i, h := range []*history{a, b} {
			h.round = round
			switch {
			case !trial.Ended:
				h.engaged = true
			case trial.Passed:
				h.good = true
			default:
				h.failedWith = append(h.failedWith, trial.Pair[1-i])
			}
		}
	}
	return all
}

// bad asks for two failures, so that one mishap condemns no machine.
func (all histories) bad(h *history) bool {
	return !h.good && len(h.failedWith) > 1 && slices.ContainsFunc(h.failedWith, func(name string) bool { return all[name].good })
}

// Judge returns each node's standing.
func Judge(nodes []Node, trials []Trial) map[string]Standing {
	all := recall(nodes, trials)
	failing, sound := map[string]int{}, map[string]bool{"": true}
	for _, h := range all {
		if h.good {
			sound[h.Group] = true
		} else if len(h.failedWith) > 0 {
			failing[h.Group]++
		}
	}
	standings := map[string]Standing{}
	for name, h := range all {
		switch {
		case h.good:
			standings[name] = Good
		case all.bad(h) && !sound[h.Group] && failing[h.Group] > 1:
			standings[name] = GroupSuspect
		case all.bad(h):
			standings[name] = Bad
		case len(h.failedWith) > 0:
			standings[name] = Suspect
		default:
			standings[name] = Untested
		}
	}
	return standings
}

// mostRounds is how many rounds so many nodes get. It keeps a few good nodes
// from meeting many bad ones in turn for hours.
func mostRounds(nodes int) int { return blindTries + 2 + bits.Len(uint(nodes)) }

// Next returns the tests to start now, which share no node with each other or
// with one under way. When no node is busy and no test is under way, it returns
// none only if there is nothing more to learn.
//
// Untested nodes meet each other. Then each suspect, and an odd node, meets a
// good one or, for want of those, another suspect. A node leaves its group only
// when nothing more is happening there.
func Next(nodes []Node, trials []Trial) (pairs []Pair) {
	all := recall(nodes, trials)
	var free []*history
	// A group is active while it has a test.
	active := map[string]bool{}
	for _, node := range nodes {
		h := all[node.Name]
		active[h.Group] = active[h.Group] || h.engaged
		if !h.Busy && !h.engaged && !all.bad(h) && h.round < mostRounds(len(nodes)) {
			free = append(free, h)
		}
	}
	// Those that have had the fewest turns choose, and are chosen, first.
	slices.SortStableFunc(free, func(a, b *history) int { return a.round - b.round })
	match := func(seeks func(a *history) bool, suits func(a, b *history) bool) {
		for _, a := range free {
			if a.engaged || a.good || !seeks(a) {
				continue
			}
			if i := slices.IndexFunc(free, func(b *history) bool { return b != a && !b.engaged && suits(a, b) }); i >= 0 {
				b := free[i]
				a.engaged, b.engaged, pairs = true, true, append(pairs, Pair{a.Name, b.Name})
				if a.Group == b.Group {
					active[a.Group] = true
				}
			}
		}
	}
	strangers := func(a, b *history) bool { return !slices.Contains(a.failedWith, b.Name) }
	untested := func(a, b *history) bool { return a.round == 0 && b.round == 0 }
	anotherGood := func(a, b *history) bool { return b.good && strangers(a, b) }
	anyGood := func(_, b *history) bool { return b.good }
	blind := func(a, b *history) bool {
		return !b.good && strangers(a, b) && (a.round == 0 || max(len(a.failedWith), len(b.failedWith)) < blindTries)
	}
	for _, rule := range []func(a, b *history) bool{untested, anotherGood, anyGood, blind} {
		match(func(*history) bool { return true }, func(a, b *history) bool { return a.Group == b.Group && rule(a, b) })
	}
	quiet := func(h *history) bool { return !active[h.Group] }
	for _, rule := range []func(a, b *history) bool{anotherGood, anyGood, untested, blind} {
		match(quiet, func(a, b *history) bool { return (b.good || quiet(b)) && rule(a, b) })
	}
	return pairs
}
