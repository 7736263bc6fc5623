package reconcile_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	pausedRollout = `pools: gpu: {bootDisk: sizeGiB: 150, rollout: maxUnavailable: 0}`
	home          = `volumes: home: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/home"}`
)

func (f *fleet) scheduler() *hollow.Client { return hollow.NewClient(f.url, "lab") }

// image publishes an image, and returns the field that gives it to pool gpu.
func (f *fleet) image(name, broken string) string {
	f.must(f.control.AddImage(f.Context(), control.Image{Project: "acme-ml", Name: name, Broken: broken}))
	return `pools: gpu: image: "` + name + `"`
}

// submit starts a job on some nodes, and waits until the report has it.
func (f *fleet) submit(nodes ...string) string {
	f.Helper()
	job, err := f.scheduler().Submit(f.Context(), simulated.Submission{User: "ada", On: nodes})
	f.must(err)
	f.await("the job is reported", func() bool {
		return slices.ContainsFunc(f.status().Queue, func(j plan.JobStatus) bool { return j.ID == job.ID })
	})
	return job.ID
}

func (f *fleet) finish(id string) { f.must(f.scheduler().Finish(f.Context(), id)) }

// unharmed checks that no job was requeued, or ended by anything but itself.
func (f *fleet) unharmed() {
	f.Helper()
	jobs, err := f.scheduler().Jobs(f.Context())
	f.must(err)
	for _, job := range jobs {
		if job.Requeues > 0 || job.Ended() && job.State != "completed" {
			f.Errorf("job %s is %s, after %d requeues", job.ID, job.State, job.Requeues)
		}
	}
}

func (f *fleet) await(what string, done func() bool) {
	f.Helper()
	for deadline, pause := time.Now().Add(2*time.Minute), patient.New(20*time.Millisecond); !done(); pause() {
		if time.Now().After(deadline) {
			f.Fatalf("timed out before %s", what)
		}
	}
}

// unjudged returns a target that knows cluster lab only by its record.
func (f *fleet) unjudged() reconcile.Target {
	target := reconcile.Target{Invalid: []string{"lab"}, Only: []string{"lab"}, Review: func(context.Context, *plan.Plan, []plan.Quota) error { return nil }}
	target.Fleet.Name = "default"
	return target
}

func (f *fleet) status() plan.ClusterStatus {
	f.Helper()
	status, err := f.Status(f.Context(), f.unjudged())
	f.must(err)
	return status.Clusters[0]
}

func (f *fleet) instances() map[string]string {
	ids := map[string]string{}
	for _, node := range f.status().Nodes {
		ids[node.Name] = node.InstanceID
	}
	return ids
}

// replaced checks which of some machines are gone or have successors.
func (f *fleet) replaced(before map[string]string, want ...string) {
	f.Helper()
	now := f.instances()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return now[name] == before[name] })
	if !slices.Equal(got, want) {
		f.Errorf("%v were deleted or replaced, want %v", got, want)
	}
}

// until has the loop pass until every change waits, and one of them with these words.
func (f *fleet) until(target reconcile.Target, code plan.Wait, words string) plan.Cluster {
	f.Helper()
	var c plan.Cluster
	defer func() {
		if f.Failed() {
			f.Logf("the last plan was %+v", c)
		}
	}()
	f.await("a change waits for "+words, func() bool {
		round, err := f.loop.Pass(f.Context(), target)
		f.must(err)
		c = round.Plan.Clusters[0]
		return len(round.Outcomes[0].Started) == 0 &&
			slices.ContainsFunc(c.Changes, func(c plan.Change) bool { return c.WaitingFor == code && strings.Contains(c.Waiting, words) })
	})
	return c
}

// converge has the loop pass until lab is as described.
func (f *fleet) converge(target reconcile.Target) {
	f.Helper()
	var outcome plan.Outcome
	defer func() {
		if f.Failed() {
			f.Logf("the last outcome was %+v", outcome)
		}
	}()
	f.await("the cluster converges", func() bool {
		round, err := f.loop.Pass(f.Context(), target)
		f.must(err)
		outcome = round.Outcomes[slices.IndexFunc(round.Outcomes, func(o plan.Outcome) bool { return o.Cluster == "lab" })]
		return outcome.State == plan.Converged
	})
}

func (f *fleet) finds(target reconcile.Target, rule string) plan.Finding {
	f.Helper()
	result, err := f.Plan(f.Context(), target)
	f.must(err)
	for _, c := range result.Clusters {
		if i := slices.IndexFunc(c.Findings, func(finding plan.Finding) bool { return finding.Rule == rule }); i >= 0 {
			return c.Findings[i]
		}
	}
	f.Fatalf("no finding of %s in %+v", rule, result.Clusters)
	return plan.Finding{}
}

func (f *fleet) request(request plan.Request, timeout time.Duration) plan.Receipt {
	f.Helper()
	receipt, err := f.Request(f.Context(), f.unjudged(), "lab", request, reconcile.RequestOptions{Timeout: timeout, Confirm: func(plan.Receipt) error { return nil }})
	f.must(err)
	return receipt
}

func (f *fleet) serve(request plan.Request) plan.Receipt {
	f.Helper()
	receipt := f.request(request, 2*time.Minute)
	if !receipt.Done || receipt.Error != "" {
		f.Fatalf("the receipt is %+v", receipt)
	}
	return receipt
}
