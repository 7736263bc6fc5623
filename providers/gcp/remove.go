package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// protection is the field that keeps a volume from being deleted.
const protection = "deletionProtection"

// A remover is the Native of an actual resource that knows the call that deletes it.
type remover interface {
	remove(ctx context.Context, p *Provider, actual *plan.Resource, requestID *string) (operation string, err error)
}

// An unprotecter is the Native of an actual volume that knows how its protection is lifted.
type unprotecter interface {
	unprotect(ctx context.Context, p *Provider, actual *plan.Resource) (operation string, err error)
}

// remove deletes a change's actual resource, unless that is gone already.
func (p *Provider) remove(ctx context.Context, c plan.Change) (operation string, err error) {
	if c.Actual.Adopted && !c.DeletesAdopted() {
		operation, err = p.release(ctx, c)
	} else {
		operation, err = p.startRemoval(ctx, c.Actual, changeID(c))
	}
	if hasStatus(err, http.StatusNotFound) || errors.Is(err, errSucceeded) {
		return "", nil
	}
	return operation, err
}

func (p *Provider) startRemoval(ctx context.Context, r *plan.Resource, id *string) (string, error) {
	if r.Kind == plan.Volume && r.Fields[protection] != "false" {
		return "", protected(r)
	}
	if native, ok := r.Native.(remover); ok {
		return native.remove(ctx, p, r, id)
	}
	project, location := place(r.Ref)
	switch r.Kind {
	case plan.Machine:
		return p.removeMachine(ctx, r, id)
	case plan.Queue:
		return p.removeGroup(ctx, r, id)
	case plan.Template:
		return started(p.templates.Delete(ctx, &computepb.DeleteInstanceTemplateRequest{Project: project, InstanceTemplate: r.Name, RequestId: id}))
	case plan.Placement:
		return started(p.policies.Delete(ctx, &computepb.DeleteResourcePolicyRequest{Project: project, Region: location, ResourcePolicy: r.Name, RequestId: id}))
	case plan.Firewall:
		return started(p.firewalls.Delete(ctx, &computepb.DeleteFirewallRequest{Project: project, Firewall: r.Name, RequestId: id}))
	case plan.NAT:
		return started(p.routers.Delete(ctx, &computepb.DeleteRouterRequest{Project: project, Region: location, Router: r.Name, RequestId: id}))
	case plan.Address:
		return started(p.addresses.Delete(ctx, &computepb.DeleteAddressRequest{Project: project, Region: location, Address: r.Name, RequestId: id}))
	case plan.Subnet:
		return started(p.subnets.Delete(ctx, &computepb.DeleteSubnetworkRequest{Project: project, Region: location, Subnetwork: r.Name, RequestId: id}))
	case plan.Network:
		return started(p.networks.Delete(ctx, &computepb.DeleteNetworkRequest{Project: project, Network: r.Name, RequestId: id}))
	case plan.Account:
		// The unique ID, unlike the email, is never another account's.
		_, err := p.iam.Projects.ServiceAccounts.Delete("projects/" + project + "/serviceAccounts/" + r.ID).Context(ctx).Do()
		return "", err
	case plan.Access:
		return "", r.Native.(accessRecipe).revoke(ctx, p)
	case plan.Mailbox:
		return "", p.removeBucket(ctx, r.Name)
	case plan.Volume:
		return p.removeDisk(ctx, r, id)
	}
	return "", fmt.Errorf("%w: the provider cannot delete a %s", providers.ErrRefused, r.Kind)
}

func protected(volume *plan.Resource) error {
	return fmt.Errorf("%w: volume %s is protected against deletion", providers.ErrRefused, volume.Name)
}

func (p *Provider) unprotect(ctx context.Context, c plan.Change) (string, error) {
	if native, ok := c.Actual.Native.(unprotecter); ok {
		return native.unprotect(ctx, p, c.Actual)
	}
	return p.protectDisk(ctx, c, false)
}
