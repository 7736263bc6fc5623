package load

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	accountsPath = "slurm.accounting.accounts"
	qosPath      = "slurm.accounting.qos"
	// Slurm's database starts with this account and this quality of service.
	rootAccount = "root"
	normalQOS   = "normal"
)

func (d *draft) checkAccounting() {
	a := d.Slurm.Accounting
	if a == nil {
		return
	}
	a.Accounts, a.QOS = orEmpty(a.Accounts), orEmpty(a.QOS)
	d.checkDuration("slurm.accounting.fairShareHalfLife", &a.FairShareHalfLife, time.Minute, "7d")
	for name := range a.Accounts {
		d.checkAccount(name)
	}
	for name := range a.QOS {
		d.checkQOS(name)
	}
	if loop := findCycle(sortedKeys(a.Accounts), func(name string) []string { return []string{a.Accounts[name].Parent} }); loop != nil {
		d.deny(accountsPath+"."+loop[0]+".parent", "puts the account below itself (%s); remove one of these parents", strings.Join(loop, " -> "))
	}
	if loop := findCycle(sortedKeys(a.QOS), func(name string) []string { return sortedKeys(a.QOS[name].Preempts) }); loop != nil {
		d.deny(qosPath+"."+loop[0]+".preempts."+loop[1], "makes preemption go in a circle (%s), which Slurm refuses; remove one of these", strings.Join(loop, " -> "))
	}
}

func (d *draft) checkAccount(name string) {
	accounts, at := d.Slurm.Accounting.Accounts, accountsPath+"."+name
	a := accounts[name]
	a.Users, a.QOS = members(a.Users), members(a.QOS)
	if !d.has(at + ".fairShare") {
		a.FairShare = 1
	}
	if a.Parent == rootAccount {
		a.Parent = ""
	}
	accounts[name] = a

	if name == rootAccount {
		d.deny(at, "Slurm keeps the name root for the account above all others; rename the account")
	}
	if _, ok := accounts[a.Parent]; !ok && a.Parent != "" && !d.partial {
		d.deny(at+".parent", "there is no account %s; %s", quote(a.Parent), suggest(a.Parent, sortedKeys(accounts), "declare it under "+accountsPath))
	}
	for user := range a.Users {
		if _, ok := d.Users[user]; !ok && !d.GCP.OSLogin && !d.partial && !d.unsure("users") {
			d.deny(at+".users."+user, "there is no user %s; %s", quote(user), suggest(user, sortedKeys(d.Users), "declare them under users, or take them out of the account"))
		}
	}
	for qos := range a.QOS {
		d.checkQOSDeclared(at+".qos."+qos, qos)
	}
	if q := a.DefaultQOS; q != "" && d.checkQOSDeclared(at+".defaultQos", q) && !a.QOS[q] && !d.unsure(at+".qos."+q) && !d.partial {
		d.deny(at+".defaultQos", "the account's members may not ask for %s; add qos: %s: true to the account", quote(q), quote(q))
	}
}

func (d *draft) checkQOS(name string) {
	q, at := d.Slurm.Accounting.QOS[name], qosPath+"."+name
	q.Preempts, q.OnPreempt = members(q.Preempts), cmp.Or(q.OnPreempt, "requeue")
	if grace, ok := parseDuration(q.GraceTime); ok && grace == 0 {
		q.GraceTime = ""
	}
	d.checkDuration(at+".graceTime", &q.GraceTime, time.Second, "")
	d.checkTimeLimit(at+".maxTime", &q.MaxTime)
	for other := range q.Preempts {
		d.checkQOSDeclared(at+".preempts."+other, other)
	}
	d.Slurm.Accounting.QOS[name] = q
}

func (d *draft) checkQOSDeclared(at, name string) bool {
	declared := d.Slurm.Accounting.QOS
	if _, ok := declared[name]; ok || name == normalQOS {
		return true
	}
	if !d.partial && !d.unsure(qosPath) {
		d.deny(at, "there is no quality of service %s; %s", quote(name), suggest(name, sortedKeys(declared), "declare it under "+qosPath))
	}
	return false
}

// findCycle returns a path that ends where it starts, or nil if there is none.
func findCycle(names []string, next func(string) []string) []string {
	seen := map[string]bool{}
	var follow func(path, names []string) []string
	follow = func(path, names []string) []string {
		for _, name := range names {
			if i := slices.Index(path, name); i >= 0 {
				return append(path[i:], name)
			}
			if name == "" || seen[name] {
				continue
			}
			seen[name] = true
			if loop := follow(append(path, name), next(name)); loop != nil {
				return loop
			}
		}
		return nil
	}
	return follow(nil, names)
}
