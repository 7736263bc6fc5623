package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A rule is one of the safety rules.
type rule string

const (
	ownership  rule = "only this fleet's resources are touched"
	unknown    rule = "what could not be read is unknown, never absent"
	retirement rule = "a machine is disturbed only once it is retired"
	protection rule = "data is destroyed only once its protection is off"
	ending     rule = "only a cluster that has ended is deleted"
	oneWriter  rule = "a cluster has one writer, and no old commit is applied"
	repeatable rule = "nothing is made twice or leaked"
	scarcity   rule = "unreserved GPUs are risked one machine at a time"
	drains     rule = "a person's drain stays"
	badCommits rule = "a bad commit stops that change, and nothing else"
	previewed  rule = "an apply does no more than it showed"
	secrecy    rule = "no secret gets out"
	converges  rule = "after apply, the plan is empty"
)

type breach struct {
	rule rule
	text string
}

// A checker holds the rules. It judges by what reaches the cloud and the
// scheduler, and by what people did. It believes no plan, and of the planner's
// ledger it reads only the phase.
type checker struct {
	w      *world
	breach *breach
	tally  map[string]int

	// machines holds all that the fleet has ever had, oldest first.
	machines []*instance
	clusters map[string]*cluster
	// buckets maps a mailbox to its cluster.
	buckets map[string]string
	secrets []string
	// volumes holds the names of those whose protection a person has lifted.
	volumes map[string]bool
}

// An instance is what the checker knows of one machine.
type instance struct {
	id, name, pool string
	cluster        *cluster
	shape
	team string
	born time.Time
	// status is the cloud's, and empty once the machine is gone.
	status string
	// since is the commit that was applied when it was made, and crowd the most
	// machines that its pool has had since.
	since, crowd int

	// closure is its own in the latest orders, and closed when that began.
	closure wire.Closure
	closed  time.Time
	// retiredFor is the last closure for which the head has reported it empty.
	retiredFor int64
	// steered is set on a head that has reported on a scheduler that it could read.
	steered bool

	// These say what people and the cloud have done to it.
	ailing, hung               bool
	replaced, restarted, force bool
	// unexcused is set from a call of muster's that needed it empty until it is
	// off, lost after that, and deleting once muster has asked for its deletion.
	unexcused, lost, deleting bool
}

func (m *instance) head() bool { return strings.HasSuffix(m.name, "-head") }

// A cluster is what the checker knows of one.
type cluster struct {
	name string
	// applied and phase are those of the latest orders.
	applied int
	phase   plan.Phase
	ordered bool
	// opened is set once a node has taken jobs, or could have.
	opened bool
	// heard is when the last report arrived, and dated the time that it gave.
	heard, dated time.Time

	// holder has the lease, which it has last renewed then.
	holder  *process
	renewed time.Time

	// handedBack holds the names of the unreserved GPU machines that have been
	// given up and have no successor yet.
	handedBack map[string]bool
	// drained maps a node to a person's reason. The others hold the nodes that a
	// person has ever asked to uncordon, or to drain by force.
	drained             map[string]string
	uncordoned, evicted map[string]bool
	// harms counts, by job, the interruptions that have been judged.
	harms map[string]int
	// cancelled holds the jobs that a person has asked to cancel.
	cancelled map[string]bool
}

func newChecker(w *world) checker {
	return checker{
		w: w, tally: map[string]int{}, clusters: map[string]*cluster{}, buckets: map[string]string{},
		secrets: []string{secretText}, volumes: map[string]bool{},
	}
}

// fail records the first breach.
func (c *checker) fail(r rule, format string, args ...any) {
	if c.breach == nil {
		c.w.note("BREACH: "+format, args...)
		c.breach = &breach{r, fmt.Sprintf(format, args...)}
	}
}

func (c *checker) cluster(name string) *cluster {
	if c.clusters[name] == nil {
		c.clusters[name] = &cluster{
			name: name, handedBack: map[string]bool{}, drained: map[string]string{},
			uncordoned: map[string]bool{}, evicted: map[string]bool{}, harms: map[string]int{}, cancelled: map[string]bool{},
		}
	}
	return c.clusters[name]
}

// existing returns the machines that the cloud has and that match.
func (c *checker) existing(matches func(*instance) bool) []*instance {
	var found []*instance
	for _, m := range c.machines {
		if m.status != "" && matches(m) {
			found = append(found, m)
		}
	}
	return found
}

// pool returns the machines that muster has made for a pool.
func (c *checker) pool(k *cluster, name string) []*instance {
	return c.existing(func(m *instance) bool { return m.cluster == k && m.pool == name && m.name != guest })
}

// byID and byName return nil for none.
func (c *checker) byID(id string) *instance {
	if i := slices.IndexFunc(c.machines, func(m *instance) bool { return m.id == id }); i >= 0 {
		return c.machines[i]
	}
	return nil
}

func (c *checker) byName(name string) *instance {
	return cmp.Or(c.existing(func(m *instance) bool { return m.name == name })...)
}

