package gcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// An operation is stored as its API's name and the operation's path there.
const (
	computeOperation   = "compute:"
	filestoreOperation = "file:"
	lustreOperation    = "lustre:"
	peeringOperation   = "peering:"
)

// requestID returns the ID of one attempt, which the retry layer then repeats.
//
// Its first half is a tag made from the subject, by which any process can
// recognise the operation. The rest is new each time: Google ignores an ID that
// it has seen, so a counter that restarted with a lost store would silently
// skip the re-creation of a machine.
func requestID(subject ...string) *string {
	var id uuid.UUID
	sum := sha256.Sum256([]byte(strings.Join(subject, "/")))
	copy(id[:8], sum[:])
	_, _ = rand.Read(id[8:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return new(id.String())
}

// tag returns the half of a request ID that depends on its subject alone.
func tag(requestID string) string { return requestID[:min(len(requestID), 18)] }

// onlyOnce returns an ID that depends wholly on its subject, so that Google
// ignores a repeat from any process.
func onlyOnce(subject ...string) *string {
	return new(uuid.NewHash(sha256.New(), uuid.Nil, []byte(strings.Join(subject, "/")), 4).String())
}

func changeID(c plan.Change) *string {
	subject := cmp.Or(c.Actual, c.Desired)
	return requestID(subject.Scope, string(c.Kind), c.Name, subject.ID)
}

// started returns the stored form of the operation that a Compute call returned.
func started(op *compute.Operation, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return computeOperation + partial(op.Proto().GetSelfLink()), nil
}

func (s *survey) listOperations(ctx context.Context) error {
	it := s.globalOps.AggregatedList(maskedAggregate(ctx, "operations", "selfLink,status,operationType,targetLink,clientOperationId"),
		&computepb.AggregatedListGlobalOperationsRequest{Project: s.project, Filter: new("status != DONE")})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.OperationsScopedListPair) {
		for _, op := range scope.Value.GetOperations() {
			if op.GetStatus() != computepb.Operation_DONE {
				s.operations = append(s.operations, op)
			}
		}
	})
}

// markRunning marks as busy whatever an unfinished operation is working on.
func (s *survey) markRunning() {
	s.running = map[string]string{}
	mending := map[string]bool{}
	for _, op := range s.operations {
		// Google reports host events, such as maintenance, as operations too.
		if strings.HasPrefix(op.GetOperationType(), "compute.instances.") && !mends(op) {
			continue
		}
		if mends(op) {
			mending[partial(op.GetTargetLink())] = true
		}
		busy := "the cloud's " + op.GetOperationType() + " operation is under way"
		s.running[partial(op.GetTargetLink())], s.running[tag(op.GetClientOperationId())] = busy, busy
	}
	delete(s.running, "")
	for _, resources := range s.owned {
		for i, r := range resources {
			if found, ok := r.Native.(observed); ok {
				resources[i].Busy = cmp.Or(r.Busy, s.running[link(r.Ref, found.collection)])
				resources[i].Repairing = r.Repairing || mending[link(r.Ref, found.collection)]
				// A machine is switched off on its way to being deleted, too.
				resources[i].Stopped = r.Stopped && resources[i].Busy == ""
			}
		}
	}
}

// observed is the Native of an actual Compute resource.
type observed struct {
	collection string
	// network is the partial URL of a firewall rule's.
	network string
	// These are set for machines.
	labels           map[string]string
	labelFingerprint string
	tags             *computepb.Tags
	// accessConfig names what gives it an external address.
	accessConfig string
}

// Poll implements providers.Provider. The client's own Wait is not used: it
// notices a finished operation up to a minute late, gives up when throttled,
// and takes some failures for success.
func (p *Provider) Poll(ctx context.Context, operation string) providers.Result {
	api, name, _ := strings.Cut(operation, ":")
	poll := p.pollCompute
	switch api + ":" {
	case filestoreOperation:
		poll = p.pollFilestore
	case lustreOperation:
		poll = p.pollLustre
	case peeringOperation:
		poll = p.pollPeering
	}
	done, outcome, err := poll(ctx, name)
	switch {
	case hasStatus(err, http.StatusNotFound):
		return providers.Result{}
	case err != nil || !done:
		return providers.Result{Operation: operation}
	}
	return providers.Result{Err: outcome}
}

func (p *Provider) pollCompute(ctx context.Context, name string) (done bool, outcome, err error) {
	var op *computepb.Operation
	switch part := strings.Split(name, "/"); {
	case len(part) == 5 && part[2] == "global":
		op, err = p.globalOps.Get(ctx, &computepb.GetGlobalOperationRequest{Project: part[1], Operation: part[4]})
	case len(part) == 6 && part[2] == "regions":
		op, err = p.regionOps.Get(ctx, &computepb.GetRegionOperationRequest{Project: part[1], Region: part[3], Operation: part[5]})
	case len(part) == 6 && part[2] == "zones":
		op, err = p.zoneOps.Get(ctx, &computepb.GetZoneOperationRequest{Project: part[1], Zone: part[3], Operation: part[5]})
		if op.GetStatus() == computepb.Operation_DONE && op.GetError() == nil {
			return true, p.shortfall(ctx, part[1], part[3], op), nil
		}
	default:
		return true, fmt.Errorf("%q is not an operation's name", name), nil
	}
	outcome = operationFailure(op)
	if op.GetOperationType() == "delete" && hasStatus(outcome, http.StatusNotFound) {
		outcome = nil
	}
	return op.GetStatus() == computepb.Operation_DONE, outcome, err
}

// shortfall explains a bulk insert that succeeded with only some of its
// machines. The reasons are on the operations of the single machines.
func (p *Provider) shortfall(ctx context.Context, project, zone string, op *computepb.Operation) error {
	status := op.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus()["zones/"+zone]
	if status.GetCreatedVmCount() >= status.GetTargetVmCount() {
		return nil
	}
	summary := fmt.Sprintf("the cloud made %d of %d machines", status.GetCreatedVmCount(), status.GetTargetVmCount())
	it := p.zoneOps.List(ctx, &computepb.ListZoneOperationsRequest{
		Project: project, Zone: zone, Filter: new(fmt.Sprintf("operationGroupId = %q", op.GetOperationGroupId())),
	})
	for single, err := range it.All() {
		if err != nil {
			return fmt.Errorf("%s, and its reason could not be read: %s", summary, explain(err).Error())
		}
		if reason := operationFailure(single); reason != nil {
			return fmt.Errorf("%s: %w", summary, reason)
		}
	}
	return fmt.Errorf("%s, and gave no reason", summary)
}

func operationFailure(op *computepb.Operation) error {
	if op.GetError() == nil {
		return nil
	}
	f := failure{status: int(op.GetHttpErrorStatusCode()), message: cmp.Or(op.GetHttpErrorMessage(), "the operation failed")}
	for _, e := range op.GetError().GetErrors() {
		// A bulk insert wraps the cause in a general error about its minimum count.
		if f.reason == "" || f.reason == "VM_MIN_COUNT_NOT_REACHED" {
			f.reason, f.message = e.GetCode(), e.GetMessage()
		}
	}
	return f
}
