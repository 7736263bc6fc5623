package objstore

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/objects"
)

// ErrNoStore means that a Remote's far end answered, and has no store.
var ErrNoStore = errors.New("it does not exist")

// A Remote is a store that Serve offers at the far end of a stream. It opens one
// when it is first used and whenever that breaks, and closes one that is idle.
type Remote struct {
	open func(context.Context) (io.ReadWriteCloser, error)
	// idle holds the one session, which is nil if there is none, while no call has it.
	idle chan *session
}

// NewRemote returns the store behind the streams that open makes.
func NewRemote(open func(context.Context) (io.ReadWriteCloser, error)) *Remote {
	r := &Remote{open: open, idle: make(chan *session, 1)}
	r.idle <- nil
	return r
}

const (
	idleLimit = 90 * time.Second
	// callLimit is for a call of no size, and each slowBytes add a second.
	callLimit = time.Minute
	slowBytes = 50 << 10
	// bulky is the size from which a write has a session of its own, so that an
	// agent's upload does not hold up the renewal of a lease.
	bulky = 1 << 20
)

type session struct {
	io.Closer
	requests *gob.Encoder
	replies  *gob.Decoder
	expiry   *time.Timer
}

func (r *Remote) dial(ctx context.Context) (*session, error) {
	stream, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	in := bufio.NewReader(stream)
	if err := awaitGreeting(in); err != nil {
		stream.Close()
		return nil, err
	}
	return &session{Closer: stream, requests: gob.NewEncoder(stream), replies: gob.NewDecoder(in)}, nil
}

// awaitGreeting skips whatever a login prints first.
func awaitGreeting(in *bufio.Reader) error {
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return err
		}
		switch version, ok := strings.CutPrefix(strings.TrimSpace(line), greeting+" "); {
		case !ok:
		case version == "0":
			return ErrNoStore
		case version == strconv.Itoa(protocol):
			return nil
		default:
			return fmt.Errorf("its agent speaks version %q of the mailbox's protocol, and this muster version %d; upgrade muster", version, protocol)
		}
	}
}

// exchange closes the session if it fails.
func (s *session) exchange(ctx context.Context, req request) (rep reply, err error) {
	defer context.AfterFunc(ctx, func() { s.Close() })()
	if err = s.requests.Encode(req); err == nil {
		err = s.replies.Decode(&rep)
	}
	if err != nil {
		s.Close()
	}
	return rep, err
}

// call reports too whether the request was sent a second time.
func (r *Remote) call(ctx context.Context, req request) (rep reply, repeated bool, err error) {
	limit := callLimit + time.Duration(len(req.Data)/slowBytes)*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %v", limit))
	defer cancel()
	var s *session
	if len(req.Data) < bulky {
		select {
		case s = <-r.idle:
		case <-ctx.Done():
			return rep, false, context.Cause(ctx)
		}
		defer func() { r.rest(s) }()
	} else {
		defer func() {
			if s != nil {
				s.Close()
			}
		}()
	}
	if s != nil && s.expiry.Stop() {
		if rep, err = s.exchange(ctx, req); err == nil {
			return rep, false, rep.err()
		}
		// It may have broken long ago, as when the far end rebooted.
		repeated = true
	}
	if s, err = r.dial(ctx); err == nil {
		rep, err = s.exchange(ctx, req)
	}
	if err == nil {
		return rep, repeated, rep.err()
	}
	if s = nil; ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return rep, repeated, err
}

// rest hands a session on to the next call.
func (r *Remote) rest(s *session) {
	if s != nil {
		s.expiry = time.AfterFunc(idleLimit, func() { s.Close() })
	}
	r.idle <- s
}

// Close ends the session, if there is one. The store can still be used.
func (r *Remote) Close() {
	if s := <-r.idle; s != nil && s.expiry.Stop() {
		s.Close()
	}
	r.idle <- nil
}

// A remoteError has the far end's words, and stands for one of package objects' errors.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

func (rep reply) err() error {
	switch {
	case rep.NoStore:
		return ErrNoStore
	case rep.NotFound:
		return remoteError{rep.Error, objects.ErrNotFound}
	case rep.Conflict:
		return remoteError{rep.Error, objects.ErrConflict}
	case rep.Error != "":
		return errors.New(rep.Error)
	}
	return nil
}

// Get implements objects.Store.
func (r *Remote) Get(ctx context.Context, key string) (objects.Object, error) {
	rep, _, err := r.call(ctx, request{Verb: "get", Key: key})
	return rep.Object, err
}

// Put implements objects.Store.
func (r *Remote) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	rep, repeated, err := r.call(ctx, request{Verb: "put", Key: key, Data: data, Version: version})
	if repeated && errors.Is(err, objects.ErrConflict) {
		// The first may have been carried out, and only its reply lost.
		if current, err := r.Get(ctx, key); err == nil && bytes.Equal(current.Data, data) {
			return current.Version, nil
		}
	}
	return rep.Object.Version, err
}

// List implements objects.Store.
func (r *Remote) List(ctx context.Context, prefix string) ([]string, error) {
	rep, _, err := r.call(ctx, request{Verb: "list", Key: prefix})
	return rep.Keys, err
}

// Delete implements objects.Store.
func (r *Remote) Delete(ctx context.Context, key string, version objects.Version) error {
	_, _, err := r.call(ctx, request{Verb: "delete", Key: key, Version: version})
	return err
}

// ReadAll returns the objects whose keys start with prefix, in one round trip.
func (r *Remote) ReadAll(ctx context.Context, prefix string) (map[string]objects.Object, error) {
	rep, _, err := r.call(ctx, request{Verb: "read", Key: prefix})
	return rep.Objects, err
}
