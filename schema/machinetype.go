package schema

// A MachineType is one entry of the catalogue. Policies and providers judge a
// machine by these facts and never by its name, so a new type is one entry.
// An empty list or string sets no limit.
type MachineType struct {
	// Family is the name that Google's documents use, such as "A3 Ultra".
	Family string `json:"family"`
	// Arch is "amd64" or "arm64".
	Arch           string `json:"arch"`
	CPUs           int    `json:"cpus"`
	ThreadsPerCore int    `json:"threadsPerCore"`
	MemoryMiB      int64  `json:"memoryMiB"`
	GPUs           int    `json:"gpus"`
	// Accelerator is Google's name for the GPU, such as "nvidia-h100-80gb".
	Accelerator string `json:"accelerator"`
	// GPUType is Slurm's name for the GPU, such as "h100".
	GPUType      string `json:"gpuType"`
	GPUMemoryGiB int    `json:"gpuMemoryGiB"`
	LocalSSDGiB  int    `json:"localSSDGiB"`

	// CPUPlatform is the one platform that the type runs on.
	CPUPlatform string `json:"cpuPlatform"`
	// BootDiskTypes lists the types it can boot from, the default first.
	BootDiskTypes []string `json:"bootDiskTypes"`
	// Models lists the capacity models that it can be obtained by.
	Models []string `json:"models"`
	// Zones lists where it is known to be offered.
	Zones []string `json:"zones"`
	// ConfidentialType is the confidential computing technology that it
	// offers, such as "TDX", or empty when it offers none.
	ConfidentialType  string   `json:"confidentialType"`
	ConfidentialZones []string `json:"confidentialZones"`

	HyperdiskOnly   bool `json:"hyperdiskOnly"`
	NoRegionalDisk  bool `json:"noRegionalDisk"`
	NoWindows       bool `json:"noWindows"`
	NoSoleTenancy   bool `json:"noSoleTenancy"`
	NoLiveMigration bool `json:"noLiveMigration"`
	// FixedType is set when a machine cannot change to or from this type.
	FixedType bool `json:"fixedType"`
	// DomainSize is how many machines share an NVLink domain, or zero.
	DomainSize int `json:"domainSize"`
	// Fabric is nil for a type with one ordinary interface.
	Fabric *Fabric `json:"fabric,omitempty"`
	// Plugin is what NCCL needs to use the fabric: "gib", "tcpxo", "tcpx" or nothing.
	Plugin string `json:"plugin"`
	// BusBandwidth is the least that a healthy NCCL all-gather of large messages
	// reaches across machines, in GB/s, or zero when it is not known.
	BusBandwidth int `json:"busBandwidth"`
	// QuotaName is the X of Google's quotas PREEMPTIBLE_NVIDIA_X_GPUS and
	// COMMITTED_NVIDIA_X_GPUS.
	QuotaName string `json:"quotaName"`
	// QuotaFamily is the gpu_family under which on-demand GPUs count. Without one
	// they count as NVIDIA_X_GPUS.
	QuotaFamily string `json:"quotaFamily"`
	// NoSelfReservation is set when only Google can make a reservation of it.
	NoSelfReservation bool `json:"noSelfReservation"`
	// NoFlexibleCommitment is set when flexible commitments do not cover it.
	NoFlexibleCommitment bool `json:"noFlexibleCommitment"`
	// CommitmentType is Google's, such as "ACCELERATOR_OPTIMIZED_A3". It is empty
	// when muster cannot buy one.
	CommitmentType string `json:"commitmentType"`
	// HyperdiskMLSince is the first day, as YYYY-MM-DD, on which a Hyperdisk ML
	// must have been made for the type to attach it.
	HyperdiskMLSince string `json:"hyperdiskMLSince"`
	// Home is the shared home that Google recommends, if it recommends one.
	Home *HomeGuidance `json:"home,omitempty"`
}

// HomeGuidance is the smallest Filestore recommended for /home.
type HomeGuidance struct {
	Tier    string `json:"tier"`
	SizeGiB int64  `json:"sizeGiB"`
}

// A Fabric is a machine's interfaces, in order: the first on the cluster's own
// network, then one on each extra network, then those for RDMA.
type Fabric struct {
	// NICType is that of all but the RDMA interfaces: "GVNIC" or "IDPF".
	NICType string `json:"nicType"`
	// MTU is that of the cluster's own network.
	MTU int `json:"mtu"`
	// DualStack gives all but the RDMA interfaces an internal IPv6 address too.
	DualStack     bool `json:"dualStack"`
	ExtraNetworks int  `json:"extraNetworks"`
	ExtraMTU      int  `json:"extraMtu"`
	// RDMAInterfaces share one network, whose profile is ZONE-vpc-RDMAProfile. With
	// "roce" each has a subnet, and with "roce-metal" Google makes the only one.
	RDMAInterfaces int    `json:"rdmaInterfaces"`
	RDMAProfile    string `json:"rdmaProfile"`
	RDMAMTU        int    `json:"rdmaMtu,omitempty"`
}
