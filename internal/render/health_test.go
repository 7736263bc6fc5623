package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestHealthIsShownAndTheUnknownIsNeverHealthy(t *testing.T) {
	const fell = "Xid 79 on GPU 3: it has fallen off the bus"
	soon := &plan.Maintenance{Start: noon.Add(48 * time.Hour), End: noon.Add(52 * time.Hour), Early: true}
	c := plan.ClusterStatus{Name: "lab", Phase: plan.PhaseDegraded, Scheduler: "slurm 24.11", Jobs: &plan.JobCounts{Running: 1}, Partitions: []string{"main"}, Nodes: []plan.NodeStatus{
		{Ready: true, State: "idle", Health: &plan.Health{State: plan.Healthy, Xids: []plan.Xid{{Time: noon, Code: 13}}}, Maintenance: soon},
		{
			Drain: true, Jobs: []string{"7"}, Closed: "repair", Reason: "muster: closed (repair)", Problem: fell,
			Health: &plan.Health{State: plan.Faulty, Reason: fell, Xid: 79, Remedy: plan.Reboot, Xids: []plan.Xid{{Time: noon, Code: 79}}},
		},
		{Ready: true, State: "idle", Health: &plan.Health{State: plan.HealthUnknown, Reason: "its readings are frozen"}},
		{State: "down", Reason: "muster: no machine", Health: &plan.Health{State: plan.Dead, Reason: "nothing hears from it"}},
		{Ready: true, Drain: true, Closed: "rollout", Reason: "muster: closed (rollout)", Health: &plan.Health{State: plan.Healthy}},
	}}
	for i := range c.Nodes {
		c.Nodes[i].Name, c.Nodes[i].Pool = fmt.Sprintf("lab-gpu-%03d", i+1), "gpu"
	}
	reservations := []plan.Reservation{
		{Name: "ours", Maintenance: soon, Users: map[string]int{"lab/gpu": 5}},
		{Name: "theirs", Maintenance: soon, Users: map[string]int{"lab-2/gpu": 5}},
		{Name: "quiet", Users: map[string]int{"lab/gpu": 1}},
	}
	golden(t, "health.txt", func(p Printer) {
		p.Status(plan.Status{Clusters: []plan.ClusterStatus{c}}, reservations)
		p.Nodes(c, reservations, "")
		p.Filtered("healthy", c.Nodes[:1], c.Nodes)
	})
}

func mending(n int, remedy plan.Remedy, reason string, code plan.Wait, waiting string) plan.Change {
	return plan.Change{
		Action: plan.Update, Kind: plan.Machine, Name: fmt.Sprintf("lab-gpu-%03d", n), Pool: "gpu", Cause: plan.Faulted, Disruption: plan.Restart,
		Remedy: remedy, Fault: reason, Fields: []plan.Field{{Name: "remedy", To: string(remedy)}, {Name: "reason", To: reason}}, WaitingFor: code, Waiting: waiting,
	}
}

func TestRepairsAreToldByTheirRemedies(t *testing.T) {
	maintain := mending(3, plan.Maintain, "the cloud maintains its host from noon", "", "")
	maintain.Cause = plan.Announced
	changes := []plan.Change{
		mending(1, plan.ResetGPU, "Xid 48 on GPU 0", "", ""), mending(2, plan.ReportHost, "a reboot did not mend it", plan.WaitHost, "the cloud is working on its host"), maintain,
		{Action: plan.Delete, Kind: plan.Builder, Name: "lab-build", Cause: plan.Pending},
		{Action: plan.Create, Kind: plan.Placement, Name: "lab-gpu-domain-1", Pool: "gpu", Cause: plan.Added},
		{Action: plan.Create, Kind: plan.Placement, Name: "lab-gpu-domain-2", Pool: "gpu", Cause: plan.Added},
		{Action: plan.Update, Kind: plan.Scheduler, Name: "lab", Cause: plan.Pending, WaitingFor: plan.WaitHead, Waiting: "it has not yet acted"},
	}
	for n := 100; n < 600; n++ {
		changes = append(changes, mending(n, plan.Reboot, fmt.Sprint("dead since second ", n), plan.WaitBreaker, "run muster repair resume lab"))
	}
	result := plan.Plan{Rules: 1, Clusters: []plan.Cluster{{Name: "lab", Changes: changes}}}
	golden(t, "repairs.txt", func(p Printer) {
		p.Plan(result)
		ticker := Ticker{Printer: p, Began: noon}
		ticker.Tick(noon, "lab", changes[:1], append(changes[1:2:2], changes[7:]...), "")
		p.Outcome(plan.Plan{Clusters: []plan.Cluster{{Name: "lab", Changes: changes[7:]}}}, time.Second)
		resume := plan.Receipt{Cluster: "lab", Request: plan.Request{Verb: plan.VerbResume, Reason: "driver rolled back"}, Done: true}
		p.Request(resume)
		p.Receipt(resume, time.Second)
		p.History([]store.Entry{
			{Time: noon, Event: store.Repaired, Note: "lab-gpu-001 drains for a reboot: Xid 79"},
			{Time: noon, Event: store.Started, Steps: []store.Step{{Action: plan.Update, Kind: plan.Machine, Name: "lab-gpu-001", Pool: "gpu", Cause: plan.Faulted, Remedy: plan.Reboot}}},
		}, ".muster")
	})
	comment := Markdown(result, 65_000)
	inOrder(t, comment, "`reboot 500 machines of pool gpu (lab-gpu-[100-599])`", "to mend a fault (500 held back)", "Expected wait: `the cloud is working on its host`; `run muster repair resume lab`")
	if lines := strings.Count(comment, "\n"); lines > 60 {
		t.Errorf("the comment has %d lines", lines)
	}
}
