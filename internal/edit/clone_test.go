package edit

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema/plan"
)

// built returns the origin of a lab that has its network and these volumes.
func built(volumes ...string) Origin {
	owned := []plan.Resource{{Ref: plan.Ref{Kind: plan.Network, Name: "lab-net"}}}
	for _, name := range volumes {
		owned = append(owned, plan.Resource{Ref: plan.Ref{Kind: plan.Volume, Name: name}})
	}
	return Origin{
		Status: plan.ClusterStatus{Name: "lab", Phase: plan.PhaseRunning, Images: map[string]string{"gpu": "projects/acme-ml/global/images/v7"}},
		Owned:  map[string][]plan.Resource{"lab": owned},
	}
}

const homeVolume = `cluster: volumes: home: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/home"}` + "\n"

func TestACloneHoldsOnlyWhatItWouldNotInherit(t *testing.T) {
	dir := newRepo(t, files{
		sharedFile: withKeys(`cluster: users: ada: {uid: 2001, sshKeys: a: OLD}
_pool: {size: 2, image: "family/f", bootDisk: sizeGiB: 200}
fleet: firewalls: office: web: {from: ["192.0.2.0/24"], allow: ["tcp:443"]}
`),
		otherFile: plainPool + `cluster: gcp: {network: "lab-net", cidr: "10.1.0.0/20"}`,
		labFile: homeVolume + `cluster: {
	state: "terminated"
	forceTerminate: true
	loop: {suspend: true, drift: "report"}
	login: externalIP: name: "front-door"
	pools: gpu: _pool & {capacity: model: "on-demand"}
	partitions: long: {pools: ["gpu"], maxTime: "7d"}
	nodes: "lab-gpu-001": removed: true
	users: ada: sudo: true
	firewall: groups: office: true
	firewall: rules: board: {from: ["10.9.0.0/16"], allow: ["tcp:6006"]}
	slurm: {prolog: "#!/bin/sh\necho \"\\(x)\" '\"\"\"'\n", accounting: {}}
}`})
	origin := built("lab-home")
	origin.Owned["gone"] = []plan.Resource{{Ref: plan.Ref{Kind: plan.Subnet}, Fields: map[string]string{"cidr": "10.2.0.0/16"}}}
	result, err := Write(t.Context(), dir, Clone(origin, CloneOptions{}))
	must(t, err)
	want := `// Cloned from lab. What is not here is inherited, or is a default.
package clusters

cluster: {
	gcp: {
		cidr:    "10.3.0.0/16"
		network: "lab-net"
	}

	login: externalIP: {}

	pools: gpu: {
		size:  2
		image: "projects/acme-ml/global/images/v7"
		bootDisk: sizeGiB: 200
	}

	volumes: home: {
		mountPath: "/home"
		existing:  "lab-home"
	}

	users: ada: sudo: true

	slurm: {
		prolog: #"""
			#!/bin/sh
			echo "\#\(x)" '"""'

			"""#
		accounting: {}
	}

	loop: drift: "report"

	firewall: {
		groups: office: true
		rules: board: {
			from: ["10.9.0.0/16"]
			allow: ["tcp:6006"]
		}
	}
}
`
	if diff := cmp.Diff(want, contents(t, dir)["clusters/lab-2/cluster.cue"]); diff != "" {
		t.Errorf("(-want +got):\n%s%s", diff, report(result))
		t.Log(contents(t, dir)["clusters/lab-2/cluster.cue"], result.Notes)
	}
	result, err = Write(t.Context(), dir, Clone(origin, CloneOptions{Partitions: true}))
	must(t, err)
	if got := contents(t, dir)["clusters/lab-3/cluster.cue"]; !strings.Contains(got, `"10.4.0.0/16"`) || !strings.Contains(got, `maxTime: "168h"`) {
		t.Errorf("the second clone is:\n%s%s", got, report(result))
	}
}

func TestACloneNamesRecipesAndSharesWhatIsNotItsSources(t *testing.T) {
	dir := newRepo(t, files{labFile: `cluster: {
	gcp: {network: "old", subnet: "old-sub"}
	recipes: mine: scripts: a: "true"
	pools: gpu: {machineType: "a3-highgpu-8g", size: 1, image: "mine", commitment: {term: "3y", machines: 1}}
	volumes: fast: {kind: "lustre", sizeGiB: 18000, mountPath: "/fast"}
	volumes: old: {kind: "nfs", source: "10.9.0.2:/old", mountPath: "/old"}
	volumes: tmp: {kind: "scratch", mountPath: "/scratch"}
}`})
	_, err := Write(t.Context(), dir, Clone(built("lab-fast"), CloneOptions{Name: "twin"}))
	must(t, err)
	got := strings.Join(strings.Fields(contents(t, dir)["clusters/twin/cluster.cue"]), " ")
	for _, want := range []string{`subnet: "old-sub"`, `image: "mine"`, `scripts: a: "true"`, `existing: "lab-fast"`, `source: "10.9.0.2:/old"`, `kind: "scratch"`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is missing from %s", want, got)
		}
	}
	for _, unwanted := range []string{"commitment", "muster-", "cidr", "sizeGiB"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("%s is in %s", unwanted, got)
		}
	}
}

