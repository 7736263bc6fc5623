// Package plan holds a plan as plain data. The terminal, scripts and policies
// all read these same values, in the JSON form given here.
package plan

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema"
)

// Version is the version of a Plan's JSON form.
const Version = 1

// A Plan is the whole distance between a commit and what exists.
type Plan struct {
	Version int `json:"version"`
	// Commit is the commit that was read, or that the working tree is based on.
	Commit string `json:"commit,omitempty"`
	// Base is the commit that Commit was merged into, in a preview.
	Base string `json:"base,omitempty"`
	// Offline is set when the plan compares two commits, and not with the cloud.
	Offline bool `json:"offline,omitempty"`
	// Findings belong to no one cluster. A denial here stops every cluster.
	Findings []Finding `json:"findings"`
	Clusters []Cluster `json:"clusters"`
	// Rules counts the policy rules that were loaded.
	Rules int `json:"rules"`
	// Unchecked names the rules that need the cloud and ran without it.
	Unchecked []string `json:"unchecked"`
	// Quotas holds the limits that the clusters draw on.
	Quotas []Quota `json:"quotas,omitempty"`
	// Reservations holds those that the clusters name.
	Reservations []Reservation `json:"reservations,omitempty"`
	// Facts are for policy alone.
	Facts Facts `json:"-"`
}

// A Cluster is one cluster's part of a plan.
type Cluster struct {
	Name     string    `json:"name"`
	Changes  []Change  `json:"changes"`
	Findings []Finding `json:"findings"`
	// Error says what could not be read. The changes are then unknown.
	Error string `json:"error,omitempty"`
	// Jobs are the running jobs that the changes touch or wait for.
	Jobs []Job `json:"jobs,omitempty"`
	// JobsUnknown says why the jobs of a cluster that has machines are not known.
	JobsUnknown string `json:"jobsUnknown,omitempty"`
	// Scheduler is the name and version of the one that runs, if that is known.
	Scheduler string `json:"scheduler,omitempty"`
	// Commitments are those that its pools describe.
	Commitments []Quote `json:"commitments,omitempty"`
	// Cost is absent when the cluster's description has mistakes.
	Cost *CostChange `json:"cost,omitempty"`

	// Before is the description that the changes start from: the base's in a
	// preview, and otherwise the last accepted. It is nil for a new cluster.
	Before *schema.Cluster `json:"-"`
}

// A Job is one that is running.
type Job struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	User      string `json:"user"`
	Partition string `json:"partition"`
	Nodes     int    `json:"nodes"`
	// End is when its time limit ends it. It is absent when there is no limit.
	End time.Time `json:"end,omitzero"`
	// Awaited is set when a change cannot finish before the job does.
	Awaited bool `json:"awaited"`
}

// A CostChange is what a cluster costs before and after its changes.
type CostChange struct {
	Before Cost `json:"before"`
	After  Cost `json:"after"`
	// PricesAsOf is the date of the oldest price used, as YYYY-MM-DD or YYYY-MM.
	PricesAsOf string `json:"pricesAsOf"`
}

// A Cost is in US dollars, at list prices.
type Cost struct {
	// Hourly and Monthly add up what has a price. While Unknown is not empty
	// they are only a lower bound.
	Hourly  float64 `json:"hourly"`
	Monthly float64 `json:"monthly"`
	// Unknown names what has no price, such as "a4x-highgpu-4g (reservation)".
	Unknown []string `json:"unknown"`
}

// Denied reports whether anything in the plan is refused.
func (p Plan) Denied() bool {
	return Denied(p.Findings) ||
		slices.ContainsFunc(p.Clusters, func(c Cluster) bool { return Denied(c.Findings) })
}

// Tidy makes every list that is nil empty, so that JSON readers never meet null.
func (p *Plan) Tidy() {
	p.Findings, p.Clusters, p.Unchecked = orEmpty(p.Findings), orEmpty(p.Clusters), orEmpty(p.Unchecked)
	for i := range p.Clusters {
		c := &p.Clusters[i]
		c.Changes, c.Findings = orEmpty(c.Changes), orEmpty(c.Findings)
	}
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Severity says whether a finding stops a change.
type Severity string

// The severities of a finding.
const (
	Deny Severity = "deny"
	Warn Severity = "warn"
)

// A Finding is a mistake or a risk, with its place in the config repo.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// Message gives the cause and the way out.
	Message string `json:"message"`
	// File is relative to the repo's root, with forward slashes.
	File string `json:"file"`
	Line int    `json:"line"`
	// Path is the field at fault, relative to the cluster, such as
	// "pools.train.size". File and Line are looked up from it when unset.
	Path string `json:"path,omitempty"`
}

// Denied reports whether any finding is a denial.
func Denied(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Deny })
}

// A Quota is one of the cloud's limits, and what the repo asks of it.
type Quota struct {
	QuotaKey
	// Limit is meaningful only when Known is set; -1 is no limit.
	Limit int64 `json:"limit"`
	Known bool  `json:"known"`
	// Used counts everything that exists, whoever made it.
	Used int64 `json:"used"`
	// Planned is what all clusters of the repo would add to Used.
	Planned int64 `json:"planned"`
}

// A QuotaKey identifies a quota.
type QuotaKey struct {
	Project string `json:"project"`
	Region  string `json:"region"`
	// Service is the API that sets the quota, such as "file.googleapis.com".
	Service string `json:"service"`
	ID      string `json:"id"`
}

// A Use is an amount of a quota, in the quota's own unit.
type Use struct {
	QuotaKey
	Amount int64 `json:"amount"`
}
