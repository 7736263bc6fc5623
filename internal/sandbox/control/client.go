// Package control shapes a running sandbox: its quotas, stock, reservations,
// images and faults. It speaks the routes under /sandbox/v1/, which Google does
// not have.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A Client talks to one sandbox. It is safe for concurrent use.
type Client struct {
	url  string
	http *http.Client
}

// New returns a client for the sandbox at url. It never uses a proxy.
func New(url string) *Client {
	return &Client{
		url:  strings.TrimRight(url, "/") + "/sandbox/v1/",
		http: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
}

// Info describes the sandbox, and so shows that it is up.
func (c *Client) Info(ctx context.Context) (Info, error) {
	var info Info
	err := c.call(ctx, "describe the sandbox", http.MethodGet, "info", nil, &info)
	return info, err
}

// SetQuota sets a limit; see [Quota] for the IDs. The error for an unknown ID
// lists the known ones.
func (c *Client) SetQuota(ctx context.Context, project, region, id string, limit int64) error {
	return c.call(ctx, "set quota "+id, http.MethodPost, "quotas", Quota{project, region, id, limit}, nil)
}

// AddReservation makes a reservation, or changes the one of that name, which
// keeps what r leaves unset.
func (c *Client) AddReservation(ctx context.Context, r Reservation) error {
	return c.call(ctx, "add reservation "+r.Name, http.MethodPost, "reservations", r, nil)
}

// SetStock limits the unreserved machines of a type that can run in a zone at
// once, counting those that already do. A negative count lifts the limit.
func (c *Client) SetStock(ctx context.Context, zone, machineType string, count int) error {
	return c.call(ctx, "set stock of "+machineType, http.MethodPost, "stock", Stock{zone, machineType, count}, nil)
}

// AddMachineType offers a machine type in every zone.
func (c *Client) AddMachineType(ctx context.Context, t MachineType) error {
	return c.call(ctx, "add machine type "+t.Name, http.MethodPost, "machineTypes", t, nil)
}

// AddImage publishes an image.
func (c *Client) AddImage(ctx context.Context, image Image) error {
	return c.call(ctx, "add image "+image.Name, http.MethodPost, "images", image, nil)
}

// AddBucket makes a versioned bucket, unless the project has it already.
func (c *Client) AddBucket(ctx context.Context, b Bucket) error {
	return c.call(ctx, "add bucket "+b.Name, http.MethodPost, "buckets", b, nil)
}

// Preempt takes a running Spot machine back, which deletes or stops it as its
// instanceTerminationAction says. It waits for that only in an instant sandbox.
func (c *Client) Preempt(ctx context.Context, p Preemption) error {
	return c.call(ctx, "preempt "+p.Machine, http.MethodPost, "preemptions", p, nil)
}

// Inject adds a fault to those in force.
func (c *Client) Inject(ctx context.Context, f Fault) error {
	return c.call(ctx, "inject fault", http.MethodPost, "faults", f, nil)
}

// ClearFaults removes every fault.
func (c *Client) ClearFaults(ctx context.Context) error {
	return c.call(ctx, "clear faults", http.MethodDelete, "faults", nil, nil)
}

// Calls returns the call counts.
func (c *Client) Calls(ctx context.Context) (Calls, error) {
	var calls Calls
	err := c.call(ctx, "count calls", http.MethodGet, "calls", nil, &calls)
	return calls, err
}

// ResetCalls sets the call counts to zero.
func (c *Client) ResetCalls(ctx context.Context) error {
	return c.call(ctx, "reset call counts", http.MethodDelete, "calls", nil, nil)
}

func (c *Client) call(ctx context.Context, action, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return fmt.Errorf("%s: %w", action, err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, &body)
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %w", action, refusal(resp))
	}
	if out != nil {
		if err := json.NewDecoder(resp.Body).Decode(out); err != nil {
			return fmt.Errorf("%s: read the reply: %w", action, err)
		}
	}
	return nil
}

// refusal returns the message of an error reply.
func refusal(resp *http.Response) error {
	var reply struct{ Error struct{ Message string } }
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Error.Message == "" {
		return fmt.Errorf("the server answered %s, and may not be a sandbox", resp.Status)
	}
	return errors.New(reply.Error.Message)
}
