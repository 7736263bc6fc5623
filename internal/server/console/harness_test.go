package console

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	token        = "a-token-of-some-length"
	clientSecret = "a-secret-of-some-length"
	home         = "http://127.0.0.1:8080"
)

var errOffline = errors.New("the cloud is out of reach, and the key is " + clientSecret)

// An offline backend counts what is asked of it, and can do none of it.
type offline struct{ looks, connects, stages atomic.Int64 }

func (o *offline) Look(bool)           { o.looks.Add(1) }
func (*offline) Subject(string) string { return "Grow" }

func (o *offline) Connect(context.Context) (*reconcile.Reconciler, reconcile.Target, error) {
	o.connects.Add(1)
	return nil, reconcile.Target{}, errOffline
}

func (o *offline) Stage(context.Context, edit.Request, mirror.Author, func(Stage) error) error {
	o.stages.Add(1)
	return errOffline
}

func fixed(value string) func() (string, error) { return func() (string, error) { return value, nil } }

func newOIDC() *OIDC {
	// Nothing listens at the issuer's port.
	return &OIDC{Issuer: "http://127.0.0.1:1", ClientID: "muster", ClientSecret: fixed(clientSecret), URL: home}
}

type rig struct {
	*testing.T
	*Console
	offline
	// body is what a POST sends.
	body string
}

// newRig returns a console that has seen lab running and old terminated.
func newRig(t *testing.T, signIn SignIn) *rig {
	r := &rig{T: t, body: "{}"}
	r.Console = New(&r.offline, Options{
		SignIn: signIn, Refresh: 10 * time.Second, Interval: time.Minute, Log: slog.New(slog.DiscardHandler),
		Hide: func(text string) string { return strings.ReplaceAll(text, clientSecret, "[secret]") },
	})
	r.Fetched(Branch{Name: "main", Head: "c0ffee", Fleet: schema.Fleet{Name: "test", Console: schema.Console{
		People: map[string]string{"Viewer@example.com": "viewer", "admin@example.com": "admin"}, Groups: map[string]string{"ops": "operator"},
	}}})
	r.see(lab(), plan.ClusterStatus{Name: "old", Phase: plan.PhaseTerminated, Spec: lab().Spec})
	return r
}

func tokenRig(t *testing.T) *rig { return newRig(t, Token{fixed(token), "ada@desk"}) }

func (r *rig) see(clusters ...plan.ClusterStatus) {
	survey := reconcile.Survey{Plan: plan.Plan{Commit: "c0ffee"}}
	for _, c := range clusters {
		survey.Clusters, survey.Plan.Clusters = append(survey.Clusters, c), append(survey.Plan.Clusters, plan.Cluster{Name: c.Name})
	}
	r.Saw(survey)
}

func lab() plan.ClusterStatus {
	c := plan.ClusterStatus{
		Name: "lab", Phase: plan.PhaseRunning, Scheduler: "slurm 24.11", Jobs: &plan.JobCounts{Running: 1},
		Spec: &schema.Cluster{
			Name: "lab", GCP: &schema.GCP{Project: "acme-ml", Zone: "us-central1-a"}, MachineTypes: map[string]schema.MachineType{},
			Pools: map[string]schema.Pool{"gpu": {MachineType: "g2-standard-24", Size: 4}}, Users: map[string]schema.User{"ada": {Email: "viewer@example.com"}},
		},
		Pools: []plan.PoolStatus{{Name: "gpu", Size: 4, Machines: 4}},
		Nodes: []plan.NodeStatus{{Name: "lab-head", Role: "head", Ready: true}},
		Queue: []plan.JobStatus{{ID: "7", Name: "train", User: "ada", State: "running", Nodes: []string{"lab-gpu-001"}}, {ID: "ml/pod-0", User: "ml", State: "pending", Nodes: []string{}}},
	}
	for i, n := range []plan.NodeStatus{
		{Ready: true, State: "mixed", Drain: true, Jobs: []string{"7"}, Health: &plan.Health{State: plan.Healthy, Xids: []plan.Xid{{Code: 31}}}},
		{Ready: true, State: "idle", Health: &plan.Health{State: plan.Healthy}},
		{State: "idle", Drain: true, Health: &plan.Health{State: plan.Faulty, Xid: 79}},
		{Ready: true, State: "idle", Health: &plan.Health{State: plan.HealthUnknown}},
	} {
		n.Name, n.Pool, n.Role, n.GPUs = fmt.Sprintf("lab-gpu-%03d", i+1), "gpu", "worker", 2
		c.Nodes = append(c.Nodes, n)
	}
	return c
}

// call sends a request with headers in pairs.
func (r *rig) call(method, target string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, home+target, nil)
	if method == http.MethodPost {
		req = httptest.NewRequest(method, home+target, strings.NewReader(r.body))
		req.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

// shows checks that a read with the token holds each of the parts.
func (r *rig) shows(route string, parts ...string) {
	r.Helper()
	body := r.call(http.MethodGet, apiRoot+route, "Authorization", "Bearer "+token).Body.String()
	for _, part := range parts {
		if !strings.Contains(body, part) {
			r.Errorf("%s lacks %s:\n%s", route, part, body)
		}
	}
}

func sessionOf(t *testing.T, o *OIDC, p person) string {
	t.Helper()
	w := httptest.NewRecorder()
	if err := o.seal(w, "session", sessionLife, p); err != nil {
		t.Fatal(err)
	}
	cookie, _, _ := strings.Cut(w.Header().Get("Set-Cookie"), ";")
	return cookie
}
