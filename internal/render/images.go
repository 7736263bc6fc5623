package render

import (
	"cmp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Images prints built images, and who uses them.
func (p Printer) Images(images []plan.ImageStatus) {
	if len(images) == 0 {
		p.line(plain, "There are no built images.")
		return
	}
	var rows []tableRow
	for _, image := range images {
		color, state := plain, ""
		if len(image.UsedBy) == 0 {
			color = yellow
		}
		if !image.Ready {
			state = "not ready"
		}
		rows = append(rows, tableRow{color, []string{
			image.Name, image.Project, image.Created.Format(time.DateOnly), image.Arch, image.Slurm, image.Driver, image.Plugin,
			state, cmp.Or(strings.Join(image.UsedBy, ","), "nothing"),
		}})
	}
	p.table("", []string{"NAME", "PROJECT", "BUILT", "ARCH", "SLURM", "DRIVER", "PLUGIN", "STATE", "USED BY"}, rows)
}
