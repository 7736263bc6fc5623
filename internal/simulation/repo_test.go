package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	gpuType     = "g2-standard-4"
	reservation = "block"
	secretName  = "registry"
	secretText  = "planted-s3cret"
	// poison is a user and a label that only commits that must be refused have.
	poison = "mallory"
	// guest is a machine that muster did not make, and that lab may adopt.
	guest = "legacy"
)

var (
	images       = []string{"one", "two", "no-gpu", "no-boot"}
	brokenImages = map[string]string{"no-gpu": control.BrokenGPU, "no-boot": control.BrokenBoot}
)

// pattern is a loaded cluster with all that a design may use, as JSON.
var pattern []byte

func loadPattern() error {
	config, err := load.Files(context.Background(), map[string][]byte{"clusters/lab/cluster.cue": fmt.Appendf(nil, `package clusters
cluster: {
	gcp: {project: %q, zone: %q}
	pools: gpu: {machineType: %q, size: 1, image: "one", rollout: readyTimeout: "5m", idleTimeout: "2m"}
	pools: cpu: {machineType: "n2-standard-4", size: 1, image: "one", rollout: readyTimeout: "5m", idleTimeout: "2m"}
	volumes: home: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/home"}
	recipes: private: {secrets: TOKEN: "projects/%[1]s/secrets/%[4]s", serviceAccount: "builder@%[1]s.iam.gserviceaccount.com"}
	createDeadline: "10m"
}`, project, zone, gpuType, secretName)})
	if err == nil && len(config.Fleet.Clusters) == 0 {
		err = fmt.Errorf("the pattern has mistakes: %+v %+v", config.Findings, config.Sources["lab"].Findings)
	}
	if err == nil {
		pattern, err = json.Marshal(config.Fleet.Clusters[0])
	}
	return err
}

// A design is what a commit says of one cluster.
type design struct {
	pools               map[string]poolDesign
	headDisk, loginDisk int64
	users               int
	volume, unprotected bool
	terminated, forced  bool
	// adopts has the GPU pool adopt the guest.
	adopts bool
	holds
	flaw flaw
}

// holds are the settings that hold muster back.
type holds struct {
	// frozenUntil ends a freeze, and windowFrom opens the maintenance window.
	frozenUntil, windowFrom time.Time
	suspended, reportsDrift bool
	repairMode              string
}

func (h holds) set(c *schema.Cluster) {
	span := func(from, until time.Time) map[string]schema.Window {
		return map[string]schema.Window{"only": {From: from.UTC().Format(time.RFC3339), Until: until.UTC().Format(time.RFC3339), TimeZone: "UTC"}}
	}
	if !h.frozenUntil.IsZero() {
		c.Loop.Freeze = span(h.frozenUntil.Add(-time.Hour), h.frozenUntil)
	}
	if !h.windowFrom.IsZero() {
		c.Maintenance = span(h.windowFrom, h.windowFrom.Add(3*time.Minute))
	}
	if h.reportsDrift {
		c.Loop.Drift = schema.DriftReport
	}
	c.Loop.Suspend, c.Repair.Mode = h.suspended, cmp.Or(h.repairMode, c.Repair.Mode)
}

// A flaw is why a design must be refused.
type flaw string

const (
	invalid flaw = "invalid"
	denied  flaw = "denied"
	// A design that is moved has another zone, which muster itself must notice.
	moved flaw = "moved"
)

type poolDesign struct {
	shape
	size, extra  int
	budget, risk int
	deadline     time.Duration
	label        string
}

// A shape is what a machine cannot change in place.
type shape struct {
	image string
	disk  int64
	model string
}

func newDesign(size int) design {
	return design{headDisk: 50, loginDisk: 50, pools: map[string]poolDesign{
		"gpu": {shape: shape{"one", 100, schema.ModelOnDemand}, size: size, budget: 1, risk: 1},
	}}
}

func (d design) clone() design {
	d.pools = maps.Clone(d.pools)
	return d
}

func (d design) String() string {
	text := fmt.Sprintf("head %d, login %d, users %d", d.headDisk, d.loginDisk, d.users)
	for _, name := range sortedKeys(d.pools) {
		p := d.pools[name]
		text += fmt.Sprintf(", %s %d+%d %v budget %d risk %d deadline %s %q", name, p.size, p.extra, p.shape, p.budget, p.risk, p.deadline, p.label)
	}
	flags := map[string]bool{
		"volume": d.volume, "unprotected": d.unprotected, "terminated": d.terminated, "forced": d.forced,
		"adopts": d.adopts, "frozen": !d.frozenUntil.IsZero(), "window": !d.windowFrom.IsZero(), "suspended": d.suspended, "reports drift": d.reportsDrift,
		"repairs " + d.repairMode: d.repairMode != "", string(d.flaw): d.flaw != "",
	}
	maps.DeleteFunc(flags, func(_ string, set bool) bool { return !set })
	return fmt.Sprint("{", text, " ", sortedKeys(flags), "}")
}

