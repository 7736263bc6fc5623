package toolkit

import (
	"regexp"

	"github.com/agnivade/levenshtein"

	"github.com/muster-hpc/muster/schema/plan"
)

var aboutCapacity = regexp.MustCompile(`(?i)reserv|spot|flex|dws|preempt`)

// checkSpelling looks for a variable that was meant to choose a capacity model, and
// that nothing read. Its GPUs would be paid for on demand, beside an idle reservation.
func (im *Import) checkSpelling() {
	for _, v := range im.declared {
		if im.onDemand == "" || !v.own || v.used || v.raw() == "" || v.raw() == "false" {
			continue
		}
		meant, least := "", 4
		for _, other := range im.declared {
			if d := levenshtein.ComputeDistance(v.name, other.name); other.used && aboutCapacity.MatchString(other.name) && d < least {
				meant, least = other.name, d
			}
		}
		if meant != "" {
			im.deny(v.place(), "nothing reads %s, so pool %s would be on demand; did you mean %s?", v.name, im.onDemand, meant)
		} else if aboutCapacity.MatchString(v.name) {
			im.find(plan.Warn, v.place(), "nothing reads %s, and pool %s is on demand; if that is not meant, set the pool's capacity", v.name, im.onDemand)
		}
	}
}
