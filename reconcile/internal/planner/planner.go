// Package planner works out the distance between one cluster's description and
// what exists. It is a pure function of its input, and never looks at machine
// families, providers or schedulers.
package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Input is everything known about a cluster. Actual must be complete.
type Input struct {
	Cluster schema.Cluster
	// Desired is the provider's expansion of Cluster, and Applied that of the
	// last description that was reached in full. Applied only tells drift from
	// an edit, and may be empty.
	Desired, Applied []plan.Resource
	Actual           []plan.Resource
	Taken            map[plan.Ref]bool
	// Expand is the provider's, for making machines of an earlier shape. Without
	// it they wait.
	Expand func(schema.Cluster) []plan.Resource

	// Orders and Report are nil when the mailbox has none. ReadLedger must accept
	// the orders.
	Orders *wire.Orders
	Report *wire.Report
	// Agents maps an architecture to the checksum of this muster's agent.
	Agents map[string]string

	Attempts store.Attempts
	Requests []store.Request
	// LeaveDrift keeps machines from being closed for what was changed outside muster.
	LeaveDrift bool
	Now        time.Time
}

// Output is a cluster's plan.
type Output struct {
	Changes  []plan.Change
	Findings []plan.Finding
	// Orders carries out every change for which Ordered is true and that does
	// not wait. It is nil when there is none.
	Orders *wire.Orders
}

// Plan returns every change that the cluster needs, each with the reason why
// it must wait, if it must.
func Plan(in Input) Output {
	p := newPlanner(in, full)
	p.planCloud()
	p.planRest()
	if p.needsOrders() {
		next := p.desiredOrders()
		p.planOrders(next)
		if !p.ending {
			p.planHardware(next)
			p.warnOfLabels(next)
			p.planEffect()
		}
	}
	p.guard()
	return p.finish()
}

// planCloud plans the resources, and decides what becomes of each machine.
func (p *planner) planCloud() {
	p.gather()
	p.group()
	p.planLife()
	for _, g := range p.groups {
		switch {
		case p.ending || g.template == nil:
		case g.isPool():
			p.adopt(g)
			if !g.template.Adopted {
				p.choose(g)
			}
		default:
			p.machines[g.template.Name].want(g.template)
		}
		p.withdraw(g)
	}
	p.planRequests()
	p.planResources()
	p.planMachines()
}

// needsOrders is false once a cluster's end has left nobody to read them.
func (p *planner) needsOrders() bool {
	entering := slices.ContainsFunc(p.out.Changes, func(c plan.Change) bool { return c.Kind == plan.Lifecycle })
	return !p.ending || p.out.Orders == nil && p.ledger.Phase != "" && (entering || p.count(anyMachine) > 0)
}

// Key names the attempt that a change belongs to.
func Key(c plan.Change) string {
	if c.Action == plan.Create && c.Desired != nil && c.Desired.Batched {
		key := strings.TrimSuffix("pool/"+c.Pool+"/"+c.Desired.Batch, "/")
		if domain := domainOf(c.Name, c.Desired.Domain); domain > 0 {
			key += fmt.Sprint("/domain-", domain)
		}
		return key
	}
	if c.Action == plan.Create && c.Desired != nil && c.Desired.Batch != "" {
		// The failure of one shape must not delay another.
		return string(c.Kind) + "/" + c.Name + "/" + c.Desired.Batch
	}
	return string(c.Kind) + "/" + c.Name
}

// Ordered reports whether a change is made by orders rather than by the provider.
func Ordered(c plan.Change) bool { return c.Desired == nil && c.Actual == nil }

// An identity matches a desired resource with an actual one. It leaves out the
// scope, so that a move shows as a change and not as a second resource.
type identity struct {
	kind plan.Kind
	name string
}

func identify(ref plan.Ref) identity { return identity{ref.Kind, ref.Name} }

// A mode says how far a description may be acted on.
type mode int

const (
	full mode = iota
	// frozen holds edits back and reopens what they closed, but follows the queue.
	frozen
	// repairing is for a description that may be out of date. It leaves closures
	// as they are, and closes a machine only to mend it or at a person's request.
	repairing
	// serving is repairing that mends nothing.
	serving
)

