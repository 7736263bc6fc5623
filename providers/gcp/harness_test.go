package gcp

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A world is a provider over a sandbox, and the least of a planner.
type world struct {
	*testing.T
	*Provider
	control *control.Client
	runner  *countingRunner
}

func newWorld(t *testing.T) world {
	runner := &countingRunner{}
	provider := sandboxed(t, cloud.Options{Instant: true, Runner: runner})
	return world{t, provider, control.New(provider.sandbox), runner}
}

func sandboxed(t *testing.T, options cloud.Options) *Provider {
	t.Helper()
	options.Dir, options.Witness = t.TempDir(), discovery.Witness(t)
	sandbox, err := cloud.New(options)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(sandbox)
	t.Cleanup(func() {
		server.Close()
		sandbox.Close()
	})
	provider, err := New(t.Context(), Options{Sandbox: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return provider
}

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) says(text, want string) {
	w.Helper()
	if !strings.Contains(text, want) || want == "" && text != "" {
		w.Errorf("got %q, want %q", text, want)
	}
}

// trimmed keeps only the machine types that a cluster uses, as the loader does.
func trimmed(c schema.Cluster) schema.Cluster {
	used := []string{c.Head.MachineType, c.Login.MachineType}
	for _, pool := range c.Pools {
		used = append(used, pool.MachineType)
	}
	c.MachineTypes = maps.Clone(c.MachineTypes)
	maps.DeleteFunc(c.MachineTypes, func(name string, _ schema.MachineType) bool { return !slices.Contains(used, name) })
	return c
}

func (w world) observe(c schema.Cluster) providers.Inventory {
	w.Helper()
	inventory := w.Observe(w.Context(), []schema.Cluster{trimmed(c)})
	w.ok(inventory.Unknown[c.Name])
	return inventory
}

// wanted gives each pool one machine.
func (w world) wanted(c schema.Cluster, inventory providers.Inventory) []plan.Resource {
	resources := w.Expand(c, inventory)
	for i, r := range resources {
		if r.Name == "" {
			resources[i].Name = c.MachineName(r.Pool, 1)
		}
	}
	return resources
}

func named(resources []plan.Resource, kind plan.Kind, name string) plan.Resource {
	return expansion{actual: resources}.find(plan.Ref{Kind: kind, Name: name})
}

func (w world) desired(c schema.Cluster, kind plan.Kind, name string) plan.Resource {
	w.Helper()
	return named(w.wanted(c, w.observe(c)), kind, name)
}

func (w world) actual(c schema.Cluster, kind plan.Kind, name string) plan.Resource {
	w.Helper()
	return named(w.observe(c).Owned[c.Name], kind, name)
}

// do carries one change out to its end.
func (w world) do(c plan.Change) error {
	for _, r := range []*plan.Resource{c.Actual, c.Desired} {
		if r != nil {
			c.Kind, c.Name, c.Pool = r.Kind, r.Name, r.Pool
		}
	}
	result := w.Start(w.Context(), schema.Cluster{}, []plan.Change{c})[0]
	for result.Operation != "" {
		time.Sleep(time.Millisecond)
		result = w.Poll(w.Context(), result.Operation)
	}
	return result.Err
}

func (w world) remove(c schema.Cluster, kind plan.Kind, name string) error {
	return w.do(plan.Change{Action: plan.Delete, Actual: new(w.actual(c, kind, name))})
}

// converge makes what is missing and updates what differs, which must be
// possible with no disruption.
func (w world) converge(c schema.Cluster) {
	w.Helper()
	for range 15 {
		inventory, settled := w.observe(c), true
		wanted, owned := w.wanted(c, inventory), inventory.Owned[c.Name]
		unmet := func(need plan.Ref) bool {
			return named(owned, need.Kind, need.Name).Name == "" && !named(wanted, need.Kind, need.Name).Borrowed
		}
		for _, desired := range wanted {
			actual := named(owned, desired.Kind, desired.Name)
			switch fields := differences(desired, actual); {
			case desired.Borrowed:
			case actual.Name == "":
				if settled = false; !slices.ContainsFunc(desired.Needs, unmet) {
					w.ok(w.do(plan.Change{Action: plan.Create, Desired: &desired}))
				}
			case len(fields) > 0:
				for _, field := range fields {
					if disruption, _ := desired.Effect(field.Name); disruption != plan.None {
						w.Fatalf("%s cannot change %+v in place", desired.Name, field)
					}
				}
				settled = false
				w.ok(w.do(plan.Change{Action: plan.Update, Desired: &desired, Actual: &actual, Fields: fields}))
			}
		}
		if settled {
			return
		}
	}
	w.Fatalf("cluster %s does not settle", c.Name)
}

func differences(desired, actual plan.Resource) (fields []plan.Field) {
	for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(desired.Fields)), maps.Keys(actual.Fields))) {
		if from, to := actual.Fields[name], desired.Fields[name]; from != to {
			fields = append(fields, plan.Field{Name: name, From: from, To: to})
		}
	}
	return fields
}

// admits reports whether the firewall lets Identity-Aware Proxy through to a port.
func (w world) admits(name string, port int) bool {
	w.Helper()
	_, err := w.control.Tunnel(w.Context(), "acme-ml", "us-central1-a", name, port)
	if err == nil || !strings.Contains(err.Error(), errAdmitted.Error()) && !strings.Contains(err.Error(), "no firewall rule") {
		w.Fatalf("a tunnel to %s: %v", name, err)
	}
	return strings.Contains(err.Error(), errAdmitted.Error())
}

var errAdmitted = errors.New("the connection reached the machine")

type countingRunner struct{ boots atomic.Int64 }

func (r *countingRunner) Start(machine.Spec) error {
	r.boots.Add(1)
	return nil
}

func (*countingRunner) Stop(string) error              { return nil }
func (*countingRunner) Console(string) ([]byte, error) { return nil, nil }

func (*countingRunner) Damage(string, control.Defect) error { return nil }

func (*countingRunner) Dial(context.Context, string, int) (net.Conn, error) { return nil, errAdmitted }
