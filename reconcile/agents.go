package reconcile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// agents are the binaries that this muster hands to its machines.
type agents struct {
	files map[string]string

	mu   sync.Mutex
	sums map[string]string
}

// checksums returns the checksum of each of those agents that is at hand.
func (a *agents) checksums(architectures []string) (map[string]string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sums == nil {
		a.sums = map[string]string{}
	}
	sums := map[string]string{}
	for _, arch := range architectures {
		if file := a.files[arch]; file != "" && a.sums[arch] == "" {
			sum, err := wire.AgentChecksum(file)
			if err != nil {
				return nil, fmt.Errorf("read the agent: %w", err)
			}
			a.sums[arch] = sum
		}
		sums[arch] = a.sums[arch]
	}
	return sums, nil
}

// deliver puts the agents that the orders name in the mailbox.
func (a *agents) deliver(ctx context.Context, mailbox objects.Store, wanted map[string]string) error {
	present, err := mailbox.List(ctx, wire.AgentPrefix)
	if err != nil {
		return err
	}
	for arch, sum := range wanted {
		if slices.Contains(present, wire.AgentPrefix+sum) || a.files[arch] == "" {
			continue
		}
		binary, err := os.ReadFile(a.files[arch])
		if err != nil {
			return fmt.Errorf("read the agent: %w", err)
		}
		if actual := sha256.Sum256(binary); hex.EncodeToString(actual[:]) != sum {
			return fmt.Errorf("%s is not the agent that the plan named; run apply again", a.files[arch])
		}
		if _, err := mailbox.Put(ctx, wire.AgentPrefix+sum, binary, objects.Absent); err != nil && !errors.Is(err, objects.ErrConflict) {
			return err
		}
	}
	return nil
}
