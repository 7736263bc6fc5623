package load

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/internal/hostlist"
	"github.com/muster-hpc/muster/schema"
)

// cloudsOwn reports whether a needed field is one that existing hosts do without.
func cloudsOwn(path string) bool {
	return path == "gcp" || strings.HasPrefix(path, "gcp.") ||
		strings.HasPrefix(path, "pools.") && (strings.HasSuffix(path, ".machineType") || strings.HasSuffix(path, ".size"))
}

func has(v cue.Value, field string) bool { return v.LookupPath(cue.MakePath(cue.Str(field))).Exists() }

// listsHosts reports whether any of a cluster's pools does.
func listsHosts(cluster cue.Value) bool {
	pools, err := cluster.LookupPath(cue.MakePath(cue.Str("pools"))).Fields()
	for err == nil && pools.Next() {
		if has(pools.Value(), "hosts") {
			return true
		}
	}
	return false
}

var numeric = regexp.MustCompile(`^[0-9.]+$`)

// host names a machine for its address: by its first label, or by all of a number.
func (d *draft) host(at, address string) (schema.Host, bool) {
	name, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(address), "_", "-"), ".")
	if numeric.MatchString(address) {
		if _, err := netip.ParseAddr(address); err != nil {
			d.deny(at, "%s is not an IPv4 address; write four numbers up to 255, with no leading zeros", quote(address))
			return schema.Host{}, false
		}
		name = strings.ReplaceAll(address, ".", "-")
	}
	if name != "" && name[0] <= '9' {
		name = "host-" + name
	}
	if !bareName.MatchString(name) || name == "localhost" || name == "default" || name == "all" {
		d.deny(at, "%s would make the node name %s, which Slurm cannot use; give the host an alias in your SSH config", quote(address), quote(name))
		return schema.Host{}, false
	}
	return schema.Host{Name: name, Address: address}, true
}

func (d *draft) checkHosts() {
	if d.has("gcp") && clusterOf(d.at("gcp").File) != "" {
		d.deny("gcp", "the cluster has hosts too (%s), and can be in only one place; remove one of the two", d.at("hosts"))
	}
	if !d.has("hosts") && !d.unsure("hosts") && !d.partial {
		d.deny("hosts", `is missing, and a pool lists hosts; name the one that runs the controller, as in hosts: head: "gpu-01"`)
	}
	h := d.Hosts
	if h.Network != "" {
		h.Network = d.checkRange("hosts.network", h.Network)
	}
	addresses := map[string]string{}
	// listed reports whether a name is new, or is that of the same address again.
	listed := func(at string, host schema.Host) bool {
		if other := addresses[host.Name]; other != "" && !strings.EqualFold(other, host.Address) {
			d.deny(at, "%s and %s (%s) would both be named %s; spell one host alike in both places, or give one an alias in your SSH config",
				host.Address, other, d.at(d.adopted[host.Name]), host.Name)
			return false
		}
		addresses[host.Name], d.adopted[host.Name] = host.Address, at
		return true
	}
	if !d.onKubernetes() {
		h.Login = cmp.Or(h.Login, h.Head)
	}
	for _, role := range []struct {
		at   string
		host *schema.Host
	}{{"hosts.login", &h.Login}, {"hosts.head", &h.Head}} {
		if role.host.Address == "" || role.at == "hosts.login" && h.Login == h.Head {
			continue
		}
		sameLogin := h.Login == *role.host
		if host, ok := d.host(role.at, role.host.Address); ok && listed(role.at, host) {
			if *role.host = host; sameLogin {
				h.Login = host
			}
		}
	}
	pools := map[string]string{}
	for _, name := range sortedKeys(d.Pools) {
		p, at := d.Pools[name], "pools."+name+".hosts"
		if !d.has(at) && !d.unsure(at) && !d.partial {
			d.deny(at, `is missing; set it to a list of addresses, such as ["gpu-[01-16]"]`)
		}
		var hosts []schema.Host
		for _, host := range d.expandHosts(at, p.Hosts) {
			switch other := pools[host.Name]; {
			case !listed(at, host):
			case other != "" && d.Nodes[host.Name].Removed:
				d.deny(at, "%s is still listed in pool %s (%s), and marked as removed (%s); take both of those away", host.Address, other, d.at("pools."+other+".hosts"), d.at("nodes."+host.Name+".removed"))
			case other != "":
				d.deny(at, "%s is listed twice, the first time in pool %s (%s); keep one", host.Address, other, d.at("pools."+other+".hosts"))
			case host.Name == h.Head.Name && d.onKubernetes():
				d.deny(at, "%s is the head, whose kubeconfig a pod could read; give the head a host of its own, such as one of the control plane's", host.Address)
			default:
				if pools[host.Name] = name; !d.Nodes[host.Name].Removed {
					hosts = append(hosts, host)
				}
			}
		}
		slices.SortFunc(hosts, func(a, b schema.Host) int { return cmp.Compare(a.Name, b.Name) })
		p.Hosts, p.Size, p.MaxSize = hosts, len(hosts), len(hosts)
		d.checkScript("pools."+name+".setup", &p.Setup)
		d.Pools[name] = p
	}
}

// expandHosts writes out the ranges of a list, as far as its first mistake.
func (d *draft) expandHosts(at string, written []schema.Host) (hosts []schema.Host) {
	const most = 50000
	for _, entry := range written {
		addresses, err := hostlist.Expand(entry.Address)
		if err != nil {
			d.deny(at, `%s is not a list of hosts: %v; write it as in "gpu-[01-16,20].example.com"`, quote(entry.Address), err)
			return hosts
		} else if len(hosts)+len(addresses) > most {
			d.deny(at, "has over %d hosts; check its ranges", most)
			return nil
		}
		for _, address := range addresses {
			host, ok := d.host(at, address)
			if !ok {
				return hosts
			}
			hosts = append(hosts, host)
		}
	}
	return hosts
}
