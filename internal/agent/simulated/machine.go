package simulated

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// keptEvents is how many Xids a condition holds.
const keptEvents = 10

// A Machine is one boot of a machine, with its agent. It is safe for concurrent use.
type Machine struct {
	clock func() time.Time
	boot  string
	gpus  int

	mu sync.Mutex
	// unjudged has the Xids that wait for orders to be judged by.
	unjudged []xid
	lost     []int
	hung     time.Time
	// resetError is what each reset fails with, and reset the fault that had the last.
	resetError, reset string
	condition         wire.Condition
	// joined is set once it could have jobs, and pardoned while its fault stands
	// only until it has been checked again.
	joined, pardoned bool
}

type xid struct {
	at          time.Time
	code, index int
}

// NewMachine returns a machine that has just booted with that many GPUs.
func NewMachine(gpus int, clock func() time.Time) *Machine {
	return &Machine{clock: clock, boot: rand.Text(), gpus: gpus}
}

// Boot identifies the boot.
func (m *Machine) Boot() string { return m.boot }

func (m *Machine) has(index int) error {
	if index < 0 || index >= m.gpus {
		return fmt.Errorf("there is no GPU %d: the machine has %d, numbered from 0", index, m.gpus)
	}
	return nil
}

// Xid has the driver log an Xid for a GPU.
func (m *Machine) Xid(code, index int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.has(index)
	if err == nil {
		m.unjudged = append(m.unjudged, xid{m.clock(), code, index})
	}
	return err
}

// LoseGPU has a GPU go missing for the rest of the boot.
func (m *Machine) LoseGPU(index int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.has(index)
	if err == nil && !slices.Contains(m.lost, index) {
		m.lost = append(m.lost, index)
	}
	return err
}

// Hang has the machine answer nobody from that time on, which may be in the past.
func (m *Machine) Hang(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hung = since.UTC()
}

// FailResets has each GPU reset fail for that reason, or with none succeed.
func (m *Machine) FailResets(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resetError = reason
}

// Status has a member's agent act on the orders, and returns what it then reports.
func (s *Scheduler) Status(m *Machine, orders *wire.Orders, member wire.Member) head.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := head.Status{InstanceID: member.InstanceID, Generation: orders.Generation, Ready: true, Boot: m.boot}
	if member.Role == wire.RoleWorker {
		if m.hung.IsZero() {
			s.tend(m, orders, member)
		}
		if status.Condition, status.Ready = m.condition, m.joined; !m.joined && m.condition.Fault != nil {
			status.Problem = m.condition.Fault.Reason
		}
	}
	if !m.hung.IsZero() {
		status.Ready, status.Silent, status.Problem = false, m.hung, "its agent has been silent since "+m.hung.Format(time.RFC3339)
	}
	return status
}

// tend replaces the condition's fault and events and never changes them, since
// they have been handed out.
func (s *Scheduler) tend(m *Machine, orders *wire.Orders, member wire.Member) {
	for _, x := range m.unjudged {
		action, meaning := gpu.Judge(x.code, orders.Health.Xids)
		event := wire.Event{Time: x.at, Xid: x.code, GPU: fmt.Sprintf("GPU-%s-%d", member.InstanceID, x.index), Action: action}
		events := m.condition.Events
		m.condition.Events = append(slices.Clone(events[max(len(events)+1-keptEvents, 0):]), event)
		m.raise(wire.Fault{Since: x.at, Action: action, Reason: fmt.Sprintf("Xid %d on GPU %d: %s", x.code, x.index, meaning), Xid: x.code, GPU: event.GPU})
	}
	m.unjudged = nil
	if fault := m.condition.Fault; fault != nil {
		pardon, empty := s.standing(member.Name)
		m.pardoned = m.pardoned || pardon == fault.ID
		if member.Close.Reset == fault.ID && m.reset != fault.ID && empty {
			m.resetGPUs()
		}
		if m.pardoned && (empty || orders.Health.ReportOnly) {
			m.condition.Fault, m.condition.Checked, m.pardoned = nil, time.Time{}, false
		}
	}
	have, want := m.gpus-len(m.lost), orders.Hardware[member.MachineType].GPUs
	// As on a real machine, a change of the catalogue faults none that has joined.
	if have < want && (!m.joined || len(m.lost) > 0) {
		m.raise(wire.Fault{Since: m.clock(), Action: wire.ActionReboot, Reason: fmt.Sprintf("it has %d of its %d GPUs", have, want)})
	} else if fault := m.condition.Fault; !m.joined && fault != nil && fault.Xid == 0 {
		m.condition.Fault = nil
	}
	if m.condition.Fault == nil && m.condition.Checked.IsZero() {
		m.condition.Checked = m.clock()
	}
	m.joined = m.joined || m.condition.Fault == nil || orders.Health.ReportOnly && have >= want
}

func (m *Machine) resetGPUs() {
	fault := *m.condition.Fault
	if fault.Action != wire.ActionReset {
		fault.ResetFailed = "the GPU does not answer"
	}
	fault.ResetFailed = cmp.Or(m.resetError, fault.ResetFailed)
	m.condition.Fault, m.reset, m.pardoned = &fault, fault.ID, fault.ResetFailed == ""
}

var severity = map[wire.Action]int{wire.ActionReset: 1, wire.ActionReboot: 2, wire.ActionReplace: 3}

// raise keeps the worst fault, under the ID of the first.
func (m *Machine) raise(fault wire.Fault) {
	switch earlier := m.condition.Fault; {
	case severity[fault.Action] == 0:
		return
	case earlier == nil || m.pardoned && fault.Xid != 0:
		fault.ID, m.pardoned = rand.Text(), false
	case severity[fault.Action] <= severity[earlier.Action]:
		return
	default:
		fault.ID, fault.Since = earlier.ID, earlier.Since
	}
	m.condition.Fault = &fault
}

// standing returns the fault that a person has lifted from a node, and whether it has no job.
func (s *Scheduler) standing(name string) (pardon string, empty bool) {
	defer s.look()()
	if n := s.nodes[name]; n != nil {
		pardon = n.pardon
	}
	return pardon, s.empty(name)
}
