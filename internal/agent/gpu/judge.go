package gpu

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// burst is the time in which the same Xid of one GPU is the same event.
	burst = time.Minute
	// keptEvents, and keptFindings, bound what a flood of lines leaves behind.
	keptEvents   = 16
	keptFindings = 64
)

// A finding is one piece of evidence.
type finding struct {
	// Xid is the code that was seen. Like is set in its place for other evidence of
	// what that code means, so that a team's override covers both.
	Xid  int `json:"xid,omitempty"`
	Like int `json:"like,omitempty"`
	// Action is the one that holds unless a team overrides it.
	Action wire.Action `json:"action"`
	Text   string      `json:"text"`
	// GPU is a Reading's key. It is empty for a finding that is charged to the node.
	GPU string `json:"gpu,omitempty"`
}

func xidFinding(code int, of Reading) finding {
	found := finding{Xid: code, Action: cmp.Or(xids[code].action, wire.ActionNone), Text: cmp.Or(xids[code].meaning, "an error that muster's table lacks")}
	if of.UUID != "" || of.Bus != "" || of.Values != nil {
		found.GPU = of.key()
	}
	return found
}

func likeXid(code int, gpu string) finding {
	return finding{Like: code, Action: xids[code].action, Text: xids[code].meaning, GPU: gpu}
}

type event struct {
	Time time.Time `json:"time"`
	finding
}

