package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

type session struct {
	Name           string  `json:"name"`
	Email          string  `json:"email,omitempty" doc:"It is absent unless the provider has verified it."`
	Role           role    `json:"role,omitempty" enum:"viewer,operator,admin" doc:"It is absent when the config gives the person none."`
	SignIn         string  `json:"signIn" enum:"token,oidc"`
	Fleet          string  `json:"fleet,omitempty"`
	Sandbox        bool    `json:"sandbox" doc:"The cloud is muster's sandbox."`
	Forge          bool    `json:"forge" doc:"Without a forge, an edit is pushed as a branch and no pull request is opened."`
	RefreshSeconds float64 `json:"refreshSeconds"`
}

type commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject,omitempty"`
}

func (c *Console) commit(id string) *commit {
	if id == "" {
		return nil
	}
	return &commit{id, c.backend.Subject(id)}
}

type fleetPage struct {
	Name       string         `json:"name"`
	Freshness  Freshness      `json:"freshness"`
	Branch     string         `json:"branch"`
	Commit     *commit        `json:"commit,omitempty" doc:"The branch's newest."`
	FetchError string         `json:"fetchError,omitempty" doc:"Why the branch could not be fetched lately."`
	Refusal    string         `json:"refusal,omitempty" doc:"Why that commit is not applied at all."`
	Findings   []plan.Finding `json:"findings" doc:"Those that belong to no one cluster."`
	Clusters   []summary      `json:"clusters"`
	Pulls      []Pull         `json:"pulls"`
	PullsError string         `json:"pullsError,omitempty" doc:"Why the pull requests could not be listed lately."`
}

type summary struct {
	Name        string            `json:"name"`
	ID          string            `json:"id" doc:"FLEET/NAME, which is how its resources are marked."`
	Freshness   Freshness         `json:"freshness"`
	Phase       plan.Phase        `json:"phase"`
	Cause       string            `json:"cause,omitempty" doc:"Why it has Failed."`
	LoopState   plan.State        `json:"loopState,omitempty" doc:"How it stands with the loop. A standby does not know."`
	LoopReason  string            `json:"loopReason,omitempty"`
	Provider    string            `json:"provider,omitempty" enum:"gcp,hosts"`
	Place       string            `json:"place,omitempty" doc:"PROJECT/ZONE, or the head of existing hosts."`
	Scheduler   string            `json:"scheduler,omitempty"`
	Silence     string            `json:"silence,omitempty" doc:"Why the scheduler's side is unknown. Ready workers, GPUs in use and jobs then mean nothing."`
	Workers     int               `json:"workers"`
	Ready       int               `json:"ready"`
	GPUs        int               `json:"gpus"`
	GPUsUsed    int               `json:"gpusUsed"`
	Jobs        *plan.JobCounts   `json:"jobs,omitempty"`
	Cost        *plan.Cost        `json:"cost,omitempty" doc:"What its machines and volumes cost now, at list prices in US dollars."`
	Commit      *commit           `json:"commit,omitempty" doc:"The last that was applied in full."`
	Changes     int               `json:"changes" doc:"Those of the current plan, drift included."`
	Drift       int               `json:"drift"`
	Pulls       []int             `json:"pulls" doc:"The open pull requests whose previews would change it."`
	Unsorted    bool              `json:"unsorted,omitempty" doc:"Some open pull request has no preview here, so pulls may lack it."`
	Unavailable map[string]string `json:"unavailable" doc:"For each action that the caller cannot take now, why."`
}

type catalogue struct {
	MachineTypes map[string]schema.MachineType `json:"machineTypes"`
	Places       []schema.GCP                  `json:"places" doc:"Where the fleet's clusters are."`
}

func (c *Console) routeFleet(api huma.API) {
	register(api, huma.Operation{OperationID: "session", Method: http.MethodGet, Path: "/session", Summary: "Who is calling"}, nobody,
		func(ctx context.Context, _ *struct{}) (session, error) {
			v, fleet := visitorOf(ctx), c.board.Load().Fleet.Name
			if v.role == nobody && fleet == "" {
				return session{}, huma.Error503ServiceUnavailable("the fleet's config, which gives the roles, has not been read yet")
			} else if v.role == nobody {
				fleet = ""
			}
			return session{v.Name, v.Email, v.role, c.SignIn.method(), fleet, c.Sandbox, c.Forge, c.Refresh.Seconds()}, nil
		})
	read(api, "fleet", "/fleet", "Every cluster in brief, and the open pull requests", func(ctx context.Context, _ *struct{}) (fleetPage, error) {
		b := c.look()
		p := fleetPage{
			Name: b.Fleet.Name, Freshness: c.freshness(b.seen, b.failure), Branch: b.Name, Commit: c.commit(b.Head), Refusal: c.Hide(b.Refusal),
			Findings: listed(b.findings), Clusters: []summary{}, Pulls: listed(b.pulls), PullsError: b.pullsError, FetchError: b.fetchError,
		}
		for _, one := range b.sorted() {
			p.Clusters = append(p.Clusters, c.summarize(subject{one, b}, visitorOf(ctx)))
		}
		return p, nil
	})
	read(api, "catalogue", "/catalogue", "What a new cluster or pool can be made of", func(context.Context, *struct{}) (catalogue, error) {
		fleet := c.look().Fleet
		all := catalogue{maps.Clone(schema.Catalogue()), []schema.GCP{}}
		maps.Copy(all.MachineTypes, fleet.MachineTypes)
		for _, described := range fleet.Clusters {
			if gcp := described.GCP; gcp != nil && !slices.Contains(all.Places, schema.GCP{Project: gcp.Project, Zone: gcp.Zone}) {
				all.Places = append(all.Places, schema.GCP{Project: gcp.Project, Zone: gcp.Zone})
			}
		}
		return all, nil
	})
	register(api, huma.Operation{OperationID: "refresh", Method: http.MethodPost, Path: "/refresh", Summary: "Look again now, and wait a little for that"}, viewer, c.refresh)
}

