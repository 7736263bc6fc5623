package schema

// Limits bound what the clusters of a fleet may ask for. A budget is in whole
// US dollars a month, and zero sets none.
type Limits struct {
	// MonthlyBudget is for all clusters together.
	MonthlyBudget int64 `json:"monthlyBudget"`
	// ClusterMonthlyBudget is for each cluster that has none in Clusters.
	ClusterMonthlyBudget int64 `json:"clusterMonthlyBudget"`
	// Clusters holds the limits of single clusters, by name.
	Clusters map[string]ClusterLimits `json:"clusters"`
	// MachineTypes lists the allowed types and families, in which * stands for
	// any text. It is empty when every type is allowed.
	MachineTypes []string `json:"machineTypes"`
}

// ClusterLimits bound one cluster.
type ClusterLimits struct {
	MonthlyBudget int64 `json:"monthlyBudget"`
}

// A Waiver turns one rule's denials of one cluster into warnings, for a time.
type Waiver struct {
	Rule    string `json:"rule"`
	Cluster string `json:"cluster"`
	Reason  string `json:"reason"`
	// Expires is its last day in UTC, as YYYY-MM-DD.
	Expires string `json:"expires"`
	// File and Line say where it is written.
	File string `json:"file"`
	Line int    `json:"line"`
}

// Prices are in US dollars.
type Prices struct {
	// AsOf is when they were looked up, as YYYY-MM-DD or YYYY-MM, if that is known.
	AsOf string `json:"asOf"`
	// Machines is per hour, by machine type and then capacity model or
	// commitment term.
	Machines map[string]map[string]float64 `json:"machines"`
	// Disks is per GiB and month, by disk type.
	Disks map[string]float64 `json:"disks"`
	// Filestore is per GiB and month, by tier.
	Filestore map[string]float64 `json:"filestore"`
	// Lustre is per GiB and month, by throughput.
	Lustre map[string]float64 `json:"lustre"`
}
