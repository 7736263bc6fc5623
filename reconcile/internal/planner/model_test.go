package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A model is a cluster whose cloud and head do at once whatever a plan says. It
// panics when a plan breaks a safety rule.
type model struct {
	Input
	made int
	jobs []wire.Job
	// scarce makes the pools unreserved, and soldOut keeps the cloud from granting machines.
	scarce, soldOut bool
	// gone is an image that no longer exists, and login gives the cluster a login node.
	gone  string
	login bool
	// adoptedImage is what adopted instances boot.
	adoptedImage string
	// cordoned and sick are by name; a sick machine never becomes ready.
	cordoned, sick map[string]bool
	idle           map[string]time.Time
	boots          map[string]int
	demand         map[string]int
	// faults are by instance ID. Each lasts until its machine gets the remedy in
	// cures or a higher one, and remedies lists those that were applied.
	faults   map[string]*wire.Fault
	cures    map[string]plan.Remedy
	remedies []string
	// silent holds when each dead machine was last heard from, by instance ID.
	silent map[string]time.Time
	// shape changes the pools' templates, and mute keeps the head from reporting.
	shape func(*plan.Resource)
	mute  bool
	// killed and deleted list the jobs and the machines that have gone.
	killed, deleted []string
}

// A machine that boots badImage never becomes ready, and one that boots brokenImage says why.
const badImage, brokenImage = "bad", "broken"

func unbuiltModel(size int) *model {
	m := &model{
		Input: Input{
			Cluster: schema.Cluster{
				Name: "lab", State: schema.StateRunning, Head: schema.Head{MachineType: "big"},
				Pools:        map[string]schema.Pool{"gpu": {MachineType: "big", Size: size, MaxSize: size}},
				Partitions:   map[string]schema.Partition{"main": {Pools: []string{"gpu"}}},
				Users:        map[string]schema.User{},
				MachineTypes: map[string]schema.MachineType{"big": {Arch: "amd64", CPUs: 8}, "huge": {Arch: "amd64", CPUs: 16}},
			},
			Agents: map[string]string{"amd64": "abc"}, Now: time.Unix(1e9, 0), Attempts: store.Attempts{},
		},
		cordoned: map[string]bool{}, sick: map[string]bool{}, idle: map[string]time.Time{}, boots: map[string]int{},
		faults: map[string]*wire.Fault{}, cures: map[string]plan.Remedy{}, silent: map[string]time.Time{}, shape: func(*plan.Resource) {},
	}
	m.Expand = m.expand
	return m
}

func newModel(size int) *model {
	m := unbuiltModel(size)
	m.converge()
	return m
}

func (m *model) pool(name, machineType string, size int) {
	m.Cluster.Pools[name] = schema.Pool{MachineType: machineType, Size: size, MaxSize: size}
}

// edit changes pool gpu.
func (m *model) edit(change func(*schema.Pool)) {
	pool := m.Cluster.Pools["gpu"]
	change(&pool)
	m.Cluster.Pools["gpu"] = pool
}

func (m *model) image(image string) { m.edit(func(p *schema.Pool) { p.Image = image }) }

func (m *model) resize(size int) { m.edit(func(p *schema.Pool) { p.Size, p.MaxSize = size, size }) }

func (m *model) expand(c schema.Cluster) []plan.Resource {
	machine := func(name, pool, machineType, image string) plan.Resource {
		return plan.Resource{
			Ref: plan.Ref{Kind: plan.Machine, Name: name}, Pool: pool, Batched: pool != "", Scarce: m.scarce && pool != "",
			Fields: map[string]string{"machineType": machineType, "image": image},
			Absent: image != "" && image == m.gone, Aliases: map[string]string{"absent": "there is no image " + image},
		}
	}
	desired := []plan.Resource{{Ref: plan.Ref{Kind: plan.Mailbox, Name: "box"}}, machine("lab-head", "", c.Head.MachineType, c.Head.Image)}
	if m.login {
		desired = append(desired, machine(c.LoginName(), "", "big", c.Login.Image))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		desired = append(desired, machine("", name, c.Pools[name].MachineType, c.Pools[name].Image))
		m.shape(&desired[len(desired)-1])
		for _, instance := range slices.Sorted(maps.Keys(c.Pools[name].Adopt)) {
			r := machine(instance, name, c.Pools[name].MachineType, m.adoptedImage)
			r.Adopted, r.Aliases["afterwards"] = true, "deleted"
			desired = append(desired, r)
		}
	}
	return desired
}

