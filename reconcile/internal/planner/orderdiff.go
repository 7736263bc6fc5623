package planner

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// planOrders plans the difference between the current orders and next.
func (p *planner) planOrders(next wire.Orders) {
	first := len(p.out.Changes)
	next.Tasks, next.Ledger = p.tasks, encode(p.ledger)
	next.Mounts = p.planMounts(next.Mounts)
	planEntries(p, plan.Agent, "", p.orders.Agents, next.Agents, agentFields)
	planEntries(p, plan.Partition, "partitions.", p.orders.Partitions, next.Partitions, partitionFields)
	planEntries(p, plan.User, "users.", p.orders.Users, next.Users, userFields)
	planEntries(p, plan.Group, "groups.", p.orders.Groups, next.Groups, groupFields)
	planEntries(p, plan.Script, "", scriptEntries(p.orders.Scripts), scriptEntries(next.Scripts), scriptFields)
	planEntries(p, plan.Accounting, "", accountingEntries(p.orders.Accounting), accountingEntries(next.Accounting), maps.Clone)
	p.planScheduler(next)

	needsMailbox := p.mailboxUnmet()
	for i := first; i < len(p.out.Changes); i++ {
		switch c := &p.out.Changes[i]; {
		case c.Waiting != "":
		case needsMailbox != "":
			wait(c, plan.WaitDependency, "needs %s", needsMailbox)
		default:
			p.out.Orders = &next
		}
	}
	next.Version, next.Generation = wire.Version, p.generation
}

func (p *planner) mailboxUnmet() string {
	var mailbox plan.Resource
	for _, desired := range p.Desired {
		if desired.Kind == plan.Mailbox {
			mailbox.Needs = append(mailbox.Needs, desired.Ref)
		}
	}
	return p.unmet(&mailbox)
}

