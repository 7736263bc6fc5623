package schema

// A MachineType is one entry of the catalogue. Policies judge a machine by
// these facts, never by its name. Changing one disturbs no machine, unless it
// changes a pool's default image or boot disk.
#MachineType: {
	// cpus counts its vCPUs.
	cpus!: #Positive
	// memoryMiB is its nominal memory. CUE reads 64Ki as 64 × 1024.
	memoryMiB!: #Positive
	// family is the name that findings use. Default: the type's name up to its
	// first hyphen, in capitals.
	family?: string
	// arch is its architecture. Default: "amd64".
	arch?: "amd64" | "arm64"
	// threadsPerCore divides cpus. Default: 2, or 1 on arm64 or when cpus is odd.
	threadsPerCore?: int & >=1 & <=2 @want("1 or 2")
	// gpus counts its GPUs. Default: 0.
	gpus?: #Count
	// accelerator is Google's name for the GPU, such as "nvidia-l4". Default:
	// none.
	accelerator?: #Word
	// gpuType is Slurm's name for the GPU, as in --gres=gpu:l4:1. Default:
	// accelerator without "nvidia-", or "gpu".
	gpuType?: #Word
	// gpuMemoryGiB is the memory of one GPU. Default: 0.
	gpuMemoryGiB?: #Count
	// localSSDGiB is the Local SSD that always comes with it. Default: 0.
	localSSDGiB?: int & >=0 & <=1Gi @want("a whole number, 0 or more")
	// cpuPlatform is the one platform that it runs on. Default: any.
	cpuPlatform?: string
	// bootDiskTypes lists what it can boot from, the default first. Default: any,
	// and "pd-balanced" is used; "hyperdisk-balanced" with hyperdiskOnly.
	bootDiskTypes?: [...#DiskType]
	// models lists the capacity models that it is offered by. Default: any.
	models?: [...#Model]
	// zones lists where it is known to be offered. Default: anywhere.
	zones?: [...#Zone]
	// confidentialType is the confidential computing technology that it offers.
	// Default: none.
	confidentialType?: "" | "SEV" | "SEV_SNP" | "TDX"
	// confidentialZones lists where it can be confidential. Default: anywhere.
	confidentialZones?: [...#Zone]
	// hyperdiskOnly says that it takes no Persistent Disk. Default: false.
	hyperdiskOnly?: bool
	// noRegionalDisk says that it takes no regional Persistent Disk. Default:
	// false.
	noRegionalDisk?: bool
	// noWindows says that it takes no Windows image. Default: false.
	noWindows?: bool
	// noSoleTenancy says that it cannot run on sole-tenant nodes. Default: false.
	noSoleTenancy?: bool
	// noLiveMigration says that host maintenance stops it. Default: true when it
	// has GPUs.
	noLiveMigration?: bool
	// fixedType says that Google cannot change a machine to or from this type, and
	// makes a plan warn of what the replacement may lose. Default: false.
	fixedType?: bool
	// domainSize is how many machines share an NVLink domain. Default: 0.
	domainSize?: #Count
	// fabric describes its interfaces. Default: one ordinary interface.
	fabric?: #Fabric
	// plugin is what NCCL needs to use the fabric. Default: none.
	plugin?: "" | "gib" | "tcpxo" | "tcpx"
	// busBandwidth is the least, in GB/s, that a healthy NCCL all-gather of large
	// messages reaches across machines. Default: 0, for not known.
	busBandwidth?: #Count
	// quotaName is the X of Google's quota PREEMPTIBLE_NVIDIA_X_GPUS. Default:
	// none, and GPU quota is not checked.
	quotaName?: =~"^[_A-Z0-9]*$" @want("capitals, digits and underscores, such as \"H100\"")
	// quotaFamily is the gpu_family under which on-demand GPUs count. Default:
	// none, and they count as NVIDIA_X_GPUS.
	quotaFamily?: =~"^[_A-Z0-9]*$" @want("capitals, digits and underscores, such as \"NVIDIA_H100\"")
	// noSelfReservation says that only Google can reserve it. Default: false.
	noSelfReservation?: bool
	// noFlexibleCommitment says that flexible commitments do not cover it. Default:
	// false.
	noFlexibleCommitment?: bool
	// commitmentType is Google's name for its resource commitments. Default: none,
	// and muster buys none.
	commitmentType?: =~"^[_A-Z0-9]*$" @want("capitals, digits and underscores, such as \"ACCELERATOR_OPTIMIZED_A3\"")
	// hyperdiskMLSince is the first day on which a Hyperdisk ML must have been made
	// for it to attach the disk. Default: any.
	hyperdiskMLSince?: =~"^([0-9]{4}-[0-9]{2}-[0-9]{2})?$" @want("a date in quotes, such as \"2026-02-04\"")
	// home is the smallest Filestore recommended for /home. Default: none.
	home?: #HomeGuidance
}

// HomeGuidance is the smallest Filestore recommended for /home.
#HomeGuidance: {
	// tier is the recommended service tier.
	tier!: #Tier
	// sizeGiB is the recommended capacity.
	sizeGiB!: #Positive
}

// A Fabric is a machine's interfaces, in order: the first on the cluster's own
// network, then one on each extra network, then those for RDMA.
#Fabric: {
	// nicType is that of all but the RDMA interfaces.
	nicType!: "GVNIC" | "IDPF"
	// mtu is that of the cluster's own network.
	mtu!: #MTU
	// dualStack gives all but the RDMA interfaces an internal IPv6 address too.
	// Default: false.
	dualStack?: bool
	// extraNetworks counts the further networks that have one interface each.
	// Default: 0.
	extraNetworks?: int & >=0 & <=8 @want("a whole number from 0 to 8")
	// extraMtu is theirs. Default: mtu.
	extraMtu?: #MTU
	// rdmaInterfaces counts those on the one RDMA network. Default: 0.
	rdmaInterfaces?: int & >=0 & <=8 @want("a whole number from 0 to 8")
	// rdmaProfile ends the name of that network's profile. Default: "roce".
	rdmaProfile?: "" | "roce" | "roce-metal"
	// rdmaMtu is that network's. Default: mtu.
	rdmaMtu?: #MTU
}