const (
	// refreshGap is the least time between two looks that people ask for.
	refreshGap = time.Second
	// forgeGap is the same for the branch and its pull requests.
	forgeGap = 10 * time.Second
	// refreshPatience is how long a refresh waits for its look.
	refreshPatience = 10 * time.Second
)

func (c *Console) refresh(ctx context.Context, _ *struct{}) (Freshness, error) {
	if last := c.forced.Load(); time.Since(*last) > refreshGap && c.forced.CompareAndSwap(last, new(time.Now())) {
		// The forge limits its calls, which the loop needs for more than this.
		fetched := c.fetched.Load()
		c.backend.Look(time.Since(*fetched) > min(c.Refresh, forgeGap) && c.fetched.CompareAndSwap(fetched, new(time.Now())))
	}
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	for since := *c.forced.Load(); ; {
		b := c.board.Load()
		if b.seen.After(since) || b.failure != "" || ctx.Err() != nil {
			return c.freshness(b.seen, b.failure), nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *Console) freshnessOf(s subject) Freshness {
	failure := cmp.Or(s.board.failure, s.failure)
	// A report counts for some time after its head has stopped writing new ones.
	if !s.Reported.IsZero() && s.seen.Sub(s.Reported) > 2*wire.Heartbeat {
		return c.freshness(s.Reported, cmp.Or(failure, "the head has not reported since"))
	}
	return c.freshness(s.seen, failure)
}

func (c *Console) summarize(s subject, v visitor) summary {
	outcome := s.board.outcomes[s.Name]
	sum := summary{
		Name: s.Name, ID: s.board.Fleet.Name + "/" + s.Name, Freshness: c.freshnessOf(s), Phase: s.Phase, Cause: s.Cause,
		LoopState: outcome.State, LoopReason: outcome.Reason, Scheduler: s.Scheduler, Silence: s.silence, Jobs: s.Jobs,
		Cost: s.cost(), Commit: c.commit(s.Commit), Changes: len(s.plan.Changes), Pulls: []int{}, Unavailable: map[string]string{},
	}
	if spec := s.spec(); spec != nil {
		if sum.Provider, sum.Place = spec.Provider(), spec.Place(); spec.GCP != nil {
			sum.Place += "/" + spec.GCP.Zone
		}
	}
	for _, node := range s.Nodes {
		if node.Pool == "" || node.Queued {
			continue
		}
		sum.Workers, sum.GPUs, sum.GPUsUsed = sum.Workers+1, sum.GPUs+s.gpus(node), sum.GPUsUsed+node.GPUsUsed
		if node.Ready {
			sum.Ready++
		}
	}
	for _, change := range s.plan.Changes {
		if change.Cause.Outside() {
			sum.Drift++
		}
	}
	for _, pull := range s.pulls() {
		sum.Pulls = append(sum.Pulls, pull.Number)
	}
	sum.Unsorted = slices.ContainsFunc(s.board.pulls, func(p Pull) bool { return p.State == "" })
	for name, a := range c.actions {
		if why := cmp.Or(v.lacks(a.role), a.barred(s)); why != "" {
			sum.Unavailable[name] = why
		}
	}
	return sum
}

// spec returns the best description that there is, or nil.
func (s subject) spec() *schema.Cluster { return s.board.described(s.cluster) }

// gpus counts those that a machine is billed for, whether or not they answer.
func (s subject) gpus(node plan.NodeStatus) int {
	if s.Spec == nil {
		return node.GPUs
	}
	return max(node.GPUs, s.Spec.MachineTypes[node.MachineType].GPUs)
}

func (s subject) pulls() []Pull {
	return slices.DeleteFunc(listed(s.board.pulls), func(p Pull) bool { return !slices.Contains(p.Clusters, s.Name) })
}
