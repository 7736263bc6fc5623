package planner

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
)

func desiredScripts(c schema.Cluster) wire.Scripts {
	return wire.Scripts{
		Lifecycle: c.LifecycleScript, Prolog: c.Slurm.Prolog, Epilog: c.Slurm.Epilog,
		ControllerProlog: c.Slurm.ControllerProlog, ControllerEpilog: c.Slurm.ControllerEpilog,
	}
}

// scriptEntries returns the scripts that are set, by their field.
func scriptEntries(s wire.Scripts) map[string]string {
	entries := map[string]string{
		"lifecycleScript": s.Lifecycle, "slurm.prolog": s.Prolog, "slurm.epilog": s.Epilog,
		"slurm.controllerProlog": s.ControllerProlog, "slurm.controllerEpilog": s.ControllerEpilog,
	}
	maps.DeleteFunc(entries, func(_, text string) bool { return text == "" })
	return entries
}

// scriptFields leaves the text to the commit, which shows it better.
func scriptFields(text string) map[string]string {
	return map[string]string{"text": fmt.Sprintf("%d bytes, digest %s", len(text), digest(text))}
}

var featureName = regexp.MustCompile(`^[a-z][-_.a-z0-9]*$`)

// features spells labels for the scheduler, and leaves out those that it cannot take.
func features(labels map[string]string) []string {
	var names []string
	for key, value := range labels {
		if value != "" {
			key += "_" + value
		}
		if featureName.MatchString(key) {
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *planner) desiredFeatures() map[string][]string {
	all := map[string][]string{}
	for name, node := range p.Cluster.Nodes {
		if m := p.machines[name]; m != nil && len(node.Labels) > 0 && (m.desired != nil || m.rostered()) {
			labels := maps.Clone(orEmpty(p.Cluster.Pools[m.pool].Labels))
			maps.Copy(labels, node.Labels)
			all[name] = features(labels)
		}
	}
	return all
}

// members returns the names that a set holds true.
func members(set map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(name string) bool { return !set[name] })
}

func desiredAccounting(a *schema.Accounting) *wire.Accounting {
	if a == nil {
		return nil
	}
	next := &wire.Accounting{
		Accounts: map[string]wire.Account{}, QOS: map[string]wire.QOS{}, HalfLifeMinutes: int(duration(a.FairShareHalfLife, 0) / time.Minute),
	}
	for name, account := range a.Accounts {
		next.Accounts[name] = wire.Account{
			Parent: account.Parent, FairShare: account.FairShare, Users: members(account.Users), QOS: members(account.QOS),
			DefaultQOS: account.DefaultQOS, MaxGPUs: account.MaxGPUs,
		}
	}
	for name, qos := range a.QOS {
		next.QOS[name] = wire.QOS{
			Priority: qos.Priority, Preempts: members(qos.Preempts), OnPreempt: qos.OnPreempt,
			GraceSeconds: int(duration(qos.GraceTime, 0) / time.Second), MaxMinutes: int(duration(qos.MaxTime, 0) / time.Minute),
			MaxGPUs: qos.MaxGPUs, MaxGPUsPerUser: qos.MaxGPUsPerUser, MaxGPUsPerJob: qos.MaxGPUsPerJob,
		}
	}
	return next
}

// accountingEntries returns the fields of the database, of each account and of
// each quality of service.
func accountingEntries(a *wire.Accounting) map[string]map[string]string {
	if a == nil {
		return nil
	}
	count := func(n int) string { return strings.TrimPrefix(strconv.Itoa(n), "0") }
	length := func(n int, unit time.Duration) string { return strings.TrimPrefix(brief(time.Duration(n)*unit), "0s") }
	entries := map[string]map[string]string{"database": {"fairShareHalfLife": length(a.HalfLifeMinutes, time.Minute)}}
	for name, account := range a.Accounts {
		entries["accounts."+name] = map[string]string{
			"parent": account.Parent, "fairShare": strconv.Itoa(account.FairShare), "users": strings.Join(account.Users, ", "),
			"qos": strings.Join(account.QOS, ", "), "defaultQos": account.DefaultQOS, "maxGpus": count(account.MaxGPUs),
		}
	}
	for name, qos := range a.QOS {
		entries["qos."+name] = map[string]string{
			"priority": count(qos.Priority), "preempts": strings.Join(qos.Preempts, ", "), "onPreempt": qos.OnPreempt,
			"graceTime": length(qos.GraceSeconds, time.Second), "maxTime": length(qos.MaxMinutes, time.Minute),
			"maxGpus": count(qos.MaxGPUs), "maxGpusPerUser": count(qos.MaxGPUsPerUser), "maxGpusPerJob": count(qos.MaxGPUsPerJob),
		}
	}
	return entries
}

func desiredHealth(c schema.Cluster) wire.Health {
	health := wire.Health{ReportOnly: c.Repair.Mode == schema.RepairReport, Exporter: c.Metrics.Exporter}
	for code, action := range c.Repair.Xids {
		health.Xids = orEmpty(health.Xids)
		health.Xids[code] = wire.Action(action)
	}
	return health
}

func desiredMetrics(m schema.Metrics) *wire.Metrics {
	if !m.Prometheus {
		return nil
	}
	next := &wire.Metrics{RetentionMinutes: int(duration(m.Retention, 0) / time.Minute), RemoteWrite: map[string]wire.RemoteWrite{}}
	for name, store := range m.RemoteWrite {
		next.RemoteWrite[name] = wire.RemoteWrite(store)
	}
	return next
}

// watchFields returns the settings for health and metrics.
func watchFields(orders wire.Orders) map[string]string {
	fields := map[string]string{"metrics.exporter": orders.Health.Exporter}
	if orders.Health.ReportOnly {
		fields["repair.mode"] = schema.RepairReport
	}
	for code, action := range orders.Health.Xids {
		fields["repair.xids."+code] = string(action)
	}
	if m := orders.Metrics; m != nil {
		fields["metrics.retention"] = brief(time.Duration(m.RetentionMinutes) * time.Minute)
		for name, store := range m.RemoteWrite {
			fields["metrics.remoteWrite."+name+".url"], fields["metrics.remoteWrite."+name+".tokenFile"] = store.URL, store.TokenFile
		}
	}
	return fields
}
