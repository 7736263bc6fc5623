package gcp

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// twin joins lab's network and mounts its home.
func twin() schema.Cluster {
	c := lab()
	c.Name, c.GCP.Network, c.GCP.CIDR = "twin", "lab-net", "10.1.0.0/16"
	c.Volumes = map[string]schema.Volume{"home": {Kind: schema.VolumeFilestore, Existing: "lab-home"}}
	return c
}

func TestClustersShareANetworkAndAVolume(t *testing.T) {
	w := newWorld(t)
	w.converge(lab())
	w.says(w.actual(lab(), plan.Network, "lab-net").UsedBy, "")
	w.converge(twin())

	home, borrowed := w.actual(lab(), plan.Volume, "lab-home"), w.desired(twin(), plan.Volume, "lab-home")
	if !borrowed.Borrowed || borrowed.Busy != "" || borrowed.Address != home.Address || borrowed.Path != "volumes.home" {
		t.Errorf("the borrowed volume is %+v", borrowed)
	}
	if from, want := w.actual(twin(), plan.Firewall, "twin-internal").Fields["from"], "10.1.0.0/16, "+home.Native.(observedFilestore).ipRange; from != want {
		t.Errorf("twin admits %s, want %s", from, want)
	}
	if err := w.do(plan.Change{Action: plan.Replace, Desired: &borrowed, Actual: &home}); !errors.Is(err, providers.ErrRefused) {
		t.Errorf("replacing a borrowed volume gives %v", err)
	}
	w.says(w.actual(twin(), plan.NAT, "twin-nat").Fields["subnets"], "twin-subnet")
	w.says(w.actual(lab(), plan.Network, "lab-net").UsedBy, "subnet twin-subnet")
	if err := w.remove(lab(), plan.Network, "lab-net"); err == nil || errors.Is(err, providers.ErrRefused) {
		t.Errorf("deleting a network in use gives %v, which should clear by itself", err)
	}

	w.ok(w.remove(lab(), plan.Firewall, "lab-ssh"))
	if w.admits("lab-head", 22) || !w.admits("twin-head", 22) {
		t.Error("a cluster's rule should reach its own machines alone")
	}
}

func TestWhatCannotBeBorrowedSaysWhy(t *testing.T) {
	w := newWorld(t)
	w.converge(lab())
	filestore := w.actual(lab(), plan.Volume, "lab-home").Native.(observedFilestore).ipRange
	for _, test := range []struct {
		edit                  func(*schema.Cluster)
		kind                  plan.Kind
		name, absent, refused string
	}{
		{func(c *schema.Cluster) { c.GCP.Network = "typo" }, plan.Network, "typo", "has no network typo", ""},
		{func(c *schema.Cluster) { c.GCP.CIDR = "10.0.4.0/24" }, plan.Network, "lab-net", "", "overlaps subnet lab-subnet (10.0.0.0/16)"},
		{func(c *schema.Cluster) { c.GCP.CIDR = filestore }, plan.Network, "lab-net", "", "overlaps volume lab-home"},
		{func(c *schema.Cluster) { c.GCP.Network = "" }, plan.Volume, "lab-home", "", "is on network lab-net, and the cluster is on twin-net"},
		{func(c *schema.Cluster) {
			c.Volumes["home"] = schema.Volume{Kind: schema.VolumeFilestore, Existing: "lab-state"}
		}, plan.Volume, "lab-state", "no Filestore instance", ""},
		{func(c *schema.Cluster) { c.Login.ExternalIP = &schema.ExternalIP{Name: "typo"} }, plan.Address, "typo", "no address typo in us-central1", ""},
		{func(c *schema.Cluster) { c.Login.ExternalIP = &schema.ExternalIP{Name: "lab-head"} }, plan.Address, "lab-head", "", "not an external"},
	} {
		c := twin()
		test.edit(&c)
		r := w.desired(c, test.kind, test.name)
		w.says(r.Aliases["absent"], test.absent)
		w.says(r.Busy, test.absent+test.refused)
		w.says(r.Aliases["refused"], test.refused)
		if !r.Borrowed || r.Absent != (test.absent != "") || r.Address != "" {
			t.Errorf("%s %s is %+v", test.kind, test.name, r)
		}
	}
}

func TestAnotherNetworkReplacesTheSubnetAndItsVolumes(t *testing.T) {
	w, c := newWorld(t), lab()
	w.converge(c)
	c.GCP.Network = "elsewhere"
	for name, kind := range map[string]plan.Kind{"lab-subnet": plan.Subnet, "lab-home": plan.Volume} {
		desired := w.desired(c, kind, name)
		fields := differences(desired, w.actual(c, kind, name))
		if _, inPlace := desired.Effect("network"); inPlace || len(fields) != 1 || fields[0] != (plan.Field{Name: "network", From: "lab-net", To: "elsewhere"}) {
			t.Errorf("%s changes by %+v", name, fields)
		}
	}
}

