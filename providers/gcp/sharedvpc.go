package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// readHostSubnets reads the subnets that clusters borrow from other projects.
// Someone who may use one is seldom allowed to list its project.
func (s *survey) readHostSubnets(ctx context.Context) {
	s.hostSubnets = map[plan.Ref]*computepb.Subnetwork{}
	for _, c := range s.sites {
		for _, ref := range c.subnetsInUse() {
			if _, read := s.hostSubnets[ref]; read || !c.hosted() {
				continue
			}
			subnet, err := s.subnets.Get(ctx, &computepb.GetSubnetworkRequest{Project: c.GCP.HostProject, Region: c.GCP.Region(), Subnetwork: ref.Name})
			if s.hostSubnets[ref] = subnet; err != nil && !hasStatus(err, http.StatusNotFound) {
				s.fail(fmt.Errorf("read subnet %s of host project %s: %w", ref.Name, c.GCP.HostProject, explain(err)),
					func(other site) bool { return slices.Contains(other.subnetsInUse(), ref) })
			}
		}
	}
}

// needsAccess reports whether making a volume on a Shared VPC takes private service access.
func needsAccess(v schema.Volume) bool {
	return inCloud(v) && v.Existing == "" && (v.Kind == schema.VolumeFilestore || v.Kind == schema.VolumeLustre)
}

// readHostAccess finds the Shared VPCs that lack private service access. A network
// that may not be read is taken to have it, and Google says so if it does not.
func (s *survey) readHostAccess(ctx context.Context) {
	s.unserved = map[plan.Ref]bool{}
	for _, c := range s.sites {
		ref := c.network()
		if _, read := s.unserved[ref]; read || !c.hosted() || !c.hasVolume(needsAccess) {
			continue
		}
		network, err := s.networks.Get(ctx, &computepb.GetNetworkRequest{Project: c.GCP.HostProject, Network: ref.Name})
		s.unserved[ref] = err == nil && !slices.ContainsFunc(network.GetPeerings(), func(p *computepb.NetworkPeering) bool {
			return strings.HasPrefix(p.GetName(), "servicenetworking")
		})
	}
}

// lackOfAccess says why a volume cannot be made on the cluster's Shared VPC, if so.
func (e expansion) lackOfAccess() string {
	for _, key := range slices.Sorted(maps.Keys(e.Volumes)) {
		if e.survey.unserved[e.network()] && needsAccess(e.Volumes[key]) && e.find(e.expandVolume(key).Ref).Name == "" {
			return fmt.Sprintf("volume %s needs private service access, which network %s of host project %s lacks; have its owner run "+
				"gcloud compute addresses create %[2]s-services --global --purpose VPC_PEERING --prefix-length 20 --network %[2]s --project %[3]s && "+
				"gcloud services vpc-peerings connect --ranges %[2]s-services --network %[2]s --project %[3]s", key, e.network().Name, e.GCP.HostProject)
		}
	}
	return ""
}

// hosted reports whether the cluster's network is another project's.
func (s site) hosted() bool { return s.networkProject() != s.GCP.Project }

func (s site) networkProject() string { return cmp.Or(s.GCP.HostProject, s.GCP.Project) }

// actualSubnet returns the subnet of the machines' first interface, or nil.
func (e expansion) actualSubnet() *computepb.Subnetwork { return e.findSubnet(e.subnet()) }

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
	case e.lackOfAccess() != "":
		// The subnet is not busy, so machines can still be mended in it.
		r.Aliases = map[string]string{"refused": e.lackOfAccess()}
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
