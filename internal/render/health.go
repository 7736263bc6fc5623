package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema/plan"
)

// remedyNouns names what a node is to get.
var remedyNouns = map[plan.Remedy]string{
	plan.ResetGPU: "GPU reset", plan.Reboot: "reboot", plan.ReportHost: "host repair", plan.ReplaceMachine: "new machine", plan.Maintain: "maintenance", plan.Quarantine: "quarantine",
}

func remedyNoun(remedy plan.Remedy) string { return cmp.Or(remedyNouns[remedy], string(remedy)) }

func ailing(n plan.NodeStatus) bool {
	return n.Health != nil && (n.Health.State == plan.Faulty || n.Health.State == plan.Dead)
}

// healthCells returns a node's health, last Xid, remedy and maintenance.
func healthCells(n plan.NodeStatus) []string {
	cells := make([]string, 4)
	if h := n.Health; h != nil && !n.Queued {
		cells[0], cells[2] = cmp.Or(h.State, plan.HealthUnknown), remedyNoun(h.Remedy)
		if len(h.Xids) > 0 {
			last := h.Xids[len(h.Xids)-1]
			cells[1] = fmt.Sprintf("%d at %s", last.Code, last.Time.UTC().Format("01-02 15:04Z"))
		} else if h.Xid != 0 {
			cells[1] = fmt.Sprint(h.Xid)
		}
	}
	if m := n.Maintenance; m != nil && m.Ongoing {
		cells[3] = "under way"
	} else if m != nil {
		cells[3] = cmp.Or(jobTime(m.Start), "announced")
	}
	return cells
}

// healthCensus counts the workers by their health.
func (p Printer) healthCensus(nodes []plan.NodeStatus) {
	states := []string{plan.Healthy, plan.Faulty, plan.Dead, plan.HealthUnknown}
	color, counts := plain, make([]int, len(states))
	for _, n := range nodes {
		if n.Health == nil || n.Queued {
			continue
		}
		i := slices.Index(states, n.Health.State)
		if i < 0 {
			i = len(states) - 1
		}
		if counts[i]++; i > 0 {
			color = yellow
		}
	}
	if text := census(states, counts); text != "" {
		p.row(color, "health", "%s", text)
	}
}

// Filtered says how many of all the nodes a filter has kept, and which of the
// others it could not judge.
func (p Printer) Filtered(filter string, kept, all []plan.NodeStatus) {
	p.line(plain, "The filter %q keeps %d of %s.", filter, len(kept), count(len(all), "machine"))
	var unknown []string
	for _, n := range all {
		if n.Health != nil && n.Health.State == plan.HealthUnknown && !slices.ContainsFunc(kept, func(k plan.NodeStatus) bool { return k.Name == n.Name }) {
			unknown = append(unknown, n.Name)
		}
	}
	if len(unknown) > 0 {
		p.line(yellow, "It leaves out %s, whose health is unknown.", hostlist(unknown))
	}
}

// ailments says what is wrong with the nodes' hardware, and what is done about it.
func (p Printer) ailments(nodes []plan.NodeStatus) {
	for _, state := range []string{plan.Faulty, plan.Dead} {
		p.troubles(state, nodes, func(n plan.NodeStatus) string {
			if n.Health == nil || n.Health.State != state {
				return ""
			}
			return cmp.Or(n.Health.Reason, "no reason given")
		})
	}
	p.troubles("repair", nodes, func(n plan.NodeStatus) string {
		if n.Health == nil || n.Health.Remedy == "" {
			return ""
		} else if len(n.Jobs) > 0 {
			return remedyNoun(n.Health.Remedy) + ", once its jobs have ended"
		}
		return remedyNoun(n.Health.Remedy)
	})
	// Why a node is not ready is said elsewhere.
	p.troubles("unwatched", nodes, func(n plan.NodeStatus) string {
		if n.Health == nil || n.Health.State != plan.HealthUnknown || !n.Ready {
			return ""
		}
		return n.Health.Reason
	})
}

// reservationMaintenance prints what is announced for a cluster's reservations.
func (p Printer) reservationMaintenance(cluster string, reservations []plan.Reservation) {
	for _, r := range Maintained(cluster, reservations) {
		p.row(yellow, "maintenance", "reservation %s: %s", r.Name, announcement(r.Maintenance))
	}
}

// Maintained returns the reservations that hold machines of a cluster, and have
// maintenance announced.
func Maintained(cluster string, reservations []plan.Reservation) []plan.Reservation {
	return slices.DeleteFunc(slices.Clone(reservations), func(r plan.Reservation) bool {
		for pool, machines := range r.Users {
			if strings.HasPrefix(pool, cluster+"/") && machines > 0 {
				return r.Maintenance == nil
			}
		}
		return true
	})
}

func announcement(m *plan.Maintenance) string {
	if m == nil {
		return ""
	}
	text := "from " + cmp.Or(jobTime(m.Start), "a time not yet given")
	if m.Ongoing {
		text = "under way"
	}
	if !m.End.IsZero() {
		text += " until " + minuteOf(m.End)
	}
	if m.Early && !m.Ongoing {
		text += ", and can be started early"
	}
	if m.Reason != "" {
		text += " (" + m.Reason + ")"
	}
	return text
}