// A memory is what a judge must not lose when the agent restarts.
type memory struct {
	// Next is the sequence number of the first kernel record that has not been judged.
	Next uint64 `json:"next,omitempty"`
	// Findings holds the causes of the fault that stands, which has this ID.
	Findings []finding `json:"findings,omitempty"`
	ID       string    `json:"id,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Events   []event   `json:"events,omitempty"`
	// GPUs holds each that has been seen, without values, so that a lost one has a name.
	GPUs []Reading `json:"gpus,omitempty"`
	// Logged holds the GPUs that the kernel has logged each Xid for.
	Logged map[int][]string `json:"logged,omitempty"`
	// Sticky holds each GPU's last Xid and its count of double-bit errors, which are
	// news only when they change.
	Sticky map[string]float64 `json:"sticky,omitempty"`
	// Reset is when the GPUs were last reset.
	Reset time.Time `json:"reset,omitzero"`
}

// A judge turns samples and kernel messages into a Condition. It does no I/O.
type judge struct {
	memory
	overrides map[string]wire.Action
	// wanted is how many GPUs there should be, or zero if nobody knows.
	wanted  int
	lastBus string
	telemetry
}

// action returns what a finding calls for on this cluster.
func (j *judge) action(f finding) wire.Action {
	override, ok := j.overrides[strconv.Itoa(cmp.Or(f.Xid, f.Like))]
	if ok && slices.Contains(actions, override) && (f.Xid != xidRecovery || f.Action != wire.ActionNone) {
		return override
	}
	return f.Action
}

// configure takes a team's overrides, which can also end a standing fault.
func (j *judge) configure(overrides map[string]wire.Action, wanted int) {
	j.overrides, j.wanted = maps.Clone(overrides), wanted
	j.Findings = slices.DeleteFunc(j.Findings, func(f finding) bool { return j.action(f) == wire.ActionNone })
}

// meet records a GPU's names.
func (j *judge) meet(r Reading) {
	r.Values, r.Model = nil, ""
	switch i := slices.IndexFunc(j.GPUs, func(known Reading) bool { return known.key() == r.key() }); {
	case i < 0 && len(j.GPUs) < mostGPUs:
		j.GPUs = append(j.GPUs, r)
	case i >= 0 && r.Index >= 0:
		j.GPUs[i].Index = r.Index
		fallthrough
	case i >= 0:
		j.GPUs[i].Bus = cmp.Or(r.Bus, j.GPUs[i].Bus)
	}
}

// identify returns what is known of the GPU that has a UUID, a bus or an index.
func (j *judge) identify(key string) Reading {
	for _, known := range slices.Backward(j.GPUs) {
		if key != "" && (known.key() == key || known.Bus == key) {
			return known
		}
	}
	return Reading{Index: -1, Bus: bus(key)}
}

func (j *judge) same(a, b string) bool {
	return a == b || j.identify(a).UUID != "" && j.identify(a).UUID == j.identify(b).UUID
}

// kernel judges one message of the kernel's.
func (j *judge) kernel(now time.Time, text string) (finding, bool) {
	found, ok := j.logged(text)
	if !ok {
		return found, false
	}
	if gpus := j.Logged[found.Xid]; found.Xid != 0 && len(gpus) < keptFindings && !slices.Contains(gpus, found.GPU) {
		if j.Logged == nil {
			j.Logged = map[int][]string{}
		}
		j.Logged[found.Xid] = append(gpus, found.GPU)
	}
	j.find(now, found)
	return found, true
}

// find records a finding, and lets it start or worsen the fault.
func (j *judge) find(now time.Time, f finding) {
	now = now.UTC().Round(0)
	alike := func(other finding) bool {
		return other.Xid == f.Xid && other.Like == f.Like && other.Text == f.Text && j.same(other.GPU, f.GPU)
	}
	if f.Xid != 0 && !slices.ContainsFunc(j.Events, func(e event) bool { return now.Sub(e.Time) < burst && alike(e.finding) }) {
		if j.Events = append(j.Events, event{now, f}); len(j.Events) > keptEvents {
			// An application's errors must not push the hardware's out.
			harmless := slices.IndexFunc(j.Events[:keptEvents], func(e event) bool { return j.action(e.finding) == wire.ActionNone })
			j.Events = slices.Delete(j.Events, max(harmless, 0), max(harmless, 0)+1)
		}
	}
	if !worse(j.action(f), wire.ActionNone) || slices.ContainsFunc(j.Findings, alike) {
		return
	}
	if len(j.Findings) == 0 {
		j.ID, j.Since = rand.Text(), now
	}
	if len(j.Findings) < keptFindings || worse(j.action(f), j.fault().Action) {
		j.Findings = append(j.Findings, f)
	}
}

// fault returns the earliest of the worst findings, or nil.
func (j *judge) fault() *wire.Fault {
	if len(j.Findings) == 0 {
		return nil
	}
	worst := j.Findings[0]
	for _, f := range j.Findings {
		if worse(j.action(f), j.action(worst)) {
			worst = f
		}
	}
	gpu := j.identify(worst.GPU)
	fault := &wire.Fault{ID: j.ID, Since: j.Since, Action: j.action(worst), Reason: worst.Text, Xid: worst.Xid, GPU: gpu.UUID}
	switch name := gpu.name(); {
	case worst.Xid != 0 && name != "":
		fault.Reason = fmt.Sprintf("Xid %d on %s: %s", worst.Xid, name, worst.Text)
	case worst.Xid != 0:
		fault.Reason = fmt.Sprintf("Xid %d: %s", worst.Xid, worst.Text)
	case name != "":
		fault.Reason = name + ": " + worst.Text
	}
	return fault
}

func (r Reading) name() string {
	switch {
	case r.Index >= 0:
		return "GPU " + strconv.Itoa(r.Index)
	case r.Bus != "":
		return "the GPU at " + r.Bus
	}
	return r.UUID
}

func (j *judge) condition(now time.Time) wire.Condition {
	condition := wire.Condition{Fault: j.fault()}
	if j.wanted > 0 {
		condition.Unknown = j.unknown(now)
	}
	for _, e := range j.Events {
		condition.Events = append(condition.Events, wire.Event{Time: e.Time, Xid: e.Xid, GPU: j.identify(e.GPU).UUID, Action: j.action(e.finding)})
	}
	return condition
}
