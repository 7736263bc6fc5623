package schema

// A Head runs Slurm's controller.
#Head: {
	// machineType is a name from the catalogue. Default: "n2-standard-8", or
	// "c4a-standard-8" when every pool is arm64. A change replaces the head,
	// keeping the queue and running jobs.
	machineType?: #MachineTypeName
	// image is spelt like a pool's. Default: as for a pool of this machine type. A
	// change replaces the head.
	image?: #Image
	// bootDisk holds the operating system. Default: 50 GiB. A change replaces the
	// head.
	bootDisk?: #Disk
	// stateDisk outlives the head. It holds the controller's state, and /home
	// when no volume provides it. Default: 200 GiB. Growing it applies in place.
	stateDisk?: #Disk
}

// A Login is the machine that users reach by SSH.
#Login: {
	// machineType is a name from the catalogue. Default: "n2-standard-4", or
	// "c4a-standard-4" when every pool is arm64. A change replaces the login node,
	// which ends its sessions; batch jobs, addresses and host keys are kept.
	machineType?: #MachineTypeName
	// image is spelt like a pool's. Default: as for a pool of this machine type. A
	// change replaces the login node.
	image?: #Image
	// bootDisk holds the operating system. Default: 50 GiB. A change replaces the
	// login node.
	bootDisk?: #Disk
	// externalIP gives the login node an external address, which only ssh.from and
	// firewall rules open. With {}, muster reserves one. Default: none. A change
	// applies in place.
	externalIP?: #ExternalIP
}

// An ExternalIP is a reserved external address.
#ExternalIP: {
	// name is that of an existing address in the cluster's project and region,
	// which muster uses and never releases. Default: none, and muster reserves
	// one. A change applies in place.
	name?: =~"^([a-z]([-a-z0-9]{0,61}[a-z0-9])?)?$" @want("the bare name of an address in the cluster's project and region")
}

