package reconcile_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task(), policy.Task())
	os.Exit(m.Run())
}

// A fleet is a reconciler and its loop, over an instant and hollow sandbox.
type fleet struct {
	*testing.T
	*reconcile.Reconciler
	loop    *reconcile.Loop
	url     string
	control *control.Client
	commits int
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	f := &fleet{T: t}
	server, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Machines: sandbox.Hollow, Instant: true, Witness: discovery.Witness(t)})
	f.must(err)
	t.Cleanup(func() { f.must(server.Close()) })
	provider, err := gcp.New(t.Context(), gcp.Options{Sandbox: server.URL})
	f.must(err)
	agent := filepath.Join(t.TempDir(), "agent")
	f.must(os.WriteFile(agent, []byte("hollow machines run nothing"), 0o644))
	f.Reconciler = &reconcile.Reconciler{Provider: provider, Store: &objstore.Memory{}, Agents: map[string]string{"amd64": agent}, Actor: "tester"}
	f.loop, f.url, f.control = f.NewLoop(reconcile.LoopOptions{Source: "main of the test's repo"}), server.URL, control.New(server.URL)
	return f
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// commit describes cluster lab, with further fields of the cluster.
func (f *fleet) commit(size int, fields ...string) reconcile.Target {
	f.Helper()
	return f.commitAll(map[string]string{"lab": fmt.Sprintf("pools: gpu: size: %d\n%s", size, strings.Join(fields, "\n"))})
}

func (f *fleet) commitAll(clusters map[string]string) reconcile.Target {
	f.Helper()
	dir := f.TempDir()
	for name, fields := range clusters {
		text := `package clusters
			cluster: {
				gcp: {project: *"acme-ml" | string, zone: "us-central1-a"}
				pools: gpu: machineType: *"g2-standard-4" | string
				` + fields + "\n}"
		f.must(os.MkdirAll(filepath.Join(dir, "clusters", name), 0o755))
		f.must(os.WriteFile(filepath.Join(dir, "clusters", name, "cluster.cue"), []byte(text), 0o644))
	}
	src, err := source.Read(f.Context(), dir, "")
	f.must(err)
	f.commits++
	target := src.Target(nil)
	target.Commit, target.Author = fmt.Sprint("commit-", f.commits), "author"
	target.Precedes = func(other string) (bool, error) {
		return len(target.Commit) < len(other) || len(target.Commit) == len(other) && target.Commit < other, nil
	}
	return target
}

// settle passes until the loop is idle, and checks each cluster's state then.
func (f *fleet) settle(target reconcile.Target, want ...plan.State) plan.Round {
	f.Helper()
	for deadline, pause := time.Now().Add(2*time.Minute), patient.New(20*time.Millisecond); ; pause() {
		round, err := f.loop.Pass(f.Context(), target)
		f.must(err)
		if round.Busy && time.Now().Before(deadline) {
			continue
		}
		for i, outcome := range round.Outcomes {
			if round.Busy || outcome.State != want[i] {
				f.Fatalf("got %+v (busy: %t), want %s", outcome, round.Busy, want[i])
			}
		}
		return round
	}
}

func (f *fleet) apply(target reconcile.Target) plan.Plan {
	f.Helper()
	result, err := f.Apply(f.Context(), target, reconcile.ApplyOptions{
		Confirm: func(plan.Plan, bool) error { return nil }, Progress: func(reconcile.Progress) {}, Timeout: 2 * time.Minute,
	})
	f.must(err)
	return result
}

// remaining checks the first cluster's plan, each change as "action kind name".
func (f *fleet) remaining(target reconcile.Target, want ...string) {
	f.Helper()
	result, err := f.Plan(f.Context(), target)
	f.must(err)
	f.changes(result, want...)
}

func (f *fleet) changes(result plan.Plan, want ...string) {
	f.Helper()
	var got []string
	for _, c := range result.Clusters[0].Changes {
		if c.WaitingFor == plan.WaitHead || c.WaitingFor == plan.WaitNode {
			continue // A repair does not wait for the agents, which follow in their own time.
		}
		line := fmt.Sprint(c.Action, " ", c.Kind, " ", c.Name)
		if c.Existing {
			line += " (existing)"
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("changes (-want +got):\n%s", diff)
	}
}

// journal returns lab's events other than steps, each as "event commit".
func (f *fleet) journal() (events []string) {
	f.Helper()
	entries, err := store.Store{Objects: f.Store}.Journal(f.Context(), "lab", 0)
	f.must(err)
	for _, e := range entries {
		if e.Event != store.Started {
			events = append(events, strings.TrimSpace(string(e.Event)+" "+e.Commit))
		}
	}
	return events
}

func (f *fleet) deleteMachine(name string) { f.call(http.MethodDelete, name) }

// call acts on a machine behind muster's back.
func (f *fleet) call(method, name string) {
	f.Helper()
	req, err := http.NewRequest(method, f.url+"/compute/v1/projects/acme-ml/zones/us-central1-a/instances/"+name, nil)
	f.must(err)
	resp, err := http.DefaultClient.Do(req)
	f.must(err)
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		f.Fatalf("%s %s: %s", method, name, resp.Status)
	}
}
