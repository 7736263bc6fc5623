package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

// readHostSubnets reads the subnets that clusters borrow from other projects.
// Someone who may use one is seldom allowed to list its project.
func (s *survey) readHostSubnets(ctx context.Context) {
	s.hostSubnets = map[plan.Ref]*computepb.Subnetwork{}
	for _, c := range s.sites {
		ref := c.subnet()
		if _, read := s.hostSubnets[ref]; read || !c.hosted() {
			continue
		}
		subnet, err := s.subnets.Get(ctx, &computepb.GetSubnetworkRequest{Project: c.GCP.HostProject, Region: c.GCP.Region(), Subnetwork: ref.Name})
		if s.hostSubnets[ref] = subnet; err != nil && !hasStatus(err, http.StatusNotFound) {
			s.fail(fmt.Errorf("read subnet %s of host project %s: %w", ref.Name, c.GCP.HostProject, explain(err)),
				func(other site) bool { return other.subnet() == ref })
		}
	}
}

// hosted reports whether the cluster's network is another project's.
func (s site) hosted() bool { return s.networkProject() != s.GCP.Project }

func (s site) networkProject() string { return cmp.Or(s.GCP.HostProject, s.GCP.Project) }

// actualSubnet returns the subnet of the machines' first interface, or nil.
func (e expansion) actualSubnet() *computepb.Subnetwork {
	return cmp.Or(e.survey.subnetworks[e.subnet()], e.survey.hostSubnets[e.subnet()])
}

// cidr returns the range of the cluster's subnet. That of a borrowed one is
// empty until it has been read.
func (e expansion) cidr() string {
	if e.GCP.Subnet != "" {
		return e.actualSubnet().GetIpCidrRange()
	}
	return e.GCP.CIDR
}

// borrowSubnet returns the subnet that gcp.subnet names.
func (e expansion) borrowSubnet() plan.Resource {
	r := plan.Resource{Ref: e.subnet(), Path: "gcp.subnet", Borrowed: true, Native: subnetRecipe{site: e.site}}
	found := e.actualSubnet()
	running := slices.ContainsFunc(e.actual, func(r plan.Resource) bool { return r.Kind == plan.Machine })
	switch clash := e.fabricOverlap(); {
	case e.leftSubnet() != "":
		refuse(&r, "the cluster lives in subnet %s, and cannot move; restore gcp.subnet, gcp.network and gcp.hostProject, or describe a new cluster beside this one", e.leftSubnet())
	case found == nil:
		e.absent(&r, "project %s has no subnet %s in %s", e.networkProject(), r.Name, e.GCP.Region())
	case last(found.GetNetwork()) != e.network().Name:
		refuse(&r, "subnet %s is in network %s; set gcp.network: %[2]q", r.Name, last(found.GetNetwork()))
	case clash != "":
		refuse(&r, "subnet %s (%s) overlaps %s, which a further interface needs; choose another gcp.fabricCidr", r.Name, e.cidr(), clash)
	case !running && !found.GetPrivateIpGoogleAccess() && !e.survey.served[e.network().Name+"/"+e.GCP.Region()]:
		refuse(&r, "machines in subnet %s could not reach the cluster's mailbox; run gcloud compute networks subnets update %[1]s "+
			"--project %s --region %s --enable-private-ip-google-access", r.Name, e.networkProject(), e.GCP.Region())
	}
	return r
}

// leftSubnet returns the subnet that holds the head's address, if the description
// has moved to or from a borrowed one since.
func (e expansion) leftSubnet() string {
	if e.find(e.address(e.HeadName())).Name == "" {
		return ""
	}
	if old := partial(e.survey.reservedIPs[e.address(e.HeadName())].GetSubnetwork()); old != link(e.subnet(), "subnetworks") {
		return old
	}
	return ""
}

// fabricOverlap returns a range of the fabric that the cluster's subnet runs into.
func (e expansion) fabricOverlap() string {
	own, _ := netip.ParsePrefix(e.cidr())
	for _, r := range e.allRails() {
		if other, _ := netip.ParsePrefix(r.cidr); other.Overlaps(own) {
			return r.cidr
		}
	}
	return ""
}

// networkNeeds lists what must be ready before a machine joins the cluster's subnet.
func (e expansion) networkNeeds() []plan.Ref {
	needs := []plan.Ref{e.subnet()}
	if !e.hosted() {
		needs = append(needs, e.internal())
	}
	if e.needsNAT() {
		needs = append(needs, e.nat())
	}
	return needs
}
