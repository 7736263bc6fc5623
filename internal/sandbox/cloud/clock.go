package cloud

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"
)

const (
	tick = 25 * time.Millisecond
	// retention is how long finished operations, and so request IDs, are kept:
	// the least that Google promises.
	retention = time.Hour
	// parallelism bounds the calls to the Runner that one operation makes at once.
	parallelism = 16
)

// dueAfter returns when an operation on a collection that starts now will end.
func (c *Cloud) dueAfter(collection string) time.Time {
	if c.opts.Instant {
		return c.opts.Now()
	}
	if c.opts.Delay != nil {
		return c.opts.Now().Add(c.opts.Delay())
	}
	delay := 300*time.Millisecond + rand.N(200*time.Millisecond)
	if collection == instances {
		delay *= 2
	}
	return c.opts.Now().Add(delay)
}

// hurry returns the reply to a call that started an operation: show's result,
// after the operation has run if the cloud is instant.
func (c *Cloud) hurry(key string, show func() any) any {
	if !c.opts.Instant {
		return show()
	}
	delete(c.due, key)
	c.workers.Add(1)
	return later(func() (any, error) {
		defer c.workers.Done()
		if err := c.run(key); err != nil {
			return nil, err
		}
		c.settle()
		c.mu.Lock()
		defer c.mu.Unlock()
		return show(), nil
	})
}

// keepTime runs operations as they fall due, until Close.
func (c *Cloud) keepTime() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var forgot time.Time
	for {
		select {
		case <-c.closing:
			return
		case <-ticker.C:
		}
		// A failed save is tried again by every call, and reported to the callers.
		_ = c.locked(func() error {
			now := c.opts.Now()
			c.advance(now)
			if now.Sub(forgot) > time.Minute {
				c.forget(now.Add(-retention))
				forgot = now
			}
			return nil
		})
	}
}

// Advance carries out what has fallen due in a cloud that has Options.Delay, one
// operation at a time and the earliest first, so that a run can be repeated. It
// returns when more falls due, or the zero time.
func (c *Cloud) Advance() (next time.Time, err error) {
	var keys []string
	err = c.locked(func() error {
		now := c.opts.Now()
		c.tend(now)
		c.forget(now.Add(-retention))
		for key, due := range c.due {
			if !due.After(now) {
				keys = append(keys, key)
			}
		}
		slices.SortFunc(keys, func(a, b string) int { return c.due[a].Compare(c.due[b]) })
		for _, key := range keys {
			delete(c.due, key)
		}
		return nil
	})
	for _, key := range keys {
		err = errors.Join(err, c.run(key))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if times := slices.AppendSeq(slices.Collect(maps.Values(c.due)), maps.Values(c.alarms)); len(times) > 0 {
		next = slices.MinFunc(times, time.Time.Compare)
	}
	return next, err
}

// advance begins all that is due.
func (c *Cloud) advance(now time.Time) {
	c.tend(now)
	for key, due := range c.due {
		if !due.After(now) {
			delete(c.due, key)
			c.workers.Go(func() { _ = c.run(key) })
		}
	}
}

// forget drops what has been of no use since a time.
func (c *Cloud) forget(before time.Time) {
	for key, r := range c.compute[operations].rows {
		if r.Job == nil && r.msg.(*computepb.Operation).GetEndTime() < computeTime(before) {
			c.compute[operations].put(key, nil)
		}
	}
	for key, op := range c.fileOperations.rows {
		if op.Done && op.Due.Before(before) {
			c.fileOperations.put(key, nil)
		}
	}
	for name, limiter := range c.writeLimits {
		if limiter.TokensAt(c.opts.Now()) >= writeBurst {
			delete(c.writeLimits, name)
		}
	}
	for id, u := range c.uploads {
		if u.started.Before(before) {
			delete(c.uploads, id)
			c.trash = append(c.trash, u.path)
		}
	}
}

// A step is one operation's share of a run.
type step struct {
	at ref
	// power, if set, calls the Runner, and err is its result.
	power func() error
	err   error
}

// run finishes an operation that its caller has taken out of c.due. A machine
// has one operation at a time, which keeps the Runner's calls for it in order.
func (c *Cloud) run(key string) error {
	var steps []*step
	err := c.update(func() error {
		if op := c.fileOperations.get(key); op != nil {
			c.finishFileOperation(key, op)
		} else {
			steps = c.prepare(refOf(key))
		}
		return nil
	})
	if len(steps) == 0 {
		return err
	}
	powerAll(steps)
	return c.update(func() error {
		for _, s := range steps {
			c.finish(s)
		}
		return nil
	})
}

func powerAll(steps []*step) {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, s := range steps {
		if s.power != nil {
			group.Go(func() error {
				s.err = s.power()
				return nil
			})
		}
	}
	_ = group.Wait()
}

// prepare returns the steps of an operation's children and then its own, or
// none if it cannot finish now.
func (c *Cloud) prepare(at ref) (steps []*step) {
	res := c.stored(at)
	if res == nil || res.Job == nil || !res.Job.QueuedUntil.IsZero() && !c.dequeue(at) {
		return nil
	}
	if c.awaitsMembers(res) {
		c.due[at.key()] = c.opts.Now()
		return nil
	}
	for _, child := range res.Job.Children {
		steps = append(steps, c.prepare(refOf(child))...)
	}
	s, op := &step{at: at}, res.msg.(*computepb.Operation)
	if target := refOf(op.GetTargetLink()); target.collection == instances && res.Job.Failure == nil && !res.Job.RollBack {
		s.power = c.powerFor(target, op.GetOperationType())
	}
	return append(steps, s)
}

func (c *Cloud) finish(s *step) {
	res := c.stored(s.at)
	op := res.msg.(*computepb.Operation)
	target, verb := refOf(op.GetTargetLink()), op.GetOperationType()
	switch {
	case verb == bulkInsert:
		c.finishBulk(s.at)
		return
	case res.Job.Failure != nil:
		s.err = res.Job.Failure
	case res.Job.RollBack:
		c.removeInstance(target)
	case target.collection == instances:
		c.finishInstance(target, verb, s.err)
	case verb == "delete":
		c.remove(target)
	}
	c.conclude(s.at, asAPIError(s.err))
}

func (c *Cloud) remove(r ref) {
	if r.collection == disks {
		c.trash = append(c.trash, c.diskDir(peek[*computepb.Disk](c, r)))
	}
	if r.collection == networks {
		if own := metalSubnet(peek[*computepb.Network](c, r)); own != (ref{}) {
			c.remove(own)
		}
	}
	if r.collection == groups {
		for _, key := range c.storedKeys(r.child(resizeRequests, "")) {
			c.remove(refOf(key))
		}
	}
	delete(c.lastAddress, r.key())
	c.store(r, nil)
}

// underway returns the verb of a resource's unfinished operation, or "".
func (c *Cloud) underway(r ref) string {
	key := c.busy[r.key()]
	if key == "" {
		return ""
	}
	return c.compute[operations].get(key).msg.(*computepb.Operation).GetOperationType()
}

// comesOrGoes reports whether a resource is being inserted or deleted.
func (c *Cloud) comesOrGoes(r ref) bool {
	verb := c.underway(r)
	return verb == "insert" || verb == "delete"
}
