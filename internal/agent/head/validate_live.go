package head

import (
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/internal/wire"
)

var (
	feature = lazyre.New(`^[a-z][-_.a-z0-9]{0,127}$`)
	// jobID allows for arrays, as squeue prints them, and heterogeneous jobs.
	jobID = lazyre.New(`^[0-9]{1,10}(\+[0-9]{1,4}|_[0-9]{1,10}|_\[[0-9][-0-9,:]*(%[0-9]+)?\])?$`)
	podID = lazyre.New(`^[a-z0-9][-a-z0-9]{0,62}/[a-z0-9][-.a-z0-9]{0,252}$`)
)

// isLine reports whether free text is fit for one argument of a command.
func isLine(text string) bool {
	return len(text) <= 2000 && !strings.ContainsFunc(text, unicode.IsControl)
}

func (f *faults) closure(name string, closure wire.Closure) {
	f.require(closure == wire.Closure{} || closure.Order > 0, "machine %q: its closure has no order", name)
	f.require(isLine(closure.Reason), "machine %q: the reason for its closure is not one short line", name)
}

// soundTasks returns the tasks that may reach a command, and fails the others.
// One mistyped request must not hold up the rest of the orders.
func soundTasks(tasks []wire.Task) (sound []wire.Task, failed []wire.TaskResult) {
	ids := map[string]bool{}
	for _, task := range tasks {
		if ids[task.ID] {
			continue
		}
		ids[task.ID] = true
		var f faults
		if f.task(task); len(f) > 0 {
			failed = append(failed, wire.TaskResult{ID: task.ID, Error: f[0]})
		} else {
			sound = append(sound, task)
		}
	}
	return sound, failed
}

func (f *faults) task(task wire.Task) {
	f.require(task.ID != "" && isLine(task.ID), "%q is no task ID", task.ID)
	f.require(isLine(task.Reason), "the reason is not one short line")
	for _, name := range task.Nodes {
		f.require(machineName.MatchString(name), "%q is no machine name", name)
	}
	for _, id := range task.Jobs {
		f.require(jobID.MatchString(id) || podID.MatchString(id), "%q is no job ID", id)
	}
}

func (f *faults) features(orders *wire.Orders) {
	for name, pool := range orders.Pools {
		for _, label := range pool.Features {
			f.require(feature.MatchString(label), "pool %q: %q is no feature", name, label)
		}
	}
	for name, labels := range orders.Features {
		f.require(machineName.MatchString(name), "features: %q is no machine name", name)
		for _, label := range labels {
			f.require(feature.MatchString(label), "machine %q: %q is no feature", name, label)
		}
	}
}

// scripts only ever become files of their own, so any text will do.
func (f *faults) scripts(scripts wire.Scripts) {
	for name, text := range map[string]string{
		"lifecycle": scripts.Lifecycle, "prolog": scripts.Prolog, "epilog": scripts.Epilog,
		"controller's prolog": scripts.ControllerProlog, "controller's epilog": scripts.ControllerEpilog,
	} {
		f.require(!strings.ContainsRune(text, 0), "the %s script has a zero byte, so it is not text", name)
	}
}

func (f *faults) accounting(a *wire.Accounting) {
	if a == nil {
		return
	}
	f.require(a.HalfLifeMinutes >= 0, "accounting: a negative half-life")
	for name, account := range a.Accounts {
		f.require(word.MatchString(name), "%q is no account name", name)
		f.require(account.Parent == "" || word.MatchString(account.Parent), "account %q: %q is no account name", name, account.Parent)
		f.require(min(account.FairShare, account.MaxGPUs) >= 0, "account %q: a negative share or limit", name)
		f.require(!descendsFromItself(a.Accounts, name), "account %q is its own ancestor", name)
		f.require(account.DefaultQOS == "" || word.MatchString(account.DefaultQOS), "account %q: %q is no QoS name", name, account.DefaultQOS)
		for _, user := range account.Users {
			f.require(accountName.MatchString(user), "account %q: %q is no user name", name, user)
		}
		for _, qos := range account.QOS {
			f.require(word.MatchString(qos), "account %q: %q is no QoS name", name, qos)
		}
	}
	for name, qos := range a.QOS {
		f.require(word.MatchString(name), "%q is no QoS name", name)
		f.require(slices.Contains([]string{"", "requeue", "cancel"}, qos.OnPreempt), "QoS %q: %q is neither requeue nor cancel", name, qos.OnPreempt)
		f.require(min(qos.Priority, qos.GraceSeconds, qos.MaxMinutes, qos.MaxGPUs, qos.MaxGPUsPerUser, qos.MaxGPUsPerJob) >= 0, "QoS %q: a negative priority or limit", name)
		for _, other := range qos.Preempts {
			f.require(word.MatchString(other), "QoS %q: %q is no QoS name", name, other)
		}
	}
}

func descendsFromItself(accounts map[string]wire.Account, name string) bool {
	ancestor := name
	for range len(accounts) {
		if ancestor = accounts[ancestor].Parent; ancestor == name {
			return true
		}
	}
	return false
}