// planEntries plans one map of the orders, entry by entry.
func planEntries[V any](p *planner, kind plan.Kind, pathPrefix string, from, to map[string]V, fields func(V) map[string]string) {
	for _, name := range keysOf(from, to) {
		c := plan.Change{Kind: kind, Name: name}
		if pathPrefix != "" {
			c.Path = pathPrefix + name
		}
		before, had := from[name]
		after, has := to[name]
		switch {
		case !had:
			c.Action, c.Cause, c.Fields = plan.Create, plan.Added, diff(nil, fields(after))
		case !has:
			c.Action, c.Cause = plan.Delete, plan.Removed
		default:
			c.Action, c.Cause, c.Fields = plan.Update, plan.Changed, diff(fields(before), fields(after))
			if len(c.Fields) == 0 {
				continue
			}
		}
		p.add(c)
	}
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// planScheduler plans what is left of the orders: the nodes and the settings.
func (p *planner) planScheduler(next wire.Orders) {
	c := plan.Change{Kind: plan.Scheduler, Name: p.Cluster.Name, Action: plan.Update, Cause: plan.Changed, Path: "slurm"}
	c.Fields = diff(schedulerFields(p.orders), schedulerFields(next))
	if len(c.Fields) == 0 || !p.declaresEdit(next) {
		c.Cause = p.closureCause()
	}
	c.Fields = append(c.Fields, p.rosterFields(next.Roster)...)
	if earlier, _ := ReadLedger(p.Orders); len(c.Fields) == 0 &&
		(!slices.EqualFunc(p.orders.Roster, next.Roster, wire.Member.Equal) || !bytes.Equal(encode(earlier), next.Ledger) || !bytes.Equal(encode(p.orders.Tasks), encode(next.Tasks))) {
		c.Fields = []plan.Field{{Name: "progress", To: "recorded"}}
	}
	if p.Orders == nil {
		c.Action, c.Cause = plan.Create, plan.Added
	}
	if len(c.Fields) > 0 {
		p.add(c)
	}
}

// closureCause says why the next orders close or reopen machines. Whatever else
// they do to the roster follows from steps that were started earlier.
func (p *planner) closureCause() plan.Cause {
	for _, c := range p.out.Changes {
		removes := c.Kind == plan.Machine && (c.Action == plan.Delete || c.Action == plan.Replace || c.Remedy != "")
		if m := p.machines[c.Name]; removes && m.closed() && m.close != m.member.Close && c.Cause != plan.Pending {
			return c.Cause
		}
	}
	for _, m := range p.machines {
		// Only a revert leaves a machine that was closed as old to be as described.
		if reason := m.member.Close.Reason; p.mode == full && m.rostered() && m.fresh() && !m.closed() && (reason == closedRollout || reason == closedCandidate) {
			return plan.Changed
		}
	}
	return plan.Pending
}

// declaresEdit is false when the settings differ only as the roster makes them:
// in the names that are declared for machines that come and go.
func (p *planner) declaresEdit(next wire.Orders) bool {
	return p.mode == full && slices.ContainsFunc(diff(schedulerFields(p.orders), schedulerFields(next)), func(f plan.Field) bool {
		pool, sized := strings.CutSuffix(strings.TrimPrefix(f.Name, "pools."), ".maxSize")
		return !sized || !p.orders.Pools[pool].Elastic || f.To == strconv.Itoa(p.Cluster.Pools[pool].MaxSize)
	})
}

// rosterFields sums up how the roster changes.
func (p *planner) rosterFields(next []wire.Member) (fields []plan.Field) {
	joining := 0
	for _, member := range next {
		if p.machines[member.Name].member.InstanceID != member.InstanceID {
			joining++
		}
	}
	if joining > 0 || len(next) != len(p.orders.Roster) {
		to := strings.TrimSuffix(fmt.Sprintf("%d (%d new)", len(next), joining), " (0 new)")
		fields = append(fields, plan.Field{Name: "machines", From: strconv.Itoa(len(p.orders.Roster)), To: to})
	}
	closed := func(roster []wire.Member) string {
		n := 0
		for _, member := range roster {
			if member.Close.Order != 0 {
				n++
			}
		}
		return strconv.Itoa(n)
	}
	if from, to := closed(p.orders.Roster), closed(next); from != to {
		fields = append(fields, plan.Field{Name: "closed", From: from, To: to})
	}
	return fields
}

func schedulerFields(orders wire.Orders) map[string]string {
	fields := map[string]string{"extraConf": orders.ExtraConf}
	maps.Copy(fields, watchFields(orders))
	maps.Copy(fields, kubernetesFields(orders))
	if orders.OSLogin {
		fields["osLogin"] = "true"
	}
	for name, pool := range orders.Pools {
		if fields["pools."+name+".plugin"] = pool.Plugin; pool.Domain > 0 {
			fields["pools."+name+".domain"] = strconv.Itoa(pool.Domain)
		}
		node := pool.MachineType + ": " + hardwareText(orders.Hardware[pool.MachineType])
		if fields["pools."+name+".node"] = "as each host has it"; pool.MachineType != "" {
			fields["pools."+name+".node"], fields["pools."+name+".maxSize"] = node, strconv.Itoa(pool.MaxSize)
		}
		fields["pools."+name+".features"] = strings.Join(pool.Features, ", ")
		if pool.Elastic {
			fields["pools."+name+".autoscales"] = "true"
		}
	}
	for name, features := range orders.Features {
		fields["nodes."+name+".features"] = strings.Join(features, ", ")
	}
	return fields
}

func hardwareText(h wire.Hardware) string {
	text := fmt.Sprintf("%d CPUs, %d per core, %d MiB", h.CPUs, h.ThreadsPerCore, h.MemoryMiB)
	if h.GPUs > 0 {
		text += fmt.Sprintf(", %d %s", h.GPUs, h.GPUType)
	}
	return text
}

// planHardware shows the descriptions that the orders keep back.
func (p *planner) planHardware(next wire.Orders) {
	c := plan.Change{Kind: plan.Scheduler, Name: p.Cluster.Name, Action: plan.Update, Cause: plan.Changed, Disruption: plan.Restart, Path: "pools"}
	for _, name := range slices.Sorted(maps.Keys(next.Hardware)) {
		if described := p.describedHardware(name); described != next.Hardware[name] {
			c.Fields = append(c.Fields, plan.Field{Name: "machineTypes." + name, From: hardwareText(next.Hardware[name]), To: hardwareText(described)})
		}
	}
	if len(c.Fields) > 0 {
		wait(&c, plan.WaitDisruptive, "Slurm would end the jobs of a node whose description changes, so it changes once no worker has that type")
		p.add(c)
	}
}

func agentFields(checksum string) map[string]string { return map[string]string{"sha256": checksum} }

func groupFields(gid int) map[string]string { return map[string]string{"gid": strconv.Itoa(gid)} }

func partitionFields(partition wire.Partition) map[string]string {
	limit := "unlimited"
	if minutes := partition.MaxMinutes; minutes > 0 {
		limit = strings.TrimPrefix(strings.Replace(fmt.Sprintf("%dh%dm", minutes/60, minutes%60), "h0m", "h", 1), "0h")
	}
	fields := map[string]string{
		"pools":       strings.Join(partition.Pools, ", "),
		"default":     strconv.FormatBool(partition.Default),
		"maxTime":     limit,
		"priority":    strconv.Itoa(partition.Priority),
		"allowGroups": strings.Join(partition.AllowGroups, ", "),
	}
	if partition.Exclusive {
		fields["exclusive"] = "true"
	}
	return fields
}

func userFields(user wire.User) map[string]string {
	fields := map[string]string{"uid": strconv.Itoa(user.UID), "email": user.Email, "groups": strings.Join(user.Groups, ", ")}
	if user.Sudo {
		fields["sudo"] = "true"
	}
	if user.Disabled {
		fields["disabled"] = "true"
	}
	for label, key := range user.SSHKeys {
		fields["sshKeys."+label] = fingerprint(key)
	}
	return fields
}

// fingerprint shows a public key as ssh-keygen -l does.
func fingerprint(key string) string {
	if parts := strings.Fields(key); len(parts) >= 2 {
		if blob, err := base64.StdEncoding.DecodeString(parts[1]); err == nil {
			sum := sha256.Sum256(blob)
			return parts[0] + " SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
		}
	}
	return key
}
