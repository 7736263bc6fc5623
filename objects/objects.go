// Package objects defines the small key-value store that carries a cluster's
// mailbox and a fleet's records.
package objects

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNotFound means that the store was read and does not hold the key. A
	// store that cannot be read, such as a missing bucket, gives some other error.
	ErrNotFound = errors.New("no such object")
	// ErrConflict means that the key is not at the version that a write named.
	ErrConflict = errors.New("object changed since it was read")
)

// A Version identifies one write of a key. A key never repeats one.
type Version int64

// Absent is the version of a key that does not exist.
const Absent Version = 0

// An Object is a key's content.
type Object struct {
	Data    []byte
	Version Version
	// Updated is when it was written, by the store's clock.
	Updated time.Time
}

// A Store maps slash-separated keys to bytes. It is safe for concurrent use.
// Callers should write any one key at most once a second.
type Store interface {
	// Get returns the key's content, or ErrNotFound.
	Get(ctx context.Context, key string) (Object, error)
	// Put writes the key if it is at version, and returns the new version. A
	// write whose reply was lost and that was sent again still succeeds.
	Put(ctx context.Context, key string, data []byte, version Version) (Version, error)
	// List returns the keys that start with prefix, sorted.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete removes the key if it is at version. A missing key is no error.
	Delete(ctx context.Context, key string, version Version) error
}
