package reconcile

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	maxReason = 200
	// maxRequests bounds those that a mailbox keeps, which every pass reads.
	maxRequests = 2000
)

// weigh checks a request against the cluster, and says what it would touch.
func (r *run) weigh(o observation, v *view, request plan.Request) (store.Request, plan.Receipt, error) {
	filed := store.Request{Request: request}
	receipt := plan.Receipt{Version: plan.Version, Cluster: v.name, Request: request, Jobs: []plan.Job{}, Warnings: []string{}}
	var err error
	switch {
	case v.unknown != nil:
		err = v.unknown
	case v.record == nil && v.described == nil:
		err = fmt.Errorf("the config of cluster %s cannot be read, and the store has no record of it; see muster validate", v.name)
	case v.ledger.Ended():
		err = refuse("cluster %s is %s; make a new one from it with muster clone %[1]s", v.name, strings.ToLower(string(v.ledger.Phase)))
	case v.orders == nil || !v.has(plan.Machine):
		err = refuse("cluster %s has no machines yet; run muster apply %[1]s", v.name)
	case len(request.Reason) > maxReason || strings.ContainsFunc(request.Reason, unicode.IsControl):
		err = fmt.Errorf("a reason is one line of up to %d bytes", maxReason)
	case len(slices.DeleteFunc(slices.Clone(v.requests), v.spent)) >= maxRequests:
		err = refuse("cluster %s has %d requests that are open or under two hours old; name many nodes in one request, and try again later", v.name, maxRequests)
	case request.Verb == plan.VerbResume:
		if len(v.ledger.Tripped) == 0 {
			err = refuse("no breaker has tripped in cluster %s, so its repairs have not stopped", v.name)
		}
	case request.Verb == plan.VerbRotate:
		receipt.Warnings, err = v.rotatable(request.Force)
	case request.Verb == plan.VerbEndCheck:
	case request.Verb == plan.VerbCheck:
		if filed.Nodes, _, err = v.subjects(request); err == nil {
			receipt.Request.Nodes, err = filed.Nodes, v.checkable(request)
		}
	case request.Verb == plan.VerbCancel:
		receipt.Jobs, receipt.JobsUnknown, err = v.jobsNamed(request.Jobs)
		for _, job := range receipt.Jobs {
			if strings.Contains(job.ID, "/") && !strings.HasPrefix(job.Name, "pod/") {
				receipt.Warnings = append(receipt.Warnings, fmt.Sprintf(
					"%s is deleted whatever its disruption budget says, and %s may start another; to end that, run kubectl delete --namespace %s %[2]s", job.ID, job.Name, job.User))
			}
		}
	default:
		if filed.Nodes, filed.Instances, err = v.subjects(request); err == nil {
			spared := request.Verb != plan.VerbRestart && !request.Force
			receipt.Request.Nodes = filed.Nodes
			receipt.Jobs, receipt.JobsUnknown = v.jobsOn(filed.Nodes, spared && !slices.Contains([]plan.Verb{plan.VerbCordon, plan.VerbUncordon, plan.VerbDismiss}, request.Verb))
			receipt.Warnings = append(receipt.Warnings, r.stakes(o, v, filed.Request)...)
			faults := v.faults(filed.Nodes)
			switch request.Verb {
			case plan.VerbUncordon:
				for _, fault := range faults {
					receipt.Warnings = append(receipt.Warnings, "a fault stands until it is mended or dismissed: "+fault)
				}
			case plan.VerbDismiss:
				if len(faults) == 0 {
					err = refuse("none of those nodes is known to have a fault; see muster nodes %s --filter failed", v.name)
				}
				for _, fault := range faults {
					receipt.Warnings = append(receipt.Warnings, "jobs may land on hardware that nothing has mended: "+fault)
				}
			}
		}
	}
	return filed, receipt, err
}

