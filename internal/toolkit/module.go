package toolkit

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// The kinds of module that are converted, by the last part of their source.
const (
	kindNodeset    = "schedmd-slurm-gcp-v6-nodeset"
	kindPartition  = "schedmd-slurm-gcp-v6-partition"
	kindController = "schedmd-slurm-gcp-v6-controller"
	kindLogin      = "schedmd-slurm-gcp-v6-login"
	kindScript     = "startup-script"
	kindImage      = "custom-image"
)

// A module is an entry of one of the blueprint's groups.
type module struct {
	id, kind string
	at       place
	use      []string
	settings []value
	// read holds the settings that have been dealt with. It is nil for a module
	// that nothing has looked at.
	read map[string]bool
}

func (im *Import) readBlueprint(top value) {
	for _, v := range im.get(top, "vars").entries() {
		im.declare(v, false)
	}
	for _, group := range im.get(top, "deployment_groups").items() {
		for _, entry := range im.get(group, "modules").items() {
			source, _, _ := strings.Cut(im.get(entry, "source").raw(), "?")
			m := &module{id: im.get(entry, "id").raw(), kind: path.Base(source), at: entry.place(), settings: im.get(entry, "settings").entries()}
			if m.id == "" || source == "" {
				im.deny(m.at, "a module needs an id and a source; check the indentation here")
			} else if im.module(m.id) != nil {
				im.deny(m.at, "two modules have the id %s; rename one", m.id)
			}
			for _, id := range im.get(entry, "use").items() {
				m.use = append(m.use, id.raw())
			}
			im.modules = append(im.modules, m)
		}
	}
	for _, m := range im.modules {
		for _, id := range m.use {
			if im.module(id) == nil {
				im.deny(m.at, "%s uses %s, and no module has that id; correct it", m.id, id)
			}
		}
	}
}

func (im *Import) module(id string) *module {
	if i := slices.IndexFunc(im.modules, func(m *module) bool { return m.id == id }); i >= 0 {
		return im.modules[i]
	}
	return nil
}

func (im *Import) ofKind(kinds ...string) []*module {
	return slices.DeleteFunc(slices.Clone(im.modules), func(m *module) bool { return !slices.Contains(kinds, m.kind) })
}

// used returns the modules of some kinds that a module uses.
func (im *Import) used(m *module, kinds ...string) []*module {
	return slices.DeleteFunc(im.ofKind(kinds...), func(other *module) bool { return !slices.Contains(m.use, other.id) })
}

// peek returns a setting without marking it. As in Toolkit, a variable of the
// same name stands in for one that the module lacks.
func (im *Import) peek(m *module, name string) value {
	if i := slices.IndexFunc(m.settings, func(v value) bool { return v.name == name }); i >= 0 {
		if m.settings[i].null() {
			return value{}
		}
		return m.settings[i]
	}
	if v := im.vars[name]; v != nil {
		return v.value
	}
	return value{}
}

// setting is peek for one that is carried over, or accounted for.
func (im *Import) setting(m *module, name string) value {
	m.mark(name)
	v := im.peek(m, name)
	if global := im.vars[name]; global != nil && global.node == v.node {
		global.used = true
	}
	return v
}

func (m *module) mark(names ...string) {
	if m.read == nil {
		m.read = map[string]bool{}
	}
	for _, name := range names {
		m.read[name] = true
	}
}

