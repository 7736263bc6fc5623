package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

// planResources plans what lives in the cloud, apart from the machines.
func (p *planner) planResources() {
	wanted := map[identity]bool{}
	// An ending cluster's head needs all that it had, and the end itself a mailbox,
	// even if only kept volumes are left, as after the revert of a deletion.
	intact := !p.ending || p.attended()
	releasing := !p.released() || p.ledger.Phase != ""
	for _, desired := range p.Desired {
		actual := p.actual[identify(desired.Ref)]
		if desired.Kind == plan.Machine || p.ending && actual != nil && !Outlasts(*actual) {
			continue
		}
		wanted[identify(desired.Ref)] = true
		switch {
		case desired.Borrowed:
			if desired.Absent && !p.ending && desired.Kind == plan.Account {
				p.find(plan.Deny, "not-found", desired.Path, "%s; correct the name, or create the account", desired.Busy)
			} else if desired.Absent && !p.ending {
				p.find(plan.Deny, "not-found", desired.Path, "%s; correct the name, or remove the field to have muster make its own",
					cmp.Or(desired.Busy, fmt.Sprintf("there is no %s %s in %s", desired.Kind, desired.Name, desired.Scope)))
			} else if refusal := desired.Aliases["refused"]; refusal != "" && !p.ending {
				p.find(plan.Deny, "cannot-share", desired.Path, "%s", refusal)
			}
		case p.ending && desired.Kind == plan.Peering:
			// It is deleted in two steps, and must not be mended in between.
		case actual != nil:
			if actual.Kind == plan.Volume && !p.ending && !p.worked && p.orders.Generation == 0 {
				p.find(plan.Warn, "volume-adopted", desired.Path,
					"volume %s exists already, and the new cluster takes it over with its files; to start empty, delete it first with muster volumes, or choose another name", actual.Name)
			}
			p.update(&desired, actual)
		case intact && (!p.ending || desired.Kind != plan.Volume && desired.Kind != plan.Image) || releasing && desired.Kind == plan.Mailbox:
			p.add(p.creation(&desired))
		}
	}
	for i := range p.Actual {
		if actual := &p.Actual[i]; actual.Kind != plan.Machine && !wanted[identify(actual.Ref)] {
			p.remove(actual)
		}
	}
}

func subject(desired *plan.Resource) plan.Change {
	return plan.Change{
		Kind: desired.Kind, Name: desired.Name, Pool: desired.Pool, Location: desired.Scope, Path: desired.Path, Desired: desired,
	}
}

// creation returns the change that makes a resource.
func (p *planner) creation(desired *plan.Resource) plan.Change {
	c := subject(desired)
	c.Action, c.Cause, c.Fields, c.Uses = plan.Create, plan.Added, diff(nil, desired.Fields), desired.Uses
	if desired.Kind == plan.Machine {
		desired.Agent = p.orders.Agents[p.types[desired.Fields["machineType"]].Arch]
	} else if p.applied(desired) != nil {
		c.Cause = plan.Missing
	}
	switch unmet := p.unmet(desired); {
	case p.actual[identify(desired.Ref)] != nil:
		wait(&c, plan.WaitOperation, "the cloud still lists the machine that went before it")
	case p.Taken[desired.Ref]:
		wait(&c, plan.WaitName, "the name is taken by a %s that is not this cluster's; remove or rename that one", desired.Kind)
	case desired.Busy != "":
		p.underWay(&c, desired.Busy)
	case unmet != "":
		wait(&c, plan.WaitDependency, "needs %s", unmet)
	default:
		p.pace(&c)
	}
	return c
}

// unmet names the first thing that must be ready before desired is created.
func (p *planner) unmet(desired *plan.Resource) string {
	for _, need := range desired.Needs {
		if actual := p.actual[identify(need)]; actual != nil && actual.Borrowed && actual.Busy != "" {
			return fmt.Sprintf("%s %s: %s", need.Kind, need.Name, actual.Busy)
		} else if actual == nil || actual.Busy != "" {
			return string(need.Kind) + " " + need.Name
		}
	}
	// What a host is, and so which agent it needs, is not known before it is reached.
	if desired.Kind == plan.Machine && desired.Agent == "" && (desired.MachineType() != "" || p.Orders == nil) {
		return "the agent to be in the mailbox"
	}
	return ""
}

// pace makes a change wait while its last attempt runs or has just failed.
func (p *planner) pace(c *plan.Change) {
	attempt := p.Attempts[Key(*c)]
	switch {
	case len(attempt.Operations) > 0:
		p.underWay(c, "the cloud is working on it")
	case attempt.Error != "" && p.Now.Before(attempt.Failed.Add(retryDelay(attempt))):
		wait(c, plan.WaitRetry, "%s", attempt.Error)
	}
}

func (p *planner) attemptToMake(desired *plan.Resource) store.Attempt {
	c := subject(desired)
	c.Action = plan.Create
	return p.Attempts[Key(c)]
}

// underWay keeps the reason for the last failure in sight during a retry.
func (p *planner) underWay(c *plan.Change, doing string) {
	if failure := p.Attempts[Key(*c)].Error; failure != "" {
		doing = "trying again after: " + failure
	}
	wait(c, plan.WaitOperation, "%s", doing)
}

// retryDelay doubles from a second to about a minute, since scarce GPUs go to
// whoever asks. After a refusal it doubles from a minute to sixteen.
func retryDelay(attempt store.Attempt) time.Duration {
	doublings := max(attempt.Failures-1, 0)
	if attempt.Refused {
		return time.Minute << min(doublings, 4)
	}
	return time.Second << min(doublings, 6)
}

