package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema"
)

var example = files{
	"clusters/fleet.cue": `package clusters

fleet: {name: "research", store: "gs://acme-muster"} // à l'équipe
cluster: gcp?: project: *"acme-ml" | string
cluster: users: ada: {uid: 2001, sshKeys: laptop: "` + publicKey + `"}
`,
	"clusters/atlas/cluster.cue": `package clusters

cluster: {
	gcp: zone: "us-central1-b"
	pools: train: {
		machineType: "a4-highgpu-8g"
		size:        16
		capacity: {model: "reservation", reservation: "b200-block"}
	}
	partitions: train: {pools: ["train"], default: true, maxTime: "72h"}
	volumes: home: {kind: "filestore", tier: "HIGH_SCALE_SSD", sizeGiB: 10240, mountPath: "/home"}
	slurm: extraConf: """
		MaxJobCount=20000
		MinJobAge=60
		"""
}
`,
}

func TestExampleLoadsWithDefaults(t *testing.T) {
	config, err := Files(t.Context(), example.bytes())
	if err != nil {
		t.Fatal(err)
	}
	// A release that gave these images other names would replace users' machines.
	const plain, accelerated = "muster-eaa432a26fd3de1ba71b", "muster-11b73d28a89765e82cfa"
	const images, ubuntu = "projects/acme-ml/global/images/", "projects/acme-ml/global/images/" + plain
	software, none := schema.Software{Recipe: "default", SlurmVersion: "25.11.4"}, map[string]string{}
	types := schema.Catalogue()
	want := schema.Fleet{Name: "research", Store: "gs://acme-muster", Clusters: []schema.Cluster{{
		Name: "atlas", Fleet: "research", State: "running", Scheduler: "slurm",
		GCP:     &schema.GCP{Project: "acme-ml", Zone: "us-central1-b", CIDR: "10.0.0.0/16", FabricCIDR: "10.240.0.0/12"},
		Recipes: map[string]schema.Recipe{},
		Builds: map[string]schema.Build{
			plain: {Arch: "amd64", Path: "head.image", Recipe: schema.Recipe{
				Base: "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64", Slurm: "25.11.4", Scripts: none, Secrets: none,
			}},
			accelerated: {Arch: "amd64", Plugin: "gib", Path: "pools.train.image", Recipe: schema.Recipe{
				Base:   "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580",
				Driver: "580", Slurm: "25.11.4", Scripts: none, Secrets: none,
			}},
		},
		Repair:  schema.Repair{Mode: "auto", Xids: none, RepeatWindow: "168h", BreakerLimit: "50%", BreakerWindow: "30m", MaintenanceLead: "72h"},
		Metrics: schema.Metrics{Prometheus: true, Retention: "360h", RemoteWrite: map[string]schema.RemoteWrite{}},
		Head: schema.Head{
			MachineType: "n2-standard-8", Image: ubuntu, Software: software,
			BootDisk:  schema.Disk{Type: "pd-balanced", SizeGiB: 50},
			StateDisk: schema.Disk{Type: "pd-balanced", SizeGiB: 200},
		},
		Login: schema.Login{MachineType: "n2-standard-4", Image: ubuntu, Software: software, BootDisk: schema.Disk{Type: "pd-balanced", SizeGiB: 50}},
		Pools: map[string]schema.Pool{"train": {
			MachineType: "a4-highgpu-8g", Size: 16, MaxSize: 16, Labels: map[string]string{},
			Image: images + accelerated, Software: software,
			BootDisk:    schema.Disk{Type: "hyperdisk-balanced", SizeGiB: 100},
			Capacity:    schema.Capacity{Model: "reservation", Reservation: "b200-block"},
			IdleTimeout: "10m", Rollout: schema.Rollout{MaxUnavailable: "10%", MaxAtRisk: 1, ReadyTimeout: "30m"},
		}},
		Partitions: map[string]schema.Partition{"train": {
			Pools: []string{"train"}, Default: true, MaxTime: "72h", Priority: 1, AllowGroups: []string{},
		}},
		Volumes: map[string]schema.Volume{"home": {
			Kind: "filestore", Tier: "HIGH_SCALE_SSD", SizeGiB: 10240, MountPath: "/home", DeletionProtection: true,
		}},
		Users:    map[string]schema.User{"ada": {UID: 2001, Groups: map[string]bool{}, SSHKeys: map[string]string{"laptop": publicKey}}},
		Groups:   map[string]schema.Group{},
		Slurm:    schema.Slurm{Version: "25.11.4", ExtraConf: "MaxJobCount=20000\nMinJobAge=60"},
		SSH:      schema.SSH{From: map[string]string{}},
		Loop:     schema.Loop{Drift: "repair", Freeze: map[string]schema.Window{}},
		Firewall: schema.Firewall{Groups: map[string]bool{}, Rules: map[string]schema.FirewallRule{}},
		Nodes:    map[string]schema.Node{}, Maintenance: map[string]schema.Window{}, CreateDeadline: "3h",
		MachineTypes: map[string]schema.MachineType{
			"a4-highgpu-8g": types["a4-highgpu-8g"], "n2-standard-8": types["n2-standard-8"], "n2-standard-4": types["n2-standard-4"],
		},
	}}}
	want.MachineTypes, want.Waivers = map[string]schema.MachineType{}, map[string]schema.Waiver{}
	want.Firewalls = map[string]map[string]schema.FirewallRule{}
	want.Limits = schema.Limits{Clusters: map[string]schema.ClusterLimits{}, MachineTypes: []string{}}
	want.Prices = schema.Prices{Machines: map[string]map[string]float64{}, Disks: map[string]float64{}, Filestore: map[string]float64{}, Lustre: map[string]float64{}}
	if diff := cmp.Diff(want, config.Fleet); diff != "" || report(config) != "" {
		t.Error(diff, report(config))
	}
}

