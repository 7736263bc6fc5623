package console

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A board is all that the console has been told. It is replaced, and never changed.
type board struct {
	Branch
	fetchError string
	// seen is when the clusters were last looked at, and failure why the latest look
	// gave nothing.
	seen     time.Time
	failure  string
	clusters map[string]*cluster
	findings []plan.Finding
	// planned is the commit that the plans lead to.
	planned  string
	outcomes map[string]plan.Outcome

	pulls      []Pull
	pullsError string
}

// A Branch is the followed one, as it was last fetched.
type Branch struct {
	Name, Head string
	// Refusal says why the newest commit is not applied at all.
	Refusal string
	// Fleet is that of the newest commit that is trusted and loads.
	Fleet schema.Fleet
}

// A Pull is an open pull request into the branch.
type Pull struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	URL    string `json:"url"`
	// These come from its preview.
	State    string   `json:"state,omitempty" enum:"success,failure,error" doc:"The verdict of its preview, if this process has made one."`
	Summary  string   `json:"summary,omitempty"`
	Clusters []string `json:"clusters,omitempty" doc:"Those that it would change."`
}

// A cluster is the last that could be read of one.
type cluster struct {
	plan.ClusterStatus
	plan plan.Cluster
	// seen is when that was, and failure why it could not be read since.
	seen    time.Time
	failure string
	// silence says why the scheduler's side is unknown. Unheard then holds the jobs
	// that it last had.
	silence string
	unheard []plan.JobStatus
}

func (c *Console) post(change func(*board)) {
	c.posting.Lock()
	defer c.posting.Unlock()
	next := *c.board.Load()
	change(&next)
	c.board.Store(&next)
}

// Fetched tells the console of the branch's newest commit.
func (c *Console) Fetched(branch Branch) { c.post(func(b *board) { b.Branch = branch }) }

// Tried tells the console how the latest fetch went.
func (c *Console) Tried(err error) {
	c.post(func(b *board) {
		if b.fetchError = ""; err != nil {
			b.fetchError = c.Hide(err.Error())
		}
	})
}

// Saw tells the console what a look at the whole fleet found.
func (c *Console) Saw(survey reconcile.Survey) {
	c.post(func(b *board) {
		before := b.clusters
		b.planned = survey.Plan.Commit
		b.seen, b.failure, b.findings, b.clusters = time.Now(), "", survey.Findings, map[string]*cluster{}
		for i, status := range survey.Clusters {
			now, was := &cluster{ClusterStatus: status, plan: survey.Plan.Clusters[i], seen: b.seen, silence: c.Hide(inspect.Silence(status))}, before[status.Name]
			if status.Phase == plan.PhaseUnknown {
				now.silence = cmp.Or(c.Hide(status.Error), "the cluster's config cannot be read")
			}
			switch {
			case was == nil:
			case status.Error != "" && was.Phase != plan.PhaseUnknown:
				*now = *was
			case now.silence != "":
				now.unheard = slices.Concat(was.Queue, was.unheard)
			}
			now.failure, b.clusters[status.Name] = c.Hide(status.Error), now
		}
	})
}

// Passed tells the console how the loop stands with each cluster, or why it could
// look at none.
func (c *Console) Passed(round plan.Round, err error) {
	c.post(func(b *board) {
		if err != nil {
			b.failure = c.Hide(err.Error())
			return
		}
		b.outcomes = map[string]plan.Outcome{}
		for _, o := range round.Outcomes {
			b.outcomes[o.Cluster] = plan.Outcome{State: o.State, Reason: c.Hide(o.Reason)}
		}
	})
}

// Listed tells the console of the open pull requests, or why they are unknown.
func (c *Console) Listed(pulls []Pull, err error) {
	c.post(func(b *board) {
		if err != nil {
			b.pullsError = c.Hide(err.Error())
			return
		}
		b.pulls, b.pullsError = slices.SortedFunc(slices.Values(pulls), func(a, b Pull) int { return b.Number - a.Number }), ""
	})
}

// look returns the board, and sees to it that a newer one follows if it is old.
// However many look, that is asked for once in each Refresh.
func (c *Console) look() *board {
	b, asked := c.board.Load(), c.asked.Load()
	if time.Since(b.seen) > c.Refresh && time.Since(*asked) > c.Refresh && c.asked.CompareAndSwap(asked, new(time.Now())) {
		c.backend.Look(false)
	}
	return b
}

func (b *board) sorted() []*cluster {
	return slices.SortedFunc(maps.Values(b.clusters), func(a, b *cluster) int { return cmp.Compare(a.Name, b.Name) })
}

// described returns what the branch says of a cluster, or else what it was last
// moved toward. It may be nil.
func (b *board) described(c *cluster) *schema.Cluster {
	if i, found := slices.BinarySearchFunc(b.Fleet.Clusters, c.Name, func(d schema.Cluster, name string) int { return cmp.Compare(d.Name, name) }); found {
		return &b.Fleet.Clusters[i]
	}
	return c.Spec
}

// Freshness says how old some data is.
type Freshness struct {
	AsOf       time.Time `json:"asOf,omitzero" doc:"When it was read. It is absent before the first reading."`
	AgeSeconds int       `json:"ageSeconds"`
	Stale      bool      `json:"stale" doc:"It is older than it should be, or the latest try to read it failed."`
	Error      string    `json:"error,omitempty" doc:"Why that try failed."`
	Pending    bool      `json:"pending,omitempty" doc:"The first reading is under way."`
	Renewing   bool      `json:"renewing,omitempty" doc:"A later one is."`
}

// slack is how long a look may take before what it replaces counts as stale.
const slack = 30 * time.Second

func (c *Console) freshness(seen time.Time, failure string) Freshness {
	if seen.IsZero() {
		return Freshness{Stale: failure != "", Error: failure, Pending: failure == ""}
	}
	age := time.Since(seen)
	return Freshness{AsOf: seen.UTC(), AgeSeconds: int(age.Seconds()), Stale: failure != "" || age > max(c.Interval, c.Refresh)+slack, Error: failure}
}