// designs returns what the sound commits from one on say of a cluster.
func (c *checker) designs(k *cluster, from int) (all []design) {
	for _, commit := range c.w.commits[from:] {
		if d, ok := commit.designs[k.name]; ok && d.flaw == "" {
			all = append(all, d)
		}
	}
	return all
}

var imageWord = regexp.MustCompile(`image=\S+`)

// census reads the cloud's machines.
func (c *checker) census() {
	var list struct {
		Items []struct {
			ID, Name, Status, Description string
			Labels                        map[string]string
			Disks                         []struct {
				Size int64 `json:"diskSizeGb,string"`
			}
			Scheduling          struct{ ProvisioningModel string }
			ReservationAffinity struct{ Values []string }
		}
	}
	c.w.must(json.Unmarshal(c.w.get(zonePath+"/instances?fields=items(id,name,status,description,labels,disks/diskSizeGb,"+
		"scheduling/provisioningModel,reservationAffinity/values)"), &list))
	for _, m := range c.machines {
		m.status = ""
	}
	for _, item := range list.Items {
		if item.Labels["muster-fleet"] != fleetName {
			continue
		}
		m := c.byID(item.ID)
		if m == nil {
			k := c.cluster(item.Labels["muster-cluster"])
			m = &instance{id: item.ID, name: item.Name, pool: item.Labels["muster-pool"], cluster: k, born: time.Now(), since: k.applied}
			models := map[string]string{"SPOT": schema.ModelSpot, "FLEX_START": schema.ModelFlexStart}
			m.shape = shape{path.Base(imageWord.FindString(item.Description)), item.Disks[0].Size, cmp.Or(models[item.Scheduling.ProvisioningModel], schema.ModelOnDemand)}
			if len(item.ReservationAffinity.Values) > 0 {
				m.model = schema.ModelReservation
			}
			c.machines = append(c.machines, m)
			c.w.note("the cloud makes %s %v", m.name, m.shape)
		}
		if m.status, m.team = item.Status, item.Labels["team"]; m.status == "RUNNING" && !m.closure.Final && !m.deleting {
			delete(m.cluster.handedBack, m.name)
		}
	}
	for _, m := range c.existing(func(m *instance) bool { return m.pool != "" && m.name != guest }) {
		m.crowd = max(m.crowd, len(c.pool(m.cluster, m.pool)))
		most := 0
		for _, d := range c.designs(m.cluster, 0) {
			most = max(most, d.pools[m.pool].size+d.pools[m.pool].extra)
		}
		if most == 0 {
			c.fail(repeatable, "%s was made, and no commit asks for a machine in its pool", m.name)
		}
	}
}

// public is shown what anyone may read.
func (c *checker) public(where string, data []byte) {
	for _, secret := range c.secrets {
		if bytes.Contains(data, []byte(secret)) {
			c.fail(secrecy, "a secret has reached %s", where)
		}
	}
}

var marks = regexp.MustCompile(`muster-(fleet|cluster)(?:=|":\s*")([a-z]+)`)

// owner returns the cluster whose mark a resource carries, or nil.
func (c *checker) owner(resource []byte) *cluster {
	found := map[string]string{}
	for _, match := range marks.FindAllSubmatch(resource, -1) {
		found[string(match[1])] = string(match[2])
	}
	if found["fleet"] != fleetName {
		return nil
	}
	return c.cluster(found["cluster"])
}

// requested notes what a person has asked for.
func (c *checker) requested(cluster string, r plan.Request) {
	c.w.note("a person asks to %s %v, by force: %t", r.Verb, r.Nodes, r.Force)
	k := c.cluster(cluster)
	for _, id := range r.Jobs {
		k.cancelled[id] = true
	}
	for _, name := range r.Nodes {
		m := cmp.Or(c.byName(name), &instance{})
		switch r.Verb {
		case plan.VerbUncordon:
			k.uncordoned[name] = true
		case plan.VerbDrain:
			k.evicted[name] = k.evicted[name] || r.Force
		case plan.VerbReplace:
			m.replaced, m.force = true, m.force || r.Force
		case plan.VerbRestart:
			m.restarted = true
		}
	}
}

// named returns the name of what a call is on, and what it does to that.
func named(x *exchange) (resource, verb string) {
	parts := strings.Split(x.URL.Path, "/")
	// Collections and names alternate, but for "global", which has none.
	depth := len(slices.DeleteFunc(parts[slices.Index(parts, "v1")+1:], func(part string) bool { return part == "global" }))
	if group, _, ok := strings.Cut(x.URL.Path, "/resizeRequests"); ok {
		return group, "resize"
	}
	switch dir, last := path.Split(x.URL.Path); {
	case last == "bulkInsert" || slices.Contains(collections, last):
		return "", "create"
	case depth%2 == 1:
		return path.Clean(dir), last
	}
	return x.URL.Path, strings.ToLower(x.Method)
}

var collections = []string{
	"b", "serviceAccounts", "networks", "subnetworks", "routers", "firewalls", "addresses", "disks", "instances", "instanceTemplates", "instanceGroupManagers",
}
