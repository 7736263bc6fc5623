package plan

import "time"

// A VolumeStatus is one volume that carries the fleet's mark.
type VolumeStatus struct {
	Name string `json:"name"`
	// Cluster is the one that made it, which may have been deleted.
	Cluster string `json:"cluster"`
	// Location is PROJECT/ZONE or PROJECT/REGION.
	Location string `json:"location"`
	// Kind is "filestore", "lustre", or "disk" for a head's state disk. Type is the
	// tier, the throughput or the disk type.
	Kind      string    `json:"kind"`
	Type      string    `json:"type"`
	SizeGiB   int64     `json:"sizeGiB"`
	Address   string    `json:"address,omitempty"`
	Created   time.Time `json:"created,omitzero"`
	Protected bool      `json:"protected"`
	// Kept is set when no running cluster owns it any more.
	Kept bool `json:"kept"`
	// UsedBy names the clusters that mount it, or whose config asks to.
	UsedBy []string `json:"usedBy"`
	// Monthly is its price in US dollars. It is absent when that is unknown.
	Monthly *float64 `json:"monthly,omitempty"`
}
