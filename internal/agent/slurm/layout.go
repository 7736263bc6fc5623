//go:build linux

package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// A layout is everything that varies in slurm.conf.
type layout struct {
	Pools      map[string]pool      `json:"pools"`
	Partitions map[string]partition `json:"partitions"`
	ExtraConf  string               `json:"extraConf"`
	// Scripts has the keys of slurm.conf for which the team has a script.
	Scripts []string `json:"scripts,omitempty"`
	// Accounting is nil while the controller uses no database.
	Accounting *accounted `json:"accounting,omitempty"`
	// HeadLeaving is set while the head has a closure. The other machines' file then
	// has them wait out its absence.
	HeadLeaving bool   `json:"headLeaving,omitempty"`
	Fabric      fabric `json:"fabric,omitzero"`
}

// A pool declares the nodes numbered 1 to Count, and the Named ones.
type pool struct {
	Count    int           `json:"count"`
	Hardware wire.Hardware `json:"hardware"`
	// Except has, by number, the nodes whose machines are of another type.
	Except map[int]wire.Hardware `json:"except,omitempty"`
	// Features are joined by commas. Labelled has the nodes with others, by number.
	Features string           `json:"features,omitempty"`
	Labelled map[int]string   `json:"labelled,omitempty"`
	Named    map[string]named `json:"named,omitempty"`
}

type partition struct {
	wire.Partition
	// Closing is set when it has left the orders, and takes no new jobs.
	Closing bool `json:"closing,omitempty"`
}

func nodeName(cluster, pool string, n int) string {
	return fmt.Sprintf("%s-%s-%03d", cluster, pool, n)
}

// maxNumber is the highest node number that a roster can make muster declare.
const maxNumber = 60000

// numberOf returns a worker's number in its pool, or zero for an odd name.
func numberOf(cluster string, member wire.Member) int {
	n, _ := strconv.Atoi(member.Name[strings.LastIndexByte(member.Name, '-')+1:])
	if n > maxNumber || member.Adopted || member.Role != wire.RoleWorker || member.Name != nodeName(cluster, member.Pool, n) {
		return 0
	}
	return n
}

// withHeadroom lets a small pool grow by 16, and a large one double or grow by
// 1,024, without a restart.
func withHeadroom(size int) int { return size + min(max(size, 16), 1024) }

func (p pool) hardware(n int) wire.Hardware {
	if other, ok := p.Except[n]; ok {
		return other
	}
	return p.Hardware
}

func (p pool) features(n int) string {
	if own, ok := p.Labelled[n]; ok {
		return own
	}
	return p.Features
}

// label gives the pool's nodes their features. That ends no job: Slurm looks at
// features only to place one, and holds one that no node can satisfy.
func (p *pool) label(name string, orders *wire.Orders) {
	p.Features = strings.Join(orders.Pools[name].Features, ",")
	for node, own := range orders.Features {
		if n := numberOf(orders.Cluster, wire.Member{Name: node, Role: wire.RoleWorker, Pool: name}); n > 0 {
			if p.Labelled == nil {
				p.Labelled = map[int]string{}
			}
			p.Labelled[n] = strings.Join(own, ",")
		}
	}
}

// nodes returns each declared node's hardware.
func (l *layout) nodes(cluster string) map[string]wire.Hardware {
	nodes := map[string]wire.Hardware{}
	if l == nil {
		return nodes
	}
	for name, p := range l.Pools {
		for n := 1; n <= p.Count; n++ {
			nodes[nodeName(cluster, name, n)] = p.hardware(n)
		}
		for node, own := range p.Named {
			nodes[node] = own.Hardware
		}
	}
	return nodes
}

