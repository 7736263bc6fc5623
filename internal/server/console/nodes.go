package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

type overviewPage struct {
	Freshness  Freshness              `json:"freshness"`
	Conditions map[string]int         `json:"conditions" doc:"How many workers are in each."`
	Pools      []poolMap              `json:"pools"`
	Partitions []plan.PartitionStatus `json:"partitions"`
}

type poolMap struct {
	Name       string   `json:"name"`
	Nodes      []string `json:"nodes"`
	Conditions []string `json:"conditions" doc:"One for each of nodes."`
}

type node struct {
	plan.NodeStatus
	Condition string            `json:"condition" enum:"idle,mixed,allocated,completing,draining,drained,faulty,down,unready,queued,ready,unknown" doc:"Its state, drain and health in one word."`
	Check     *wire.CheckedNode `json:"check,omitempty" doc:"Its verdict in the latest muster check that gave it one."`
}

type nodesQuery struct {
	InCluster
	Paging
	Waiting
	Filter    string `query:"filter" enum:"all,failed,xid,healthy" default:"all"`
	Pool      string `query:"pool"`
	Condition string `query:"condition"`
	Search    string `query:"q" maxLength:"200" doc:"Words that must all be in a node's name, addresses, role, labels or jobs."`
}

type nodesPage struct {
	Freshness Freshness      `json:"freshness"`
	Silence   string         `json:"silence,omitempty" doc:"Why the scheduler's side is unknown. No node then passes a filter but all."`
	Counts    map[string]int `json:"counts" doc:"How many pass each filter, of those that the other parameters keep."`
	Total     int            `json:"total"`
	Nodes     []node         `json:"nodes"`
	Checks    Freshness      `json:"checks"`
}

type nodeQuery struct {
	InCluster
	Waiting
	Node string `path:"node"`
}

type nodePage struct {
	Freshness Freshness           `json:"freshness"`
	Node      node                `json:"node"`
	Logs      []string            `json:"logs" doc:"Those that it keeps."`
	Jobs      []workload          `json:"jobs"`
	Steps     []render.Step       `json:"steps" doc:"What the current plan does to it."`
	Events    []render.Event      `json:"events" doc:"Its repairs and the requests that name it, newest first."`
	History   Freshness           `json:"history"`
	Checks    Freshness           `json:"checks"`
	Hardware  *schema.MachineType `json:"hardware,omitempty"`
	Config    any                 `json:"config,omitempty" doc:"Its pool's, the head's or the login node's entry, with every default filled in."`
	Labels    map[string]string   `json:"labels" doc:"Its own, besides its pool's."`
}

// condition puts what matters most about a machine first.
func (s subject) condition(n plan.NodeStatus) string {
	closed := n.Drain || n.Closed != ""
	switch {
	case n.Queued:
		return "queued"
	case s.silence != "":
		return "unknown"
	case n.Health != nil && n.Health.State == plan.Faulty:
		return "faulty"
	case n.Health != nil && n.Health.State == plan.Dead, n.State == "down":
		return "down"
	case !n.Ready:
		return "unready"
	case n.Pool == "":
		return "ready"
	case closed && len(n.Jobs) > 0:
		return "draining"
	case closed:
		return "drained"
	case slices.Contains([]string{"idle", "mixed", "allocated", "completing"}, n.State):
		return n.State
	}
	return "unknown"
}

func (c *Console) routeNodes(api huma.API) {
	readCluster(c, api, "overview", "/overview", "The condition of every worker, and the partitions", func(s subject, _ visitor) overviewPage {
		p := overviewPage{c.freshnessOf(s), map[string]int{}, []poolMap{}, listed(s.Queues)}
		for _, n := range s.Nodes {
			if n.Pool == "" {
				continue
			} else if len(p.Pools) == 0 || p.Pools[len(p.Pools)-1].Name != n.Pool {
				p.Pools = append(p.Pools, poolMap{Name: n.Pool})
			}
			last, condition := &p.Pools[len(p.Pools)-1], s.condition(n)
			last.Nodes, last.Conditions = append(last.Nodes, n.Name), append(last.Conditions, condition)
			p.Conditions[condition]++
		}
		return p
	})
	read(api, "nodes", "/clusters/{cluster}/nodes", "A cluster's machines", c.nodes)
	read(api, "node", "/clusters/{cluster}/nodes/{node}", "One machine, with its faults, repairs and configuration", c.node)
}