type planner struct {
	Input
	mode   mode
	out    Output
	actual map[identity]*plan.Resource
	// types holds the description's machine types, and those of proven shapes.
	types map[string]schema.MachineType
	// orders are the current ones, or empty, and generation is that of the next.
	orders     wire.Orders
	generation int64
	ledger     Ledger
	// silence says why there is no current report, and unknown why nodes and jobs
	// are not known, which includes that.
	silence, unknown string
	// worked is set if the cluster has ever come up, and ending if it is being
	// released or has been.
	worked, ending bool

	machines map[string]*machine
	groups   []*group
	// requested holds the instance ID that each request to replace is for.
	requested map[string]string
	tasks     []wire.Task
}

func newPlanner(in Input, mode mode) *planner {
	in.Now = in.Now.UTC()
	p := &planner{Input: in, mode: mode, actual: make(map[identity]*plan.Resource, len(in.Actual)), requested: map[string]string{}}
	for i := range in.Actual {
		p.actual[identify(in.Actual[i].Ref)] = &in.Actual[i]
	}
	for i, desired := range in.Desired {
		if desired.Borrowed && !desired.Absent {
			p.actual[identify(desired.Ref)] = &in.Desired[i]
		}
	}
	if in.Orders != nil {
		p.orders = *in.Orders
	}
	p.ledger, _ = ReadLedger(in.Orders)
	p.types = map[string]schema.MachineType{}
	for _, shape := range p.ledger.Proven {
		p.types[shape.Pool.MachineType] = shape.Type
	}
	maps.Copy(p.types, in.Cluster.MachineTypes)
	for _, actual := range in.Actual {
		if actual.Hardware != nil {
			p.types[actual.MachineType()] = *actual.Hardware
		}
	}
	p.generation = p.orders.Generation + 1
	if in.Report != nil {
		// Orders that were lost must not start again below what the head has seen.
		p.generation = max(p.generation, in.Report.Generation+1)
	}
	p.silence = Silence(in.Report, p.actual[identity{plan.Machine, in.Cluster.HeadName()}], in.Now)
	if p.unknown = p.silence; p.silence == "" && in.Report.Unknown != "" {
		p.unknown = "the scheduler's state is unknown: " + in.Report.Unknown
	}
	return p
}

func (p *planner) add(c plan.Change) {
	c.Cluster = p.Cluster.Name
	if r := cmp.Or(c.Actual, c.Desired); r != nil {
		c.Adopted = r.Adopted && !c.DeletesAdopted()
	}
	c.Disruption = cmp.Or(c.Disruption, plan.None)
	if c.Fields == nil {
		c.Fields = []plan.Field{}
	}
	p.out.Changes = append(p.out.Changes, c)
}

func (p *planner) find(severity plan.Severity, rule, path, format string, args ...any) {
	p.out.Findings = append(p.out.Findings, plan.Finding{
		Rule: rule, Severity: severity, Path: path, Message: fmt.Sprintf(format, args...),
	})
}

// kindOrder is the order in which a cluster comes up.
var kindOrder = []plan.Kind{
	plan.Lifecycle, plan.Mailbox, plan.Account, plan.Access, plan.Network, plan.Subnet, plan.NAT, plan.Firewall,
	plan.Address, plan.Peering, plan.Volume, plan.Image, plan.Builder, plan.Machine, plan.Queue, plan.Template, plan.Placement,
	plan.Agent, plan.Scheduler, plan.Mount, plan.Partition,
	plan.Group, plan.User, plan.Script, plan.Accounting, plan.Task, plan.Node,
}

func (p *planner) finish() Output {
	slices.SortStableFunc(p.out.Changes, func(a, b plan.Change) int {
		return cmp.Or(
			cmp.Compare(slices.Index(kindOrder, a.Kind), slices.Index(kindOrder, b.Kind)),
			cmp.Compare(a.Pool, b.Pool),
			cmp.Compare(number(a.Name), number(b.Name)),
			cmp.Compare(a.Name, b.Name),
		)
	})
	return p.out
}
