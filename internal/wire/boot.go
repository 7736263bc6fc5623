package wire

// The instance metadata that tells a new machine where it belongs. Every user
// of a machine can read it, so none of it is secret.
const (
	MetaCluster = "muster-cluster"
	// MetaRole holds a Role.
	MetaRole = "muster-role"
	// MetaHead holds the head's reserved internal address.
	MetaHead = "muster-head"
	// MetaMailbox holds the mailbox bucket's name, on the head only.
	MetaMailbox = "muster-mailbox"
	// MetaAgent holds the checksum of the agent to install at first boot.
	MetaAgent = "muster-agent"
	// MetaScheduler holds "kubernetes", and is absent for Slurm.
	MetaScheduler = "muster-scheduler"
	// MetaEarlierScript holds the startup script that an adopted instance came with.
	MetaEarlierScript = "muster-earlier-startup-script"
	// MetaAdopted is present on an instance that muster did not make. When its
	// metadata no longer has MetaCluster, the agent cleans up and leaves.
	MetaAdopted = "muster-adopted"
)

// StateDevice is the device name under which the head's lasting disk is
// attached.
const StateDevice = "muster-state"
