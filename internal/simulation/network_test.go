package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/objects"
)

// weather holds the faults of the network that are in force.
type weather []spell

// A spell harms some of the calls that match it, until a time.
type spell struct {
	until time.Time
	// party and call are parts of the name and of the key that it matches.
	party, call string
	// It harms one call in so many.
	oneIn int
	harm  harm
	// delay is about how long a slow call takes.
	delay time.Duration
}

type harm string

const (
	throttled harm = "throttled"
	lostReply harm = "lost replies"
	// A slow call arrives within the half of a lease's term that is left for it.
	slow harm = "slow calls"
)

// strikes returns the spell that does that harm to a call, or nil.
func (w *world) strikes(h harm, from *party, key string) *spell {
	for _, s := range w.weather {
		if s.harm == h && time.Now().Before(s.until) && strings.Contains(from.name, s.party) && strings.Contains(key, s.call) && w.oneIn(s.oneIn) {
			return &s
		}
	}
	return nil
}

func (w *world) latency(e *errand) time.Duration {
	if !strings.Contains(e.key, " ") {
		local := w.between(time.Millisecond, 50*time.Millisecond) // It stays on one computer.
		if e.key == "open" {
			local += w.openDelay
		}
		return local
	}
	if s := w.strikes(slow, e.from, e.key); s != nil {
		return s.delay - w.between(0, s.delay/8)
	}
	return w.between(50*time.Millisecond, 700*time.Millisecond)
}

// An exchange is a call that has reached the cloud, and its reply.
type exchange struct {
	*http.Request
	body  []byte
	sent  time.Time
	reply *httptest.ResponseRecorder
}

func (x *exchange) accepted() bool { return x.reply.Code < http.StatusMultipleChoices }

func (x *exchange) writes() bool {
	return x.Method != http.MethodGet && !strings.HasSuffix(x.URL.Path, "/listManagedInstances")
}

// A line is a party's connection to the cloud.
type line struct {
	w    *world
	from *party
	// deliver has the cloud answer. It runs as a step.
	deliver func(*exchange)
	// heard, if set, is shown the reply that the party gets.
	heard func(*exchange)
}

func (l line) RoundTrip(req *http.Request) (*http.Response, error) {
	// A call that is under way is not called back.
	x := &exchange{Request: req.Clone(context.WithoutCancel(req.Context())), sent: time.Now(), reply: httptest.NewRecorder()}
	if req.Body != nil {
		x.body, _ = io.ReadAll(req.Body) // It is in memory.
		req.Body.Close()
	}
	x.Body, x.Header = io.NopCloser(bytes.NewReader(x.body)), http.Header{}
	for name, values := range req.Header {
		x.Header[http.CanonicalHeaderKey(name)] = values // As a server would read them.
	}
	call := req.Method + " " + req.URL.Path
	err := l.w.send(req.Context(), l.from, call+" "+string(x.body)+req.URL.RawQuery, func() {
		if l.w.strikes(throttled, l.from, call) != nil {
			x.reply = refusal(pick(l.w, http.StatusTooManyRequests, http.StatusServiceUnavailable))
		} else if l.deliver(x); l.w.strikes(lostReply, l.from, call) != nil {
			x.reply = refusal(http.StatusBadGateway)
		}
		if l.heard != nil {
			l.heard(x)
		}
	})
	var resp *http.Response
	switch {
	case errors.Is(err, errKilled):
		resp = refusal(http.StatusGone).Result() // Nothing retries this, so the process ends.
	case err != nil:
		return nil, err
	default:
		resp = x.reply.Result()
	}
	// This outlasts the pause that the retry layer draws, which no seed decides.
	resp.Header.Set("Retry-After", "3")
	resp.Request = req
	return resp, nil
}

func refusal(status int) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	reply.WriteHeader(status)
	fmt.Fprintf(reply, `{"error": {"code": %d, "message": %q}}`, status, http.StatusText(status))
	return reply
}

var instanceID = regexp.MustCompile(`[0-9]{19,}`)

// summary names a write for the trace.
func (x *exchange) summary() string {
	path := x.URL.Path[strings.Index(x.URL.Path, "v1/")+3:]
	path = strings.NewReplacer("projects/"+project+"/", "", "zones/"+zone+"/", "").Replace(path)
	return fmt.Sprint(x.Method, " ", instanceID.ReplaceAllString(path, "ID"), " ", x.reply.Code)
}

// A shelf is a process's way to its store.
type shelf struct {
	w     *world
	from  *process
	store objects.Store
}

var errStore = errors.New("the store did not answer")

func reach[T any](ctx context.Context, s shelf, method, key string, do func() (T, error)) (none T, _ error) {
	var (
		value  T
		failed error
	)
	call := method + " store/" + key
	if err := s.w.send(ctx, s.from.party, call, func() {
		if s.w.strikes(throttled, s.from.party, call) != nil {
			failed = errStore
			return
		}
		if value, failed = do(); s.w.strikes(lostReply, s.from.party, call) != nil {
			value, failed = none, errStore
		}
		if method != http.MethodGet {
			s.w.burnFuse(s.from)
		}
	}); err != nil {
		return none, err
	}
	return value, failed
}

func (s shelf) Get(ctx context.Context, key string) (objects.Object, error) {
	return reach(ctx, s, http.MethodGet, key, func() (objects.Object, error) { return s.store.Get(ctx, key) })
}

func (s shelf) List(ctx context.Context, prefix string) ([]string, error) {
	return reach(ctx, s, http.MethodGet, prefix, func() ([]string, error) { return s.store.List(ctx, prefix) })
}

func (s shelf) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	return reach(ctx, s, http.MethodPut, key, func() (objects.Version, error) {
		s.w.check.public("the store", data)
		return s.store.Put(ctx, key, data, version)
	})
}

func (s shelf) Delete(ctx context.Context, key string, version objects.Version) error {
	_, err := reach(ctx, s, http.MethodDelete, key, func() (any, error) { return nil, s.store.Delete(ctx, key, version) })
	return err
}