// subjects returns the machines that a request is for, and their instance IDs.
func (v *view) subjects(request plan.Request) ([]string, map[string]string, error) {
	if !slices.Contains([]plan.Verb{plan.VerbCordon, plan.VerbDrain, plan.VerbUncordon, plan.VerbReplace, plan.VerbRestart, plan.VerbCheck, plan.VerbDismiss}, request.Verb) {
		return nil, nil, fmt.Errorf("there is no request %q", request.Verb)
	}
	names, instances := slices.Clone(request.Nodes), map[string]string{}
	every := request.Verb == plan.VerbRestart && len(names) == 0
	for _, machine := range v.actual {
		named := slices.Contains(request.Nodes, machine.Name)
		switch {
		case machine.Kind != plan.Machine:
		case named && machine.Pool == "" && request.Verb != plan.VerbReplace && request.Verb != plan.VerbRestart:
			return nil, nil, refuse("%s runs no jobs, so there is nothing to %s; name a worker", machine.Name, request.Verb)
		case named:
			instances[machine.Name] = machine.ID
		case every && (request.All || machine.Pool != ""):
			names, instances[machine.Name] = append(names, machine.Name), machine.ID
		}
	}
	for _, name := range names {
		if instances[name] == "" {
			return nil, nil, fmt.Errorf("cluster %s has no machine %s; see muster nodes %[1]s", v.name, name)
		}
	}
	if len(names) == 0 {
		return nil, nil, refuse("there is no machine to %s in cluster %s", request.Verb, v.name)
	}
	slices.Sort(names)
	return slices.Compact(names), instances, nil
}

// faults describes those that the head last reported of some nodes.
func (v *view) faults(names []string) (faults []string) {
	if v.report == nil {
		return nil
	}
	for _, node := range v.report.Nodes {
		if fault := node.Condition.Fault; fault != nil && slices.Contains(names, node.Name) {
			faults = append(faults, node.Name+": "+fault.Reason)
		}
	}
	return faults
}

// checkable returns an error unless the head can begin a check now. One that
// began whenever the head came back would have nobody to read it.
func (v *view) checkable(request plan.Request) error {
	if _, unknown := v.queue(); unknown != "" {
		return fmt.Errorf("cluster %s cannot run a check now: %s; see muster status %[1]s", v.name, unknown)
	}
	if v.orders.Kubernetes != nil {
		return refuse("checks run as Slurm jobs, and cluster %s runs Kubernetes; muster nodes %[1]s shows the checks that each node passed when it joined", v.name)
	}
	if v.report.Scheduler == "simulated" {
		return refuse("there is nothing to run: the machines of cluster %s are hollow; muster sandbox up --machines real gives them Slurm", v.name)
	}
	return wire.CheckOrder(request.Check).Check()
}

// rotatable returns what a rotation puts at stake, or why the head cannot begin one.
func (v *view) rotatable(force bool) ([]string, error) {
	warnings := []string{}
	if silence := planner.Silence(v.report, v.head(), time.Now()); silence != "" {
		return warnings, fmt.Errorf("cluster %s cannot rotate its keys now: %s; see muster status %[1]s", v.name, silence)
	}
	if v.report.Scheduler == "simulated" {
		return warnings, refuse("there are no keys to rotate: the machines of cluster %s are hollow; muster sandbox up --machines real gives them some", v.name)
	}
	if v.orders.Kubernetes != nil {
		return warnings, nil
	}
	warnings = append(warnings, "the controller restarts: Slurm's commands and new steps wait for some seconds, and a step that is being launched just then may fail")
	if force {
		warnings = append(warnings, "a machine whose agent is out of touch keeps the old munge key, and Slurm ends its jobs unless the agent is back within SlurmdTimeout")
	}
	return warnings, nil
}

// queue returns the scheduler's jobs, or why they are not known.
func (v *view) queue() ([]wire.Job, string) {
	if silence := planner.Silence(v.report, v.head(), time.Now()); silence != "" {
		return nil, silence
	}
	return v.report.Jobs, v.report.Unknown
}

// jobsOn returns the jobs that run on some machines, or were started from them
// and would die with them.
func (v *view) jobsOn(machines []string, awaited bool) ([]plan.Job, string) {
	hit := map[string]bool{}
	for _, name := range machines {
		hit[name] = true
	}
	jobs := []plan.Job{}
	all, unknown := v.queue()
	for _, job := range all {
		if job.State != "pending" && (hit[job.From] || slices.ContainsFunc(job.Nodes, func(node string) bool { return hit[node] })) {
			jobs = append(jobs, touched(job, awaited))
		}
	}
	return jobs, unknown
}

// jobID matches a Slurm job, or a pod after its namespace.
var jobID = regexp.MustCompile(`^([0-9]+([_+][0-9]+)?|[-a-z0-9]{1,63}/[-.a-z0-9]{1,253})$`)