func TestPositionsAreWhereTheValueIsGiven(t *testing.T) {
	source := valid(t, files{
		"clusters/fleet.cue": `package clusters
cluster: gcp?: project: *"acme-ml" | string
#Pool: {
	machineType: "g2-standard-4"
	size: *1 | int
}
cluster: pools?: [string]: #Pool`,
		labFile: `package clusters
cluster: gcp: zone: "us-central1-a"
cluster: pools: a: {
	size: 4
}
cluster: pools: {for n in ["b"] {(n): {
	size: 5
}}}`,
	}).Sources["lab"]
	for path, want := range map[string]Position{
		"":                    {labFile, 2},
		"gcp.project":         {"clusters/fleet.cue", 2},
		"pools.a.size":        {labFile, 4},
		"pools.a.machineType": {"clusters/fleet.cue", 4},
		"pools.a.image":       {labFile, 3},
		"pools.b.size":        {labFile, 7},
	} {
		if got := source.Locate(path); got != want {
			t.Errorf("%q is at %v, want %v", path, got, want)
		}
	}
}

func TestWrittenZerosAreNotDefaulted(t *testing.T) {
	c := lab(t, `cluster: {
		volumes: data: {tier: "PREMIUM", sizeGiB: 2560, mountPath: "/data/", deletionProtection: false}
		partitions: only: {pools: ["gpu", "gpu"], priority: 0}
		users: ada: {uid: 2001, groups: gone: false}
	}`)
	if diff := cmp.Diff(schema.Volume{Kind: "filestore", Tier: "BASIC_SSD", SizeGiB: 2560, MountPath: "/data"}, c.Volumes["data"]); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(schema.Partition{Pools: []string{"gpu"}, Default: true, AllowGroups: []string{}}, c.Partitions["only"]); diff != "" {
		t.Error(diff)
	}
	if groups := c.Users["ada"].Groups; len(groups) > 0 {
		t.Errorf("ada is in %v", groups)
	}
}

func TestArmPoolsGetAnArmHead(t *testing.T) {
	arm := strings.Replace(minimal, "g2-standard-4", "a4x-highgpu-4g", 1)
	c := valid(t, files{labFile: arm}).Fleet.Clusters[0]
	if c.Head.MachineType != "c4a-standard-8" || c.Login.MachineType != "c4a-standard-4" || c.Head.StateDisk.Type != "hyperdisk-balanced" ||
		!strings.HasSuffix(c.Builds[path.Base(c.Head.Image)].Base, "arm64") || !strings.Contains(c.Builds[path.Base(c.Pools["gpu"].Image)].Base, "arm64-with-nvidia") {
		t.Errorf("got %+v", c)
	}
	mixed := valid(t, files{labFile: arm + `cluster: pools: cpu: {machineType: "n2-standard-2", size: 1}`}).Fleet.Clusters[0]
	if mixed.Head.MachineType != "n2-standard-8" || !slices.Equal(mixed.Partitions["main"].Pools, []string{"cpu", "gpu"}) {
		t.Errorf("got %+v", mixed)
	}
}

