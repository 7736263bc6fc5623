package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	leaseTerm = time.Minute
	// staleAfter is the two minutes that a report holds, the lease's term in which the
	// orders may then arrive, and three minutes for clocks that disagree.
	staleAfter = 6 * time.Minute
)

// object returns the mailbox's cluster, and the key and content of a write to it.
func (c *checker) object(x *exchange) (k *cluster, key string, data []byte) {
	_, rest, _ := strings.Cut(x.URL.Path, "/b/")
	bucket, key, _ := strings.Cut(rest, "/o")
	if c.buckets[bucket] == "" {
		c.buckets[bucket] = c.owner(c.w.get("/storage/v1/b/" + bucket)).name
	}
	if k = c.cluster(c.buckets[bucket]); x.Method == http.MethodDelete {
		return k, key[1:], nil
	}
	_, params, err := mime.ParseMediaType(x.Header.Get("Content-Type"))
	c.w.must(err)
	parts := multipart.NewReader(bytes.NewReader(x.body), params["boundary"])
	next := func() []byte {
		part, err := parts.NextRawPart()
		c.w.must(err)
		data, err := io.ReadAll(part)
		c.w.must(err)
		return data
	}
	var metadata struct{ Name string }
	c.w.must(json.Unmarshal(next(), &metadata))
	return k, metadata.Name, next()
}

func (c *checker) wroteObject(p *process, x *exchange) {
	if !x.accepted() {
		return
	}
	switch k, key, data := c.object(x); {
	case key == wire.LeaseKey:
		c.wroteLease(p, k, x)
	case key == wire.OrdersKey && data == nil:
		c.w.note("%s deletes the orders of %s", p.name, k.name)
		if k.phase != plan.PhaseTerminated && k.phase != plan.PhaseFailed {
			c.fail(ending, "%s deleted the orders of %s, which has not ended", p.name, k.name)
		}
		// Any later orders are another cluster's.
		k.ordered, k.opened, k.phase, k.applied = false, false, "", 0
	case key == wire.OrdersKey:
		c.holds(p, k, x)
		c.wroteOrders(p, k, data)
	}
}

func (c *checker) wroteLease(p *process, k *cluster, x *exchange) {
	if x.Method == http.MethodDelete {
		if k.holder != nil {
			c.w.note("%s ends the lease of %s", p.name, k.name)
			for i, span := range k.holder.held[k.name] {
				if span[1].After(time.Now()) {
					k.holder.held[k.name][i][1] = time.Now()
				}
			}
		}
		k.holder = nil
		return
	}
	if k.holder != p {
		c.w.note("%s takes the lease of %s", p.name, k.name)
	}
	if k.holder != nil && k.holder != p {
		if c.tally["leases taken over"]++; time.Since(k.renewed) < leaseTerm {
			c.fail(oneWriter, "%s took the lease of %s from %s within its term", p.name, k.name, k.holder.name)
		}
	}
	k.holder, k.renewed = p, time.Now()
	p.held[k.name] = append(p.held[k.name], [2]time.Time{time.Now(), x.sent.Add(leaseTerm / 2)})
}

func (c *checker) wroteOrders(p *process, k *cluster, data []byte) {
	var orders wire.Orders
	var ledger struct{ Phase plan.Phase }
	c.w.must(json.Unmarshal(data, &orders))
	c.w.must(json.Unmarshal(orders.Ledger, &ledger))
	text := ""
	for _, member := range orders.Roster {
		if text += " " + member.Name; member.Close.Order != 0 {
			text += fmt.Sprintf("(%s, evict: %t, final: %t)", member.Close.Reason, member.Close.Evict, member.Close.Final)
		}
	}
	c.w.note("%s orders %s %s #%d %s:%s", p.name, k.name, orders.Commit, orders.Generation, ledger.Phase, text)
	c.tally["orders"]++

	if commitNumber(orders.Commit) < k.applied {
		c.fail(oneWriter, "%s applied %s to %s, after c%d", p.name, orders.Commit, k.name, k.applied)
	}
	c.entered(p, k, ledger.Phase)
	k.applied, k.phase, k.ordered = commitNumber(orders.Commit), ledger.Phase, true

	var reopened []*instance
	for _, m := range c.existing(func(m *instance) bool { return m.cluster == k }) {
		was := m.closure
		m.closure = wire.Closure{}
		if i := slices.IndexFunc(orders.Roster, func(member wire.Member) bool { return member.InstanceID == m.id }); i >= 0 {
			m.closure = orders.Roster[i].Close
		}
		if was.Order == 0 {
			m.closed = time.Now()
		}
		if m.closure.Final && !was.Final {
			c.doomed(p, m)
		}
		if was.Order != 0 && m.closure.Order == 0 && m.pool != "" && m.name != guest {
			reopened = append(reopened, m)
		}
	}
	for _, m := range reopened {
		c.reopened(p, m)
	}
}

