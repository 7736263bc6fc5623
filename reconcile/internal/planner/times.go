package planner

import (
	"cmp"
	"strings"
	"time"
)

// duration reads one of the config's, which the loader has checked.
func duration(text string, otherwise time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return otherwise
}

// brief writes a duration without its trailing zeros.
func brief(d time.Duration) string {
	text := d.String()
	if d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return cmp.Or(text, "0s")
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