func (c *Console) nodes(ctx context.Context, q *nodesQuery) (nodesPage, error) {
	s, err := c.find(q.Cluster)
	if err != nil {
		return nodesPage{}, err
	}
	p := nodesPage{Freshness: c.freshnessOf(s), Silence: s.silence, Counts: map[string]int{"all": 0, "failed": 0, "xid": 0, "healthy": 0}, Nodes: []node{}}
	var kept []*plan.NodeStatus
	for i, search := 0, words(q.Search); i < len(s.Nodes); i++ {
		n := &s.Nodes[i]
		if cmp.Or(q.Pool, n.Pool) != n.Pool || q.Condition != "" && s.condition(*n) != q.Condition ||
			len(search) > 0 && !matches(search, slices.Concat([]string{n.Name, n.Hostname, n.Address, n.Role}, n.Features, n.Jobs)...) {
			continue
		}
		for _, filter := range []string{"all", "failed", "xid", "healthy"} {
			if filter != "all" && s.silence != "" || !inspect.NodeFilter(filter)(*n) {
				continue
			} else if p.Counts[filter]++; filter == q.Filter {
				kept = append(kept, n)
			}
		}
	}
	checks := c.checks(ctx, s, q.Wait)
	p.Total, p.Checks = len(kept), checks.freshness(c)
	for _, n := range page(kept, q.Paging) {
		p.Nodes = append(p.Nodes, node{*n, s.condition(*n), checks.value[n.InstanceID]})
	}
	return p, nil
}

// checks returns the latest verdicts by instance ID, since a new machine owes nothing
// to the last of its name. Only real Slurm runs checks.
func (c *Console) checks(ctx context.Context, s subject, wait bool) reading[map[string]*wire.CheckedNode] {
	if s.Scheduler == "" && s.silence != "" {
		return reading[map[string]*wire.CheckedNode]{err: errors.New(s.silence)}
	} else if !strings.HasPrefix(s.Scheduler, "slurm") {
		return reading[map[string]*wire.CheckedNode]{read: s.seen}
	}
	return askHead(ctx, c, s.cluster, "checks", c.recent(), wait, func(ctx context.Context, head query.Client) (map[string]*wire.CheckedNode, error) {
		result, err := head.Check(ctx, "")
		verdicts := map[string]*wire.CheckedNode{}
		for i, n := range result.Nodes {
			verdicts[n.InstanceID] = &result.Nodes[i]
		}
		return verdicts, err
	})
}

func (s subject) machine(name string) (plan.NodeStatus, error) {
	n := s.Node(name)
	if n.Name == "" || s.Spec == nil {
		return n, huma.Error404NotFound(fmt.Sprintf("cluster %s has no machine %s", s.Name, name))
	}
	return n, nil
}

func (c *Console) node(ctx context.Context, q *nodeQuery) (nodePage, error) {
	s, err := c.find(q.Cluster)
	if err != nil {
		return nodePage{}, err
	}
	n, err := s.machine(q.Node)
	if err != nil {
		return nodePage{}, err
	}
	history, checks := c.history(ctx, s, q.Wait), c.checks(ctx, s, q.Wait)
	p := nodePage{
		Freshness: c.freshnessOf(s), Node: node{n, s.condition(n), checks.value[n.InstanceID]}, Checks: checks.freshness(c), Logs: inspect.Logs(s.ClusterStatus, n),
		Jobs: []workload{}, Events: []render.Event{}, History: history.freshness(c), Labels: mapped(s.Spec.Nodes[n.Name].Labels),
		Steps: render.Steps(slices.DeleteFunc(listed(s.plan.Changes), func(c plan.Change) bool { return c.Name != n.Name })),
	}
	for _, queued := range s.Queue {
		if slices.Contains(n.Jobs, queued.ID) {
			p.Jobs = append(p.Jobs, s.job(queued, visitorOf(ctx)))
		}
	}
	for _, e := range history.value {
		if e.Event != store.Started && slices.ContainsFunc(e.Lines, func(line string) bool { return mentions(line, n.Name) }) {
			p.Events = append(p.Events, e)
		}
	}
	if hardware, known := s.Spec.MachineTypes[n.MachineType]; known {
		p.Hardware = &hardware
	}
	if pool, described := s.Spec.Pools[n.Pool]; described {
		pool.Hosts, pool.Adopt = nil, nil // These are of other machines.
		p.Config = pool
	} else if n.Role == string(wire.RoleHead) {
		p.Config = s.Spec.Head
	} else if n.Role == string(wire.RoleLogin) {
		p.Config = s.Spec.Login
	}
	return p, nil
}

// mentions reports whether a note has a name whole, and not as part of a longer one.
func mentions(note, name string) bool {
	return slices.Contains(strings.FieldsFunc(note, func(r rune) bool { return strings.ContainsRune(" ,:;()", r) }), name)
}
