//go:build linux

package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

var errStarting = errors.New("the head's Prometheus is starting; try again shortly")

// An api reads Prometheus: https://prometheus.io/docs/prometheus/latest/querying/api/.
type api struct {
	base   string
	client *http.Client
	// turns bounds how much of the head all queries together can take.
	turns chan struct{}
}

func newAPI(address string) *api {
	// A transport of its own uses no proxy.
	return &api{base: "http://" + address + "/api/v1/", client: &http.Client{Transport: &http.Transport{DisableCompression: true}}, turns: make(chan struct{}, 4)}
}

// A stream is one series of a result.
type stream struct {
	Metric map[string]string `json:"metric"`
	Value  point             `json:"value"`
	Values []point           `json:"values"`
}

// A point is a value at a time, in seconds since 1970.
type point struct{ at, value float64 }

// UnmarshalJSON reads the form [1700000000.5,"42"].
func (p *point) UnmarshalJSON(text []byte) error {
	at, value, _ := strings.Cut(string(text), ",")
	var atErr, valueErr error
	p.at, atErr = strconv.ParseFloat(strings.Trim(at, "[ "), 64)
	p.value, valueErr = strconv.ParseFloat(strings.Trim(value, `"] `), 64)
	return errors.Join(atErr, valueErr)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func (a *api) instant(ctx context.Context, at time.Time, expr string) ([]stream, error) {
	data, err := call[struct{ Result []stream }](ctx, a, http.MethodPost, "query", url.Values{"query": {expr}, "time": {stamp(at)}})
	return data.Result, err
}

func (a *api) over(ctx context.Context, start, end time.Time, step time.Duration, expr string) ([]stream, error) {
	data, err := call[struct{ Result []stream }](ctx, a, http.MethodPost, "query_range", url.Values{"query": {expr}, "start": {stamp(start)}, "end": {stamp(end)}, "step": {seconds(step)}})
	return data.Result, err
}

// values returns, sorted, those that a label has had in the selected series. It
// reads only the index, and may include some from just outside the period.
func (a *api) values(ctx context.Context, label, selector string, start, end time.Time) ([]string, error) {
	return call[[]string](ctx, a, http.MethodGet, "label/"+label+"/values", url.Values{"match[]": {selector}, "start": {stamp(start)}, "end": {stamp(end)}})
}

func call[Data any](ctx context.Context, a *api, method, path string, form url.Values) (Data, error) {
	var reply struct {
		Data  Data
		Error string
	}
	select {
	case a.turns <- struct{}{}:
		defer func() { <-a.turns }()
	case <-ctx.Done():
	}
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(form.Encode())
	} else {
		path += "?" + form.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, a.base+path, body)
	if err != nil {
		return reply.Data, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := a.client.Do(request)
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&reply)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch {
	case ctx.Err() != nil:
		err = fmt.Errorf("the head's Prometheus did not answer in time: %w", ctx.Err())
	case reply.Error != "":
		err = fmt.Errorf("ask the head's Prometheus: %s", reply.Error)
	case response != nil && response.StatusCode == http.StatusServiceUnavailable:
		err = errStarting
	case err != nil:
		err = fmt.Errorf("ask the head's Prometheus: %w", err)
	}
	return reply.Data, err
}
