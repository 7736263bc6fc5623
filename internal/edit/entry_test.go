package edit

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
)

func TestEntriesComeAndGoAndLeaveCommentsAlone(t *testing.T) {
	t.Parallel()
	const start = "cluster: {\n\tpools: gpu: size: 2 // Two.\n}\n"
	with := func(line string) string { return strings.Replace(start, "\n}", "\n\t"+line+"\n}", 1) }
	rule := &schema.FirewallRule{From: []string{"192.0.2.7"}, Allow: []string{"TCP:8888"}}
	for line, pair := range map[string][2]Request{
		`volumes: data: {kind: "nfs", source: "nas:/sets", mountPath: "/data", readOnly: false}`: {
			AttachVolume("lab", "data", NewVolume{Kind: "nfs", Source: "nas:/sets", MountPath: "/data", ReadOnly: new(false)}), DetachVolume("lab", "data"),
		},
		`firewall: rules: "note-book": {from: ["192.0.2.7"], allow: ["TCP:8888"], to: "login"}`: {
			SetFirewallRule("lab", "note-book", rule), SetFirewallRule("lab", "note-book", nil),
		},
		`login: externalIP: {}`:             {SetAddress("lab", &schema.ExternalIP{}), SetAddress("lab", nil)},
		`ssh: from: office: "192.0.2.7/32"`: {SetSSHSource("lab", "office", "192.0.2.7"), SetSSHSource("lab", "office", "")},
	} {
		dir := newRepo(t, files{labFile: start})
		becomes(t, dir, pair[0], files{labFile: with(line)})
		becomes(t, dir, pair[1], files{labFile: start})
	}
}

func TestARuleIsChangedWhereItIsWritten(t *testing.T) {
	t.Parallel()
	const before = plainPool + "cluster: firewall: rules: web: {\n\t// The office.\n\tfrom: [\"10.9.0.0/16\"]\n\tallow: [\"tcp:80\"] // Plain.\n}\n"
	dir := newRepo(t, files{labFile: before})
	req := SetFirewallRule("lab", "web", &schema.FirewallRule{From: []string{"10.9.0.0/16"}, Allow: []string{"tcp:80", "icmp"}, To: "all"})
	becomes(t, dir, req, files{labFile: strings.Replace(before, "\"] // Plain.\n", "\", \"icmp\"] // Plain.\n\tto: \"all\"\n", 1)})
	becomes(t, dir, req, nil)
}

func TestAnEntryThatCannotChangeSaysWhy(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{
		sharedFile: homeVolume + `fleet: firewalls: office: web: {from: ["192.0.2.0/24"], allow: ["tcp:443"]}`,
		labFile:    plainPool + `cluster: firewall: groups: office: true`,
	})
	for want, req := range map[string]Request{
		"outside the directory of cluster lab": DetachVolume("lab", "home"),
		"has a volume home already":            AttachVolume("lab", "home", NewVolume{MountPath: "/x"}),
		"volumes.data.mountPath":               AttachVolume("lab", "data", NewVolume{Kind: "scratch", MountPath: `/x"}, state: "terminated`}),
		"belongs to the fleet's group office":  SetFirewallRule("lab", "office.web", nil),
		"names no protocol":                    SetFirewallRule("lab", "web", &schema.FirewallRule{From: []string{"10.0.0.0/8"}, Allow: []string{"80"}}),
		"needs the network that holds it":      SetNetwork("lab", "", "shared", ""),
	} {
		if got := report(becomes(t, dir, req, nil)); !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", req.title, got, want)
		}
	}
}

func TestAFormWritesANewCluster(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{labFile: plainPool})
	form := Form{Zone: "us-central1-a", Home: &NewVolume{Tier: "BASIC_HDD", SizeGiB: 1024, MountPath: "/home"},
		Pools: map[string]NewPool{"big-one": {MachineType: "g2-standard-8", Model: "spot"}}}
	becomes(t, dir, Create("other", form), files{otherFile: `
cluster: {
	gcp: {zone: "us-central1-a"}
	pools: "big-one": {
		machineType: "g2-standard-8"
		size:        0
		capacity: model: "spot"
	}
	volumes: home: {
		tier:      "BASIC_HDD"
		sizeGiB:   1024
		mountPath: "/home"
	}
}
`})
}

func TestACloneTakesWhatItsFormChanges(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, files{labFile: `cluster: pools: gpu: {size: 2, image: "family/f", capacity: {model: "reservation", reservation: "block"}}`})
	origin := built()
	source := schema.Cluster{GCP: &schema.GCP{Project: "acme-ml", Zone: "us-central1-a"}, Pools: map[string]schema.Pool{
		"gpu": {MachineType: "g2-standard-4", Size: 2, Image: "projects/acme-ml/global/images/family/f"},
	}}
	form := FormOf(source, origin.Status)
	if got := form.Pools["gpu"].Image; got != "projects/acme-ml/global/images/v7" {
		t.Errorf("the form has the image %s, and not the pinned one", got)
	}
	form.Pools["gpu"] = NewPool{MachineType: "g2-standard-24", Size: 5, Image: "acme-ml/v8", Model: "spot"}
	form.Pools["cpu"] = NewPool{MachineType: "n2-standard-8", Size: 1}
	result, err := Write(t.Context(), dir, Clone(origin, CloneOptions{Name: "other", Form: &form}))
	must(t, err)
	for _, want := range []string{`"g2-standard-24"`, " 5\n", "images/v8", `"spot"`, "pools: cpu: {", `"lab-net"`} {
		if !strings.Contains(result.Patch(), want) || strings.Contains(result.Patch(), `"block"`) {
			t.Fatalf("want %s and no reservation in:\n%s%s", want, result.Patch(), report(result))
		}
	}
}
