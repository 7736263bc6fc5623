package hollow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/simulated"
)

// controlPrefix is where the sandbox mounts a runner.
const controlPrefix = "/sandbox/v1/hollow/"

// A command is the body of every control request.
type command struct {
	Job    simulated.Submission `json:"job,omitzero"`
	ID     string               `json:"id,omitempty"`
	Node   string               `json:"node,omitempty"`
	Reason string               `json:"reason,omitempty"`
	Faults simulated.Faults     `json:"faults,omitzero"`
}

// A refusal has the shape of the sandbox's other errors.
type refusal struct {
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}

// ServeHTTP answers a [Client]. It takes POST CLUSTER/VERB, with or without the
// prefix that it is mounted on.
func (r *Runner) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	reply, err := r.control(req)
	if err != nil {
		var body refusal
		body.Error.Message = err.Error()
		reply = body
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(reply) // A client that has gone needs no reply.
}

func (r *Runner) control(req *http.Request) (any, error) {
	name, verb, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(req.URL.Path, controlPrefix), "/"), "/")
	if req.Method != http.MethodPost {
		return nil, errors.New("hollow machines take only POST")
	}
	var c command
	decoder := json.NewDecoder(io.LimitReader(req.Body, 1<<20))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	scheduler, wake, err := r.cluster(name)
	if err != nil {
		return nil, err
	}
	defer wake()
	switch verb {
	case "submit":
		return scheduler.Submit(c.Job)
	case "finish":
		return nil, scheduler.Finish(c.ID)
	case "jobs":
		return scheduler.Jobs(), nil
	case "drain":
		return nil, scheduler.Drain(c.Node, c.Reason)
	case "faults":
		scheduler.SetFaults(c.Faults)
		return nil, nil
	}
	return nil, fmt.Errorf("hollow machines have no route %q", verb)
}

// A Client plays the users and operators of one cluster of hollow machines.
// What it does shows in the head's next report. It is safe for concurrent use.
type Client struct {
	url  string
	http *http.Client
}

// NewClient returns a client for a cluster in the sandbox at base. It never
// uses a proxy.
func NewClient(base, cluster string) *Client {
	return &Client{
		url:  strings.TrimRight(base, "/") + controlPrefix + url.PathEscape(cluster) + "/",
		http: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
}

// Submit queues a job, and returns it as running if it could start at once.
func (c *Client) Submit(ctx context.Context, job simulated.Submission) (simulated.Job, error) {
	var queued simulated.Job
	err := c.call(ctx, "submit a job", "submit", command{Job: job}, &queued)
	return queued, err
}

// Finish completes a running job.
func (c *Client) Finish(ctx context.Context, id string) error {
	return c.call(ctx, "finish job "+id, "finish", command{ID: id}, nil)
}

// Jobs returns every job that was ever submitted, oldest first. It works
// whatever the faults, and after the head is gone.
func (c *Client) Jobs(ctx context.Context) ([]simulated.Job, error) {
	var jobs []simulated.Job
	err := c.call(ctx, "list jobs", "jobs", command{}, &jobs)
	return jobs, err
}

// Drain closes a node as a person would. With no reason, it lifts that drain.
func (c *Client) Drain(ctx context.Context, node, reason string) error {
	return c.call(ctx, "drain "+node, "drain", command{Node: node, Reason: reason}, nil)
}

// SetFaults replaces the scheduler's faults.
func (c *Client) SetFaults(ctx context.Context, faults simulated.Faults) error {
	return c.call(ctx, "set the scheduler's faults", "faults", command{Faults: faults}, nil)
}

func (c *Client) call(ctx context.Context, action, verb string, in command, out any) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", action, err)
		}
	}()
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+verb, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		var reply refusal
		_ = json.NewDecoder(resp.Body).Decode(&reply) // The status will do without it.
		return errors.New(cmp.Or(reply.Error.Message, resp.Status))
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(out)
}
