package load

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
)

func TestAReservationHasOneSpelling(t *testing.T) {
	shared := schema.Capacity{Model: "reservation", Reservation: "r", Project: "other", Block: "b", SubBlock: "s"}
	own := schema.Capacity{Model: "reservation", Reservation: "r"}
	for text, want := range map[string]schema.Capacity{
		`reservation: "projects/other/reservations/r/reservationBlocks/b/reservationSubBlocks/s"`:                                       shared,
		`reservation: "r", project: "other", block: "b", subBlock: "s"`:                                                                 shared,
		`reservation: "r/reservationBlocks/b", project: "other", subBlock: "s"`:                                                         shared,
		`reservation: "r", project: cluster.gcp.project`:                                                                                own,
		`reservation: "https://www.googleapis.com/compute/v1/projects/\(cluster.gcp.project)/zones/\(cluster.gcp.zone)/reservations/r"`: own,
	} {
		if got := lab(t, `cluster: pools: gpu: capacity: {model: "reservation", `+text+"}").Pools["gpu"].Capacity; got != want {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}

func TestOneRecipeBringsTheOthersToItsSlurm(t *testing.T) {
	if c := lab(t, ""); len(c.Builds) > 0 {
		t.Errorf("a cluster of ordinary machines builds %v", c.Builds)
	}
	c := lab(t, `cluster: pools: big: {machineType: "a3-highgpu-8g", size: 1}
		cluster: pools: own: {machineType: "a4-highgpu-8g", size: 1, image: "mine"}`)
	for name, software := range map[string]schema.Software{"head": c.Head.Software, "login": c.Login.Software, "gpu": c.Pools["gpu"].Software} {
		if software.SlurmVersion != defaultSlurm {
			t.Errorf("%s has %+v", name, software)
		}
	}
	if own := c.Pools["own"]; own.Recipe != "" || !strings.HasSuffix(own.Image, "/images/mine") {
		t.Errorf("a pool's own image became %s", own.Image)
	}
	// The head and the login node share one.
	if len(c.Builds) != 3 {
		t.Errorf("the builds are %v", c.Builds)
	}
}

func TestAnImagesNameFollowsWhatIsInIt(t *testing.T) {
	image := func(name, recipe string) string {
		return lab(t, `cluster: {pools: gpu: image: "`+name+`", recipes: `+name+`: {`+recipe+`}}`).Pools["gpu"].Image
	}
	plain := image("a", "")
	if same := image("b", `driver: "580", slurm: "25.11.4", serviceAccount: "b@acme-ml.iam.gserviceaccount.com"`); same != plain {
		t.Errorf("the same contents are named %s and %s", plain, same)
	}
	seen := []string{plain}
	for _, recipe := range []string{`driver: "570"`, `slurm: "25.05.1"`, `base: "mine"`, `scripts: a: "true"`, `scripts: a: "false"`} {
		if name := image("a", recipe); slices.Contains(seen, name) {
			t.Errorf("%s gives the name of another image", recipe)
		} else {
			seen = append(seen, name)
		}
	}
}

func TestScratchGoesWhereThereIsLocalSSD(t *testing.T) {
	c := lab(t, `cluster: pools: big: {machineType: "a3-highgpu-8g", size: 1}
		cluster: volumes: tmp: {kind: "scratch", mountPath: "/scratch"}`)
	if v := c.Volumes["tmp"]; !slices.Equal(v.Pools, []string{"big"}) || v.DeletionProtection || v.Made() {
		t.Errorf("got %+v", v)
	}
}

func TestMisplacedSecretsAreNeverShown(t *testing.T) {
	for _, text := range []string{
		`cluster: recipes: b: {serviceAccount: "b@acme-ml.iam.gserviceaccount.com", secrets: TOKEN: "hunter2"}`,
		`cluster: metrics: remoteWrite: a: url: "https://user:hunter2@metrics.example.com/write"`,
		`cluster: metrics: remoteWrite: a: {url: "https://metrics.example.com/write", tokenFile: "hunter2"}`,
	} {
		if got := report(load(t, files{labFile: minimal + text})); got == "" || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %q", text, got)
		}
	}
}

func TestBareMetalGetsAnImageOfItsOwn(t *testing.T) {
	c := lab(t, `cluster: pools: a4x: {machineType: "a4x-highgpu-4g", size: 18}
		cluster: pools: max: {machineType: "a4x-maxgpu-4g-metal", size: 18}`)
	for pool, want := range map[string]bool{"a4x": false, "max": true} {
		if b := c.Builds[path.Base(c.Pools[pool].Image)]; b.BareMetal != want || b.Plugin != "gib" {
			t.Errorf("pool %s boots %+v", pool, b)
		}
	}
}

func TestTwoVolumesOfOneNameAreRefused(t *testing.T) {
	const home = `cluster: volumes: a: {existing: "data", mountPath: "/a"}
		cluster: volumes: b: `
	for volume, want := range map[string]string{
		`{kind: "hyperdisk-ml", existing: "data", mountPath: "/b"}`: "volume a names a filestore data too",
		`{existing: "lab-state", mountPath: "/b"}`:                  "the head's state disk",
	} {
		if got := report(load(t, files{labFile: minimal + home + volume})); !strings.Contains(got, want) {
			t.Errorf("%s gives %q", volume, got)
		}
	}
}