// A Pool is a set of identical machines, named CLUSTER-POOL-001 and up.
#Pool: {
	// machineType is a name from the catalogue. A pool of hosts has none. A change
	// replaces the machines in a paced rollout.
	machineType?: #MachineTypeName @needed()
	// size is how many machines there are, at least. Raising it adds machines.
	// Lowering it removes broken and idle ones first, and drains busy ones. A pool of
	// hosts has none.
	size?: #Count @needed()
	// maxSize is how far the pool may grow while jobs wait for it. It is at least
	// size, and budgets count it. Default: size, which turns autoscaling off.
	// Lowering it drains and removes the machines beyond it.
	maxSize?: #Count
	// image is what the machines boot: a recipe's name, or
	// projects/P/global/images/NAME or projects/P/global/images/family/NAME, the
	// full URL of either, P/NAME or P/family/NAME. NAME, family/NAME and
	// global/images/NAME are in the cluster's project. A family is pinned when it is
	// first resolved. Default: the recipe "default" if slurm.version is set, or if a
	// pool of the cluster has a recipe or a machine type that needs an NCCL plugin;
	// otherwise Ubuntu 24.04, with NVIDIA's 580 driver on GPU types. A change
	// replaces the machines in a paced rollout.
	image?: #Image
	// minCpuPlatform is the oldest CPU platform to run on. Default: any. A change
	// replaces the machines in a paced rollout.
	minCpuPlatform?: =~"^[A-Za-z0-9 -]*$" @want("the name of a CPU platform, such as \"Intel Sapphire Rapids\"")
	// soleTenant runs the machines on sole-tenant nodes. Default: false. A change
	// replaces the machines in a paced rollout.
	soleTenant?: bool
	// confidential makes them Confidential VMs. Default: false. A change replaces
	// the machines in a paced rollout.
	confidential?: bool
	// labels are put on each machine, up to 56 of them, and are Slurm features of
	// its node, spelt key_value, or key when the value is empty. Keys that start
	// with muster- or goog- are reserved. With Kubernetes they are the nodes' labels
	// instead, in its spelling. Default: none. Changes apply in place.
	labels?: [#LabelKey]: #LabelValue
	// bootDisk holds the operating system. Default: 100 GiB. A change replaces the
	// machines in a paced rollout.
	bootDisk?: #Disk
	// capacity says how the machines are obtained. Default: on demand. A change
	// replaces the machines in a paced rollout.
	capacity?: #Capacity
	// idleTimeout is how long a machine beyond size may go without a job before it
	// is removed. Default: "10m". A change applies in place.
	idleTimeout?: #Duration
	// rollout paces the replacement of machines. Default: as its fields say.
	rollout?: #Rollout
	// commitment prices some of the machines for a term. Default: none.
	commitment?: #Commitment
	// hosts lists the machines of a cluster that has hosts, as ssh is given them.
	// Ranges work, as in "gpu-[01-16].example.com". Default: none. One that leaves
	// is drained, cleaned and left running.
	hosts?: [...#Addresses]
	// setup is the script that gives hosts their driver or kernel. It runs as root
	// once, and the host then reboots. Default: none. A change drains the hosts and
	// runs it, in a paced rollout.
	setup?: #Script
	// adopt takes in existing instances by name, besides those of size. They must be
	// of the pool's type, zone and subnet, and no rollout replaces them. Default:
	// none. One that leaves is drained and released.
	adopt?: [#Name]: #Adoption
	// subnet names an existing subnet of gcp.network, in the cluster's region.
	// Default: the cluster's own. A change replaces the machines in a paced rollout.
	subnet?: =~"^([a-z]([-a-z0-9]{0,61}[a-z0-9])?)?$" @want("the bare name of a subnet")
	// taints are put on each Kubernetes node, by key. Default: none. Changes apply in
	// place.
	taints?: [#LabelKey]: #Taint
	// gpuDriver chooses the driver of a Kubernetes pool that has no image. Default:
	// 580. A change replaces the machines in a paced rollout.
	gpuDriver?: #GPUDriver
}

// A Rollout paces the changes that take a pool's machines out of service.
// Changing it replaces nothing.
#Rollout: {
	// maxUnavailable is the disruption budget: how many machines may be out for
	// replacement at once, for edits, drift and repair together. Draining nodes do
	// not count. A share of the pool is rounded up, and 0 pauses replacement.
	// Default: "10%".
	maxUnavailable?: #Allowance
	// maxAtRisk is how many unreserved GPU machines may have been handed back, and
	// not yet granted again, at once. Default: 1.
	maxAtRisk?: #Count
	// readyTimeout is how long a replacement has to become ready before the
	// rollout stalls. Default: "30m".
	readyTimeout?: #Duration
	// drainDeadline is how long a closed node's jobs may go on before they are
	// ended. Default: none, and they are never ended.
	drainDeadline?: #Duration
}

// A Node holds what is said of one worker.
#Node: {
	// removed keeps the name from having a machine: the node drains, and its
	// machine is removed. The pool's size does not count it, so lower that too, or
	// another name takes its place. Default: false.
	removed?: bool
	// lost lets a host that has left the config be forgotten without being cleaned,
	// when it will never answer again. Default: false.
	lost?: bool
	// labels are Slurm features or Kubernetes labels of this node, besides its
	// pool's. They are not put on the machine. Default: none. Changes apply in place.
	labels?: [#LabelKey]: #LabelValue
}

// A Disk is a block device of a machine.
#Disk: {
	// type is Google's name for the kind of disk. Default: the first boot disk
	// type of the machine type. A change replaces the machine for a boot disk, and
	// is refused for the state disk.
	type?: #DiskType
	// sizeGiB is the disk's size. Default: 100 for a pool's boot disk, 50 for
	// other boot disks, 200 for the state disk. A change replaces the machine for
	// a boot disk. The state disk grows in place, and cannot shrink.
	sizeGiB?: int & >=10 & <=65536 @want("a whole number from 10 to 65536")
	// replicaZones makes the disk regional, with a copy in each of two zones.
	// Default: none. A change replaces the machine for a boot disk, and is refused
	// for the state disk.
	replicaZones?: [...#Zone]
}