func (m *model) plan() Output {
	m.Desired = m.expand(m.Cluster)
	return Plan(m.Input)
}

// step carries out what does not wait, and reports whether there was any.
func (m *model) step(out Output) (moved bool) {
	if out.Orders != nil {
		m.Orders = out.Orders
	}
	for _, c := range out.Changes {
		switch moved = moved || c.Waiting == ""; {
		case c.Waiting == "" && c.Remedy != "" && c.Action == plan.Update:
			m.apply(c)
		case c.Waiting != "" || Ordered(c):
		case c.Token != "":
			m.boots[c.Name]++
			m.kill(c.Name)
		case c.Action == plan.Update:
			m.find(c.Name).Stopped = false
		case c.Action != plan.Create:
			m.remove(c)
		case m.find(c.Name) != nil:
			panic(c.Name + " would be made twice")
		case (m.soldOut || c.Desired.Absent) && c.Kind == plan.Machine:
			m.Attempts[Key(c)] = store.Attempt{Error: "sold out", Failures: 1, Failed: m.Now}
		default:
			delete(m.Attempts, Key(c))
			m.boot(*c.Desired)
		}
	}
	m.report()
	return moved
}

func (m *model) remove(c plan.Change) {
	if member := m.member(c.Name); c.Kind == plan.Machine && !c.Actual.Queued {
		if !member.Close.Final || member.InstanceID != c.Actual.ID {
			panic(c.Name + " would be deleted without being doomed")
		}
		if m.busy(c.Name) && !member.Close.Evict && !m.requestedByForce(c.Name) {
			panic(c.Name + " would be deleted under a job")
		}
	}
	m.deleted = append(m.deleted, c.Name)
	m.lose(c.Name)
	m.kill(c.Name)
}

func (m *model) requestedByForce(name string) bool {
	return slices.ContainsFunc(m.Requests, func(r store.Request) bool { return r.Force && slices.Contains(r.Nodes, name) })
}

func (m *model) kill(name string) {
	for _, job := range slices.Clone(m.jobs) {
		if slices.Contains(job.Nodes, name) || job.From == name {
			m.killed = append(m.killed, job.ID)
			m.end(job.ID)
		}
	}
}

// report has the head act on the orders and report, if it runs.
func (m *model) report() {
	head := m.find("lab-head")
	if m.Orders == nil || head == nil || m.mute || head.Stopped || head.Fields["image"] == badImage {
		return
	}
	report := &wire.Report{Time: m.Now, InstanceID: head.ID, Generation: m.Orders.Generation, Demand: m.demand}
	for _, task := range m.Orders.Tasks {
		for _, name := range task.Nodes {
			m.cordoned[name] = task.Verb != wire.TaskUncordon
		}
		report.Tasks = append(report.Tasks, wire.TaskResult{ID: task.ID})
	}
	for _, member := range m.Orders.Roster {
		if member.Close.Evict {
			m.kill(member.Name)
		}
	}
	for _, member := range m.Orders.Roster {
		node := wire.Node{Name: member.Name, Cordoned: m.cordoned[member.Name]}
		if r := m.find(member.Name); r != nil && r.ID == member.InstanceID && r.Fields["image"] != badImage && !r.Stopped {
			node.InstanceID, node.Generation, node.Boot = r.ID, m.Orders.Generation, fmt.Sprint(m.boots[r.Name])
			node.Broken = r.Fields["image"] == brokenImage
			if node.Ready = !node.Broken && !m.sick[r.Name]; !node.Ready {
				node.Problem = "unwell"
			}
			if fault := m.faults[r.ID]; fault != nil {
				node.Condition.Fault, node.Ready = new(*fault), false
			}
			if node.Silent = m.silent[r.ID]; !node.Silent.IsZero() {
				node.Ready, node.State = false, "down"
			}
		}
		if !m.busy(member.Name) {
			node.IdleSince = m.idle[member.Name]
		}
		if c := member.Close; c.Order != 0 {
			node.Ack = wire.Ack{Order: c.Order, InstanceID: member.InstanceID, Empty: !m.busy(member.Name), Stopped: c.Final && member.InstanceID == head.ID}
		}
		report.Nodes = append(report.Nodes, node)
	}
	report.Jobs, m.Report = slices.Clone(m.jobs), report
}