func TestImageSpellings(t *testing.T) {
	for spelt, want := range map[string]string{
		"https://www.googleapis.com/compute/v1/projects/p/global/images/i":              "projects/p/global/images/i",
		"https://compute.googleapis.com/compute/beta/projects/p/global/images/family/f": "projects/p/global/images/family/f",
		"projects/example.com:p/global/images/i":                                        "projects/example.com:p/global/images/i",
		"global/images/family/f":                                                        "projects/acme-ml/global/images/family/f",
		"p/i":                                                                           "projects/p/global/images/i",
		"p/family/f":                                                                    "projects/p/global/images/family/f",
		"family/f":                                                                      "projects/acme-ml/global/images/family/f",
		"i":                                                                             "projects/acme-ml/global/images/i",
	} {
		if got := lab(t, fmt.Sprintf("cluster: pools: gpu: image: %q", spelt)).Pools["gpu"].Image; got != want {
			t.Errorf("%s became %s, want %s", spelt, got, want)
		}
	}
}

func TestTimeLimits(t *testing.T) {
	for text, want := range map[string]string{
		"72h": "72h", "3d": "72h", "1d12h": "36h", "1.5d": "36h", "0.1d": "2h24m", "90m": "1h30m", "120s": "2m",
		"90s": "", "0": "", "-1h": "", "7": "", "d": "", "1d-1h": "", "1-00:00:00": "", "999999d": "",
	} {
		if got, problem := timeLimit(text); got != want || (problem == "") != (want != "") {
			t.Errorf("%s gives %q (%s), want %q", text, got, problem, want)
		}
	}
}

func TestMistakesThatAreForPoliciesAreAccepted(t *testing.T) {
	lab(t, `cluster: {
		pools: big: {
			machineType: "a4x-highgpu-4g", size: 5, soleTenant: true, confidential: true, minCpuPlatform: "AMD Milan"
			image: "windows-cloud/family/windows-2022"
			bootDisk: {type: "pd-ssd", replicaZones: ["us-central1-a", "us-central1-b"]}
		}
		volumes: home: {tier: "ENTERPRISE", sizeGiB: 1, mountPath: "/home"}
	}`)
}

func TestTeamsAddMachineTypes(t *testing.T) {
	c := valid(t, files{
		"clusters/fleet.cue": `package clusters
fleet: machineTypes: "g9-standard-48": {cpus: 48, memoryMiB: 180Ki, gpus: 1, accelerator: "nvidia-z1", hyperdiskOnly: true}`,
		labFile: strings.Replace(minimal, "g2-standard-4", "g9-standard-48", 1),
	}).Fleet.Clusters[0]
	want := schema.MachineType{
		Family: "G9", Arch: "amd64", CPUs: 48, ThreadsPerCore: 2, MemoryMiB: 180 << 10, GPUs: 1,
		Accelerator: "nvidia-z1", GPUType: "z1", HyperdiskOnly: true, NoLiveMigration: true,
		BootDiskTypes: []string{}, Models: []string{}, Zones: []string{}, ConfidentialZones: []string{},
	}
	if diff := cmp.Diff(want, c.MachineTypes["g9-standard-48"]); diff != "" || c.Pools["gpu"].BootDisk.Type != "hyperdisk-balanced" {
		t.Error(diff, c.Pools)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	wide := func(order binary.AppendByteOrder, mark string) func(string) string {
		return func(s string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune(mark + strings.ReplaceAll(s, "\n", "\r\n"))) {
				data = order.AppendUint16(data, unit)
			}
			return string(data)
		}
	}
	want := valid(t, example)
	for name, save := range map[string]func(string) string{
		"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
		"CR":               strings.NewReplacer("\n", "\r").Replace,
		"CRLF twice":       strings.NewReplacer("\n", "\r\r\n").Replace,
		"BOM":              func(s string) string { return "\uFEFF" + s },
		"trailing spaces":  strings.NewReplacer("\n", " \n").Replace,
		"no final newline": strings.TrimSpace,
		"Windows-1252":     strings.NewReplacer("à", "\xe0", "é", "\xe9").Replace,
		"UTF-16LE":         wide(binary.LittleEndian, "\uFEFF"),
		"UTF-16BE":         wide(binary.BigEndian, "\uFEFF"),
		"UTF-16 unmarked":  wide(binary.LittleEndian, ""),
	} {
		saved := files{}
		for file, text := range example {
			saved[file] = save(text)
		}
		if diff := cmp.Diff(want, load(t, saved)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if got := report(load(t, files{labFile: minimal + "cluster: pools: gpu: labels: a: \"\xe9\""})); !strings.Contains(got, ":3: "+notUTF8) {
		t.Errorf("a value that is not UTF-8 gives: %s", got)
	}
}

func TestRunawayClusterIsRefusedAlone(t *testing.T) {
	for name, text := range map[string]string{
		"time":   "_n: len([for a in list.Range(0, 2000, 1) for b in list.Range(0, 2000, 1) for c in list.Range(0, 2000, 1) if a < 0 {a}])",
		"memory": "_l: list.Range(0, 1, 1)\n_s0: \"0123456789\"\n" + doublings(40),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, err := Files(t.Context(), files{
				"clusters/big/cluster.cue": minimal, "clusters/big/huge.cue": "package clusters\nimport \"list\"\n" + text,
				labFile: minimal,
			}.bytes())
			if err != nil {
				t.Fatal(err)
			}
			found := config.Sources["big"].Findings
			if len(found) != 1 || found[0].Rule != ruleLimits || len(config.Fleet.Clusters) != 1 || len(config.Findings) > 0 {
				t.Errorf("got %d clusters and:\n%s", len(config.Fleet.Clusters), report(config))
			}
		})
	}
}

