package wire

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The keys of queries. Askers share one key, so that the head need not list.
// Only the head writes and deletes answers.
const (
	QueriesKey = "queries.json"
	// AnswerPrefix is followed by a query's ID.
	AnswerPrefix = ReportPrefix + "answers/"
)

const (
	// QueryLife is how long the head serves a query that is not renewed.
	QueryLife = 2 * time.Minute
	// MaxQueries is how many queries can be open at once.
	MaxQueries = 32
)

// Queries are the open questions to a head. Each asker adds and removes its own.
type Queries struct {
	Version int     `json:"version"`
	Open    []Query `json:"open"`
}

// A Query is one question. It changes nothing in the cluster.
type Query struct {
	// ID is random, and holds only capitals and digits.
	ID     string          `json:"id"`
	Kind   QueryKind       `json:"kind"`
	Params json.RawMessage `json:"params"`
	// Follow asks for more parts as there is more to say.
	Follow bool `json:"follow,omitempty"`
	// Renewed is by the asker's clock. The head looks only for a change in it.
	Renewed time.Time `json:"renewed"`
}

// A QueryKind decides the types of a query's Params and its parts' Result.
type QueryKind string

// The kinds of query.
const (
	// QueryLog takes a LogQuery and gives LogLines.
	QueryLog QueryKind = "log"
	// QueryJobs takes a JobsQuery and gives FinishedJobs.
	QueryJobs QueryKind = "jobs"
)

// An Answer is the head's reply. That to a followed query is written again at
// least every Heartbeat, and holds only the recent parts.
type Answer struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Error says why the latest attempt gave nothing.
	Error string `json:"error,omitempty"`
	// Last is the number of the latest part. They count from one.
	Last  int    `json:"last"`
	Parts []Part `json:"parts,omitempty"`
	// Cursor lets the head, or the next one, carry on after the latest part.
	Cursor string `json:"cursor,omitempty"`
}

// A Part is one instalment of an answer.
type Part struct {
	Number int             `json:"number"`
	Time   time.Time       `json:"time"`
	Result json.RawMessage `json:"result"`
}

// The logs that can be asked for.
const (
	LogController = "slurmctld"
	LogAccounting = "slurmdbd"
	LogWorker     = "slurmd"
	LogAgent      = "agent"
	LogLifecycle  = "lifecycle"
	LogSetup      = "setup"
	LogKubelet    = "kubelet"
	LogRuntime    = "containerd"
)

// Logs returns the logs that a machine keeps, the most wanted first.
func (m Member) Logs(kubernetes bool) (logs []string) {
	if m.Role == RoleHead && !kubernetes {
		logs = append(logs, LogController, LogAccounting)
	}
	if m.Works() && kubernetes {
		logs = append(logs, LogKubelet, LogRuntime)
	} else if m.Works() {
		logs = append(logs, LogWorker)
	}
	if logs = append(logs, LogAgent, LogLifecycle); m.Adopted {
		logs = append(logs, LogSetup)
	}
	return logs
}

// The bounds of one part.
const (
	MaxLogLines = 10000
	MaxLogBytes = 256 << 10
	MaxJobs     = 5000
)

// A LogQuery asks for the end of a machine's log.
type LogQuery struct {
	Node string `json:"node"`
	Log  string `json:"log"`
	// Tail is how many lines the first part has, at most.
	Tail int `json:"tail"`
}

// Check returns an error unless the log is one of those.
func (q LogQuery) Check(logs []string) error {
	if !slices.Contains(logs, q.Log) {
		return fmt.Errorf("%s keeps no log %q; choose one of %s", q.Node, q.Log, strings.Join(logs, ", "))
	}
	return nil
}

// LogLines are lines of a log, oldest first, without their line ends.
type LogLines struct {
	Lines []string `json:"lines"`
	// Cut is set when MaxLogBytes left out some of the lines that were asked for.
	Cut bool `json:"cut,omitempty"`
}

// A JobsQuery asks for the jobs that finished last.
type JobsQuery struct {
	// User is empty for everyone's.
	User  string `json:"user,omitempty"`
	Limit int    `json:"limit"`
}

// FinishedJobs lists jobs, the last to finish first.
type FinishedJobs struct {
	Jobs []Job `json:"jobs"`
	// More is set when older jobs may have been left out.
	More bool `json:"more,omitempty"`
}
