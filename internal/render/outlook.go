package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// An Outlook is what a fleet may draw on, and until when.
type Outlook struct {
	Version      int                `json:"version"`
	Quotas       []plan.Quota       `json:"quotas"`
	Reservations []plan.Reservation `json:"reservations"`
	// Expiries has one entry for each pool and time, soonest first.
	Expiries []Expiry `json:"expiries"`
	// Commitments holds those of the fleet that are still billed.
	Commitments []plan.Purchase `json:"commitments,omitempty"`
	// Errors says, by cluster, what could not be read. The lists lack its part.
	Errors map[string]string `json:"errors"`
}

// An Expiry is when the cloud takes some of a pool's machines back.
type Expiry struct {
	Cluster  string    `json:"cluster"`
	Pool     string    `json:"pool"`
	At       time.Time `json:"at"`
	Machines []string  `json:"machines"`
}

// Outlook prints quotas, reservations and the machines that expire.
func (p Printer) Outlook(o Outlook, now time.Time) {
	var quotas, reservations, expiries, commitments []tableRow
	for _, q := range o.Quotas {
		color, limit := plain, strconv.FormatInt(q.Limit, 10)
		switch {
		case !q.Known:
			color, limit = yellow, "unknown"
		case q.Limit < 0:
			limit = "none"
		case q.Used+q.Planned > q.Limit:
			color = red
		}
		quotas = append(quotas, tableRow{color, []string{q.ID, q.Project, cmp.Or(q.Region, "all"), fmt.Sprint(q.Used), fmt.Sprintf("%+d", q.Planned), limit}})
	}
	for _, r := range o.Reservations {
		reservations = append(reservations, reservationRow(r, now))
		for _, b := range r.Blocks {
			reservations = append(reservations, tableRow{plain, []string{r.Name + "/" + b.Name, "", "", "", fmt.Sprintf("%d/%d", b.InUse, b.Count), "", "", ""}})
		}
	}
	for _, e := range o.Expiries {
		color, when := ending(e.At, now, 24*time.Hour)
		expiries = append(expiries, tableRow{color, []string{e.Cluster + "/" + e.Pool, when, hostlist(e.Machines)}})
	}
	for _, c := range o.Commitments {
		_, when := ending(c.Ends, now, 0)
		commitments = append(commitments, tableRow{plain, []string{c.Name, c.Project, c.Region, fmt.Sprint(c.Machines, " ", c.MachineType), c.Cluster + "/" + c.Pool, when}})
	}
	printed := false
	section := func(rows []tableRow, titles ...string) {
		if len(rows) == 0 {
			return
		} else if printed {
			p.line(plain, "")
		}
		p.table("", titles, rows)
		printed = true
	}
	section(quotas, "QUOTA", "PROJECT", "REGION", "USED", "PLANNED", "LIMIT")
	section(reservations, "RESERVATION", "PROJECT", "ZONE", "TYPE", "IN USE", "USED BY", "ENDS", "NOTE")
	section(expiries, "FLEX-START POOL", "EXPIRES", "MACHINES")
	section(commitments, "COMMITMENT", "PROJECT", "REGION", "MACHINES", "BOUGHT FOR", "BILLED UNTIL")
	if !printed && len(o.Errors) == 0 {
		p.line(plain, "No cluster draws on a quota or a reservation.")
	}
	p.unread(o.Errors)
}

func reservationRow(r plan.Reservation, now time.Time) tableRow {
	if r.Error != "" || !r.Exists {
		return tableRow{red, []string{r.Name, r.Project, r.Zone, "", "", "", "", cmp.Or(r.Error, "it does not exist")}}
	}
	var users, notes []string
	others := r.InUse
	for _, pool := range slices.Sorted(maps.Keys(r.Users)) {
		users, others = append(users, fmt.Sprintf("%s %d", pool, r.Users[pool])), others-r.Users[pool]
	}
	if others > 0 {
		users = append(users, fmt.Sprintf("others %d", others))
	}
	if r.Commitment != "" {
		notes = append(notes, "commitment "+r.Commitment)
	}
	if r.Maintenance != nil {
		notes = append(notes, "maintenance from "+r.Maintenance.Start.UTC().Format(time.DateOnly))
	}
	color, ends := plain, "never"
	if !r.Ends.IsZero() {
		color, ends = ending(r.Ends, now, 30*24*time.Hour)
	}
	return tableRow{color, []string{
		r.Name, r.Project, r.Zone, r.MachineType, fmt.Sprintf("%d/%d", r.InUse, r.Count), strings.Join(users, ", "), ends, strings.Join(notes, "; "),
	}}
}

// ending spells a time, and how long there is until it, rounded down.
func ending(at, now time.Time, soon time.Duration) (color, text string) {
	left, text := at.Sub(now), minuteOf(at)
	if left < soon {
		color = yellow
	}
	switch {
	case left <= 0:
		return red, text + " (past)"
	case left < 2*time.Hour:
		return color, fmt.Sprintf("%s (in %dm)", text, int(left.Minutes()))
	case left < 48*time.Hour:
		return color, fmt.Sprintf("%s (in %dh)", text, int(left.Hours()))
	}
	return color, fmt.Sprintf("%s (in %dd)", text, int(left.Hours()/24))
}

// A Topology is where a fleet's workers are.
type Topology struct {
	Version int         `json:"version"`
	Groups  []Neighbors `json:"groups"`
	// Errors says, by cluster, what could not be read. Groups lacks its part.
	Errors map[string]string `json:"errors"`
}

// Neighbors are those of a pool's machines that are as close as the cloud tells.
type Neighbors struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	// These are the cloud's names, and are empty when it gives none.
	PhysicalCluster string   `json:"physicalCluster"`
	Block           string   `json:"block"`
	SubBlock        string   `json:"subBlock"`
	Machines        []string `json:"machines"`
	Ready           int      `json:"ready"`
}

// Topology prints the workers, by where they are.
func (p Printer) Topology(t Topology) {
	var rows []tableRow
	for _, g := range t.Groups {
		color := plain
		if g.Ready < len(g.Machines) {
			color = yellow
		}
		rows = append(rows, tableRow{color, []string{
			g.Cluster + "/" + g.Pool, g.PhysicalCluster, cmp.Or(g.Block, "not reported"), g.SubBlock,
			fmt.Sprintf("%d/%d", g.Ready, len(g.Machines)), hostlist(g.Machines),
		}})
	}
	if len(rows) > 0 {
		p.table("", []string{"POOL", "PHYSICAL CLUSTER", "BLOCK", "SUB-BLOCK", "READY", "MACHINES"}, rows)
	} else if len(t.Errors) == 0 {
		p.line(plain, "There are no workers.")
	}
	p.unread(t.Errors)
}

func (p Printer) unread(reasons map[string]string) {
	for _, cluster := range slices.Sorted(maps.Keys(reasons)) {
		p.line(red, "Cluster %s is left out: %s", cluster, reasons[cluster])
	}
}
