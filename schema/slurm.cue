package schema

// A Partition is a Slurm queue over one or more pools.
#Partition: {
	// pools are the pools whose nodes it holds. A change applies in place.
	pools!: [...string] @want("the name of a pool")
	// default takes the jobs that name no partition. Only one partition may set
	// it. Default: false, or true for a lone partition. A change applies in place.
	default?: bool
	// maxTime is the longest that a job may run, in whole minutes: "90m", "72h",
	// "7d" or "1d12h". Default: no limit. A change applies in place.
	maxTime?: string @want("a duration in quotes, such as \"90m\", \"72h\" or \"7d\"")
	// priority orders the partitions that share nodes, highest first. Default: 1.
	// A change applies in place.
	priority?: int & >=0 & <=65533 @want("a whole number from 0 to 65533")
	// exclusive gives each job whole nodes, as Slurm's OverSubscribe=EXCLUSIVE does.
	// Default: false. A change applies in place, to the jobs that start after it.
	exclusive?: bool
	// allowGroups are the groups whose members may submit. An empty list is
	// refused. Default: everyone. A change applies in place.
	allowGroups?: [...string] @want("the name of a group")
}

// Slurm holds settings of the scheduler itself.
#Slurm: {
	// version is the release that recipes install unless they name another.
	// Default: "25.11.4". A change replaces the head, then the login node, and then
	// the workers in a paced rollout.
	version?: #SlurmVersion
	// extraConf is text added to slurm.conf. The keys that muster owns, such as
	// NodeName, PartitionName and Include, are refused. Default: none. A change
	// applies in place.
	extraConf?: string @want("lines of slurm.conf, in quotes")
	// prolog runs as root on each of a job's nodes before the job. If it fails,
	// Slurm drains the node and requeues the job. Default: none. A change applies
	// in place.
	prolog?: #Script
	// epilog runs as root on each of a job's nodes after the job. If it fails,
	// Slurm drains the node. Default: none. A change applies in place.
	epilog?: #Script
	// controllerProlog runs as root on the head before each job. If it
	// fails, the job does not start. Default: none. A change applies in place.
	controllerProlog?: #Script
	// controllerEpilog runs as root on the head after each job. Default:
	// none. A change applies in place.
	controllerEpilog?: #Script
	// accounting runs Slurm's accounting database on the head's state disk. {} is
	// enough to turn it on. Default: none. Changes apply in place.
	accounting?: #Accounting
}

// Accounting describes Slurm's accounts and qualities of service. Changes
// apply in place.
#Accounting: {
	// accounts are the teams that jobs are charged to. The name root is reserved,
	// and a user who is in none is put in a default one. Default: none.
	accounts?: [#SlurmName]: #Account
	// qos holds the qualities of service. Slurm's own, normal, can be named
	// without an entry. Default: none.
	qos?: [#SlurmName]: #QOS
	// fairShareHalfLife is how long past use takes to count for half, in whole
	// minutes. Default: "7d".
	fairShareHalfLife?: #Duration
}

// An Account is a team that jobs are charged to.
#Account: {
	// parent is the account above it. Default: none.
	parent?: string @want("the name of an account")
	// fairShare is its weight among the accounts with the same parent. Default: 1.
	fairShare?: int & >=0 & <=1000000 @want("a whole number from 0 to 1000000")
	// users holds true for each member. Default: none.
	users?: [#AccountName]: bool
	// qos holds true for each quality of service that members may ask for.
	// Default: its parent's, and normal at the top.
	qos?: [#SlurmName]: bool
	// defaultQos is that of jobs that ask for none, and is one of qos. Default:
	// the first that qos allows of its parent's default, normal and the others.
	defaultQos?: string @want("the name of a quality of service")
	// maxGpus bounds the running jobs of the account and of those below it
	// together. Default: no limit.
	maxGpus?: #GPULimit
}

// A QOS is a quality of service.
#QOS: {
	// priority orders waiting jobs, highest first. Default: 0.
	priority?: int & >=0 & <=1000000 @want("a whole number from 0 to 1000000")
	// preempts holds true for each quality of service whose jobs give way to its
	// own. Default: none.
	preempts?: [#SlurmName]: bool
	// onPreempt is what happens to its own jobs when they give way. Default:
	// "requeue".
	onPreempt?: "requeue" | "cancel"
	// graceTime is how long its own jobs may go on once told to give way. Default:
	// none.
	graceTime?: #Duration
	// maxTime is the longest that a job may run, in whole minutes. Default: no
	// limit.
	maxTime?: #Duration
	// maxGpus bounds all its running jobs together. Default: no limit.
	maxGpus?: #GPULimit
	// maxGpusPerUser bounds one user's running jobs. Default: no limit.
	maxGpusPerUser?: #GPULimit
	// maxGpusPerJob bounds one job. Default: no limit.
	maxGpusPerJob?: #GPULimit
}
