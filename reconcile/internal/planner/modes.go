package planner

import (
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Repair returns only what undoes changes made outside muster, mends a machine or
// serves a request, and leaves the orders as they are but for the roster. It is for a
// cluster whose new description must not be applied; in.Cluster is the last one that was accepted.
func Repair(in Input) Output { return repair(in, repairing, plan.Cause.Edit, nil) }

// RepairAndRevoke is Repair that also takes away each user, key, group membership
// and right to sudo that allowed lacks.
func RepairAndRevoke(in Input, allowed map[string]schema.User) Output {
	return repair(in, repairing, plan.Cause.Edit, orEmpty(allowed))
}

// Serve returns only what serves a request.
func Serve(in Input) Output {
	return repair(in, serving, func(cause plan.Cause) bool { return cause != plan.Requested }, nil)
}

// Revoke is RepairAndRevoke for a description that is not out of date. It also
// follows the queue, and reopens the nodes that were closed for an edit.
func Revoke(in Input) Output { return repair(in, frozen, plan.Cause.Edit, orEmpty(in.Cluster.Users)) }

// Finish is Plan that gives no user any access that the orders lack.
func Finish(in Input) Output {
	if in.Orders != nil {
		granted := schema.Cluster{Users: map[string]schema.User{}}
		for name, user := range in.Orders.Users {
			groups := map[string]bool{}
			for _, group := range user.Groups {
				groups[group] = true
			}
			granted.Users[name] = schema.User{SSHKeys: user.SSHKeys, Groups: groups, Sudo: user.Sudo, Disabled: user.Disabled}
		}
		in.Cluster = WithoutRevoked(in.Cluster, granted)
	}
	return Plan(in)
}

// repair revokes nothing if users is nil.
func repair(in Input, mode mode, withheld func(plan.Cause) bool, users map[string]schema.User) Output {
	if in.Orders == nil {
		return Output{}
	}
	p := newPlanner(in, mode)
	p.planCloud()
	p.planRest()
	p.out.Changes = slices.DeleteFunc(p.out.Changes, func(c plan.Change) bool { return withheld(c.Cause) && !Ordered(c) })
	if !p.needsOrders() {
		return p.finish()
	}
	next := *in.Orders
	next.Roster = p.desiredRoster()
	p.declare(&next)
	if users != nil {
		next.Users = map[string]wire.User{}
		for name, user := range in.Orders.Users {
			if allowed, ok := users[name]; ok {
				user.SSHKeys = common(user.SSHKeys, allowed.SSHKeys)
				user.Groups = slices.DeleteFunc(slices.Clone(user.Groups), func(group string) bool { return !allowed.Groups[group] })
				user.Sudo, user.Disabled = user.Sudo && allowed.Sudo, user.Disabled || allowed.Disabled
				next.Users[name] = user
			}
		}
	}
	p.planOrders(next)
	return p.finish()
}

// WithoutRevoked returns accepted, less the access that described takes away.
func WithoutRevoked(accepted, described schema.Cluster) schema.Cluster {
	users := map[string]schema.User{}
	for name, user := range accepted.Users {
		if allowed, ok := described.Users[name]; ok {
			user.SSHKeys, user.Groups = common(user.SSHKeys, allowed.SSHKeys), maps.Clone(user.Groups)
			maps.DeleteFunc(user.Groups, func(group string, _ bool) bool { return !allowed.Groups[group] })
			user.Sudo, user.Disabled = user.Sudo && allowed.Sudo, user.Disabled || allowed.Disabled
			users[name] = user
		}
	}
	accepted.Users = users
	return accepted
}

// common returns the keys that are still allowed, under whatever label or comment.
func common(keys, allowed map[string]string) map[string]string {
	kept := map[string]string{}
	for label, key := range keys {
		for _, other := range allowed {
			if fingerprint(key) == fingerprint(other) {
				kept[label] = key
			}
		}
	}
	return kept
}
