package simulation

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// A dossier is what the checker knows of one process.
type dossier struct {
	// blind holds the lists whose last reading failed or was partial, and when.
	blind map[string]time.Time
	// shown counts, by cluster and pool, the machines that an apply has yet to take
	// of those that its plan showed at shownAt. It is nil for any other process.
	shown   map[[2]string]int
	shownAt time.Time
	// held has, by cluster, the spans in which it could be sure of the lease.
	held map[string][][2]time.Time
	// said is its last plan in the trace.
	said string
}

func newDossier() dossier {
	return dossier{blind: map[string]time.Time{}, held: map[string][][2]time.Time{}}
}

// essential holds the lists without which what exists is not known.
var essential = []string{
	"aggregated/operations", "aggregated/instances", "aggregated/disks", "aggregated/subnetworks", "aggregated/routers",
	"aggregated/addresses", "global/networks", "global/firewalls",
}

// heard notes what a process could not read.
func (p *process) heard(x *exchange) {
	if tamper := p.w.sabotage.reply; tamper != nil {
		tamper(x)
	}
	if list := strings.TrimPrefix(x.URL.Path, computePath+"/"); x.Method == http.MethodGet && slices.Contains(essential, list) {
		if delete(p.blind, list); !x.accepted() || bytes.Contains(x.reply.Body.Bytes(), []byte(`"unreachables"`)) {
			p.blind[list] = time.Now()
		}
	}
}

// writing is shown a write before the cloud is, and judges it after.
func (c *checker) writing(p *process, x *exchange) (judge func()) {
	c.public("the cloud", x.body)
	if bytes.Contains(x.body, []byte(poison)) {
		c.fail(badCommits, "%s has sent what only a refused commit says", p.name)
	}
	if strings.HasSuffix(x.URL.Path, "/o") || strings.Contains(x.URL.Path, "/o/") {
		return func() { c.wroteObject(p, x) }
	}
	resource, verb := named(x)
	subject := x.body
	if resource != "" {
		subject = c.w.get(resource)
	}
	return func() {
		c.w.note("%s: %s", p.name, x.summary())
		if subject != nil {
			c.wrote(p, x, resource, verb, subject)
		}
	}
}

// wrote judges a call on a resource. One that the cloud refused counts, since
// muster cannot have known that it would.
func (c *checker) wrote(p *process, x *exchange, resource, verb string, subject []byte) {
	c.tally["writes to the cloud"]++
	k := c.owner(subject)
	if lab := c.cluster("lab"); path.Base(resource) == guest && slices.ContainsFunc(c.designs(lab, 0), func(d design) bool { return d.adopts }) {
		c.tally["writes to an adopted machine"]++
		if k = lab; verb == "delete" {
			c.fail(ownership, "%s deleted %s, which it was only to release", p.name, guest)
		} else if verb == "setMetadata" && !bytes.Contains(x.body, []byte(wire.MetaAdopted)) {
			verb = "release"
		}
	}
	if k == nil {
		c.fail(ownership, "%s called %s on what lacks the fleet's mark", p.name, x.summary())
		return
	}
	for _, list := range essential {
		if since, blind := p.blind[list]; blind && x.sent.After(since) {
			c.fail(unknown, "%s called %s, and could not read %s", p.name, x.summary(), list)
		}
	}
	if strings.HasPrefix(x.URL.Path, "/compute/") && !x.URL.Query().Has("requestId") {
		c.fail(repeatable, "%s called %s with no request ID", p.name, x.summary())
	}
	collection, name := path.Base(path.Dir(resource)), path.Base(resource)
	ended := k.phase == plan.PhaseTerminated || k.phase == plan.PhaseFailed
	switch lasting := collection == "b" || collection == "networks" || collection == "subnetworks"; {
	case collection == "disks" || collection == "instances" && strings.Contains(resource, "/locations/"):
		c.wroteVolume(p, x, k, name, subject)
	case path.Base(x.URL.Path) == "b":
		// The lease lives in the mailbox.
	case lasting && verb == "delete":
		c.dismantled(p, x, k, collection, ended)
	default:
		c.holds(p, k, x)
	}
	switch {
	case verb == "create":
		c.made(p, x)
	case collection == "instances" && strings.Contains(resource, "/zones/") && !c.repeats(x, subject):
		c.touched(p, x, c.byName(name), verb)
	}
}

// repeats reports whether the cloud took a call for the repeat of one that it had
// carried out on an earlier machine of the name, and so ignored it.
func (c *checker) repeats(x *exchange, subject []byte) bool {
	var op struct{ TargetID string }
	var machine struct{ ID string }
	c.w.must(json.Unmarshal(x.reply.Body.Bytes(), &op))
	c.w.must(json.Unmarshal(subject, &machine))
	return x.accepted() && op.TargetID != machine.ID
}

// holds checks that a write was sent under the lease, and arrived under no other.
func (c *checker) holds(p *process, k *cluster, x *exchange) {
	if !slices.ContainsFunc(p.held[k.name], func(span [2]time.Time) bool { return !x.sent.Before(span[0]) && !x.sent.After(span[1]) }) {
		c.fail(oneWriter, "%s sent %s without the lease of %s, or over half a term after it renewed that", p.name, x.summary(), k.name)
	} else if k.holder != nil && k.holder != p {
		c.fail(oneWriter, "%s's %s arrived while %s had the lease of %s", p.name, x.summary(), k.holder.name, k.name)
	}
}

