// Package objstore implements objects.Store in memory, in a directory, and at
// the far end of a stream.
package objstore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/objects"
)

// Memory is a store that lasts as long as the process. Its zero value is empty
// and ready for use.
type Memory struct {
	mu      sync.Mutex
	last    objects.Version
	objects map[string]objects.Object
}

// Get implements objects.Store.
func (m *Memory) Get(_ context.Context, key string) (objects.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[key]
	if !ok {
		return object, fmt.Errorf("read %s: %w", key, objects.ErrNotFound)
	}
	object.Data = bytes.Clone(object.Data)
	return object, nil
}

// Put implements objects.Store.
func (m *Memory) Put(_ context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects[key].Version != version {
		return 0, fmt.Errorf("write %s: %w", key, objects.ErrConflict)
	}
	if m.objects == nil {
		m.objects = map[string]objects.Object{}
	}
	m.last++
	m.objects[key] = objects.Object{Data: bytes.Clone(data), Version: m.last, Updated: time.Now()}
	return m.last, nil
}

// List implements objects.Store.
func (m *Memory) List(_ context.Context, prefix string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := slices.Sorted(maps.Keys(m.objects))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}

// Delete implements objects.Store.
func (m *Memory) Delete(_ context.Context, key string, version objects.Version) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if object, ok := m.objects[key]; ok && object.Version != version {
		return fmt.Errorf("delete %s: %w", key, objects.ErrConflict)
	}
	delete(m.objects, key)
	return nil
}