// next returns the layout one safe step from l toward the orders. With no
// reading of the controller, anything may hold a job, so nothing is removed.
// Opened maps each node that may take jobs to its machine's instance ID.
func (l *layout) next(orders *wire.Orders, now *snapshot, opened map[string]string) *layout {
	if l == nil {
		l = &layout{}
	}
	next := &layout{Pools: map[string]pool{}, Partitions: map[string]partition{}, ExtraConf: orders.ExtraConf}
	next.Scripts = scriptsInUse(orders.Scripts)
	if orders.Accounting != nil {
		next.Accounting = &accounted{HalfLifeMinutes: orders.Accounting.HalfLifeMinutes}
	}
	next.HeadLeaving = slices.ContainsFunc(orders.Roster, func(m wire.Member) bool {
		return m.Role == wire.RoleHead && m.Close != wire.Closure{}
	})
	for name, p := range orders.Partitions {
		next.Partitions[name] = partition{Partition: p}
	}
	for name, p := range l.Partitions {
		// Slurm ends the jobs of a partition that disappears. It goes only once it
		// has been seen closed and then empty, so no job can slip in.
		if _, wanted := orders.Partitions[name]; !wanted && (!p.Closing || !now.closedAndEmpty(name)) {
			p.Closing, p.Default = true, false
			next.Partitions[name] = p
		}
	}

	members := map[string]map[int]wire.Member{}
	for _, member := range orders.Roster {
		if n := numberOf(orders.Cluster, member); n > 0 {
			if members[member.Pool] == nil {
				members[member.Pool] = map[int]wire.Member{}
			}
			members[member.Pool][n] = member
		}
	}
	for name, ordered := range orders.Pools {
		old := l.Pools[name]
		p := pool{Count: old.Count, Hardware: orders.Hardware[ordered.MachineType]}
		need := ordered.MaxSize
		for n := range members[name] {
			need = max(need, n)
		}
		if ordered.MachineType != "" && (need > p.Count || p.Count == 0) {
			p.Count = withHeadroom(need)
		}
		p.label(name, orders)
		for n := 1; n <= p.Count; n++ {
			member, rostered := members[name][n]
			node := nodeName(orders.Cluster, name, n)
			hardware, described := orders.Hardware[member.MachineType]
			// Machines that are about to go make way for their successors together,
			// in one restart. One that may yet reopen keeps its description, since
			// Slurm holds it against a slurmd to register with less.
			if !described || member.Close.Final && now.unused(node) {
				hardware = p.Hardware
			}
			if n <= old.Count && old.hardware(n) != hardware {
				// Slurm ends the jobs of a node whose cores or GPUs change. Only a
				// machine that was never opened is sure to have none.
				replaced := rostered && opened[node] != member.InstanceID && !member.Close.Final
				if !replaced && !now.unused(node) {
					hardware = old.hardware(n)
				}
			}
			if hardware != p.Hardware {
				if p.Except == nil {
					p.Except = map[int]wire.Hardware{}
				}
				p.Except[n] = hardware
			}
		}
		next.Pools[name] = p
	}
	for name, p := range l.Pools {
		if _, wanted := orders.Pools[name]; !wanted && (next.uses(name) || !p.vacant(orders.Cluster, name, now)) {
			next.Pools[name] = p
		}
	}
	next.name(l, orders, now, opened)
	return next
}

func (l *layout) uses(pool string) bool {
	for _, p := range l.Partitions {
		if slices.Contains(p.Pools, pool) {
			return true
		}
	}
	return false
}

// vacant reports whether no node of the pool holds a job or could be given one.
func (p pool) vacant(cluster, name string, now *snapshot) bool {
	return !slices.ContainsFunc(p.names(cluster, name), func(node string) bool { return !now.unused(node) })
}

// fallback returns orders with the partitions, extra text, scripts and accounting
// of the last good layout, so that machines can still join while the newer ones
// are refused. Before there is a good layout, it only drops the extra text.
func (l *layout) fallback(orders *wire.Orders) *wire.Orders {
	safe := *orders
	safe.ExtraConf = ""
	if l != nil {
		safe.Accounting = nil
		if l.Accounting != nil {
			safe.Accounting = &wire.Accounting{HalfLifeMinutes: l.Accounting.HalfLifeMinutes}
		}
		safe.Scripts = l.keepScripts(orders.Scripts)
		safe.ExtraConf, safe.Partitions = l.ExtraConf, map[string]wire.Partition{}
		for name, p := range l.Partitions {
			if !p.Closing {
				safe.Partitions[name] = p.Partition
			}
		}
	}
	return &safe
}

// added returns the nodes that l declares and old does not, sorted.
func (l *layout) added(cluster string, old *layout) []string {
	nodes := l.nodes(cluster)
	for name := range old.nodes(cluster) {
		delete(nodes, name)
	}
	return slices.Sorted(maps.Keys(nodes))
}
