package wire

import "slices"

// A Mount is a file system that machines mount.
type Mount struct {
	// Type is empty for NFS.
	Type MountType `json:"type,omitempty"`
	// Source is ADDRESS:/EXPORT for NFS, NID:/FILESYSTEM for Lustre, a bucket's
	// name, or a disk's device name. It is empty for scratch, and with FromHead.
	Source string `json:"source,omitempty"`
	// FromHead has the head share a directory of its state disk.
	FromHead bool `json:"fromHead,omitempty"`
	ReadOnly bool `json:"readOnly,omitempty"`
	// Pools, if set, keeps the mount to the workers of those pools.
	Pools []string `json:"pools,omitempty"`
}

// Equal reports whether two mounts are the same.
func (m Mount) Equal(o Mount) bool {
	return m.Type == o.Type && m.Source == o.Source && m.FromHead == o.FromHead && m.ReadOnly == o.ReadOnly && slices.Equal(m.Pools, o.Pools)
}

// A MountType is a way of mounting.
type MountType string

// The types of mount.
const (
	MountNFS     MountType = ""
	MountLustre  MountType = "lustre"
	MountBucket  MountType = "bucket"
	MountDisk    MountType = "disk"
	MountScratch MountType = "scratch"
)
