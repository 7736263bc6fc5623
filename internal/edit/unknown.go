package edit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Unknown returns the error for a name that is not among names, with a guess at
// the one that was meant. Its text starts with lead.
func Unknown(lead, name string, names []string) error {
	names = slices.Sorted(slices.Values(names))
	typed := strings.ToLower(name)
	guess, least := "", max(2, len(name)/3)+1
	for _, other := range names {
		distance := levenshtein.ComputeDistance(typed, other)
		if len(typed) >= 3 && strings.HasPrefix(other, typed) {
			distance = min(distance, 2)
		}
		if distance < least && distance < len(other) {
			guess, least = other, distance
		}
	}
	switch {
	case guess != "":
		return fmt.Errorf("%s %q; did you mean %q?", lead, name, guess)
	case len(names) == 0:
		return fmt.Errorf("%s %q, nor any other", lead, name)
	}
	return fmt.Errorf("%s %q; choose from %s", lead, name, strings.Join(names, ", "))
}
