package load

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone database.

	"github.com/muster-hpc/muster/schema"
)

var week = []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"}

// zoneName keeps out what only some computers would take for a zone: Local,
// localtime, posix/..., and names in the wrong case.
var zoneName = regexp.MustCompile(`^[A-Z][-+_A-Za-z0-9]*(/[A-Z][-+_A-Za-z0-9]*){0,2}$`)

func (d *draft) checkLoop() {
	d.Loop.Drift = cmp.Or(d.Loop.Drift, schema.DriftRepair)
	d.Loop.Freeze = orEmpty(d.Loop.Freeze)
	d.checkWindows("loop.freeze", d.Loop.Freeze)
}

func (d *draft) checkWindows(path string, windows map[string]schema.Window) {
	for name, w := range windows {
		at := path + "." + name
		if !d.has(at+".timeZone") || d.unsure(at+".timeZone") {
			w.TimeZone = "UTC"
		}
		zone, err := time.LoadLocation(w.TimeZone)
		if err != nil || w.TimeZone == "Local" || !zoneName.MatchString(w.TimeZone) {
			d.deny(at+".timeZone", `%s is not a time zone; write an IANA name, such as "Europe/Paris", "America/Los_Angeles" or "UTC"`, quote(w.TimeZone))
			zone = time.UTC
		}
		has := func(field string) bool { return d.has(at+"."+field) || d.bad[at+"."+field] }
		single, weekly := has("from") || has("until"), has("days") || has("start") || has("end")
		switch {
		case d.unsure(at):
		case single && weekly:
			d.deny(at, "mixes a single window (from, until) with a weekly one (days, start, end); make it two windows")
		case single:
			d.checkSingleWindow(at, &w, zone)
		case weekly:
			d.checkWeeklyWindow(at, &w)
		case !d.partial:
			d.deny(at, `does not say when; set from and until, or days, such as ["sat", "sun"]`)
		}
		w.Days = slices.DeleteFunc(slices.Clone(week), func(day string) bool { return !slices.Contains(w.Days, day) })
		windows[name] = w
	}
}

func (d *draft) checkSingleWindow(at string, w *schema.Window, zone *time.Location) {
	from, hasFrom := d.moment(at+".from", &w.From, zone)
	until, hasUntil := d.moment(at+".until", &w.Until, zone)
	if hasFrom && hasUntil && !until.After(from) {
		d.deny(at+".until", "%s is not after from, %s, so the window would never open; make it later", w.Until, w.From)
	}
}

// moment reads a time in any of its spellings, and leaves it in RFC 3339.
func (d *draft) moment(at string, text *string, zone *time.Location) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(*text, " ", "T", 1), zone); err == nil {
			*text = t.Format(time.RFC3339)
			return t, true
		}
	}
	switch {
	case d.unsure(at):
	case d.has(at):
		d.deny(at, `%s is not a time; write one like "2027-03-01T18:00:00Z", "2027-03-01T18:00" or "2027-03-01"`, quote(*text))
	case !d.partial:
		d.deny(at, `is missing, and a single window needs both from and until; set it to a time such as "2027-03-01T18:00:00Z"`)
	}
	return time.Time{}, false
}

func (d *draft) checkWeeklyWindow(at string, w *schema.Window) {
	if len(w.Days) == 0 && !d.unsure(at+".days") && !d.partial {
		d.deny(at+".days", `names no day, so the window would never open; list some, such as ["sat", "sun"]`)
	}
	if w.Start == "24:00" {
		d.deny(at+".start", `"24:00" is the end of a day; write "00:00" and list the next day`)
	}
	for _, clock := range []*string{&w.Start, &w.End} {
		if *clock == "" || *clock == "24:00" {
			*clock = "00:00"
		} else if len(*clock) == len("9:00") {
			*clock = "0" + *clock
		}
	}
}
