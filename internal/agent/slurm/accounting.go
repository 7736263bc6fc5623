//go:build linux

package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/agent/accounting"
	"github.com/muster-hpc/muster/internal/wire"
)

// An accountant is what the controller knows of the database.
type accountant struct {
	keeper accounting.Keeper
	// stale is set when the controller needs a restart to agree with it.
	stale bool
	// failure is why the controller last would not start with accounting.
	failure  error
	failedAt time.Time
}

// accountingRetry is how long a controller that would not start with accounting
// runs without.
const accountingRetry = 5 * time.Minute

// accounted is the part of accounting that is in slurm.conf.
type accounted struct {
	HalfLifeMinutes int `json:"halfLifeMinutes"`
}

// withAccounting keeps the database's work going, and never waits for it. It
// returns the orders that the controller can follow now. Those turn accounting
// on only once every user has an account, since Slurm would refuse their jobs.
func (c *Controller) withAccounting(ctx context.Context, orders *wire.Orders) (*wire.Orders, error) {
	on := c.state.Good != nil && c.state.Good.Accounting != nil
	wish := accounting.Wish{Cluster: c.Cluster, Dir: filepath.Join(c.Dir, accountingDir), Accounting: orders.Accounting, Users: map[string]int{}, OSLogin: orders.OSLogin}
	for name, user := range orders.Users {
		wish.Users[name] = user.UID
	}
	if on {
		wish.ControllerConf = ConfPath
	}
	status := c.database.keeper.Tend(ctx, wish, c.Log)
	c.database.stale = status.Stale
	if on || orders.Accounting == nil {
		return orders, status.Err
	}
	if status.Err == nil && time.Since(c.database.failedAt) < accountingRetry {
		status.Err = c.database.failure
	}
	if status.Err == nil {
		// GPU limits can be set only once the controller has connected.
		return orders, errors.New("accounting: waiting for slurmctld to start with it")
	}
	without := *orders
	without.Accounting = nil
	return &without, status.Err
}

// takeDatabasesID comes before each start of the controller. Newer releases make
// up an ID for a cluster with no database, and then refuse a database that has
// another. Without the file that holds it, they take the database's.
func (c *Controller) takeDatabasesID() error {
	on := c.state.Good.Accounting != nil
	if on == c.state.Accounted {
		return nil
	}
	if on {
		if err := os.RemoveAll(filepath.Join(c.stateDir(), "clustername")); err != nil {
			return err
		}
	}
	return c.change(func(s *state) { s.Accounted = on })
}

// storage returns the settings that point Slurm at the database.
func (c *Controller) storage() []setting {
	return []setting{
		{"AccountingStorageType", "accounting_storage/slurmdbd"},
		{"AccountingStorageHost", c.Address},
		{"AccountingStoragePort", strconv.Itoa(accounting.Port)},
	}
}

// accountingLines returns what accounting adds to slurm.conf. ExtraConf replaces
// any of it but the storage.
func (c *Controller) accountingLines(a *accounted, e extra) (lines string) {
	if a == nil {
		return ""
	}
	settings := append(c.storage(), []setting{
		{"AccountingStorageTRES", "gres/gpu"},
		{"AccountingStorageEnforce", "associations,limits,qos"},
		{"PriorityType", "priority/multifactor"},
		{"PriorityDecayHalfLife", strconv.Itoa(cmp.Or(a.HalfLifeMinutes, 7*24*60))},
		{"PriorityWeightQOS", "1000000"},
		{"PriorityWeightFairshare", "100000"},
		{"PriorityWeightAge", "10000"},
	}...)
	// Slurm accepts only certain pairs of these.
	if !e.sets("PreemptType") {
		settings = append(settings, setting{"PreemptType", "preempt/qos"}, setting{"PreemptMode", "REQUEUE"})
	}
	for _, s := range settings {
		if !e.sets(s.key) {
			lines += s.key + "=" + s.value + "\n"
		}
	}
	return lines
}

// checkAccounting refuses extra text that would part Slurm from the database.
func (c *Controller) checkAccounting(a *accounted, e extra) error {
	if a == nil {
		return nil
	}
	for _, s := range c.storage() {
		if e.sets(s.key) {
			return fmt.Errorf("slurm.extraConf sets %s, and so does slurm.accounting; remove one of them", s.key)
		}
	}
	if key := "AccountingStorageTRES"; e.sets(key) && !countsGPUs.MatchString(e.values(key)[0]) {
		return fmt.Errorf("slurm.extraConf sets %s without gres/gpu, which slurm.accounting needs; add it to the list", key)
	}
	return nil
}

var (
	countsGPUs     = regexp.MustCompile(`(^|,)gres/gpu(,|$)`)
	storageSetting = regexp.MustCompile(`(?i)\bAccountingStorage\w+\s*=\s*\S*`)
)

// offline returns a file that a trial controller, which can reach no database,
// starts with.
func (l *layout) offline(text string) string {
	if l.Accounting == nil {
		return text
	}
	return storageSetting.ReplaceAllString(text, "")
}
