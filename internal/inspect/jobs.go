package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// A JobList joins the queue with the jobs that have finished.
type JobList struct {
	Jobs []plan.JobStatus `json:"jobs"`
	// More is set when older finished jobs may have been left out.
	More bool `json:"more,omitempty"`
}

// AddQueue adds the unfinished jobs of a user, or of everyone.
func (l *JobList) AddQueue(c plan.ClusterStatus, user string) error {
	if Silence(c) != "" {
		why := "the head has not reported"
		if len(c.Problems) > 0 {
			why = c.Problems[0]
		}
		return fmt.Errorf("the jobs of cluster %s are unknown: %s; see muster status %[1]s", c.Name, why)
	}
	for _, job := range c.Queue {
		if user == "" || job.User == user {
			job.Nodes = append([]string{}, job.Nodes...)
			l.Jobs = append(l.Jobs, job)
		}
	}
	return nil
}

// AddFinished lists each job once. The report is the older source, so it counts
// only for a job that has been requeued since it ended.
func (l *JobList) AddFinished(past wire.FinishedJobs) {
	l.More = past.More
	queued := map[string]plan.JobStatus{}
	for _, job := range l.Jobs {
		queued[job.ID] = job
	}
	var ended []plan.JobStatus
	over := map[string]bool{}
	for _, job := range past.Jobs {
		if again, ok := queued[job.ID]; ok && !again.Submitted.Before(job.End) && again.Submitted.After(job.Submitted) {
			continue
		}
		over[job.ID] = true
		ended = append(ended, plan.JobStatus{
			ID: job.ID, Name: job.Name, User: job.User, Account: job.Account, Partition: job.Partition, State: job.State,
			Nodes: append([]string{}, job.Nodes...), NodeCount: job.NodeCount, GPUs: job.GPUs,
			Submitted: job.Submitted, Started: job.Started, End: job.End, ExitCode: job.ExitCode,
		})
	}
	l.Jobs = append(slices.DeleteFunc(l.Jobs, func(job plan.JobStatus) bool { return over[job.ID] }), ended...)
}

// Pick returns the job of an ID, or the only part of one.
func (l *JobList) Pick(cluster, id string) (plan.JobStatus, error) {
	var parts []plan.JobStatus
	for _, job := range l.Jobs {
		if HoldsJob(job.ID, id) {
			return job, nil
		} else if strings.HasPrefix(job.ID, id+"_") || strings.HasPrefix(job.ID, id+"+") {
			parts = append(parts, job)
		}
	}
	switch {
	case len(parts) == 1:
		return parts[0], nil
	case len(parts) > 1:
		return plan.JobStatus{}, fmt.Errorf("job %s has several parts; name one, such as %s", id, parts[0].ID)
	case l.More:
		return plan.JobStatus{}, fmt.Errorf("job %s is not in the queue of cluster %s, nor among the latest to have finished; sacct on its login node may know it", id, cluster)
	}
	return plan.JobStatus{}, fmt.Errorf("cluster %s has no record of a job %s; see muster jobs %[1]s --all", cluster, id)
}

// HoldsJob reports whether an entry of the queue is a job, or stands for the
// tasks of an array that wait, as 7_[1,4-10:2%3] does, with that one among them.
func HoldsJob(entry, id string) bool {
	array, tasks, several := strings.Cut(entry, "_[")
	digits, ofArray := strings.CutPrefix(id, array+"_")
	task, err := strconv.Atoi(digits)
	if !several || !ofArray || err != nil {
		return entry == id
	}
	tasks, _, _ = strings.Cut(strings.TrimSuffix(tasks, "]"), "%")
	for span := range strings.SplitSeq(tasks, ",") {
		first, last, step := 0, 0, 1
		if read, _ := fmt.Sscanf(span, "%d-%d:%d", &first, &last, &step); read == 0 {
			continue
		}
		if task >= first && task <= max(first, last) && (task-first)%max(step, 1) == 0 {
			return true
		}
	}
	return false
}