// differences returns the fields that can change in place without disturbing
// anything, and the others.
func differences(desired, actual *plan.Resource) (now, later []plan.Field) {
	fields := diff(actual.Fields, desired.Fields)
	if actual.Scope != desired.Scope {
		fields = append(fields, plan.Field{Name: "location", From: actual.Scope, To: desired.Scope})
	}
	for _, field := range fields {
		switch disruption, inPlace := desired.Effect(field.Name); {
		case field.To != "" && actual.Aliases[field.Name] == field.To:
		case inPlace && disruption == plan.None:
			now = append(now, field)
		default:
			field.ForcesReplacement = true
			later = append(later, field)
		}
	}
	return now, later
}

// amend plans what can be changed in place. It is a change of its own, so that
// it is not held back by what would disturb the resource.
func (p *planner) amend(desired, actual *plan.Resource) {
	c := subject(desired)
	c.Action, c.Actual = plan.Update, actual
	switch {
	case actual.Busy != "":
		// Its fields may be half set, so they are not compared.
		c.Cause = plan.Pending
		wait(&c, plan.WaitOperation, "%s", actual.Busy)
		p.add(c)
		return
	case actual.Stopped:
		// No config stops a machine. What else can change in place follows once it runs.
		c.Cause, c.Fields = plan.Drift, []plan.Field{{Name: "state", From: "stopped", To: "running"}}
	default:
		c.Fields, _ = differences(desired, actual)
		c.Cause, c.Uses = p.cause(desired, c.Fields), growth(actual.Uses, desired.Uses)
	}
	if len(c.Fields) == 0 {
		return
	}
	if unmet := p.unmet(&plan.Resource{Needs: desired.Needs}); unmet != "" && slices.ContainsFunc(c.Fields, func(f plan.Field) bool { return f.Name == "externalIP" && f.To != "" }) {
		wait(&c, plan.WaitDependency, "needs %s", unmet)
	} else {
		p.pace(&c)
	}
	p.add(c)
}

// update plans a resource that exists and is no machine. Nothing replaces one.
func (p *planner) update(desired, actual *plan.Resource) {
	p.amend(desired, actual)
	if _, fields := differences(desired, actual); len(fields) > 0 && actual.Busy == "" {
		c := subject(desired)
		c.Action, c.Actual, c.Fields, c.Cause, c.Disruption = plan.Replace, actual, fields, p.cause(desired, fields), loss(actual.Kind)
		wait(&c, plan.WaitDisruptive, "muster never replaces a %s", actual.Kind)
		p.add(c)
	}
}

func (p *planner) remove(actual *plan.Resource) {
	switch {
	case actual.Ancillary:
		p.tidy(actual)
	case actual.Kind == plan.Image || actual.Kind == plan.Peering:
	case actual.Kind == plan.Volume:
		p.find(plan.Warn, "volume-kept", "volumes",
			"volume %s is no longer in the config, and is kept with its data and its cost; put its entry back, or see muster volumes to delete it", actual.Name)
	case p.ending && (p.ledger.Phase == "" || Outlasts(*actual)):
	case p.ending && p.count(anyMachine) > 0:
		p.release(actual, p.releaseCause(), "the machines to have gone")
	case p.ending:
		p.release(actual, p.releaseCause(), "")
	case actual.Kind == plan.Firewall || actual.Kind == plan.Address && actual.UsedBy == "":
		p.release(actual, plan.Removed, "")
	case actual.Kind == plan.Address:
		p.release(actual, plan.Removed, actual.UsedBy+" to have let go of it")
	default:
		c := deletion(actual, plan.Removed)
		wait(&c, plan.WaitDisruptive, "a running cluster's %s is never deleted", actual.Kind)
		p.add(c)
	}
}

func deletion(actual *plan.Resource, cause plan.Cause) plan.Change {
	return plan.Change{
		Action: plan.Delete, Kind: actual.Kind, Name: actual.Name, Location: actual.Scope, Cause: cause, Disruption: loss(actual.Kind), Actual: actual,
	}
}

// release deletes a resource that holds no data, unless it needs something first.
func (p *planner) release(actual *plan.Resource, cause plan.Cause, needs string) {
	c := deletion(actual, cause)
	if actual.Kind == plan.Firewall || actual.Ancillary {
		c.Disruption = plan.None
	}
	switch {
	case needs != "":
		wait(&c, plan.WaitDependency, "needs %s", needs)
	case actual.Busy != "":
		wait(&c, plan.WaitOperation, "%s", actual.Busy)
	default:
		p.pace(&c)
	}
	p.add(c)
}

func loss(kind plan.Kind) plan.Disruption {
	if kind == plan.Volume {
		return plan.Destroy
	}
	return plan.Release
}

// growth returns the quota that to takes beyond from.
func growth(from, to []plan.Use) []plan.Use {
	var added []plan.Use
	for _, use := range to {
		for _, had := range from {
			if had.QuotaKey == use.QuotaKey {
				use.Amount -= had.Amount
			}
		}
		if use.Amount > 0 {
			added = append(added, use)
		}
	}
	return added
}

// cause is drift when the description already asked for these values the last
// time that it was reached in full.
func (p *planner) cause(desired *plan.Resource, fields []plan.Field) plan.Cause {
	if len(fields) == 0 {
		return ""
	}
	applied := p.applied(desired)
	if applied == nil || applied.Scope != desired.Scope ||
		slices.ContainsFunc(fields, func(f plan.Field) bool { return applied.Fields[f.Name] != f.To }) {
		return plan.Changed
	}
	return plan.Drift
}

func (p *planner) applied(desired *plan.Resource) *plan.Resource {
	for i, r := range p.Applied {
		if r.Kind == desired.Kind && (r.Name == desired.Name || r.Name == "" && r.Pool == desired.Pool && r.Adopted == desired.Adopted) {
			return &p.Applied[i]
		}
	}
	return nil
}
