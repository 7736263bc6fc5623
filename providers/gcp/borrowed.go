package gcp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema/plan"
)

// absent marks a desired resource whose image, reservation or borrowed self is
// not there. Nothing is absent from a project that was not read.
func (e expansion) absent(r *plan.Resource, format string, args ...any) {
	if e.survey.taken == nil {
		return
	}
	reason := fmt.Sprintf(format, args...)
	if r.Absent, r.Aliases = true, map[string]string{"absent": reason}; r.Borrowed {
		r.Busy = reason
	}
}

// refuse marks a borrowed resource that no amount of waiting will make usable.
func refuse(r *plan.Resource, format string, args ...any) {
	r.Busy = fmt.Sprintf(format, args...)
	r.Aliases = map[string]string{"refused": r.Busy}
}

// borrowNetwork returns the VPC that gcp.network names.
func (e expansion) borrowNetwork() plan.Resource {
	r := plan.Resource{Ref: e.network(), Path: "gcp.network", Borrowed: true, Native: networkRecipe{site: e.site}}
	if !e.survey.taken[r.Ref] {
		e.absent(&r, "project %s has no network %s", e.GCP.Project, r.Name)
	} else if overlap := e.overlap(); overlap != "" {
		refuse(&r, "%s", overlap)
	}
	return r
}

// overlap says what stands in the way of the cluster's subnet, if anything.
func (e expansion) overlap() string {
	own, _ := netip.ParsePrefix(e.GCP.CIDR)
	var others []string
	for _, t := range e.survey.tenants[link(e.network(), "networks")] {
		if t.Ref == e.subnet() && t.cidr == e.GCP.CIDR {
			return "" // Google has accepted the range already.
		}
		ours := t.Kind == plan.Subnet && t.cluster == e.Name
		if other, err := netip.ParsePrefix(t.cidr); err == nil && !ours && other.Overlaps(own) {
			others = append(others, fmt.Sprintf("%s (%s)", t, t.cidr))
		}
	}
	if len(others) == 0 {
		return ""
	}
	slices.Sort(others)
	return fmt.Sprintf("gcp.cidr %s overlaps %s in network %s; choose a range that is free there",
		e.GCP.CIDR, strings.Join(others, " and "), e.network().Name)
}

// borrowAddress returns the external address that login.externalIP names.
func (e expansion) borrowAddress(r plan.Resource) plan.Resource {
	r.Borrowed, r.Needs, r.Fields = true, nil, nil
	found := e.survey.reservedIPs[r.Ref]
	login := link(e.zonal(plan.Machine, e.LoginName()), "instances")
	switch users := found.GetUsers(); {
	case found == nil:
		e.absent(&r, "project %s has no address %s in %s", e.GCP.Project, r.Name, e.GCP.Region())
	case !external(found) || strings.Contains(found.GetAddress(), ":"):
		refuse(&r, "address %s is not an external IPv4 address", r.Name)
	case len(users) > 0 && partial(users[0]) != login:
		refuse(&r, "address %s is in use by %s; detach it there, or name another", r.Name, last(users[0]))
	default:
		r.Address, r.Busy = found.GetAddress(), reserving(found)
	}
	return r
}
