//go:build linux

package accounting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A ledger says which things in the database are muster's: those that the
// orders have named. Each maps to whether muster has closed it to new jobs.
type ledger map[string]bool

func qosKey(name string) string     { return "qos " + name }
func accountKey(name string) string { return "account " + name }
func (m member) key() string        { return "user " + m.user + " " + m.account }

// A plan is the arguments of sacctmgr that bring the database nearer a goal.
type plan struct {
	changes [][]string
	// removals may be refused without harm, since what they remove is closed.
	removals [][]string
	// closing is set while anything is left to remove.
	closing bool
	// ledger must be saved before any of it is run.
	ledger ledger
}

type planner struct {
	plan
	cluster string
	want    *goal
	have    *books
	jobs    queue
}

func makePlan(cluster string, want *goal, have *books, ours ledger, jobs queue) plan {
	p := planner{plan: plan{ledger: ledger{}}, cluster: "cluster=" + cluster, want: want, have: have, jobs: jobs}
	maps.Copy(p.ledger, ours)
	if !have.hasCluster {
		p.do("add", "cluster", "name="+cluster)
		return p.plan
	}
	p.qualities()
	p.accounts()
	p.members()
	p.leftovers()
	return p.plan
}

func (p *planner) do(args ...string) { p.changes = append(p.changes, args) }

// settings collects what differs.
type settings []string

func (s *settings) set(differs bool, setting string) {
	if differs {
		*s = append(*s, setting)
	}
}

// limit spells no limit as sacctmgr wants it.
func limit(n int) string { return strconv.Itoa(cmp.Or(n, -1)) }

// setGPUs waits for the controller to add the resource, which it does when it
// first connects.
func (p *planner) setGPUs(s *settings, key string, have, want int) {
	s.set(have != want && p.have.countsGPUs, key+"=gres/gpu="+limit(want))
}

const (
	shut   = "grpsubmitjobs=0"
	reopen = "grpsubmitjobs=-1"
)

// claim enters a wanted thing in the ledger, and reports whether to reopen it.
// One that a person closed stays so.
func (p *planner) claim(key string, closed bool) bool {
	p.ledger[key] = p.ledger[key] && closed
	return p.ledger[key]
}

func (p *planner) qualities() {
	repreempt := false
	for _, name := range slices.Sorted(maps.Keys(p.want.qos)) {
		want := p.want.qos[name]
		have, exists := p.have.qos[name]
		if !exists {
			p.do("add", "qos", "name="+name)
		}
		var s settings
		s.set(p.claim(qosKey(name), have.closed), reopen)
		s.set(have.priority != want.priority, fmt.Sprint("priority=", want.priority))
		s.set(have.onPreempt != want.onPreempt, "preemptmode="+want.onPreempt)
		s.set(have.graceSeconds != want.graceSeconds, fmt.Sprint("gracetime=", want.graceSeconds))
		s.set(have.maxMinutes != want.maxMinutes, "maxwall="+limit(want.maxMinutes))
		p.setGPUs(&s, "grptres", have.maxGPUs, want.maxGPUs)
		p.setGPUs(&s, "maxtresperuser", have.perUser, want.perUser)
		p.setGPUs(&s, "maxtresperjob", have.perJob, want.perJob)
		if len(s) > 0 {
			p.modifyQOS(name, s...)
		}
		repreempt = repreempt || !slices.Equal(have.preempts, want.preempts)
	}
	if repreempt {
		p.preemption(slices.Sorted(maps.Keys(p.want.qos)), map[string]bool{})
	}
}

func (p *planner) modifyQOS(name string, s ...string) {
	p.do(append([]string{"modify", "qos", "where", "name=" + name, "set"}, s...)...)
}

