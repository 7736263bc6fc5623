package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// FuzzReport gives any report to a rollout that waits for a job on nodes 1 and 2.
func FuzzReport(f *testing.F) {
	waiting := func() *model {
		m := newModel(3)
		m.run("1", time.Hour, 1, 2)
		m.image("b")
		m.converge()
		return m
	}
	m := waiting()
	f.Add(encode(m.Report))
	m.end("1")
	m.report()
	f.Add(encode(m.Report))
	f.Fuzz(func(t *testing.T, data []byte) {
		report, err := wire.Decode[wire.Report](data, wire.Version)
		if err != nil {
			return
		}
		m := waiting()
		m.Report = &report
		for _, c := range m.plan().Changes {
			if c.Kind != plan.Machine || c.Waiting != "" || c.Action != plan.Delete && c.Action != plan.Replace {
				continue
			}
			member := m.member(c.Name)
			retired := slices.ContainsFunc(report.Nodes, func(n wire.Node) bool {
				return n.Name == c.Name && n.Ack.Empty && n.Ack.InstanceID == member.InstanceID && n.Ack.Order == member.Close.Order
			})
			busy := slices.ContainsFunc(report.Jobs, func(job wire.Job) bool { return job.State != "pending" && slices.Contains(job.Nodes, c.Name) })
			if !retired || busy || report.Unknown != "" || report.InstanceID != m.member("lab-head").InstanceID {
				t.Errorf("%s goes, though its head has not retired it: %+v", c.Name, c)
			}
		}
	})
}
