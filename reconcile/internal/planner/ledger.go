package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const ledgerVersion = 1

// A Ledger is what the planner remembers from one pass to the next. It travels
// in the orders, so it changes together with the roster, is the same for every
// writer, and outlasts the store.
type Ledger struct {
	Version int `json:"version"`
	// Phase is empty until the cluster is Terminating, Terminated or Failed.
	Phase plan.Phase `json:"phase,omitempty"`
	Cause string     `json:"cause,omitempty"`
	// Worked is set once the cluster has come up. Until then, Began is when work
	// began on the description whose digest is BeganOn.
	Worked  bool      `json:"worked,omitempty"`
	Began   time.Time `json:"began,omitzero"`
	BeganOn string    `json:"beganOn,omitempty"`
	// Place is the scope in which the head was made.
	Place string `json:"place,omitempty"`

	// Proven and Rolling are by group: a pool, "head" or "login".
	Proven  map[string]Shape `json:"proven,omitempty"`
	Rolling map[string]bool  `json:"rolling,omitempty"`
	// Drains and Outages are by machine.
	Drains  map[string]Drain  `json:"drains,omitempty"`
	Outages map[string]Outage `json:"outages,omitempty"`
	// Repairs is by machine. Tripped holds, for each pool whose repairs have stopped,
	// the nodes that failed together, and Resumed is when a person last let them go on.
	Repairs map[string]Mending  `json:"repairs,omitempty"`
	Tripped map[string][]string `json:"tripped,omitempty"`
	Resumed time.Time           `json:"resumed,omitzero"`
	Silence HeadSilence         `json:"silence,omitzero"`
	// Faults holds, by machine, each that stands and is left to people.
	Faults map[string]string `json:"faults,omitempty"`
	// Woken holds, by instance ID, when a machine that was stopped or on a host
	// under repair was first seen to run again. It is zero until then.
	Woken map[string]time.Time `json:"woken,omitempty"`
	// Requests has an entry for each that has been begun, by ID.
	Requests map[string]Progress `json:"requests,omitempty"`
}

// A Shape is a description of a group's machines that one of them has come up with.
type Shape struct {
	// Fields are those that a machine cannot change in place, and Pinned what
	// the cloud resolved them to.
	Fields map[string]string `json:"fields"`
	Pinned map[string]string `json:"pinned,omitempty"`
	// Pool and Type are enough to make another such machine.
	Pool schema.Pool        `json:"pool"`
	Type schema.MachineType `json:"type"`
	// Failed is the digest of a later shape with which the head or the login
	// node did not come up, for the reason in Failure.
	Failed  string `json:"failed,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// A Drain is the time from closing a machine to deleting it.
type Drain struct {
	Since time.Time `json:"since"`
	// Job is the last that the machine is known to have waited for.
	Job string `json:"job,omitempty"`
}

// An Outage is the time from deciding to delete a machine until its successor
// takes work. It is what the disruption budget counts.
type Outage struct {
	Since time.Time `json:"since"`
	// Old is the instance ID of the machine that went, if there was one.
	Old string `json:"old,omitempty"`
	// Shape is the digest of what the successor should be.
	Shape  string `json:"shape"`
	Canary bool   `json:"canary,omitempty"`
	// Job names its cohort.
	Job string `json:"job,omitempty"`
	// Error is the cloud's reason for not granting the successor.
	Error string `json:"error,omitempty"`
	// Undeleted is its reason for not deleting the machine that should go.
	Undeleted string `json:"undeleted,omitempty"`
}

// HeadSilence is about the last report of a head that has stopped writing them.
type HeadSilence struct {
	// Report is by the head's clock, and Noticed and Reset by the planner's.
	Report  time.Time `json:"report"`
	Noticed time.Time `json:"noticed"`
	Reset   time.Time `json:"reset,omitzero"`
}

// Progress is how far a request has got.
type Progress struct {
	Began time.Time `json:"began"`
	Done  bool      `json:"done,omitempty"`
	Error string    `json:"error,omitempty"`
	// Boots holds each machine's boot before a restart, and Repeated is set once
	// the restart has been sent a second time.
	Boots    map[string]string `json:"boots,omitempty"`
	Repeated bool              `json:"repeated,omitempty"`
}

// ReadLedger returns the ledger of some orders, which may be nil.
func ReadLedger(orders *wire.Orders) (Ledger, error) {
	var ledger Ledger
	if orders != nil && len(orders.Ledger) > 0 {
		var err error
		if ledger, err = wire.Decode[Ledger](orders.Ledger, ledgerVersion); err != nil {
			return Ledger{}, fmt.Errorf("read the ledger in the mailbox's orders: %w", err)
		}
	}
	ledger.Version = ledgerVersion
	ledger.Proven, ledger.Rolling, ledger.Requests = orEmpty(ledger.Proven), orEmpty(ledger.Rolling), orEmpty(ledger.Requests)
	ledger.Drains, ledger.Outages = orEmpty(ledger.Drains), orEmpty(ledger.Outages)
	ledger.Repairs, ledger.Tripped = orEmpty(ledger.Repairs), orEmpty(ledger.Tripped)
	return ledger, nil
}

// Ended reports whether the cluster will never run a job again.
func (l Ledger) Ended() bool { return l.Phase == plan.PhaseTerminated || l.Phase == plan.PhaseFailed }

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only plain data is passed.
	}
	return data
}

func digest(v any) string {
	sum := sha256.Sum256(encode(v))
	return hex.EncodeToString(sum[:8])
}
