package hollow

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A clusterState is what a real head would keep on its state disk. It lasts as
// long as the runner.
type clusterState struct {
	*simulated.Scheduler
	log     console
	founded time.Time
	// name and network are those of the last head that had the disk, and
	// attached is when that booted.
	name, network string
	attached      time.Time
}

// attach returns the state on a head's disk. The caller holds the lock.
func (r *Runner) attach(spec machine.Spec) *clusterState {
	disk := cmp.Or(spec.Disks[wire.StateDevice], spec.ID)
	state := r.clusters[disk]
	if state == nil {
		state = &clusterState{Scheduler: simulated.New(utcNow), founded: utcNow()}
		state.Log, r.clusters[disk] = &state.log, state
	}
	state.name, state.network, state.attached = spec.Metadata[wire.MetaCluster], spec.Network, time.Now()
	return state
}

// cluster returns the scheduler of the latest head of that name, running or
// not, and a function that has its head look again.
func (r *Runner) cluster(name string) (_ *simulated.Scheduler, wake func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found *clusterState
	for _, state := range r.clusters {
		if state.name == name && (found == nil || state.attached.After(found.attached)) {
			found = state
		}
	}
	if found == nil {
		return nil, nil, fmt.Errorf("no head of a cluster %q has booted in this sandbox", name)
	}
	return found.Scheduler, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.announce(found.network)
	}, nil
}

// A timedScheduler wakes its head when a job ends by itself.
type timedScheduler struct {
	*simulated.Scheduler
	alarm *time.Timer
}

func (s *timedScheduler) Observe(ctx context.Context) (head.View, error) {
	if next := s.Next(); !next.IsZero() {
		s.alarm.Reset(time.Until(next))
	}
	return s.Scheduler.Observe(ctx)
}
