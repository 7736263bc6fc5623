package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// staleAfter is the age at which a sample no longer speaks for the GPUs.
	staleAfter = 90 * time.Second
	// frozenAfter is how long no value may change. An exporter collects every 30 seconds.
	frozenAfter = 2 * time.Minute
	// settle is how long after a reset an exporter may still serve what it saw before.
	settle = time.Minute
)

// A telemetry is what a judge knows of its source. A restart learns it again.
type telemetry struct {
	latest []Reading
	// read is when the latest sample came, and moved when one last differed.
	read, moved time.Time
	// trouble is why there has been none since.
	trouble string
	// short counts the samples in a row that lacked a GPU.
	short int
}

// failed records that the source gave nothing.
func (j *judge) failed(err error) { j.trouble, j.short = plain(err.Error()), 0 }

// sampled judges a sample that holds at least one GPU.
func (j *judge) sampled(now time.Time, s sample) {
	if !slices.EqualFunc(j.latest, s.readings, func(a, b Reading) bool { return maps.Equal(a.Values, b.Values) }) {
		j.moved = now
	}
	j.latest, j.read, j.trouble = s.readings, now, ""
	for _, r := range s.readings {
		j.meet(r)
	}
	if j.frozen() || s.lagging && now.Sub(j.Reset) < settle {
		j.short = 0
		return
	}
	for _, r := range s.readings {
		j.examine(now, r)
	}
	for _, verdict := range s.verdicts {
		j.find(now, verdict)
	}
	if j.short++; s.partial || len(s.readings) >= j.wanted {
		j.short = 0
	} else if j.short > 1 {
		j.find(now, j.missing(s.readings))
	}
}

func (j *judge) examine(now time.Time, r Reading) {
	key := r.key()
	// change returns a value and the one before it. A gap in a series is no change.
	change := func(metric Metric) (from, to float64) {
		name := key + " " + string(metric)
		from = j.Sticky[name]
		to, ok := r.Values[metric]
		if !ok || to == from {
			return from, from
		}
		if j.Sticky == nil {
			j.Sticky = map[string]float64{}
		}
		j.Sticky[name] = to
		return from, to
	}
	if from, to := change(LastXid); to != from && to >= 1 {
		// The gauge follows the kernel's line by up to a collection, and a repair may lie between.
		logged := slices.ContainsFunc(j.Logged[int(to)], func(gpu string) bool { return r.Bus == "" || r.Bus == gpu })
		if !logged {
			j.find(now, xidFinding(int(to), r))
		}
	}
	if from, to := change(UncorrectedErrors); to > from {
		j.find(now, likeXid(xidDoubleBit, key))
	}
	if r.Values[RemapFailed] == 1 {
		j.find(now, likeXid(xidRemapFailed, key))
	}
	if r.Values[RemapPending] == 1 {
		j.find(now, likeXid(xidRemapPending, key))
	}
	if action, text := recovery(int(r.Values[RecoveryAction])); action != wire.ActionNone {
		j.find(now, finding{Like: xidRecovery, Action: action, Text: text, GPU: key})
	}
	if healthy, ok := r.Values[Healthy]; ok && healthy == 0 {
		j.find(now, finding{Action: wire.ActionReboot, Text: "AMD's exporter calls it unhealthy", GPU: key})
	}
}

// missing names a GPU that was seen earlier and is not among those present, if there is one.
func (j *judge) missing(present []Reading) finding {
	found := finding{Action: wire.ActionReboot, Text: fmt.Sprintf("the machine has %d of its %d GPUs", len(present), j.wanted)}
	for _, known := range j.GPUs {
		if known.UUID != "" && present[0].UUID != "" && !slices.ContainsFunc(present, func(r Reading) bool { return r.UUID == known.UUID }) {
			found.GPU, found.Text = known.UUID, "it is missing, and "+found.Text
			break
		}
	}
	return found
}

// frozen holds only if something should have moved. An idle GPU with no energy
// counter can stand still for good.
func (j *judge) frozen() bool {
	return j.read.Sub(j.moved) >= frozenAfter && slices.ContainsFunc(j.latest, func(r Reading) bool {
		return r.Values[Energy] > 0 || r.Values[Utilization] > 0 && r.Values[Power] > 0
	})
}

// current returns the latest readings, unless they are stale or frozen.
func (j *judge) current(now time.Time) []Reading {
	if now.Sub(j.read) > staleAfter || j.frozen() {
		return nil
	}
	return j.latest
}

// unknown says why the GPUs cannot be judged, if they cannot.
func (j *judge) unknown(now time.Time) string {
	switch {
	case j.read.IsZero():
		return cmp.Or(j.trouble, "its GPUs have not been read yet")
	case now.Sub(j.read) > staleAfter:
		return "its telemetry is stale: " + cmp.Or(j.trouble, "the source does not answer")
	case j.frozen():
		return "its telemetry is frozen: no value has changed since " + j.moved.UTC().Format(time.RFC3339)
	case len(j.latest) < j.wanted && len(j.Findings) == 0:
		return fmt.Sprintf("its telemetry shows %d of its %d GPUs", len(j.latest), j.wanted)
	}
	for _, r := range j.latest {
		if len(r.Values) == 0 {
			return "its telemetry has no reading of " + cmp.Or(r.name(), "a GPU")
		}
	}
	return ""
}
