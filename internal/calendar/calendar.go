// Package calendar says when a cluster's freeze and maintenance windows are open.
package calendar

import (
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone database.

	"github.com/muster-hpc/muster/schema"
)

// maxChain bounds the search for the end of a freeze, since weekly windows can
// cover every moment.
const maxChain = 400

// Frozen reports whether a freeze window is open now. If several are, it names
// the one that closes last. Until is when the freeze ends, which is later than
// that window's end when another has opened by then. A window includes its
// start and not its end.
func Frozen(l schema.Loop, now time.Time) (window string, until time.Time, frozen bool) {
	window, until, frozen = openWindow(l, now)
	for i := 0; frozen && i < maxChain; i++ {
		_, next, more := openWindow(l, until)
		if !more {
			break
		}
		until = next
	}
	return window, until, frozen
}

// InMaintenance reports whether machines may be replaced now. Unlike a freeze
// window, a maintenance window that cannot be read is never open.
func InMaintenance(c schema.Cluster, now time.Time) bool {
	for _, window := range c.Maintenance {
		if _, open := closing(window, now); open && readable(window) {
			return true
		}
	}
	return len(c.Maintenance) == 0
}

// NextMaintenance returns when a maintenance window next opens, or zero if none does.
func NextMaintenance(c schema.Cluster, now time.Time) time.Time {
	var openings []time.Time
	for _, window := range c.Maintenance {
		if from, err := time.Parse(time.RFC3339, window.From); err == nil {
			openings = append(openings, from)
		}
		zone, err := time.LoadLocation(window.TimeZone)
		if err != nil || len(window.Days) == 0 {
			continue
		}
		// One with no start opens at midnight, which is the zero time's clock.
		clock, _ := time.Parse("15:04", window.Start)
		year, month, today := now.In(zone).Date()
		for day := today; day <= today+8; day++ {
			at := time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, zone)
			// The clocks may skip that time, and the window then opens as they jump.
			began, ends := at.ZoneBounds()
			openings = append(openings, at, began, ends)
		}
	}
	slices.SortFunc(openings, time.Time.Compare)
	if i := slices.IndexFunc(openings, func(at time.Time) bool { return at.After(now) && InMaintenance(c, at) }); i >= 0 {
		return openings[i]
	}
	return time.Time{}
}

func readable(w schema.Window) bool {
	if len(w.Days) == 0 {
		_, fromErr := time.Parse(time.RFC3339, w.From)
		_, untilErr := time.Parse(time.RFC3339, w.Until)
		return fromErr == nil && untilErr == nil
	}
	_, zoneErr := time.LoadLocation(w.TimeZone)
	_, startErr := sinceMidnight(w.Start)
	_, endErr := sinceMidnight(w.End)
	return zoneErr == nil && startErr == nil && endErr == nil
}

func openWindow(l schema.Loop, now time.Time) (window string, until time.Time, found bool) {
	for _, name := range slices.Sorted(maps.Keys(l.Freeze)) {
		if end, ok := closing(l.Freeze[name], now); ok && end.After(until) {
			window, until, found = name, end, true
		}
	}
	return window, until, found
}

// closing returns the end of the window, if it is open now. A window that cannot
// be read is always open, for a day at a time, so that a fault never lets a
// change through.
func closing(w schema.Window, now time.Time) (time.Time, bool) {
	const day = 24 * time.Hour
	if len(w.Days) == 0 {
		from, fromErr := time.Parse(time.RFC3339, w.From)
		until, untilErr := time.Parse(time.RFC3339, w.Until)
		if fromErr != nil || untilErr != nil {
			return now.Add(day), true
		}
		return until, !now.Before(from) && now.Before(until)
	}
	zone, zoneErr := time.LoadLocation(w.TimeZone)
	start, startErr := sinceMidnight(w.Start)
	end, endErr := sinceMidnight(w.End)
	if zoneErr != nil || startErr != nil || endErr != nil {
		return now.Add(day), true
	}
	if end <= start {
		end += day
	}
	year, month, today := now.In(zone).Date()
	// Tomorrow's window can be open where clocks go back across midnight.
	for _, offset := range []int{1, 0, -1} {
		midnight := time.Date(year, month, today+offset, 0, 0, 0, 0, time.UTC)
		if !slices.Contains(w.Days, strings.ToLower(midnight.Format("Mon"))) {
			continue
		}
		opens, _ := instants(midnight.Add(start), zone)
		_, closes := instants(midnight.Add(end), zone)
		if !now.Before(opens) && now.Before(closes) {
			return closes, true
		}
	}
	return time.Time{}, false
}

func sinceMidnight(clock string) (time.Duration, error) {
	if clock == "" {
		return 0, nil
	}
	t, err := time.Parse("15:04", clock)
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute, err
}

// instants returns the first and last moments at which a zone's clocks show
// what wall shows in UTC. They differ when clocks go back. If clocks jump over
// that reading, both are the moment of the jump. time.Date promises neither.
func instants(wall time.Time, zone *time.Location) (first, last time.Time) {
	under := func(near time.Time) (time.Time, bool) {
		_, offset := near.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		_, actual := t.Zone()
		return t, actual == offset
	}
	first, firstShown := under(wall.AddDate(0, 0, -1))
	last, lastShown := under(wall.AddDate(0, 0, 1))
	switch {
	case firstShown && lastShown:
		return first, last
	case firstShown:
		return first, first
	case lastShown:
		return last, last
	}
	jump, _ := first.ZoneBounds()
	return jump, jump
}
