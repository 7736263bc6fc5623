// Package machine is the seam between the sandbox's cloud, which decides that
// a machine exists, and whatever runs it.
package machine

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// A Spec is a machine that the cloud has switched on.
type Spec struct {
	// ID is the instance ID, which a replacement of the same name does not share.
	ID, Name      string
	Project, Zone string
	// Network identifies the VPC. Machines reach only those of their own VPC,
	// and two VPCs may use the same addresses.
	Network string
	// Address is the machine's address, with its subnet's prefix length.
	Address netip.Prefix
	GPUs    int
	// Accelerator is Google's name for its GPUs.
	Accelerator string
	// Defects are those that have outlasted its earlier boots.
	Defects []control.Defect
	// Metadata is the instance metadata at boot, startup-script included.
	Metadata map[string]string
	// BootDir holds the boot disk's content. The cloud makes it empty, keeps it
	// while the disk exists, and removes it afterwards.
	BootDir string
	// Disks maps the device name of each other disk to a directory kept likewise.
	Disks map[string]string
	// API is the cloud as this machine sees it: its own metadata below
	// /computeMetadata/v1/, and Google's APIs, which accept only the token that
	// its metadata hands out.
	API http.Handler
	// Share returns the directory behind a Filestore export, or an error if the
	// machine's network has no such address and export.
	Share func(address netip.Addr, export string) (dir string, err error)
	// Reboot has the cloud stop the machine and start it again, and does not wait.
	Reboot func() error
	// Volumes finds the other storage that it can mount.
	Volumes Volumes
}

// A Runner runs machines. It is safe for concurrent use, and the cloud holds
// no lock of its own while calling it.
type Runner interface {
	// Start boots a machine and returns without waiting for it to come up.
	Start(Spec) error
	// Stop cuts the power, and returns once nothing of the machine runs. An
	// unknown ID is no error.
	Stop(id string) error
	// Dial connects to a TCP port of a running machine.
	Dial(ctx context.Context, id string, port int) (net.Conn, error)
	// Console returns what the machine has printed since it booted.
	Console(id string) ([]byte, error)
	// Damage gives a running machine a defect, until it stops.
	Damage(id string, d control.Defect) error
}
