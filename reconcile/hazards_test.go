package reconcile_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// mortal is a provider that tells of each write to the cloud or to the orders,
// once it has landed.
type mortal struct {
	providers.Provider
	wrote func(deeds ...string)
}

func (p mortal) Start(ctx context.Context, c schema.Cluster, changes []plan.Change) []providers.Result {
	results := p.Provider.Start(ctx, c, changes)
	var deeds []string
	for i, change := range changes {
		if results[i].Err == nil {
			deeds = append(deeds, string(change.Action)+" "+change.Name)
		}
	}
	p.wrote(deeds...)
	return results
}

func (p mortal) Mailbox(ctx context.Context, c schema.Cluster) (objects.Store, error) {
	mailbox, err := p.Provider.Mailbox(ctx, c)
	return mortalMailbox{mailbox, p.wrote}, err
}

type mortalMailbox struct {
	objects.Store
	wrote func(deeds ...string)
}

func (m mortalMailbox) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	next, err := m.Store.Put(ctx, key, data, version)
	if err == nil && key == wire.OrdersKey {
		m.wrote()
	}
	return next, err
}

func (f *fleet) orders(target reconcile.Target) *wire.Orders {
	f.Helper()
	object, err := f.mailbox(target).Get(f.Context(), wire.OrdersKey)
	f.must(err)
	orders, err := wire.Decode[wire.Orders](object.Data, wire.Version)
	f.must(err)
	return &orders
}

// Every reconciler dies at its first write, before it can record it: after each
// drain, doom, delete, create and resume.
func TestARolloutIsFinishedByReconcilersThatAreKilledAfterEachStep(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(2))
	before, job := f.instances(), f.submit("lab-gpu-001")
	target := f.commit(2, f.image("next", ""))
	var deaths []string
	closed := map[string]bool{}
	f.await("the rollout ends", func() bool {
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		r := *f.Reconciler
		r.Provider = mortal{f.Provider, func(deeds ...string) { deaths = append(deaths, deeds...); kill() }}
		round, err := r.NewLoop(reconcile.LoopOptions{Source: "main"}).Pass(ctx, target)
		if ctx.Err() == nil {
			f.must(err)
			return round.Outcomes[0].State == plan.Converged
		}
		for _, member := range f.orders(target).Roster {
			now := member.Close.Order != 0
			if now && !closed[member.Name] {
				deaths = append(deaths, "drain "+member.Name)
			} else if !now && closed[member.Name] {
				deaths = append(deaths, "resume "+member.Name)
			}
			closed[member.Name] = now
		}
		if job != "" && slices.Contains(deaths, "resume lab-gpu-002") {
			f.finish(job)
			job = ""
		}
		return false
	})
	want := []string{
		"drain lab-gpu-002", "replace lab-gpu-002", "create lab-gpu-002", "drain lab-gpu-001", "resume lab-gpu-002",
		"replace lab-gpu-001", "create lab-gpu-001", "resume lab-gpu-001",
	}
	if diff := cmp.Diff(want, deaths); diff != "" {
		t.Errorf("the steps (-want +got):\n%s", diff)
	}
	f.replaced(before, "lab-gpu-001", "lab-gpu-002")
	f.unharmed()
	ledger, err := planner.ReadLedger(f.orders(target))
	if f.must(err); len(ledger.Outages)+len(ledger.Drains)+len(ledger.Rolling) > 0 {
		t.Errorf("the ledger is left as %+v", ledger)
	}
	for _, node := range f.status().Nodes {
		if node.Drain || node.Closed != "" || !node.Ready {
			t.Errorf("left behind: %+v", node)
		}
	}
}

func TestAReplacedNodeTakesNoJobUntilItsMachineIsFit(t *testing.T) {
	for _, broken := range []string{control.BrokenBoot, control.BrokenGPU} {
		t.Run(broken, func(t *testing.T) {
			f := newFleet(t)
			f.converge(f.commit(1))
			first := f.submit("lab-gpu-001")
			f.submit("lab-gpu-001")
			bad := f.commit(1, f.image("bad", broken))
			f.until(bad, plan.WaitJobs, first)
			f.finish(first)
			f.await("the head has the new machine", func() bool {
				_, err := f.loop.Pass(t.Context(), bad)
				f.must(err)
				result, err := f.Plan(t.Context(), bad)
				f.must(err)
				return slices.ContainsFunc(result.Clusters[0].Changes, func(c plan.Change) bool { return c.Kind == plan.Node && c.Name == "lab-gpu-001" })
			})
			f.converge(f.commit(1, f.image("good", "")))
			jobs, err := f.scheduler().Jobs(t.Context())
			f.must(err)
			if diff := cmp.Diff([][]string{{f.instances()["lab-gpu-001"]}}, jobs[1].Runs); diff != "" {
				t.Errorf("the machines of the waiting job (-want +got):\n%s", diff)
			}
			f.unharmed()
		})
	}
}

