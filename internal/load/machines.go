package load

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

const (
	// maxName is the longest name that Google gives a resource.
	maxName = 63
	// maxLabels leaves room, under Google's 64, for muster's own.
	maxLabels = 56
)

func (d *draft) checkMachines() {
	if len(d.Pools) == 0 && !d.unsure("pools") && !d.partial {
		d.deny("pools", "is empty, and a cluster needs a pool; add one, with size: 0 if it should have no machines")
	}
	d.checkReplicas("head.bootDisk", d.Head.BootDisk)
	d.checkReplicas("head.stateDisk", d.Head.StateDisk)
	d.checkReplicas("login.bootDisk", d.Login.BootDisk)
	for name, p := range d.Pools {
		at := "pools." + name
		if name == "head" || name == "login" {
			d.deny(at, "the name %s is kept for the cluster's own %s machine; rename the pool", name, name)
		}
		if last := d.MachineName(name, p.MaxSize); len(last) > maxName {
			d.deny(at, "the machine name %s has %d characters, and Google allows %d; shorten the pool's name", last, len(last), maxName)
		}
		if p.MaxSize < p.Size {
			d.deny(at+".maxSize", "%d is less than the size, %d; raise it or remove it", p.MaxSize, p.Size)
		}
		d.checkCapacity(at+".capacity", p.Capacity)
		d.checkReplicas(at+".bootDisk", p.BootDisk)
		if len(p.Labels) > maxLabels {
			d.deny(at+".labels", "%d labels leave no room for muster's own under Google's limit; keep to %d", len(p.Labels), maxLabels)
		}
		for key := range p.Labels {
			if strings.HasPrefix(key, "muster-") || strings.HasPrefix(key, "goog-") {
				d.deny(at+".labels."+key, "labels that start with muster- or goog- are reserved; choose another key")
			}
		}
	}
}

func (d *draft) checkCapacity(at string, c schema.Capacity) {
	switch {
	case d.unsure(at+".model") || d.unsure(at+".reservation") || d.partial:
	case c.Model == schema.ModelReservation && c.Reservation == "":
		d.deny(at+".model", `the model "reservation" needs the reservation's name; add reservation: "NAME"`)
	case c.Model != schema.ModelReservation && c.Reservation != "":
		d.deny(at+".reservation", `the model is %q, which uses no reservation; set model: "reservation", or remove the name`, c.Model)
	}
}

func (d *draft) checkReplicas(at string, disk schema.Disk) {
	if n := len(disk.ReplicaZones); n != 0 && n != 2 {
		d.deny(at+".replicaZones", "a regional disk is in exactly two zones, not %d; list two, or remove the field", n)
	}
}

var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
}

func (d *draft) checkNetwork() {
	const at = "gcp.cidr"
	subnet, err := netip.ParsePrefix(d.GCP.CIDR)
	holds := func(p netip.Prefix) bool { return p.Contains(subnet.Addr()) && p.Bits() <= subnet.Bits() }
	// Google keeps four addresses of a subnet, and the head and login take two.
	needed := 4 + 2
	for _, p := range d.Pools {
		needed += max(p.Size, p.MaxSize)
	}
	switch {
	case err != nil || !subnet.Addr().Is4():
		d.deny(at, `%s is not an IPv4 range; write one like "10.0.0.0/16"`, quote(d.GCP.CIDR))
	case subnet != subnet.Masked():
		d.deny(at, "%s does not start at the first address of its range; did you mean %q?", subnet, subnet.Masked())
	case !slices.ContainsFunc(privateRanges, holds):
		d.deny(at, "%s is not a private range; choose one inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16", subnet)
	case needed > 1<<(32-subnet.Bits()):
		bits := subnet.Bits()
		for bits > 0 && needed > 1<<(32-bits) {
			bits--
		}
		d.deny(at, "%s is too small for %d machines and the 4 addresses that Google keeps; use a /%d or larger", subnet, needed-4, bits)
	}
}

// checkCollisions refuses clusters of one project that would give two things
// one name, as cluster a-b's pool c and cluster a's pool b-c would.
func checkCollisions(drafts []*draft) {
	type resource struct{ project, kind, name string }
	type claim struct {
		*draft
		path string
	}
	claims := map[resource]claim{}
	for _, d := range drafts {
		if d.GCP == nil || d.GCP.Project == "" {
			continue
		}
		take := func(kind, name, path string) {
			mine, key := claim{d, path}, resource{d.GCP.Project, kind, name}
			other, taken := claims[key]
			if !taken {
				claims[key] = mine
				return
			}
			if other.draft == d {
				return // A reserved name, which has been reported.
			}
			for _, pair := range [][2]claim{{mine, other}, {other, mine}} {
				a, b := pair[0], pair[1]
				a.deny(a.path, "the %s name %s is also that of %s in cluster %s (%s), in the same project; rename the newer of them",
					kind, name, b.path, b.Name, b.at(b.path))
			}
		}
		take("machine", d.LoginName(), "login")
		take("volume", d.Name+"-state", "head.stateDisk")
		for _, name := range sortedKeys(d.Pools) {
			take("machine", d.MachineName(name, 1), "pools."+name)
		}
		for _, name := range sortedKeys(d.Volumes) {
			if d.Volumes[name].Existing == "" {
				take("volume", d.Name+"-"+name, "volumes."+name)
			}
		}
	}
}
