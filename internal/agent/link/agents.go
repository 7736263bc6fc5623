//go:build linux

package link

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// searchRate is in requests a second. A machine that boots from older metadata asks until it is served.
const searchRate = 20

// agent returns the path of an agent binary, taking it from the mailbox once
// however many machines ask.
func (h *Hub) agent(ctx context.Context, sum string) (string, error) {
	h.mu.Lock()
	ordered := h.orders != nil && slices.Contains(slices.Collect(maps.Values(h.orders.Agents)), sum)
	h.mu.Unlock()
	path, err, _ := h.downloads.Do(sum, func() (any, error) {
		// Anyone may ask, and a checksum that the head does not have costs a call to the mailbox.
		if !ordered && !h.searches.Allow() {
			return "", errBusy
		}
		return FetchAgent(context.WithoutCancel(ctx), h.config.Mailbox, h.config.AgentDir, sum)
	})
	return path.(string), err
}

// FetchAgent returns the path in dir of a mailbox's agent binary.
func FetchAgent(ctx context.Context, mailbox objects.Store, dir, sum string) (string, error) {
	return host.KeepAgent(dir, sum, func(w io.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		object, err := mailbox.Get(ctx, wire.AgentPrefix+sum)
		if err == nil {
			_, err = w.Write(object.Data)
		}
		return err
	})
}
