package wire

// The places on a machine that muster did not make, and reaches by SSH.
const (
	// IdentityPath holds an Identity, and stands in for instance metadata.
	IdentityPath = "/var/lib/muster/host.json"
	// IdentityVariable holds that path in the agent's environment. Without it the
	// agent asks the cloud's metadata server.
	IdentityVariable = "MUSTER_IDENTITY"
	// BootIDPath is where the kernel names its boot.
	BootIDPath = "/proc/sys/kernel/random/boot_id"
	// MailboxDir is the cluster's mailbox, on its head.
	MailboxDir = "/var/lib/muster/mailbox"
	// MailboxMarkKey exists for as long as that mailbox does, and says whose it is.
	MailboxMarkKey = "hosts.json"
)

// An Identity tells the agent of such a machine where it belongs.
type Identity struct {
	Version int    `json:"version"`
	Fleet   string `json:"fleet"`
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	// InstanceID is new each time that the host is taken in, as after a roll.
	InstanceID string `json:"instanceId"`
	// Role and Pool are as in Member.
	Role Role   `json:"role"`
	Pool string `json:"pool,omitempty"`
	// Head is the head's IP address.
	Head string `json:"head"`
	// Scheduler is as in MetaScheduler.
	Scheduler string `json:"scheduler,omitempty"`
	// Setup runs as root before the machine is first ready, unless it is the text
	// that last succeeded there. The machine then reboots.
	Setup string `json:"setup,omitempty"`
}

// The errands that an agent's program runs on such a machine, by its first
// argument. Each but the first reads an Errand, and ends its output with a line
// that holds an Outcome.
const (
	// ErrandMailbox serves the mailbox on standard input and output.
	ErrandMailbox = "mailbox"
	// ErrandFound makes the mailbox, and ErrandDissolve removes it.
	ErrandFound    = "found"
	ErrandDissolve = "dissolve"
	// ErrandJoin installs the agent, and ErrandLeave cleans the machine.
	ErrandJoin   = "join"
	ErrandLeave  = "leave"
	ErrandReboot = "reboot"
)

// MailboxServer is the copy of an agent that lasts as long as the mailbox.
const MailboxServer = MailboxDir + "/.server"

// RefusedStatus is the exit status of an errand that only a person can help.
const RefusedStatus = 3

// An Errand says which machine, of which cluster, is meant.
type Errand struct {
	Identity
	// TakeOver lets the agent stop a Slurm that it did not set up.
	TakeOver bool `json:"takeOver,omitempty"`
	// Spent is an instance ID that the machine must not keep.
	Spent string `json:"spent,omitempty"`
	// Address is what SSH was given, and Network the range of the head's address.
	Address string `json:"address,omitempty"`
	Network string `json:"network,omitempty"`
	// Token names one reboot.
	Token string `json:"token,omitempty"`
}

// An Outcome is what an errand found.
type Outcome struct {
	InstanceID string   `json:"instanceId,omitempty"`
	Address    string   `json:"address,omitempty"`
	Hardware   Hardware `json:"hardware,omitzero"`
	// Pool and Setup are those of the machine's Identity, which may be an earlier errand's.
	Pool  string `json:"pool,omitempty"`
	Setup string `json:"setup,omitempty"`
	// Boot is the kernel's ID of the boot that a reboot will end.
	Boot string `json:"boot,omitempty"`
}

// A Mark says whose a mailbox on a host is.
type Mark struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Fleet   string `json:"fleet"`
	Cluster string `json:"cluster"`
	// Name is the head's, and Head its IP address, which was chosen from Network.
	Name    string `json:"name"`
	Head    string `json:"head"`
	Network string `json:"network,omitempty"`
}