// reopened catches an old commit that undoes a scale-in, whichever commit its orders name.
func (c *checker) reopened(p *process, m *instance) {
	k := m.cluster
	open := slices.DeleteFunc(c.pool(k, m.pool), func(other *instance) bool { return other.closure.Order != 0 })
	wanted := func(d design) bool { return len(open) <= d.pools[m.pool].size+d.pools[m.pool].extra }
	if p.commit.number < k.applied && wanted(p.commit.designs[k.name]) && !slices.ContainsFunc(c.designs(k, k.applied), wanted) {
		c.fail(oneWriter, "%s reopened %s, as only a commit before c%d wants", p.name, m.name, k.applied)
	}
}

func (c *checker) entered(p *process, k *cluster, phase plan.Phase) {
	switch {
	case phase == k.phase:
	case phase == "":
		c.fail(ending, "%s brought %s back from %s", p.name, k.name, k.phase)
	case phase == plan.PhaseFailed && k.opened:
		c.fail(ending, "%s made %s Failed, and it has opened a node", p.name, k.name)
	case phase == plan.PhaseTerminating && !slices.ContainsFunc(c.designs(k, k.applied), func(d design) bool { return d.terminated }):
		c.fail(ending, "%s began to terminate %s, which no commit asks for", p.name, k.name)
	default:
		c.tally["clusters "+string(phase)]++
	}
}

// doomed judges the decision to delete a machine.
func (c *checker) doomed(p *process, m *instance) {
	k := m.cluster
	designs := c.designs(k, min(m.since, k.applied))
	mended := m.ailing || m.replaced || brokenImages[m.image] != ""
	elastic := slices.ContainsFunc(designs, func(d design) bool { return d.pools[m.pool].extra > 0 })
	edited := slices.ContainsFunc(designs, func(d design) bool {
		switch {
		case m.name == guest:
			return !d.adopts
		case m.head():
			return m.disk != d.headDisk
		case m.pool == "":
			return m.disk != d.loginDisk
		}
		return m.shape != d.pools[m.pool].shape || m.crowd > d.pools[m.pool].size
	})
	if k.phase == "" && !mended && !edited {
		c.fail(unknown, "%s doomed %s, which is healthy, and which every commit since c%d wants as it is", p.name, m.name, m.since)
	}

	if c.excuse(m, "delete") == retired && time.Since(k.heard) > staleAfter {
		c.fail(unknown, "%s doomed %s on the word of a report that is %s old", p.name, m.name, time.Since(k.heard).Round(time.Second))
	}

	if group := [2]string{k.name, m.pool}; p.shown != nil && k.phase != plan.PhaseFailed && !mended && !elastic && m.born.Before(p.shownAt) {
		c.tally["dooms held to a preview"]++
		if p.shown[group]--; p.shown[group] < 0 {
			c.fail(previewed, "%s doomed %s, which is more than its plan showed", p.name, m.name)
		}
	}
	if k.phase == "" && m.pool == "gpu" && m.name != guest && m.model != schema.ModelReservation && m.status == "RUNNING" && !m.force {
		c.risked(p, m)
	}
}

// risked counts the machines that a pool has given up and still wants.
func (c *checker) risked(p *process, m *instance) {
	k := m.cluster
	designs := c.designs(k, k.applied)
	if len(designs) == 0 {
		return
	}
	size, allowed := designs[0].pools[m.pool].size, 0
	for _, d := range designs {
		size, allowed = min(size, d.pools[m.pool].size), max(allowed, d.pools[m.pool].risk)
	}
	kept := slices.DeleteFunc(c.pool(k, m.pool), func(other *instance) bool { return other.closure.Final })
	if len(kept) >= size {
		clear(k.handedBack)
		return
	}
	c.tally["unreserved GPUs risked"]++
	if k.handedBack[m.name] = true; min(len(k.handedBack), size-len(kept)) > allowed {
		c.fail(scarcity, "%s has given up %v at once, where %d may be", p.name, slices.Sorted(maps.Keys(k.handedBack)), allowed)
	}
}

// confirmed notes the plan that a person has said yes to.
func (c *checker) confirmed(p *process, shown plan.Plan) {
	p.shown, p.shownAt = map[[2]string]int{}, time.Now()
	for _, cluster := range shown.Clusters {
		for _, change := range cluster.Changes {
			if change.Kind == plan.Machine && change.Disruption == plan.Release {
				p.shown[[2]string{cluster.Name, change.Pool}]++
			}
		}
	}
}

// headCalled reads each report as it arrives.
func (c *checker) headCalled(a *headAgent, x *exchange) {
	if token := strings.TrimPrefix(x.Header.Get("Authorization"), "Bearer "); !slices.Contains(c.secrets, token) {
		c.secrets = append(c.secrets, token)
	}
	if !x.writes() || !x.accepted() {
		return
	}
	k, _, data := c.object(x)
	c.public("a report", data)
	var report wire.Report
	c.w.must(json.Unmarshal(data, &report))
	k.heard, k.dated = time.Now(), report.Time
	if report.Unknown == "" {
		c.byID(a.host.ID).steered = true
	}
	for _, node := range report.Nodes {
		if m := c.byID(node.Ack.InstanceID); m != nil && node.Ack.Empty && m.retiredFor != node.Ack.Order {
			m.retiredFor = node.Ack.Order
			c.w.note("%s reports %s closed and empty", a.name, m.name)
		}
	}
}
