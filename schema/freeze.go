package schema

import (
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone database.
)

// maxChain bounds the search for the end of a freeze, since weekly windows can
// cover every moment.
const maxChain = 400

// Frozen reports whether a freeze window is open now. If several are, it names
// the one that closes last. Until is when the freeze ends, which is later than
// that window's end when another has opened by then. A window includes its
// start and not its end.
func (l Loop) Frozen(now time.Time) (window string, until time.Time, frozen bool) {
	window, until, frozen = l.open(now)
	for i := 0; frozen && i < maxChain; i++ {
		_, next, more := l.open(until)
		if !more {
			break
		}
		until = next
	}
	return window, until, frozen
}

// InMaintenance reports whether machines may be replaced now. Unlike a freeze
// window, a maintenance window that cannot be read is never open.
func (c Cluster) InMaintenance(now time.Time) bool {
	for _, window := range c.Maintenance {
		if _, open := window.closes(now); open && window.readable() {
			return true
		}
	}
	return len(c.Maintenance) == 0
}

func (w Window) readable() bool {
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

func (l Loop) open(now time.Time) (window string, until time.Time, found bool) {
	for _, name := range slices.Sorted(maps.Keys(l.Freeze)) {
		if end, ok := l.Freeze[name].closes(now); ok && end.After(until) {
			window, until, found = name, end, true
		}
	}
	return window, until, found
}

// closes returns the end of the window, if it is open now. A window that cannot
// be read is always open, for a day at a time, so that a fault never lets a
// change through.
func (w Window) closes(now time.Time) (time.Time, bool) {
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
