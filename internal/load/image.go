package load

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/schema"
)

// chooseImages settles what each machine boots. Once one machine's Slurm comes
// from a recipe, so does that of every machine with no image of its own: the
// distribution's is too old to work beside it. A type that needs a plugin counts
// whatever its image, so that changing that does not replace the head.
func (d *draft) chooseImages() {
	d.checkRecipes()
	built := d.has("slurm.version") || d.isRecipe(d.Head.Image) || d.isRecipe(d.Login.Image)
	for _, p := range d.Pools {
		built = built || d.isRecipe(p.Image) || d.MachineTypes[p.MachineType].Plugin != ""
	}
	built = built && !d.onKubernetes()
	for _, name := range sortedKeys(d.Pools) {
		p := d.Pools[name]
		p.Image, p.Software = d.image("pools."+name+".image", p.Image, p.MachineType, built)
		if p.GPUDriver != nil && !d.has("pools."+name+".image") {
			p.Image = ubuntu(d.MachineTypes[p.MachineType], "2404", p.GPUDriver.Version)
		}
		d.Pools[name] = p
	}
	d.Head.Image, d.Head.Software = d.image("head.image", d.Head.Image, d.Head.MachineType, built)
	if !d.onKubernetes() {
		d.Login.Image, d.Login.Software = d.image("login.image", d.Login.Image, d.Login.MachineType, built)
	}
}

const notAnImage = "%s is not an image; write projects/PROJECT/global/images/NAME, or family/NAME in place of NAME"

func (d *draft) image(at, written, machineType string, built bool) (string, schema.Software) {
	t := d.MachineTypes[machineType]
	switch full, ok := ImagePath(written, d.GCP.Project); {
	case d.isRecipe(written):
		return d.buildFor(at, written, t)
	case ok:
		return full, schema.Software{}
	case d.has(at) && !d.unsure(at):
		d.deny(at, notAnImage, quote(written))
		return written, schema.Software{}
	case built:
		return d.buildFor(at, DefaultRecipe, t)
	}
	return ubuntu(t, "2404", defaultDriver), schema.Software{}
}

// ubuntu returns Google's image of a release, with a driver if the type has GPUs.
func ubuntu(t schema.MachineType, release, driver string) string {
	if t.GPUs > 0 {
		return "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-" + release + "-" + t.Arch + "-with-nvidia-" + driver
	}
	return "projects/ubuntu-os-cloud/global/images/family/ubuntu-" + release + "-lts-" + t.Arch
}

var (
	apiPrefix = regexp.MustCompile(`^(https:)?//(www|compute)\.googleapis\.com/(compute/(v1|beta|alpha)/)?`)
	// The short forms are tried with no project first, so that family/NAME is
	// not read as PROJECT/NAME.
	imageSpelling = lazyre.New(`^(?:(?:projects/(` + projectPattern + `)/)?global/images/|(` + projectPattern + `)/)??` +
		`((?:family/)?[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)$`)
)

const projectPattern = `(?:[-.a-z0-9]+:)?[a-z][-a-z0-9]*`

// ImagePath turns any spelling of an image into the one that schema.Pool gives,
// or returns false if the text is no image.
func ImagePath(image, project string) (string, bool) {
	m := imageSpelling.FindStringSubmatch(strings.TrimPrefix(apiPrefix.ReplaceAllString(image, ""), "/"))
	if m == nil {
		return "", false
	}
	return "projects/" + cmp.Or(m[1], m[2], project) + "/global/images/" + m[3], true
}