func (d design) spec(name string) (c schema.Cluster) {
	if err := json.Unmarshal(pattern, &c); err != nil {
		panic(err)
	}
	c.Name, c.Fleet, c.ForceTerminate = name, fleetName, d.terminated && d.forced
	c.Head.BootDisk.SizeGiB, c.Login.BootDisk.SizeGiB = d.headDisk, d.loginDisk
	if d.set(&c); d.flaw == moved {
		c.GCP.Zone = "us-central1-b"
	}
	if d.terminated {
		c.State = schema.StateTerminated
	}
	maps.DeleteFunc(c.Pools, func(name string, _ schema.Pool) bool { _, kept := d.pools[name]; return !kept })
	for name, p := range d.pools {
		pool := c.Pools[name]
		pool.Size, pool.MaxSize, pool.Image, pool.BootDisk.SizeGiB = p.size, p.size+p.extra, "projects/"+project+"/global/images/"+p.image, p.disk
		pool.Rollout.MaxUnavailable, pool.Rollout.MaxAtRisk, pool.Capacity.Model = strconv.Itoa(p.budget), p.risk, p.model
		switch p.model {
		case schema.ModelReservation:
			pool.Capacity.Reservation = reservation
		case schema.ModelFlexStart:
			pool.Capacity.RunTime = "168h"
		}
		if d.adopts && name == "gpu" {
			pool.Adopt = map[string]schema.Adoption{guest: {}}
		}
		if p.deadline > 0 {
			pool.Rollout.DrainDeadline = p.deadline.String()
		}
		if pool.Labels = map[string]string{"team": p.label}; d.flaw != "" {
			pool.Labels["team"] = poison
		}
		c.Pools[name] = pool
	}
	main := c.Partitions["main"]
	main.Pools = sortedKeys(d.pools)
	c.Partitions["main"] = main
	home := c.Volumes["home"]
	home.DeletionProtection = !d.unprotected
	if c.Volumes["home"] = home; !d.volume {
		clear(c.Volumes)
	}
	c.Users = map[string]schema.User{}
	for i := range d.users {
		c.Users[fmt.Sprint("user", i)] = schema.User{UID: 2000 + i}
	}
	if d.flaw != "" {
		c.Users[poison] = schema.User{UID: 2999}
	}
	return c
}

// A commit is one of a history that has no branches.
type commit struct {
	number  int
	made    time.Time
	designs map[string]design
	// undoneTo is set on a bad commit, to the one that the next starts from.
	undoneTo *commit
}

// sound returns the commit, or the last before it that is not bad.
func (c *commit) sound() *commit {
	for c.undoneTo != nil {
		c = c.undoneTo
	}
	return c
}

func (w *world) tip() *commit { return w.commits[len(w.commits)-1] }

// commit edits the latest sound designs.
func (w *world) commit(edit func(map[string]design)) {
	c := &commit{number: len(w.commits), made: time.Now(), designs: map[string]design{}}
	if c.number > 0 {
		for name, d := range w.tip().sound().designs {
			c.designs[name] = d.clone()
		}
	}
	edit(c.designs)
	w.commits = append(w.commits, c)
	w.note("commit c%d: %v", c.number, c.designs)
}

// edit commits a change to one cluster, if the repo has it.
func (w *world) edit(cluster string, change func(*design)) {
	w.commit(func(designs map[string]design) {
		if d, ok := designs[cluster]; ok {
			change(&d)
			designs[cluster] = d
		}
	})
}

func (w *world) editPool(cluster, pool string, change func(*poolDesign)) {
	w.edit(cluster, func(d *design) {
		if p, ok := d.pools[pool]; ok {
			change(&p)
			d.pools[pool] = p
		}
	})
}

func commitNumber(name string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(name, "c"))
	return n
}

// target stands in for loading the commit, and for its policies.
func (c *commit) target() reconcile.Target {
	target := reconcile.Target{
		Fleet: schema.Fleet{Name: fleetName}, Commit: fmt.Sprint("c", c.number), Committed: c.made,
		Places:   []schema.GCP{{Project: project, Zone: zone}},
		Precedes: func(other string) (bool, error) { return c.number < commitNumber(other), nil },
		Review: func(_ context.Context, p *plan.Plan, _ []plan.Quota) error {
			for i, cluster := range p.Clusters {
				if flaw := c.designs[cluster.Name].flaw; flaw == invalid || flaw == denied {
					p.Clusters[i].Findings = append(p.Clusters[i].Findings, plan.Finding{Rule: string(flaw), Severity: plan.Deny, Message: "it is " + string(flaw)})
				}
			}
			return nil
		},
	}
	for _, name := range sortedKeys(c.designs) {
		if d := c.designs[name]; d.flaw == invalid {
			target.Invalid = append(target.Invalid, name)
		} else {
			target.Fleet.Clusters = append(target.Fleet.Clusters, d.spec(name))
		}
	}
	return target
}
