package calendar

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return moment
}

func weekly(days, start, end, zone string) schema.Window {
	return schema.Window{Days: strings.Fields(days), Start: start, End: end, TimeZone: zone}
}

func TestWindowsOpenAndCloseOnTheSecond(t *testing.T) {
	// 1 January 2027 is a Friday. Paris changes its clocks on 28 March and 31 October.
	for name, c := range map[string]struct {
		window        schema.Window
		opens, closes string
	}{
		"once":              {schema.Window{From: "2027-01-01T18:00:00+01:00", Until: "2027-01-04T08:00:00Z"}, "2027-01-01T17:00:00Z", "2027-01-04T08:00:00Z"},
		"office hours":      {weekly("fri", "09:00", "17:00", "UTC"), "2027-01-01T09:00:00Z", "2027-01-01T17:00:00Z"},
		"across midnight":   {weekly("fri", "22:00", "06:00", "UTC"), "2027-01-01T22:00:00Z", "2027-01-02T06:00:00Z"},
		"a whole day":       {weekly("fri", "00:00", "00:00", "UTC"), "2027-01-01T00:00:00Z", "2027-01-02T00:00:00Z"},
		"noon to noon":      {weekly("fri", "12:00", "12:00", "UTC"), "2027-01-01T12:00:00Z", "2027-01-02T12:00:00Z"},
		"a weekend":         {weekly("sat sun", "00:00", "00:00", "UTC"), "2027-01-02T00:00:00Z", "2027-01-04T00:00:00Z"},
		"another day there": {weekly("sat", "01:00", "03:00", "Asia/Tokyo"), "2027-01-01T16:00:00Z", "2027-01-01T18:00:00Z"},
		"a 23-hour day":     {weekly("sun", "00:00", "00:00", "Europe/Paris"), "2027-03-27T23:00:00Z", "2027-03-28T22:00:00Z"},
		"a 25-hour day":     {weekly("sun", "00:00", "00:00", "Europe/Paris"), "2027-10-30T22:00:00Z", "2027-10-31T23:00:00Z"},
		"a skipped start":   {weekly("sun", "02:30", "04:00", "Europe/Paris"), "2027-03-28T01:00:00Z", "2027-03-28T02:00:00Z"},
		"a skipped end":     {weekly("sun", "01:00", "02:30", "Europe/Paris"), "2027-03-28T00:00:00Z", "2027-03-28T01:00:00Z"},
		"a repeated hour":   {weekly("sun", "02:15", "02:45", "Europe/Paris"), "2027-10-31T00:15:00Z", "2027-10-31T01:45:00Z"},
		"skipped, westward": {weekly("sun", "02:30", "04:00", "America/New_York"), "2027-03-14T07:00:00Z", "2027-03-14T08:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			loop := schema.Loop{Freeze: map[string]schema.Window{"w": c.window}}
			opens, closes := at(t, c.opens), at(t, c.closes)
			for _, now := range []time.Time{opens.Add(-time.Second), closes} {
				if window, until, frozen := Frozen(loop, now); frozen || window != "" || !until.IsZero() {
					t.Errorf("at %v: got %q until %v", now, window, until)
				}
			}
			for _, now := range []time.Time{opens, closes.Add(-time.Second)} {
				if window, until, frozen := Frozen(loop, now); !frozen || window != "w" || !until.Equal(closes) {
					t.Errorf("at %v: got %q until %v, want until %v", now, window, until.UTC(), closes)
				}
			}
		})
	}
}

func TestAFreezeLastsThroughWindowsThatTouch(t *testing.T) {
	loop := schema.Loop{Freeze: map[string]schema.Window{
		"afternoon": weekly("fri", "12:00", "19:00", "UTC"),
		"evening":   weekly("fri", "18:00", "00:00", "UTC"),
		"release":   {From: "2027-01-02T00:00:00Z", Until: "2027-01-05T00:00:00Z"},
	}}
	window, until, _ := Frozen(loop, at(t, "2027-01-01T18:30:00Z"))
	if window != "evening" || !until.Equal(at(t, "2027-01-05T00:00:00Z")) {
		t.Errorf("got %q until %v", window, until)
	}
}

func TestEndlessAndUnreadableWindowsAreOpen(t *testing.T) {
	now := at(t, "2027-01-01T12:00:00Z")
	for _, w := range []schema.Window{
		weekly("mon tue wed thu fri sat sun", "00:00", "00:00", "UTC"),
		weekly("mon", "09:00", "10:00", "Nowhere/Land"),
		weekly("mon", "nine", "10:00", "UTC"),
		{From: "soon"},
	} {
		if _, until, frozen := Frozen(schema.Loop{Freeze: map[string]schema.Window{"w": w}}, now); !frozen || !until.After(now) {
			t.Errorf("%+v: got %v until %v", w, frozen, until)
		}
	}
}

// Away from a change of the clocks, reading the clock gives the answer.
func TestFrozenAgreesWithTheClock(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	days := strings.Fields("sun mon tue wed thu fri sat")
	zones := []string{"UTC", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Pago_Pago"}
	clock := func() string { return time.Unix(int64(random.IntN(48))*1800, 0).UTC().Format("15:04") }
	for range 2000 {
		w := weekly(days[random.IntN(7)]+" "+days[random.IntN(7)], clock(), clock(), zones[random.IntN(len(zones))])
		zone, err := time.LoadLocation(w.TimeZone)
		if err != nil {
			t.Fatal(err)
		}
		now := at(t, "2027-01-01T00:00:00Z").Add(time.Duration(random.IntN(365*96)) * 15 * time.Minute).In(zone)
		if from, until := now.ZoneBounds(); now.Sub(from) < 2*time.Hour || !until.IsZero() && until.Sub(now) < 2*time.Hour {
			continue
		}
		today, yesterday := slices.Contains(w.Days, days[now.Weekday()]), slices.Contains(w.Days, days[(now.Weekday()+6)%7])
		reads := now.Format("15:04")
		want := today && reads >= w.Start && reads < w.End
		if w.End <= w.Start {
			want = today && reads >= w.Start || yesterday && reads < w.End
		}
		if _, _, got := Frozen(schema.Loop{Freeze: map[string]schema.Window{"w": w}}, now); got != want {
			t.Fatalf("%+v at %v: frozen is %v", w, now, got)
		}
	}
}

func TestTheNextMaintenanceWindowIsFound(t *testing.T) {
	friday := time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC)
	for want, window := range map[string]schema.Window{
		"2027-03-27T21:00:00Z": {Days: []string{"sat"}, Start: "22:00", End: "04:00", TimeZone: "Europe/Paris"},
		"2027-04-02T08:00:00Z": {Days: []string{"fri"}, Start: "08:00", End: "09:00", TimeZone: "UTC"},
		"2027-03-29T00:00:00Z": {Days: []string{"mon"}},
		// The clocks skip this start.
		"2027-03-28T01:00:00Z": {Days: []string{"sun"}, Start: "02:30", End: "05:00", TimeZone: "Europe/Paris"},
		"2027-06-01T00:00:00Z": {From: "2027-06-01T00:00:00Z", Until: "2027-06-02T00:00:00Z"},
		"0001-01-01T00:00:00Z": {From: "2027-01-01T00:00:00Z", Until: "2027-01-02T00:00:00Z"},
	} {
		if got := NextMaintenance(schema.Cluster{Maintenance: map[string]schema.Window{"w": window}}, friday).UTC().Format(time.RFC3339); got != want {
			t.Errorf("%+v opens at %s, want %s", window, got, want)
		}
	}
}