func (m *model) boot(r plan.Resource) {
	m.made++
	r.ID, r.Address, r.Created, m.idle[r.Name] = fmt.Sprint(m.made), fmt.Sprint("10.0.0.", m.made), m.Now, m.Now
	if r.Fields["image"] == "family" {
		r.Aliases = map[string]string{"image": fmt.Sprint("member-", m.made)}
		maps.Copy(r.Aliases, r.Pinned)
	}
	if r.Together {
		r.Queued, r.Busy, r.Address = true, "it is queued", ""
	}
	m.Actual = append(slices.Clone(m.Actual), r)
}

func (m *model) converge() {
	for passes := 0; m.step(m.plan()); passes++ {
		if passes > 200 {
			panic(fmt.Sprint("the plan does not settle: ", lines(m.plan())))
		}
	}
}

// pass lets time pass, and converges.
func (m *model) pass(d time.Duration) {
	m.Now = m.Now.Add(d)
	m.report()
	m.converge()
}

func (m *model) find(name string) *plan.Resource {
	if i := slices.IndexFunc(m.Actual, func(r plan.Resource) bool { return r.Name == name }); i >= 0 {
		return &m.Actual[i]
	}
	return nil
}

func (m *model) member(name string) wire.Member {
	for _, member := range m.Orders.Roster {
		if member.Name == name {
			return member
		}
	}
	return wire.Member{}
}

func (m *model) lose(name string) {
	m.Actual = slices.DeleteFunc(slices.Clone(m.Actual), func(r plan.Resource) bool { return r.Name == name })
}

func gpu(n int) string { return fmt.Sprintf("lab-gpu-%03d", n) }

// run starts a job on some of pool gpu's nodes.
func (m *model) run(id string, limit time.Duration, nodes ...int) {
	job := wire.Job{ID: id, User: "ada", State: "running", End: m.Now.Add(limit)}
	for _, n := range nodes {
		job.Nodes = append(job.Nodes, gpu(n))
	}
	m.jobs = append(m.jobs, job)
	m.report()
}

func (m *model) end(id string) {
	m.jobs = slices.DeleteFunc(m.jobs, func(job wire.Job) bool {
		for _, name := range job.Nodes {
			m.idle[name] = m.Now
		}
		return job.ID == id
	})
}

// complete ends a job, and converges.
func (m *model) complete(id string) {
	m.end(id)
	m.pass(0)
}

func (m *model) busy(name string) bool {
	return slices.ContainsFunc(m.jobs, func(job wire.Job) bool { return slices.Contains(job.Nodes, name) || job.From == name })
}

func (m *model) request(request plan.Request) string {
	request.ID, request.Time = fmt.Sprint("r", len(m.Requests)), m.Now
	filed := store.Request{Request: request, Instances: map[string]string{}}
	for _, name := range request.Nodes {
		filed.Instances[name] = m.find(name).ID
	}
	m.Requests = append(m.Requests, filed)
	return request.ID
}

func (m *model) ledger() Ledger {
	ledger, err := ReadLedger(m.Orders)
	if err != nil {
		panic(err)
	}
	return ledger
}

// picture draws pool gpu: each machine's number and image, in brackets if it is closed.
func (m *model) picture() string {
	var got []string
	for n := range 12 {
		if r := m.find(gpu(n)); r != nil && m.member(r.Name).Close.Order != 0 {
			got = append(got, fmt.Sprintf("[%d%s]", n, r.Fields["image"]))
		} else if r != nil {
			got = append(got, fmt.Sprint(n, r.Fields["image"]))
		}
	}
	return strings.Join(got, " ")
}

func (m *model) shows(t *testing.T, want string) {
	t.Helper()
	if got := m.picture(); got != want {
		t.Fatalf("the pool is %q, want %q; the plan is %q", got, want, lines(m.plan()))
	}
}

func lines(out Output) (got []string) {
	for _, c := range out.Changes {
		got = append(got, strings.TrimSpace(fmt.Sprintln(c.Action, c.Kind, c.Name, c.Cause, c.WaitingFor)))
	}
	for _, f := range out.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
	}
	return got
}

func expect(t *testing.T, out Output, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, lines(out)); diff != "" {
		t.Errorf("plan (-want +got):\n%s", diff)
	}
}

// says checks that some change waits with these words.
func says(t *testing.T, out Output, code plan.Wait, words string) {
	t.Helper()
	if !slices.ContainsFunc(out.Changes, func(c plan.Change) bool { return c.WaitingFor == code && strings.Contains(c.Waiting, words) }) {
		t.Errorf("no change waits for %s with %q: %q", code, words, lines(out))
	}
}