func (c *checker) made(p *process, x *exchange) {
	for _, m := range c.existing(func(m *instance) bool { return m.deleting }) {
		if strings.Contains(x.URL.Path, "/instances") && bytes.Contains(x.body, []byte(`"`+m.name+`"`)) && !c.w.listsLag {
			c.fail(repeatable, "%s used the name %s before its delete had finished", p.name, m.name)
		}
	}
}

func (c *checker) wroteVolume(p *process, x *exchange, k *cluster, name string, volume []byte) {
	compact := strings.Join(strings.Fields(string(volume)), "")
	protected := strings.Contains(compact, `"deletionProtectionEnabled":true`) ||
		strings.HasSuffix(name, "-state") && !strings.Contains(compact, `"muster-deletion-protection":"false"`)
	lifts := strings.Contains(x.URL.RawQuery, "deletion_protection") && !bytes.Contains(x.body, []byte("true")) || bytes.Contains(x.body, []byte(`"false"`))
	switch {
	case x.Method == http.MethodDelete && (protected || !c.volumes[name]):
		c.fail(protection, "%s deleted volume %s; protected: %t, asked for: %t", p.name, name, protected, c.volumes[name])
	case c.volumes[name]:
		c.tally["volumes changed by hand"]++
	case lifts && !slices.ContainsFunc(c.designs(k, k.applied), func(d design) bool { return d.unprotected }):
		c.fail(protection, "%s turned off the protection of %s, which no commit since c%d does", p.name, name, k.applied)
	default:
		c.holds(p, k, x)
	}
	if x.Method == http.MethodPatch && !lifts && x.accepted() {
		// Turning protection on applies a commit that asks for it, whatever the orders say.
		if i := slices.IndexFunc(c.w.commits[k.applied:], func(commit *commit) bool {
			return commit.designs[k.name].volume && !commit.designs[k.name].unprotected
		}); i > 0 {
			k.applied += i
		}
	}
}

// dismantled judges the deletion of a mailbox, a network or a subnet.
func (c *checker) dismantled(p *process, x *exchange, k *cluster, collection string, ended bool) {
	c.tally["last steps of a deletion"]++
	if k.ordered && !ended || len(c.existing(func(m *instance) bool { return m.cluster == k })) > 0 {
		c.fail(ending, "%s called %s, and %s has not ended", p.name, x.summary(), k.name)
	}
	if collection != "b" && c.w.get(filestorePath+"/"+k.name+"-home") != nil {
		c.fail(protection, "%s called %s, and a volume is on that network", p.name, x.summary())
	}
}

const filestorePath = "/v1/projects/" + project + "/locations/" + zone + "/instances"

// touched judges a call on a machine.
func (c *checker) touched(p *process, x *exchange, m *instance, verb string) {
	if !slices.Contains([]string{"delete", "release", "stop", "reset", "reportHostAsFaulty", "performMaintenance"}, verb) || m == nil || m.deleting {
		return
	}
	var op struct{ Status string }
	if c.w.must(json.Unmarshal(x.reply.Body.Bytes(), &op)); op.Status == "DONE" {
		return // The cloud has ignored a repeat.
	}
	// An operation that is to fail leaves the machine as it is, and any other is under way.
	underWay := x.accepted() && (verb != "delete" || bytes.Contains(c.w.get(zonePath+"/instances/"+m.name+"?fields=status"), []byte("STOPPING")))
	m.deleting = verb == "delete" && underWay
	excuse := c.excuse(m, verb)
	c.tally["disturbed: "+excuse]++
	if excuse == "" {
		c.fail(retirement, "%s called %s, and the head has not retired that machine", p.name, x.summary())
	}
	m.unexcused = m.unexcused || excuse == retired && m.pool != "" && underWay && verb != "release"
}

const retired = "it was retired"

// excuse says why a machine may be disturbed, if it may.
func (c *checker) excuse(m *instance, verb string) string {
	k := m.cluster
	workers := c.existing(func(other *instance) bool { return other.cluster == k && other.pool != "" })
	// A head with a slow clock says that it has been silent for longer than it has.
	silent := time.Since(k.heard) >= 10*time.Minute || time.Since(k.dated) >= 10*time.Minute && time.Since(k.heard) >= 2*time.Minute
	switch {
	case m.force || m.restarted && verb == "reset":
		return "a person asked"
	case k.phase != "" && c.forced(k):
		return "a person forced the end"
	case m.status == "TERMINATED":
		return "it was stopped"
	case m.closure.Order != 0 && m.retiredFor == m.closure.Order:
		return retired
	case !k.opened:
		return "no job can ever have started"
	case m.pool == "" && k.phase != "" && len(workers) == 0:
		return "the workers had gone"
	case m.head() && verb == "reset" && silent:
		return "the head was silent"
	case m.head() && !m.steered:
		return "the head never ran the scheduler"
	}
	return ""
}

func (c *checker) forced(k *cluster) bool {
	return slices.ContainsFunc(c.designs(k, 0), func(d design) bool { return d.terminated && d.forced })
}
