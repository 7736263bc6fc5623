package objstore

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"github.com/muster-hpc/muster/objects"
)

// A server first writes a line of greeting and the protocol's version. Requests
// and replies then alternate, as gobs. Adding a field does not change the version.
const (
	greeting = "muster-store"
	protocol = 1
)

// NoStore is the line that stands in for a server where there is no store.
const NoStore = greeting + " 0"

type request struct {
	// Verb is "get", "put", "delete", "list" or "read". The last two have a prefix for Key.
	Verb    string
	Key     string
	Data    []byte
	Version objects.Version
}

type reply struct {
	Object  objects.Object
	Keys    []string
	Objects map[string]objects.Object
	// Error is empty on success.
	Error                       string
	NotFound, Conflict, NoStore bool
}

// Serve answers one Remote until its input ends. It keeps nothing between
// requests, and refuses each for which check fails.
func Serve(ctx context.Context, store objects.Store, check func() error, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintf(out, "\n%s %d\n", greeting, protocol); err != nil {
		return err
	}
	requests, replies := gob.NewDecoder(in), gob.NewEncoder(out)
	for {
		var req request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a request: %w", err)
		}
		var rep reply
		err := check()
		if err == nil {
			rep, err = answer(ctx, store, req)
		}
		if err != nil {
			rep = reply{Error: err.Error(), NotFound: errors.Is(err, objects.ErrNotFound), Conflict: errors.Is(err, objects.ErrConflict), NoStore: errors.Is(err, ErrNoStore)}
		}
		if err := replies.Encode(rep); err != nil {
			return err
		}
	}
}

func answer(ctx context.Context, store objects.Store, req request) (rep reply, err error) {
	switch req.Verb {
	case "get":
		rep.Object, err = store.Get(ctx, req.Key)
	case "put":
		rep.Object.Version, err = store.Put(ctx, req.Key, req.Data, req.Version)
	case "delete":
		err = store.Delete(ctx, req.Key, req.Version)
	case "list":
		rep.Keys, err = store.List(ctx, req.Key)
	case "read":
		rep.Objects, err = readAll(ctx, store, req.Key)
	default:
		err = fmt.Errorf("this agent does not know the request %q", req.Verb)
	}
	return rep, err
}

func readAll(ctx context.Context, store objects.Store, prefix string) (map[string]objects.Object, error) {
	keys, err := store.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	all := map[string]objects.Object{}
	for _, key := range keys {
		if object, err := store.Get(ctx, key); err == nil {
			all[key] = object
		} else if !errors.Is(err, objects.ErrNotFound) {
			return nil, err
		}
	}
	return all, nil
}