func TestANetworksOwnNATServesTheCluster(t *testing.T) {
	w, c := newWorld(t), lab()
	_, err := w.networks.Insert(t.Context(), &computepb.InsertNetworkRequest{
		Project: "acme-ml", NetworkResource: &computepb.Network{Name: new("corp"), AutoCreateSubnetworks: new(false)},
	})
	w.ok(err)
	_, err = w.routers.Insert(t.Context(), &computepb.InsertRouterRequest{Project: "acme-ml", Region: "us-central1", RouterResource: &computepb.Router{
		Name: new("corp"), Network: new("global/networks/corp"), Nats: []*computepb.RouterNat{{
			Name: new("corp"), NatIpAllocateOption: new("AUTO_ONLY"), SourceSubnetworkIpRangesToNat: new("ALL_SUBNETWORKS_ALL_IP_RANGES"),
		}},
	}})
	w.ok(err)
	c.GCP.Network = "corp"
	w.converge(c)
	w.says(w.actual(c, plan.NAT, "lab-nat").Name, "")
}

func TestFirewallRulesChangeInPlaceAndReachTheirRole(t *testing.T) {
	w, c := newWorld(t), lab()
	for _, to := range []string{"login", "workers", "head", "all"} {
		c.Firewall.Rules = map[string]schema.FirewallRule{
			"office.web": {From: []string{iapRange, "192.0.2.0/24", iapRange}, Allow: []string{"tcp:8000-8999", "icmp", "udp:53"}, To: to},
			"nobody":     {Allow: []string{"tcp:8888"}, To: "all"},
		}
		w.converge(c)
		for role, name := range map[string]string{"login": "lab-login-001", "workers": worker, "head": "lab-head"} {
			if got := w.admits(name, 8888); got != (to == role || to == "all") || w.admits(name, 9000) {
				t.Errorf("with a rule to %s, %s is reached: %t", to, name, got)
			}
		}
	}
}

func TestRuleNamesAreValidAndDistinct(t *testing.T) {
	valid, long := regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`), strings.Repeat("x", 30)
	seen := map[string]bool{"lab-ssh": true, "lab-internal": true}
	for _, cluster := range []string{"lab", "lab-a", long} {
		for _, key := range []string{"ssh", "internal", "b", "a-b", "a.b", "a.b-c", "a-b.c", long + "." + long + "1", long + "." + long + "2"} {
			s := site{lab()}
			s.Name = cluster
			name := s.rule(key).Name
			if seen[name] || !valid.MatchString(name) {
				t.Errorf("rule %s of %s is named %s", key, cluster, name)
			}
			seen[name] = true
		}
	}
}

func TestAnExternalAddressComesAndGoesOnARunningLoginNode(t *testing.T) {
	const login = "lab-login-001"
	w, c := newWorld(t), lab()
	w.converge(c)
	op, err := w.addresses.Insert(t.Context(), &computepb.InsertAddressRequest{
		Project: "acme-ml", Region: "us-central1", AddressResource: &computepb.Address{Name: new("door"), NetworkTier: new("STANDARD")},
	})
	w.ok(err)
	w.ok(operationFailure(op.Proto()))
	boots := w.runner.boots.Load()
	has := func(want *schema.ExternalIP) string {
		c.Login.ExternalIP = want
		w.converge(c)
		return w.actual(c, plan.Machine, login).External
	}

	own := has(&schema.ExternalIP{})
	if address := w.actual(c, plan.Address, "lab-external"); own == "" || own != address.Address || address.UsedBy != "machine "+login {
		t.Errorf("the login node has %q, and the address is %+v", own, address)
	}
	if w.remove(c, plan.Address, "lab-external") == nil {
		t.Error("an attached address was released")
	}
	if kept := has(&schema.ExternalIP{Name: "typo"}); kept != own {
		t.Errorf("a misspelt name left the login node with %q", kept)
	}
	if door := has(&schema.ExternalIP{Name: "door"}); door == "" || door != w.desired(c, plan.Address, "door").Address {
		t.Errorf("the login node has %q, not the borrowed address", door)
	}
	w.ok(w.remove(c, plan.Address, "lab-external"))
	rival := twin()
	rival.Login.ExternalIP = c.Login.ExternalIP
	w.says(w.desired(rival, plan.Address, "door").Busy, "in use by "+login)
	w.says(has(nil), "")
	if w.runner.boots.Load() != boots {
		t.Error("a machine was restarted")
	}
}
