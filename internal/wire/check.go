package wire

import (
	"fmt"
	"time"
)

// QueryCheck takes a CheckQuery and gives a CheckResult. Followed, it gives
// another whenever that changes.
const QueryCheck QueryKind = "check"

// MaxCheck is the longest that a head works on one check.
const MaxCheck = 7 * 24 * time.Hour

// A CheckOrder says how nodes are to be tested. Its fields are those of plan.Check.
type CheckOrder struct {
	Of       string             `json:"of,omitempty"`
	Level    int                `json:"level,omitempty"`
	NCCL     bool               `json:"nccl,omitempty"`
	Expected map[string]float64 `json:"expected,omitempty"`
	Seconds  int                `json:"seconds,omitempty"`
}

// Check returns an error unless a check can be begun with the order.
func (o CheckOrder) Check() error {
	switch {
	case o.Level < 1 || o.Level > 4:
		return fmt.Errorf("DCGM has no diagnostic of level %d; give a level from 1 to 4", o.Level)
	case o.Seconds < 1 || o.Seconds > int(MaxCheck.Seconds()):
		return fmt.Errorf("a check's timeout is from 1s to %.0fh", MaxCheck.Hours())
	}
	return nil
}

// A CheckQuery asks how far a check has got.
type CheckQuery struct {
	// ID is that of its task. With none, the result has only Nodes: each one's
	// verdict in the latest check that gave it any.
	ID string `json:"id"`
}

// A CheckResult is what a check has found so far.
type CheckResult struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Deadline is when the head gives up on what has not run.
	Deadline time.Time `json:"deadline"`
	// Done is set once none of its jobs is left in the queue.
	Done bool `json:"done"`
	// Problem says why the head cannot get on with it.
	Problem string `json:"problem,omitempty"`
	// Running and Waiting count its jobs.
	Running int           `json:"running"`
	Waiting int           `json:"waiting"`
	Nodes   []CheckedNode `json:"nodes"`
	// Pairs are the NCCL tests that have ended, in the order of their submission.
	Pairs []CheckedPair `json:"pairs"`
	// Notes are findings that are no one node's.
	Notes []string `json:"notes"`
}

// A Verdict is what a check makes of a node.
type Verdict string

// The verdicts.
const (
	VerdictPassed Verdict = "passed"
	// VerdictFailed and VerdictSlow are for a node that is itself at fault.
	VerdictFailed Verdict = "failed"
	VerdictSlow   Verdict = "slow"
	// VerdictSuspect is for one that did badly in pairs, and may not be the cause.
	VerdictSuspect Verdict = "suspect"
	// VerdictUnchecked is for one that has not had every test, and failed none.
	VerdictUnchecked Verdict = "unchecked"
	// VerdictUntestable is for one on which a test cannot run, as when it lacks a program.
	VerdictUntestable Verdict = "untestable"
)

// A CheckedNode is one node's result.
type CheckedNode struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
	// BusBandwidth is the best that it reached in a pair, and Expected the least
	// that passes, in GB/s. Either is zero when there is none.
	BusBandwidth float64 `json:"busBandwidth,omitempty"`
	Expected     float64 `json:"expected,omitempty"`
	// Began and InstanceID say when and on which machine, in a result that sums up
	// several checks.
	InstanceID string    `json:"instanceId,omitempty"`
	Began      time.Time `json:"began,omitzero"`
}

// A CheckedPair is one NCCL test.
type CheckedPair struct {
	Nodes        []string `json:"nodes"`
	Job          string   `json:"job"`
	Verdict      Verdict  `json:"verdict"`
	Reason       string   `json:"reason,omitempty"`
	BusBandwidth float64  `json:"busBandwidth,omitempty"`
}