// preemption writes every list anew, each after those that it names, so that no
// circle forms on the way. slurmdbd 22.05 sees one, too, in any list that names a
// quality of service whose own list it has loaded, edited or cleared, since that
// leaves a stray ID 0 in its cache. Assigning a whole list removes that, and so
// does subtracting from an empty one.
func (p *planner) preemption(names []string, done map[string]bool) {
	for _, name := range names {
		want, wanted := p.want.qos[name]
		if !wanted || done[name] {
			continue
		}
		done[name] = true
		p.preemption(want.preempts, done)
		if len(want.preempts) > 0 {
			p.modifyQOS(name, "preempt="+strings.Join(want.preempts, ","))
			continue
		}
		if len(p.have.qos[name].preempts) > 0 {
			p.modifyQOS(name, "preempt=")
		}
		p.modifyQOS(name, "preempt-="+name)
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

func (p *planner) accounts() {
	for _, name := range p.want.order {
		want := p.want.accounts[name]
		have, exists := p.have.accounts[name]
		p.ledger[accountKey(name)] = false
		// A waiting job would never start if its account lost its quality of service.
		for _, qos := range without(have.qos, want.qos) {
			if p.jobs.has(func(j job) bool { return j.qos == qos && (j.account == name || j.account == "") }) {
				want.qos = append(slices.Clip(want.qos), qos)
			}
			p.closing = true
		}
		want.qos = slices.Sorted(slices.Values(want.qos))
		var s settings
		s.set(!exists || have.fairShare != want.fairShare, fmt.Sprint("fairshare=", want.fairShare))
		p.setGPUs(&s, "grptres", have.maxGPUs, want.maxGPUs)
		if !slices.Equal(have.qos, want.qos) || have.defaultQOS != want.defaultQOS {
			s = append(s, "qos="+strings.Join(want.qos, ","), "defaultqos="+want.defaultQOS)
		}
		if !exists {
			p.do(append([]string{"add", "account", "name=" + name, p.cluster, "parent=" + want.parent}, s...)...)
			continue
		}
		modify := []string{"modify", "account", "where", "name=" + name, p.cluster, "set"}
		if have.parent != want.parent {
			p.do(slices.Concat(modify, []string{"parent=" + want.parent})...)
		}
		if len(s) > 0 {
			p.do(slices.Concat(modify, s)...)
		}
	}
}

// batch is how many users one command names.
const batch = 200

func (p *planner) members() {
	added, moved := map[string][]string{}, map[string][]string{}
	for _, user := range slices.Sorted(maps.Keys(p.want.users)) {
		accounts := p.want.users[user]
		for _, account := range accounts {
			m := member{account, user}
			have, exists := p.have.members[m]
			if !exists {
				added[account] = append(added[account], user)
			}
			if p.claim(m.key(), have.closed) {
				p.do("modify", "user", "where", "name="+user, "account="+account, p.cluster, "set", reopen)
			}
		}
		// A new user's default is the first account that they are added to. Any
		// that they still have, or that a person gave them, stays their default.
		current := p.have.defaults[user]
		if _, ours := p.ledger[member{current, user}.key()]; ours && !slices.Contains(accounts, current) {
			moved[accounts[0]] = append(moved[accounts[0]], user)
		}
	}
	for _, account := range slices.Sorted(maps.Keys(p.want.accounts)) {
		for users := range slices.Chunk(added[account], batch) {
			p.do("add", "user", "name="+strings.Join(users, ","), "account="+account, p.cluster)
		}
		for users := range slices.Chunk(moved[account], batch) {
			p.do("modify", "user", "where", "name="+strings.Join(users, ","), p.cluster, "set", "defaultaccount="+account)
		}
	}
}

// leftovers closes what has left the orders, and removes what it has seen closed
// and then without jobs. Slurm would hold a waiting job for good, and stop
// counting a running one against its limits.
func (p *planner) leftovers() {
	for _, key := range slices.Sorted(maps.Keys(p.ledger)) {
		switch words := strings.Fields(key); {
		case words[0] == "user" && len(words) == 3 && !slices.Contains(p.want.users[words[1]], words[2]):
			m := member{words[2], words[1]}
			have, exists := p.have.members[m]
			used := p.jobs.has(func(j job) bool { return j.user == m.user && (j.account == m.account || j.account == "") })
			p.retire(key, exists, have.closed, used, "user", "where", "name="+m.user, "account="+m.account, p.cluster)
		case words[0] == "qos" && !has(p.want.qos, words[1]):
			have, exists := p.have.qos[words[1]]
			used := p.jobs.has(func(j job) bool { return j.qos == words[1] }) || p.have.offers(words[1])
			p.retire(key, exists, have.closed, used, "qos", "where", "name="+words[1])
		case words[0] == "account" && !has(p.want.accounts, words[1]):
			// Jobs come through its users, so it need not be closed itself.
			p.retire(key, has(p.have.accounts, words[1]), true, p.have.occupied[words[1]], "account", "where", "name="+words[1], p.cluster)
		}
	}
}

func (p *planner) retire(key string, exists, closed, used bool, which ...string) {
	if !exists {
		delete(p.ledger, key)
		return
	}
	p.closing = true
	switch {
	case !closed:
		p.ledger[key] = true
		p.do(slices.Concat([]string{"modify"}, which, []string{"set", shut})...)
	case !used:
		p.removals = append(p.removals, append([]string{"delete"}, which...))
	}
}

// offers reports whether anyone may ask for a quality of service.
func (b *books) offers(qos string) bool {
	all := slices.Concat(slices.Collect(maps.Values(b.accounts)), slices.Collect(maps.Values(b.members)))
	return slices.ContainsFunc(all, func(a association) bool { return slices.Contains(a.qos, qos) })
}

func has[V any](m map[string]V, key string) bool {
	_, ok := m[key]
	return ok
}
