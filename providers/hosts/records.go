package hosts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema"
)

const (
	recordVersion = 1
	recordPrefix  = "hosts/"
)

// A record is what the mailbox keeps of a host that has been taken in.
type record struct {
	Version    int       `json:"version"`
	Name       string    `json:"name"`
	Pool       string    `json:"pool,omitempty"`
	InstanceID string    `json:"instanceId"`
	Joined     time.Time `json:"joined"`
	// Address is what SSH is given, and IP where the head reaches the host.
	Address  string        `json:"address"`
	IP       string        `json:"ip"`
	Arch     string        `json:"arch"`
	Hardware wire.Hardware `json:"hardware"`
	// Setup is the digest of the script that it was given.
	Setup string `json:"setup,omitempty"`
	// Spent is set between the halves of a replacement: the host still runs the
	// agent, and must be taken in again under another ID.
	Spent bool `json:"spent,omitempty"`

	stored objects.Version
}

func recordKey(name string) string { return recordPrefix + name + ".json" }

func decodeRecord(key string, object objects.Object) (record, error) {
	r, err := wire.Decode[record](object.Data, recordVersion)
	if r.stored = object.Version; err != nil && !errors.Is(err, wire.ErrNewer) {
		return r, fmt.Errorf("%s/%s on the head is damaged (%w); delete it, and apply will take that host in again as it is", wire.MailboxDir, key, err)
	}
	return r, err
}

// readRecord returns a zero record for a host that has none.
func readRecord(ctx context.Context, mailbox objects.Store, name string) (record, error) {
	object, err := mailbox.Get(ctx, recordKey(name))
	if errors.Is(err, objects.ErrNotFound) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	return decodeRecord(recordKey(name), object)
}

func (r record) write(ctx context.Context, mailbox objects.Store) error {
	r.Version = recordVersion
	data, err := json.Marshal(r)
	if err == nil {
		_, err = mailbox.Put(ctx, recordKey(r.Name), data, r.stored)
	}
	return err
}

// machineType describes the hardware, under a name such as 8xh100-224cpu-2015gib.
func (r record) machineType() *schema.MachineType {
	h := r.Hardware
	name := fmt.Sprintf("%dcpu-%dgib", h.CPUs, h.MemoryMiB>>10)
	if h.ThreadsPerCore > 1 {
		name = fmt.Sprintf("%dx%dcpu-%dgib", h.CPUs/h.ThreadsPerCore, h.ThreadsPerCore, h.MemoryMiB>>10)
	}
	if model := h.GPUType; h.GPUs > 0 {
		if model == "" {
			model = "gpu"
		}
		name = fmt.Sprintf("%dx%s-%s", h.GPUs, model, name)
	}
	if r.Arch != "amd64" {
		name += "-" + r.Arch
	}
	return &schema.MachineType{
		Family: name, Arch: r.Arch, CPUs: h.CPUs, ThreadsPerCore: h.ThreadsPerCore, MemoryMiB: h.MemoryMiB, GPUs: h.GPUs, GPUType: h.GPUType,
	}
}
