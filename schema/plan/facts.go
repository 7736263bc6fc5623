package plan

import "time"

// Facts are what a provider has read for policy alone. What it could not read
// is left out.
type Facts struct {
	// Offerings has an entry for each machine type that a cluster names, in that
	// cluster's zone.
	Offerings []Offering `json:"offerings,omitempty"`
	// Disks holds the Hyperdisk ML volumes whose age matters to a pool.
	Disks []DatedDisk `json:"disks,omitempty"`
	// Commitments holds those that were bought for the fleet, ended ones included.
	Commitments []Purchase `json:"commitments,omitempty"`
	// CommitmentErrors says, by PROJECT/REGION, why they could not be listed.
	CommitmentErrors map[string]string `json:"commitmentErrors,omitempty"`
}

// Billed returns the commitments that have not ended.
func (f Facts) Billed() (billed []Purchase) {
	for _, p := range f.Commitments {
		if !p.Ended {
			billed = append(billed, p)
		}
	}
	return billed
}

// An Offering says whether a zone has a machine type at all, whatever is in stock.
type Offering struct {
	Project     string `json:"project"`
	Zone        string `json:"zone"`
	MachineType string `json:"machineType"`
	Offered     bool   `json:"offered"`
}

// A DatedDisk is an existing disk that a cluster attaches.
type DatedDisk struct {
	Project string    `json:"project"`
	Zone    string    `json:"zone"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
}

// A Purchase is a commitment that the cloud holds.
type Purchase struct {
	Name    string `json:"name"`
	Project string `json:"project"`
	Region  string `json:"region"`
	// Cluster, Pool, MachineType, Machines and Term are what it was bought for.
	Cluster     string `json:"cluster"`
	Pool        string `json:"pool"`
	MachineType string `json:"machineType"`
	Machines    int    `json:"machines"`
	Term        string `json:"term"`
	// Reservation names the one that is attached to it.
	Reservation string    `json:"reservation"`
	Ends        time.Time `json:"ends,omitzero"`
	// Ended is set once it is no longer billed.
	Ended bool `json:"ended"`
}

// A Quote is a pool's commitment entry with its price, in US dollars.
type Quote struct {
	Pool        string `json:"pool"`
	MachineType string `json:"machineType"`
	Machines    int    `json:"machines"`
	Term        string `json:"term"`
	// Total is owed over the whole term, whether or not the machines run. It is
	// absent when the type has no price for that term.
	Total *float64 `json:"total,omitempty"`
	// Saving is how much less that is than running them throughout at the pool's
	// usual price. It is absent when either price is unknown.
	Saving *float64 `json:"saving,omitempty"`
	// State is "bought", "unbought", or "unknown" when the cloud was not read.
	State string `json:"state"`
	// Purchase is set when it is bought.
	Purchase *Purchase `json:"purchase,omitempty"`
}

// The states of a Quote.
const (
	QuoteBought   = "bought"
	QuoteUnbought = "unbought"
	QuoteUnknown  = "unknown"
)