func TestALateRegistrationAndThenALateListingCostNoMachine(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1))
	target := f.commit(2)
	f.must(f.scheduler().SetFaults(t.Context(), simulated.Faults{Omit: []string{"lab-gpu-002"}}))
	var made []string
	f.Provider = mortal{f.Provider, func(deeds ...string) { made = append(made, deeds...) }}
	for range 5 {
		f.until(target, plan.WaitNode, "")
	}
	before := f.instances()
	f.must(f.scheduler().SetFaults(t.Context(), simulated.Faults{}))
	f.converge(target)
	f.replaced(before)

	target = f.commit(3)
	f.must(f.control.Inject(t.Context(), control.Fault{HideNewMachines: true, Times: 6}))
	f.converge(target)
	f.replaced(before)
	if pool := f.status().Pools[0]; pool.Machines != 3 || pool.Ready != 3 ||
		slices.ContainsFunc(made, func(deed string) bool { return !strings.HasPrefix(deed, "create") }) {
		t.Errorf("after %q the pool is %+v", made, pool)
	}
}

func TestAFieldThatTheCloudStartsToReturnIsNoDrift(t *testing.T) {
	f := newFleet(t)
	target := f.commit(1, home)
	f.converge(target)
	upstream, err := url.Parse(f.url)
	f.must(err)
	var altered atomic.Bool
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream); r.Out.Header.Del("Accept-Encoding") },
		ModifyResponse: func(resp *http.Response) error {
			if !strings.HasSuffix(resp.Request.URL.Path, "/aggregated/instances") {
				return nil
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			added := bytes.ReplaceAll(body, []byte(`"machineType":`), []byte(`"keyRevocationActionType": "NONE", "unheardOf": {"on": true}, "machineType":`))
			altered.Store(len(added) > len(body))
			resp.Header.Del("Content-Length")
			resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(added)), -1
			return err
		},
	})
	defer proxy.Close()
	f.Provider, err = gcp.New(t.Context(), gcp.Options{Sandbox: proxy.URL})
	f.must(err)
	result, err := f.Plan(t.Context(), target)
	if f.must(err); !altered.Load() || result.Clusters[0].Error != "" || len(result.Clusters[0].Changes) > 0 {
		t.Errorf("the list was altered: %t; the plan is %+v", altered.Load(), result.Clusters[0])
	}
}

func TestAnotherNetworkIsRefusedAndTheVolumeStays(t *testing.T) {
	f := newFleet(t)
	target := f.commit(1, home)
	f.changes(f.apply(target))
	before, err := f.Volumes(t.Context(), target)
	f.must(err)
	var deeds []string
	f.Provider = mortal{f.Provider, func(done ...string) { deeds = append(deeds, done...) }}
	findings := f.apply(f.commit(1, home, `gcp: network: "elsewhere"`)).Clusters[0].Findings
	if !slices.ContainsFunc(findings, func(f plan.Finding) bool {
		return f.Rule == "volume-replaced" && f.Severity == plan.Deny && f.Path == "gcp.network" && strings.Contains(f.Message, "lab-home")
	}) {
		t.Errorf("the findings are %+v", findings)
	}
	after, err := f.Volumes(t.Context(), target)
	if f.must(err); len(deeds) > 0 || len(before) != 2 || !cmp.Equal(before, after) {
		t.Errorf("after %q, the volumes %+v are %+v", deeds, before, after)
	}
}

func TestAMachineWhoseImageHasGoneIsNotReplacedOnRequest(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1))
	before := f.instances()
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "/global/images/", Status: http.StatusNotFound}))
	for _, name := range []string{"lab-gpu-001", "lab-head"} {
		_, err := f.Request(t.Context(), f.unjudged(), "lab", plan.Request{Verb: plan.VerbReplace, Nodes: []string{name}},
			reconcile.RequestOptions{Confirm: func(plan.Receipt) error { return nil }})
		f.refusedWith(err, name+" could not be made again")
	}
	f.replaced(before)
}
