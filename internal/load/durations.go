package load

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(\d.*)?$`)

// parseDuration reads what time.ParseDuration does, after a number of days.
func parseDuration(text string) (time.Duration, bool) {
	var days float64
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64)
		text = "0s" + m[2]
	}
	rest, err := time.ParseDuration(text)
	return time.Duration(days*24*float64(time.Hour)).Round(time.Millisecond) + rest, err == nil
}

// spellDuration gives the one spelling of a number of seconds, which is empty for none.
func spellDuration(d time.Duration) string {
	var text strings.Builder
	for i, n := range []time.Duration{d / time.Hour, d % time.Hour / time.Minute, d % time.Minute / time.Second} {
		if n > 0 {
			fmt.Fprintf(&text, "%d%c", n, "hms"[i])
		}
	}
	return text.String()
}

// timeLimit respells a duration in hours and minutes, or says what is wrong.
func timeLimit(text string) (limit, problem string) {
	switch total, ok := parseDuration(text); {
	case !ok:
		return "", `is not a duration; write one like "90m", "72h" or "7d", or remove the field for no limit`
	case total <= 0:
		return "", "would let no job run; remove the field for no limit"
	case total%time.Minute != 0:
		return "", "is not a whole number of minutes, which is what Slurm counts in; round it"
	default:
		return spellDuration(total), ""
	}
}

// checkTimeLimit respells the longest that a job may run, if that is set.
func (r *reading) checkTimeLimit(at string, text *string) {
	if *text == "" {
		return
	}
	limit, problem := timeLimit(*text)
	if problem != "" {
		r.deny(at, "%s %s", quote(*text), problem)
	}
	*text = limit
}

// checkDuration respells a duration that counts in seconds or in minutes, or
// gives it its default, which may be none.
func (r *reading) checkDuration(at string, text *string, unit time.Duration, fallback string) {
	if *text == "" {
		*text = fallback
	}
	if *text == "" {
		return
	}
	otherwise, units := "none", "seconds"
	if fallback != "" {
		otherwise = quote(fallback)
	}
	if unit == time.Minute {
		units = "minutes"
	}
	switch total, ok := parseDuration(*text); {
	case !ok:
		r.deny(at, `%s is not a duration; write one like "90m", "72h" or "7d", or remove the field for %s`, quote(*text), otherwise)
	case total <= 0:
		r.deny(at, "%s leaves no time; make it longer, or remove the field for %s", quote(*text), otherwise)
	case total%unit != 0:
		r.deny(at, "%s is not a whole number of %s; round it", quote(*text), units)
	default:
		*text = spellDuration(total)
	}
}
