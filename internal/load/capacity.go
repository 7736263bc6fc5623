package load

import (
	"cmp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/schema"
)

const namePattern = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`

var reservationSpelling = lazyre.New(`^(?:projects/(` + projectPattern + `)/(?:zones/([-a-z0-9]+)/)?reservations/)?(` + namePattern +
	`)(?:/reservationBlocks/(` + namePattern + `)(?:/reservationSubBlocks/(` + namePattern + `))?)?$`)

func (d *draft) checkCapacity(at string, c *schema.Capacity) {
	if d.unsure(at+".model") || d.unsure(at+".reservation") || d.partial {
		return
	}
	switch {
	case c.Model == schema.ModelReservation && c.Reservation == "":
		d.deny(at+".model", `the model "reservation" needs the reservation's name; add reservation: "NAME"`)
	case c.Model == schema.ModelReservation:
		d.spellReservation(at, c)
	case c.Reservation != "":
		d.deny(at+".reservation", `the model is %q, which uses no reservation; set model: "reservation", or remove the name`, c.Model)
	default:
		for _, field := range []string{"project", "block", "subBlock"} {
			if d.has(at + "." + field) {
				d.deny(at+"."+field, "is about a reservation, and the model is %q; remove it", c.Model)
			}
		}
	}
	if c.Model != schema.ModelFlexStart {
		if d.has(at + ".runTime") {
			d.deny(at+".runTime", `only Flex-start machines are asked for a time; set model: "flex-start", or remove it`)
		}
		return
	}
	d.checkDuration(at+".runTime", &c.RunTime, time.Second, "7d")
	if length, err := time.ParseDuration(c.RunTime); err == nil && length > 0 && (length < 10*time.Minute || length > 7*24*time.Hour) {
		d.deny(at+".runTime", `Google grants Flex-start machines for 10 minutes to 7 days, not %s; choose from "10m" to "7d"`, c.RunTime)
	}
}

// spellReservation takes Google's path of a reservation apart.
func (d *draft) spellReservation(at string, c *schema.Capacity) {
	m := reservationSpelling.FindStringSubmatch(strings.TrimPrefix(apiPrefix.ReplaceAllString(c.Reservation, ""), "/"))
	if m == nil {
		d.deny(at+".reservation", "%s is not a reservation; write its bare name, or projects/PROJECT/reservations/NAME", quote(c.Reservation))
		return
	}
	if zone := m[2]; zone != "" && zone != d.GCP.Zone && !d.unsure("gcp.zone") {
		d.deny(at+".reservation", "is in %s, and the cluster in %s; a reservation serves only its own zone", zone, d.GCP.Zone)
	}
	c.Reservation = m[3]
	for field, part := range map[string]struct {
		inPath string
		value  *string
	}{"project": {m[1], &c.Project}, "block": {m[4], &c.Block}, "subBlock": {m[5], &c.SubBlock}} {
		if part.inPath != "" && *part.value != "" && part.inPath != *part.value {
			d.deny(at+"."+field, "is %s, but the reservation's path says %s; remove one of the two", *part.value, part.inPath)
		}
		*part.value = cmp.Or(*part.value, part.inPath)
	}
	if c.Project == d.GCP.Project {
		c.Project = ""
	}
	if c.SubBlock != "" && c.Block == "" && !d.unsure(at+".block") {
		d.deny(at+".subBlock", "needs the block that holds it; add block")
	}
}

func (d *draft) checkCommitment(at string, p schema.Pool) {
	if p.Commitment == nil {
		return
	}
	p.Commitment.Kind = cmp.Or(p.Commitment.Kind, "resource")
	if model := p.Capacity.Model; model == schema.ModelSpot || model == schema.ModelFlexStart {
		d.deny(at, "no commitment covers %s machines; change capacity.model first, or remove it", model)
	}
}