// dismiss lists a whole module as not carried over.
func (im *Import) dismiss(m *module, why string) {
	m.mark()
	for _, v := range m.settings {
		m.mark(v.name)
	}
	if m.at.file != "" {
		im.omit(m.at, "module "+m.id, why)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// key makes a name for a pool, a volume or a script that no other of its sort has.
func (im *Import) key(sort, text string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if name == "" || name[0] <= '9' || slices.Contains([]string{"head", "login", "state"}, name) {
		name = strings.TrimRight(sort+"-"+name, "-")
	}
	name = strings.TrimRight(name[:min(len(name), 24)], "-")
	for n, stem := 2, name; im.taken[sort+" "+name]; n++ {
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	im.taken[sort+" "+name] = true
	return name
}

const (
	sharedCPUs  = "jobs may share a node, but never a CPU"
	ownNetworks = "muster makes the machine type's networks itself, with ranges and firewall rules of its own"
	noAddresses = "machines have no external address, and muster ssh goes through IAP; login.externalIP gives the login node one"
	fromType    = "muster works this out from the machine type"
	ownImage    = "an image with Toolkit's own Slurm cannot be used, so muster builds one from the recipe default; see docs/images.md"
	noMatch     = "muster has no such setting"
)

// reasons says what takes the place of a kind of module, a setting or a variable.
var reasons = func() map[string]string {
	byName := map[string]string{}
	for why, names := range map[string]string{
		ownNetworks: "vpc multivpc gpu-rdma-vpc private-service-access firewall-rules network_name_system subnetwork_name_system reserved_ip_range",
		noAddresses: "enable_public_ips enable_login_public_ips enable_controller_public_ips",
		fromType: "additional_networks bandwidth_tier on_host_maintenance node_conf advanced_machine_features enable_placement " +
			"accelerator_topology guest_accelerator",
		ownImage: "custom-image instance_image instance_image_custom final_image_family enable_nvidia_dcgm enable_nvidia_persistenced " +
			"install_ansible enable_gpu_network_wait_online configure_ssh_host_patterns",
		"muster's Slurm authenticates with MUNGE":                                    "enable_slurm_auth",
		"Slurm's cluster and its machines are named after the directory":             "slurm_cluster_name name_prefix",
		"muster runs Prometheus on the head, and installs no Ops Agent":              "enable_ops_agent",
		"containers run with enroot and pyxis; install Docker in a recipe's script":  "docker",
		"put the lines of slurm.conf that you need in slurm.extraConf":               "slurm_conf_tpl slurm_conf_template cloud_parameters",
		"nothing under /opt/apps is run or shared; use slurm.prolog and a volume":    "enable_external_prolog_epilog",
		"machines have no account unless gcp.nodeServiceAccount names one of yours":  "service-account",
		"a cluster has one zone, so describe another cluster for each further one":   "zones zone_target_shape",
		"muster chooses how a volume is mounted":                                     "mount_options remote_mount filestore_share_name",
		"the head's state disk has muster's defaults; change them in head.stateDisk": "controller_state_disk",
	} {
		for _, name := range strings.Fields(names) {
			byName[name] = why
		}
	}
	return byName
}()

// listTheRest lists, by name and never by value, whatever nothing has read.
func (im *Import) listTheRest() {
	for _, v := range im.declared {
		switch {
		case !v.own || v.used:
		case secretName.MatchString(v.name):
			im.omit(v.place(), v.name, "a secret is never written; keep it in Secret Manager, and name it in a recipe's secrets")
		default:
			im.omit(v.place(), v.name, cmp.Or(reasons[v.name], "nothing that was carried over reads it"))
		}
	}
	for _, m := range im.modules {
		if m.read == nil {
			im.dismiss(m, cmp.Or(reasons[m.kind], "muster has nothing in the place of a "+m.kind))
		}
		var whys []string
		unread := map[string][]string{}
		for _, v := range m.settings {
			if why := cmp.Or(reasons[v.name], noMatch); !m.read[v.name] && v.file != "" {
				if unread[why] = append(unread[why], v.name); len(unread[why]) == 1 {
					whys = append(whys, why)
				}
			}
		}
		for _, why := range whys {
			im.omit(m.at, m.id+": "+strings.Join(unread[why], ", "), why)
		}
	}
	im.omit(place{}, "Slurm's queue and accounting records", "they stay with Toolkit's controller; for sacct, set slurm: accounting: {}")
	slices.SortStableFunc(im.NotCarried, func(a, b Omission) int { return cmp.Or(cmp.Compare(b.File, a.File), a.Line-b.Line) })
}
