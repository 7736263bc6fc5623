package load

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// DefaultRecipe names the recipe that needs no entry.
const DefaultRecipe = "default"

// These go into the names of images, so a change here would replace the machines
// of every cluster that relies on them.
const (
	defaultSlurm  = "25.11.4"
	defaultDriver = "580"
)

// slurmReleases are those that the agent can work with.
var slurmReleases = []string{"22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11"}

func (d *draft) isRecipe(name string) bool {
	_, declared := d.Recipes[name]
	return declared || name == DefaultRecipe
}

func (d *draft) checkRecipes() {
	d.checkSlurmVersion("slurm.version", d.Slurm.Version)
	for name, r := range d.Recipes {
		at := "recipes." + name
		r.Scripts, r.Secrets = orEmpty(r.Scripts), orEmpty(r.Secrets)
		d.checkSlurmVersion(at+".slurm", r.Slurm)
		if full, ok := ImagePath(r.Base, d.GCP.Project); ok {
			r.Base = full
		} else if d.has(at+".base") && !d.unsure(at+".base") {
			d.deny(at+".base", notAnImage, quote(r.Base))
		}
		size := 0
		for key, script := range r.Scripts {
			d.checkScript(at+".scripts."+key, &script)
			r.Scripts[key], size = script, size+len(script)
		}
		if size > 2*maxScript {
			d.deny(at+".scripts", "have %d bytes together, and the builder's metadata has room for %d; fetch the long parts from a script", size, 2*maxScript)
		}
		for variable, secret := range r.Secrets {
			if !strings.Contains(secret, "/versions/") {
				r.Secrets[variable] = secret + "/versions/latest"
			}
		}
		if len(r.Secrets) > 0 && r.ServiceAccount == "" && !d.unsure(at+".serviceAccount") && !d.partial {
			d.deny(at+".secrets", "the builder needs an account to read them as; set serviceAccount to one that has roles/secretmanager.secretAccessor on them")
		}
		d.Recipes[name] = r
	}
}

func (d *draft) checkSlurmVersion(at, version string) {
	newest := slurmReleases[len(slurmReleases)-1]
	switch release := version[:min(len(version), len(newest))]; {
	case version == "" || version == "distribution" || slices.Contains(slurmReleases, release):
	case release > newest:
		d.warn(at, "muster knows Slurm up to %s, and treats %s like it; try it on a small cluster first", newest, release)
	default:
		d.deny(at, "muster does not work with a Slurm %s; choose one of %s", release, strings.Join(slurmReleases, ", "))
	}
}

// buildFor completes a recipe for a machine type, and returns its image.
func (d *draft) buildFor(at, recipe string, t schema.MachineType) (string, schema.Software) {
	b := schema.Build{Recipe: d.Recipes[recipe], Arch: t.Arch, Plugin: t.Plugin, Path: at}
	b.BareMetal = t.Fabric != nil && t.Fabric.RDMAProfile == "roce-metal"
	release, driver := "2404", defaultDriver
	if t.Plugin == "tcpx" {
		// TCPX's kernel exists only for this release.
		release, driver = "2204", "570"
	}
	b.Base, b.Slurm = cmp.Or(b.Base, ubuntu(t, release, driver)), cmp.Or(b.Slurm, d.Slurm.Version)
	b.Scripts, b.Secrets = orEmpty(b.Scripts), orEmpty(b.Secrets)
	if b.Driver = cmp.Or(b.Driver, driver); t.GPUs == 0 {
		b.Driver = ""
	}
	name := imageName(d.Fleet, b)
	if _, wanted := d.Builds[name]; !wanted {
		d.Builds[name] = b
	}
	software := schema.Software{Recipe: recipe, SlurmVersion: strings.TrimPrefix(b.Slurm, "distribution")}
	return "projects/" + d.GCP.Project + "/global/images/" + name, software
}

// imageName digests what a build puts in its image. A field that is added later
// must count only when it is set, so that no earlier name changes.
func imageName(fleet string, b schema.Build) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", []string{fleet, b.Base, b.Driver, b.Slurm, b.Arch, b.Plugin})
	if b.BareMetal {
		fmt.Fprintln(sum, "bare metal")
	}
	for _, name := range sortedKeys(b.Scripts) {
		fmt.Fprintf(sum, "script %q %q\n", name, b.Scripts[name])
	}
	for _, name := range sortedKeys(b.Secrets) {
		fmt.Fprintf(sum, "secret %q %q\n", name, b.Secrets[name])
	}
	return fmt.Sprintf("muster-%x", sum.Sum(nil)[:10])
}
