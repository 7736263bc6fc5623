package hollow

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// longHung is how long ago a machine of an instant runner began to hang.
const longHung = time.Hour

// Damage implements machine.Runner.
func (r *Runner) Damage(id string, d control.Defect) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, running := r.machines[id]
	if !running {
		return fmt.Errorf("machine %s is not running", id)
	}
	defer r.announce(m.network)
	return r.damage(id, d)
}

// damage needs the lock. No hollow machine has a link to slow down.
func (r *Runner) damage(id string, d control.Defect) (err error) {
	m := r.machines[id]
	switch d.Kind {
	case control.Xid:
		const fellOffTheBus = 79
		if d.Persist {
			m.FailResets(fmt.Sprintf("GPU %d has logged Xid %d again", d.GPU, d.Code))
		}
		if err = m.Xid(d.Code, d.GPU); d.Code == fellOffTheBus {
			err = errors.Join(err, m.LoseGPU(d.GPU))
		}
	case control.MissingGPU:
		err = m.LoseGPU(d.GPU)
	case control.FrozenTelemetry:
		m.frozen = true
		r.machines[id] = m
	case control.Hang:
		since := time.Now()
		if r.Instant {
			since = since.Add(-longHung)
		}
		if m.Hang(since); r.heads[id] != nil {
			r.heads[id].stop()
		}
	}
	return err
}