func doublings(n int) (text string) {
	for i := range n {
		text += fmt.Sprintf("_s%d: _s%d + _s%d\n", i+1, i, i)
	}
	return text
}

func TestRunawaySharedFileRefusesEverything(t *testing.T) {
	t.Parallel()
	config, err := Files(t.Context(), files{
		"clusters/fleet.cue": "package clusters\n_s0: \"0123456789\"\n" + doublings(40), labFile: minimal,
	}.bytes())
	if err != nil {
		t.Fatal(err)
	}
	_, listed := config.Sources["lab"]
	if len(config.Findings) != 1 || config.Findings[0].Rule != ruleLimits || !listed || len(config.Fleet.Clusters) > 0 {
		t.Errorf("got %+v", config)
	}
}

func TestCancellingIsAnErrorAndNoFinding(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Files(ctx, example.bytes()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSchemaAndGoTypesHaveTheSameFields(t *testing.T) {
	top := openAll(readShapes())
	var compare func(path string, s *shape, typ reflect.Type, derived ...string)
	compare = func(path string, s *shape, typ reflect.Type, derived ...string) {
		if typ == reflect.TypeFor[schema.Host]() {
			typ = reflect.TypeFor[string]() // A config gives only its address.
		}
		switch typ.Kind() {
		case reflect.Pointer:
			compare(path, s, typ.Elem())
		case reflect.Map, reflect.Slice:
			if s.element == nil || (s.key != nil) != (typ.Kind() == reflect.Map) || s.key != nil && s.key.want == "" {
				t.Fatalf("%s is not a described %s in CUE", path, typ.Kind())
			}
			compare(path, s.element, typ.Elem())
		case reflect.Struct:
			var names []string
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !slices.Contains(derived, name) && field.Type != reflect.TypeFor[schema.Software]() {
					if names = append(names, name); s.fields[name] != nil {
						compare(path+"."+name, s.fields[name], field.Type)
					}
				}
			}
			if diff := cmp.Diff(asSet(names), asSet(s.order)); diff != "" {
				t.Errorf("%s (-Go +CUE): %s", path, diff)
			}
		default:
			kind := strings.Replace(s.value.IncompleteKind().String(), "(int|string)", "string", 1)
			if s.want == "" || !strings.HasPrefix(typ.Kind().String(), kind) {
				t.Errorf("%s is %s in Go, and %s (%q) in CUE", path, typ, kind, s.want)
			}
		}
	}
	compare("cluster", top.fields["cluster"], reflect.TypeFor[schema.Cluster](), "name", "fleet", "machineTypes", "builds")
	compare("machineType", top.fields["fleet"].fields["machineTypes"].element, reflect.TypeFor[schema.MachineType]())
}

func BenchmarkFiles(b *testing.B) {
	for _, n := range []int{1, 100, 1000} {
		repo := files{"clusters/fleet.cue": example["clusters/fleet.cue"]}
		for i := range n {
			repo[fmt.Sprintf("clusters/c%d/cluster.cue", i)] = example["clusters/atlas/cluster.cue"]
		}
		data := repo.bytes()
		b.Run(fmt.Sprintf("clusters=%d", n), func(b *testing.B) {
			for b.Loop() {
				if config, err := Files(b.Context(), data); err != nil || len(config.Fleet.Clusters) != n {
					b.Fatal(err, report(config))
				}
			}
		})
	}
}
