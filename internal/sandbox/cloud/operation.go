package cloud

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
)

// A change is a write that has passed the checks that Google makes at once.
type change struct {
	// target has no name for a change to many resources.
	target ref
	// verb is the operation's type.
	verb string
	// begin, if set, makes the part of the change that shows at once. If it
	// fails it changes nothing, and the operation ends with its error.
	begin func(*pending) *apiError
}

// A pending is an operation that is being put together.
type pending struct {
	at  ref
	op  *computepb.Operation
	job *job
}

// A job is what an unfinished operation has left to do. It is data, so that it
// survives a restart.
type job struct {
	// Due is zero for a child, which finishes with its parent.
	Due time.Time `json:",omitzero"`
	// Failure is how the operation will end. It has changed nothing.
	Failure *apiError `json:",omitempty"`
	// Children are the keys of a bulk insert's operations, one for each machine.
	Children []string `json:",omitempty"`
	// RollBack is set on an insert whose machine will be removed again.
	RollBack bool `json:",omitempty"`
	// QueuedUntil is when a Flex-start request gives up waiting for capacity.
	QueuedUntil time.Time `json:",omitzero"`
}

func (c *Cloud) indexOperation(key string, r *resource, sign int) {
	op := r.msg.(*computepb.Operation)
	request, target := [2]string{refOf(key).project, op.GetClientOperationId()}, keyOf(op.GetTargetLink())
	if sign < 0 {
		delete(c.requests, request)
		delete(c.due, key)
		delete(c.chores, key)
		if c.busy[target] == key {
			delete(c.busy, target)
		}
		return
	}
	if op.ClientOperationId != nil {
		c.requests[request] = key
	}
	if r.Job == nil {
		return
	}
	if !r.Job.Due.IsZero() {
		c.due[key] = r.Job.Due
	}
	if op.GetUser() == systemUser || refOf(target).collection == groups {
		c.chores[key] = true
	}
	if r.Job.Failure == nil && op.GetOperationType() != bulkInsert {
		c.busy[target] = key
	}
}

// operate serves a Compute write.
func (c *Cloud) operate(q *call, r ref, mutate mutation) (any, error) {
	requestID := q.query.Get("requestId")
	if q.query.Has("requestId") {
		if id, err := uuid.Parse(requestID); err != nil || id == uuid.Nil || len(requestID) != len(uuid.Nil.String()) {
			return nil, invalidField("requestId", requestID, "Must be a UUID, and not the zero one.")
		}
		if key, repeated := c.requests[[2]string{r.project, requestID}]; repeated {
			return c.compute[operations].get(key).msg, nil
		}
	}
	ch, err := mutate(q, r)
	if err != nil {
		return nil, err
	}
	p := c.newOperation(ch.target, ch.verb)
	p.job.Due = c.dueAfter(ch.target.collection)
	if requestID != "" {
		p.op.ClientOperationId = &requestID
	}
	if code := q.harm.operationError; code != "" {
		p.job.Failure = injectedFailure(code)
	} else if ch.begin != nil {
		p.job.Failure = ch.begin(p)
	}
	c.storeOperation(p, ch.target)
	return c.hurry(p.at.key(), func() any { return peek[proto.Message](c, p.at) }), nil
}

func operationName(now time.Time) string {
	id := uuid.New()
	return fmt.Sprintf("operation-%d-%x-%x-%x", now.UnixMilli(), id[:7], id[7:11], id[11:15])
}

func (c *Cloud) newOperation(target ref, verb string) *pending {
	now := c.opts.Now()
	at := target.outermost().sibling(operations, operationName(now))
	op := &computepb.Operation{
		Kind: new("compute#operation"), Id: new(newID()), Name: &at.name, SelfLink: new(at.link()),
		OperationType: &verb, TargetLink: new(target.link()), User: new("sandbox@example.com"),
		Status: computepb.Operation_RUNNING.Enum(), Progress: new(int32(0)),
		InsertTime: new(computeTime(now)), StartTime: new(computeTime(now)),
	}
	switch at.level() {
	case zonal:
		op.Zone = new(at.scopeLink())
	case regional:
		op.Region = new(at.scopeLink())
	}
	if target.name == "" {
		op.TargetLink, op.TargetId = new(linkBase+"projects/"+target.project), new(projectNumber(target.project))
	}
	return &pending{at, op, &job{}}
}

func (c *Cloud) storeOperation(p *pending, target ref) {
	if res := c.storedIfAny(target); res != nil && (p.job.Failure == nil || p.op.GetOperationType() != "insert") {
		p.op.TargetId = new(res.msg.(interface{ GetId() uint64 }).GetId())
	}
	c.store(p.at, &resource{msg: p.op, Job: p.job})
}

// conclude marks an operation done, with the failures that are not nil.
func (c *Cloud) conclude(at ref, failures ...*apiError) {
	edit(c, at, func(op *computepb.Operation, res *resource) {
		res.Job = nil
		op.Status, op.Progress, op.EndTime = computepb.Operation_DONE.Enum(), new(int32(100)), new(computeTime(c.opts.Now()))
		for _, e := range failures {
			if e == nil {
				continue
			}
			if op.Error == nil {
				op.Error = &computepb.Error{}
				op.HttpErrorStatusCode, op.HttpErrorMessage = new(int32(e.Status)), new(strings.ToUpper(http.StatusText(e.Status)))
			}
			op.Error.Errors = append(op.Error.Errors, e.inOperation())
		}
	})
	close(c.finished)
	c.finished = make(chan struct{})
}

// longestWait is well within Google's two minutes.
const longestWait = 20 * time.Second

func (c *Cloud) waitOperation(q *call, r ref) (any, error) {
	return later(func() (any, error) {
		timeout := time.After(longestWait)
		for {
			c.mu.Lock()
			op, finished := peek[*computepb.Operation](c, r), c.finished
			c.mu.Unlock()
			if op == nil {
				return nil, notFound(r.key())
			}
			if op.GetStatus() == computepb.Operation_DONE {
				return op, nil
			}
			select {
			case <-finished:
				continue
			case <-timeout:
			case <-c.closing:
			case <-q.Context().Done():
			}
			return op, nil
		}
	}), nil
}
