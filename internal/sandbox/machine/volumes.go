package machine

import "net/netip"

// Volumes finds the directories behind what one machine may mount. Each method
// fails if the cloud, as it is now, does not let that machine have it.
type Volumes interface {
	Lustre(address netip.Addr, filesystem string) (dir string, err error)
	// Bucket returns a copy of a bucket's objects, and whether the machine's
	// service account may only read them.
	Bucket(name string) (dir string, readOnly bool, err error)
	// Disk also finds a disk that was attached after the machine booted.
	Disk(device string) (dir string, readOnly bool, err error)
}
