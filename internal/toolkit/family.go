package toolkit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A family is what Google's blueprint for one kind of machine says, as of
// Cluster Toolkit 1.95.
type family struct {
	// prefix starts the names of its deployment variables.
	prefix, machineType string
	// nodeset is the start of the module's ID.
	nodeset, partition, size string
	diskType                 string
	// diskSize is zero where the blueprint leaves it to the deployment.
	diskSize int
	// networks holds the names of the first interface's VPC, and of others like it.
	networks []string
	// home holds the kind of module and its settings.
	home [2]string
	// login is the name of the login group.
	login string
}

const deploymentName = "$(vars.deployment_name)"

var (
	largeFilestore = [2]string{"filestore", "{local_mount: /home, filestore_tier: HIGH_SCALE_SSD, size_gb: 10240}"}
	smallFilestore = [2]string{"filestore", `{local_mount: "$(vars.local_mount_homefs)", filestore_tier: BASIC_SSD, size_gb: 2560}`}
	lustre         = [2]string{"managed-lustre", `{local_mount: "$(vars.local_mount_homefs)", name: "$(vars.lustre_instance_id)", size_gib: "$(vars.lustre_size_gib)"}`}
	numbered       = []string{deploymentName + "-net-0", deploymentName + "-net-1"}
)

var families = []family{
	{"a4x_max", "a4x-maxgpu-4g-metal", "a4x_max", "a4xmax", "cluster_size", "hyperdisk-balanced", 100, []string{deploymentName + "-idpf-net-0"}, [2]string{}, "slurm-login"},
	{"a4x", "a4x-highgpu-4g", "a4x", "a4x", "cluster_size", "hyperdisk-balanced", 100, numbered, largeFilestore, "slurm-login"},
	{"a4h", "a4-highgpu-8g", "a4high", "a4high", "cluster_size", "hyperdisk-balanced", 100, numbered, largeFilestore, "slurm-login"},
	{"a3u", "a3-ultragpu-8g", "a3_ultra", "a3ultra", "cluster_size", "hyperdisk-balanced", 100, numbered, lustre, "slurm-login"},
	{"a3mega", "a3-megagpu-8g", "a3mega", "a3mega", "cluster_size", "pd-ssd", 0, []string{"$(vars.network_name_system)"}, lustre, "login"},
	{"a3", "a3-highgpu-8g", "a3", "a3", "static_cluster_size", "pd-ssd", 200, numbered[:1], smallFilestore, "login"},
}

var familyVariable = regexp.MustCompile(`^(\w+?)_(?:(?:static_)?cluster_size|reservation_name|dws_flex_enabled|enable_spot_vm)$`)

// findFamily tells the family by the names of the deployment's variables.
func (im *Import) findFamily(top place) (family, bool) {
	var known []string
	for _, f := range families {
		known = append(known, fmt.Sprintf("%s_%s (%s)", f.prefix, f.size, f.machineType))
	}
	advice := "set one of " + strings.Join(known, ", ") + ", or pass the blueprint with --blueprint"
	var found family
	var first *variable
	ok := true
	for _, v := range im.declared {
		m := familyVariable.FindStringSubmatch(v.name)
		if m == nil {
			continue
		}
		switch i := slices.IndexFunc(families, func(f family) bool { return f.prefix == m[1] }); {
		case i < 0:
			im.deny(v.place(), "%s is of an unknown family, %s; %s", v.name, m[1], advice)
			ok = false
		case first == nil:
			found, first = families[i], v
		case found.prefix != m[1]:
			im.deny(v.place(), "%s is for %s, but %s on line %d is for %s; keep one family's variables, or pass the blueprint with --blueprint",
				v.name, families[i].machineType, first.name, first.node.Line, found.machineType)
			ok = false
		}
	}
	if first == nil && ok {
		im.deny(top, "the family is unknown, since no variable names one; %s", advice)
	}
	return found, ok && first != nil
}

// stockBlueprint stands in for the one that a deployment file is published with.
// It has no file, so only the deployment's lines are ever cited.
func (im *Import) stockBlueprint(top place) value {
	f, ok := im.findFamily(top)
	if !ok {
		return value{}
	}
	conf := "OverSubscribe: EXCLUSIVE"
	if f.prefix == "a4x_max" {
		conf = ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, `
vars:
  %[1]s_reservation_name: ""
  %[1]s_dws_flex_enabled: false
  %[1]s_enable_spot_vm: false
  %[1]s_partition_name: %[2]s
  disk_size_gb: %[3]d
  network_name_system: $(vars.deployment_name)-sysnet
  local_mount_homefs: /home
  lustre_instance_id: $(vars.deployment_name)-lustre
  lustre_size_gib: 36000
deployment_groups:
- modules:
  - {id: startup, source: startup-script, settings: {local_ssd_filesystem: {mountpoint: /mnt/localssd}}}
  - id: %[4]s_nodeset
    source: schedmd-slurm-gcp-v6-nodeset
    use: [net0, startup]
    settings:
      machine_type: %[5]s
      disk_type: %[6]s
      node_count_static: $(vars.%[1]s_%[7]s)
      node_count_dynamic_max: 0
      reservation_name: $(vars.%[1]s_reservation_name)
      enable_spot_vm: $(vars.%[1]s_enable_spot_vm)
      dws_flex: {enabled: "$(vars.%[1]s_dws_flex_enabled)"}
  - id: partition
    source: schedmd-slurm-gcp-v6-partition
    use: [%[4]s_nodeset]
    settings: {partition_name: "$(vars.%[1]s_partition_name)", is_default: true, exclusive: false, partition_conf: {%[9]s}}
  - {id: login, source: schedmd-slurm-gcp-v6-login, settings: {name_prefix: %[8]s}}
`, f.prefix, f.partition, cmp.Or(f.diskSize, 100), f.nodeset, f.machineType, f.diskType, f.size, f.login, conf)
	for i, name := range f.networks {
		fmt.Fprintf(&text, "  - {id: net%d, source: vpc, settings: {network_name: %q}}\n", i, name)
	}
	if f.home[0] != "" {
		fmt.Fprintf(&text, "  - {id: homefs, source: %s, settings: %s}\n", f.home[0], f.home[1])
	}
	im.omit(place{}, "the rest of the blueprint",
		"only the GPU nodeset, its partition, Local SSD and /home of Google's own were assumed, and not its bucket, its debug partition, "+
			"the size of its controller, or any change of yours; pass it with --blueprint")
	return im.parse(File{Data: []byte(text.String())}, false)
}