func TestCloningExplainsWhatItCannotCopy(t *testing.T) {
	failed := Origin{Status: plan.ClusterStatus{Name: "lab", Phase: plan.PhaseFailed, Cause: "pool gpu: quota exceeded"}}
	for name, c := range map[string]struct {
		origin                 Origin
		opts                   CloneOptions
		own, shared, want, not string
		refused                bool
	}{
		"nothing was built":      {origin: failed, own: homeVolume, want: `"BASIC_HDD"`, not: "network:"},
		"no default is restated": {origin: failed, own: `cluster: pools: gpu: capacity: model: "on-demand"`, want: "pools: gpu: size: 2", not: "machineType"},
		"the cause":              {origin: failed, want: "lab failed: pool gpu: quota exceeded The clone has the same settings, and may fail in the same way. Before you apply it, check the project's quota"},
		"home on the head":       {origin: built("lab-state"), want: "/home is on the state disk of lab"},
		"a borrowed volume":      {origin: built(), own: `cluster: volumes: d: {existing: "nas", mountPath: "/d"}`, want: `"nas"`},
		"a shared volume":        {origin: built("lab-home"), shared: homeVolume, refused: true, want: sharedFile + ":2: every cluster takes a tier"},
		"new volumes":            {origin: built("lab-home"), opts: CloneOptions{NewVolumes: true}, shared: homeVolume, want: "new, empty volume", not: "existing"},
		"a shared range":         {origin: built(), shared: `cluster: gcp: cidr: "10.0.0.0/16"`, refused: true, want: sharedFile + ":2: gcp.cidr is fixed here"},
		"a shared family":        {origin: built(), shared: `cluster: pools: gpu: image: "family/f"`, want: "gets its newest image", not: "image:"},
		"a shared partition":     {origin: built(), shared: `cluster: partitions: all: pools: ["gpu"]`, want: "network", not: "partitions"},
		"half a partition": {origin: built(), shared: `cluster: partitions: all: maxTime: "1h"`, own: `cluster: partitions: all: pools: ["gpu"]`,
			refused: true, want: "pass --partitions"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := newRepo(t, files{labFile: plainPool + c.own, sharedFile: c.shared})
			result, err := Write(t.Context(), dir, Clone(c.origin, c.opts))
			must(t, err)
			written := contents(t, dir)["clusters/lab-2/cluster.cue"]
			got := fmt.Sprint(report(result), result.Notes, written)
			if result.Refused() != c.refused || c.refused != (written == "") || !strings.Contains(got, c.want) || c.not != "" && strings.Contains(got, c.not) {
				t.Errorf("got %s\nwant %q without %q", got, c.want, c.not)
			}
		})
	}
}

func TestAClonesNameIsFreeAndFits(t *testing.T) {
	long := strings.Repeat("a", 27) + "-bc"
	dir := newRepo(t, files{labFile: plainPool, "clusters/" + long + "/cluster.cue": plainPool, "clusters/notes/README.md": "Mine."})
	origin := built()
	origin.Owned["lab-2"] = []plan.Resource{{Ref: plan.Ref{Kind: plan.Volume, Name: "lab-2-state"}}}
	for name, want := range map[string]string{"lab": "exists already", "notes": "exists already", "lab-2": "would take over", "../x": "cannot name a cluster"} {
		if _, err := Write(t.Context(), dir, Clone(origin, CloneOptions{Name: name})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
	for source, want := range map[string]string{"lab": "lab-3", long: long[:27] + "-2"} {
		origin.Status.Name = source
		if result, err := Write(t.Context(), dir, Clone(origin, CloneOptions{})); err != nil || result.Cluster != want || result.Refused() {
			t.Errorf("got %s, %v, want %s\n%s", result.Cluster, err, want, report(result))
		}
	}
}

func TestAFreeRangeIsFoundAnywherePrivate(t *testing.T) {
	for own, want := range map[string]string{"10.0.0.0/24": "10.0.1.0/24", "10.255.0.0/16": "10.0.0.0/16", "10.0.0.0/8": "172.16.0.0/16", "192.168.0.0/16": "10.0.0.0/16"} {
		prefix := netip.MustParsePrefix(own)
		if got, _ := freeRange(prefix, []netip.Prefix{prefix}); got.String() != want {
			t.Errorf("after %s: got %s, want %s", own, got, want)
		}
	}
}