// jobsNamed returns the jobs that some IDs stand for. That of an array stands
// for all of its tasks.
func (v *view) jobsNamed(ids []string) ([]plan.Job, string, error) {
	jobs := []plan.Job{}
	if len(ids) == 0 {
		return jobs, "", fmt.Errorf("name a job; see muster jobs %s", v.name)
	}
	all, unknown := v.queue()
	for _, id := range ids {
		if !jobID.MatchString(id) {
			return jobs, "", fmt.Errorf("%q is not a job's ID; see muster jobs %s", id, v.name)
		}
		found := len(jobs)
		array, _, task := strings.Cut(id, "_")
		for _, job := range all {
			if job.ID == id || strings.HasPrefix(job.ID, id+"_") || strings.HasPrefix(job.ID, id+"+") {
				jobs = append(jobs, touched(job, false))
			} else if task && strings.HasPrefix(job.ID, array+"_[") {
				// The tasks that wait are listed as one.
				job.ID = id
				jobs = append(jobs, touched(job, false))
			}
		}
		if len(jobs) == found && unknown == "" {
			return jobs, "", fmt.Errorf("cluster %s has no unfinished job %s; see muster jobs %[1]s", v.name, id)
		}
	}
	return jobs, unknown, nil
}

// stakes says what a request risks besides jobs.
func (r *run) stakes(o observation, v *view, request plan.Request) (warnings []string) {
	spec := v.spec()
	if slices.Contains(request.Nodes, spec.HeadName()) {
		warnings = append(warnings, "the controller is away meanwhile: the queue is kept, but job steps that start in those minutes may fail")
	}
	if slices.Contains(request.Nodes, spec.LoginName()) {
		warnings = append(warnings, "the login node's SSH sessions end")
	}
	if request.Verb != plan.VerbReplace {
		return warnings
	}
	for _, template := range r.Provider.Expand(*spec, o.inventory) {
		hit := v.madeFrom(template, request.Nodes)
		if template.Pool == "" || template.Name != "" || len(hit) == 0 {
			continue
		}
		if template.Scarce || slices.ContainsFunc(hit, func(m plan.Resource) bool { return m.Scarce }) {
			warnings = append(warnings, fmt.Sprintf("pool %s has no reservation, so the GPUs of a machine that is replaced may not come back", template.Pool))
		}
		if deadline := spec.Pools[template.Pool].Rollout.DrainDeadline; deadline != "" && !request.Force {
			warnings = append(warnings, fmt.Sprintf("pool %s has a drain deadline, so jobs that still run after %s are requeued or ended", template.Pool, deadline))
		}
		if request.Force && len(hit) > 1 {
			warnings = append(warnings, fmt.Sprintf("the %d machines of pool %s go at once, outside its budget", len(hit), template.Pool))
		}
	}
	return warnings
}

// madeFrom returns those of the named machines that a template describes.
func (v *view) madeFrom(template plan.Resource, names []string) []plan.Resource {
	return slices.DeleteFunc(slices.Clone(v.actual), func(m plan.Resource) bool {
		return m.Kind != plan.Machine || template.Kind != plan.Machine || m.Pool != template.Pool ||
			m.Pool == "" && m.Name != template.Name || !slices.Contains(names, m.Name)
	})
}

// checkImages refuses to replace a machine whose image has gone since it was
// made. A pass looks up only the images that an edit asks for.
func (r *run) checkImages(ctx context.Context, o observation, v *view, names []string) error {
	resolver, ok := r.Provider.(providers.ImageResolver)
	if !ok {
		return nil
	}
	spec, checked := v.spec(), map[string]bool{"": true}
	if v.record != nil {
		spec = &v.record.Accepted.Spec
	}
	for _, template := range r.Provider.Expand(*spec, o.inventory) {
		for _, m := range v.madeFrom(template, names) {
			image := m.Aliases["image"]
			if checked[image] || m.Fields["image"] != template.Fields["image"] {
				continue
			}
			checked[image] = true
			if _, err := resolver.ResolveImage(ctx, image); errors.Is(err, providers.ErrRefused) {
				return refuse("%s could not be made again: %v; give it an image that exists, and apply that", m.Name, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}
