// Package wire is the language between the reconciler and a cluster's head:
// the orders that one leaves in the mailbox and the report that the other does.
package wire

import (
	"encoding/json"
	"slices"
	"time"
)

// The keys of a mailbox. The head can read them all, and write only below
// ReportPrefix.
const (
	OrdersKey    = "orders.json"
	LeaseKey     = "lease.json"
	ReportPrefix = "reports/"
	ReportKey    = ReportPrefix + "report.json"
	// AgentPrefix is followed by the hex SHA-256 of an agent binary.
	AgentPrefix = "agents/"
)

// Orders are everything that a cluster's machines should be. They are whole:
// the head needs no earlier orders to act on them.
type Orders struct {
	Version int `json:"version"`
	// Generation rises with each write that changes more than Commit, Committed and
	// Digest, and the head reports it back.
	Generation int64  `json:"generation"`
	Cluster    string `json:"cluster"`
	// Founded is when the mailbox got its first orders. It tells a cluster from an
	// earlier one of its name, whose state disk it may have been given.
	Founded time.Time `json:"founded,omitzero"`
	// Commit is the commit behind the latest write, and Digest that of the
	// cluster's description in it.
	Commit    string    `json:"commit,omitempty"`
	Committed time.Time `json:"committed,omitzero"`
	Digest    string    `json:"digest,omitempty"`
	// Agents maps an architecture to the checksum of the agent to run.
	Agents map[string]string `json:"agents"`

	// Roster lists the machines that may enrol, sorted by name. Leaving it is
	// no order to stop: the head never ends a job because of the roster.
	Roster []Member `json:"roster"`
	// Pools includes those that left the config and still have machines.
	Pools map[string]Pool `json:"pools"`
	// Hardware describes each machine type that Roster or Pools names.
	Hardware map[string]Hardware `json:"hardware"`

	// Partitions omits a removed partition; the head closes it, lets it
	// empty, and only then takes it away.
	Partitions map[string]Partition `json:"partitions"`
	Users      map[string]User      `json:"users"`
	// OSLogin leaves accounts, keys and sudo to the cloud's own login service.
	// Users and Groups are then empty.
	OSLogin bool `json:"osLogin,omitempty"`
	// Groups maps a name to its GID.
	Groups map[string]int `json:"groups"`
	// Mounts is keyed by the path mounted on.
	Mounts    map[string]Mount `json:"mounts"`
	ExtraConf string           `json:"extraConf"`
	Scripts   Scripts          `json:"scripts,omitzero"`
	// Accounting is nil for none. Turning it off keeps the database's files.
	Accounting *Accounting `json:"accounting,omitempty"`
	Health     Health      `json:"health,omitzero"`
	// Metrics is nil for no Prometheus. Turning it off keeps its files.
	Metrics *Metrics `json:"metrics,omitempty"`
	// Features holds the labels of single nodes, in place of their pool's.
	Features map[string][]string `json:"features,omitempty"`

	// Kubernetes is nil for a cluster that runs Slurm. With it, Labels holds those
	// of single nodes, besides their pool's, and there are no Features or Partitions.
	Kubernetes *Kubernetes                  `json:"kubernetes,omitempty"`
	Labels     map[string]map[string]string `json:"labels,omitempty"`

	// Tasks are in the order in which they are to be done.
	Tasks []Task `json:"tasks,omitempty"`
	// Ledger holds the planner's notes, which must change together with the
	// roster and outlast the store. The head ignores it.
	Ledger json.RawMessage `json:"ledger,omitempty"`
}

// FixedSettings returns the keys of slurm.conf that the head refuses in
// ExtraConf: those that it relies on, and the other ways to set them.
func FixedSettings() []string {
	return []string{
		"ClusterName", "SlurmctldHost", "SlurmctldPort", "SlurmdPort", "AuthType", "SlurmUser", "SlurmdUser",
		"StateSaveLocation", "SlurmctldPidFile", "SlurmdPidFile", "SlurmdSpoolDir",
		"ControlMachine", "ControlAddr", "SlurmctldAddr", "BackupController", "BackupAddr", "AuthInfo",
	}
}

// A Role is what a machine does in its cluster.
type Role string

// The roles.
const (
	RoleHead   Role = "head"
	RoleLogin  Role = "login"
	RoleWorker Role = "worker"
)

// A Member is one incarnation of a machine.
type Member struct {
	Name string `json:"name"`
	// InstanceID differs between a machine and its replacement.
	InstanceID string `json:"instanceId"`
	Address    string `json:"address"`
	Role       Role   `json:"role"`
	// Pool is set for a machine that runs jobs. On existing hosts the head may, and
	// a Closure then means both things.
	Pool string `json:"pool,omitempty"`
	// Login is set on a head that is the login node too.
	Login bool `json:"login,omitempty"`
	// Adopted is set on a machine that muster did not make. Its name is its own,
	// and its pool's MaxSize does not count it.
	Adopted bool `json:"adopted,omitempty"`
	// MachineType differs from the pool's while a replacement is outstanding.
	MachineType string `json:"machineType"`
	// Topology is where a worker is, outermost first: the cloud's names for its
	// cluster, block and sub-block. It is empty when the cloud does not say.
	Topology []string `json:"topology,omitempty"`
	// Close is zero for a machine that may take work.
	Close Closure `json:"close,omitzero"`
}

// Works reports whether the member runs jobs.
func (m Member) Works() bool { return m.Role == RoleWorker || m.Pool != "" }

// Equal reports whether two members are the same.
func (m Member) Equal(o Member) bool {
	return m.Name == o.Name && m.InstanceID == o.InstanceID && m.Address == o.Address && m.Role == o.Role && m.Pool == o.Pool &&
		m.Login == o.Login && m.Adopted == o.Adopted &&
		m.MachineType == o.MachineType && slices.Equal(m.Topology, o.Topology) && m.Close == o.Close
}

// A Pool tells the head which nodes to expect: CLUSTER-POOL-001 and up. The
// head declares at least MaxSize of them, and adds headroom of its own. A pool
// with no MachineType has only adopted members.
type Pool struct {
	MachineType string `json:"machineType"`
	MaxSize     int    `json:"maxSize"`
	// Features are the labels that jobs can ask for, sorted. Each matches
	// [a-z][-_.a-z0-9]*.
	Features []string `json:"features,omitempty"`
	// Domain is how many machines share an NVLink domain, or zero. Numbers 1 to
	// Domain form the first.
	Domain int `json:"domain,omitempty"`
	// Plugin is what NCCL needs on its machines: "gib", "tcpxo", "tcpx" or nothing.
	Plugin string `json:"plugin,omitempty"`
	// Elastic asks the head to report the pool's Demand.
	Elastic bool `json:"elastic,omitempty"`
	// Labels, and Taints by key, are for Kubernetes.
	Labels map[string]string `json:"labels,omitempty"`
	Taints map[string]Taint  `json:"taints,omitempty"`
}

// Hardware is what the scheduler may hand out on one machine.
type Hardware struct {
	CPUs           int `json:"cpus"`
	ThreadsPerCore int `json:"threadsPerCore"`
	// MemoryMiB is the nominal size, before the kernel's share.
	MemoryMiB int64  `json:"memoryMiB"`
	GPUs      int    `json:"gpus"`
	GPUType   string `json:"gpuType,omitempty"`
}

// A Partition is a queue over pools.
type Partition struct {
	Pools   []string `json:"pools"`
	Default bool     `json:"default"`
	// MaxMinutes is zero for no limit.
	MaxMinutes  int      `json:"maxMinutes"`
	Priority    int      `json:"priority"`
	AllowGroups []string `json:"allowGroups,omitempty"`
	// Exclusive gives each job whole nodes.
	Exclusive bool `json:"exclusive,omitempty"`
}

// A User is an account. Its primary group has its name and a GID equal to UID.
type User struct {
	UID     int               `json:"uid"`
	Email   string            `json:"email,omitempty"`
	Groups  []string          `json:"groups,omitempty"`
	SSHKeys map[string]string `json:"sshKeys,omitempty"`
	// Sudo lets the user run anything as root, and log in to the head.
	Sudo bool `json:"sudo,omitempty"`
	// Disabled ends the user's sessions, and keeps them from logging in. Their
	// files and their batch jobs stay.
	Disabled bool `json:"disabled,omitempty"`
}

// Scripts holds the text of the team's scripts. An empty one is not run.
type Scripts struct {
	// Lifecycle runs as root on every machine: at each boot, before the machine
	// is ready, and again when the text changes.
	Lifecycle string `json:"lifecycle,omitempty"`
	// Prolog and Epilog run on each of a job's nodes, the other two on the head.
	Prolog           string `json:"prolog,omitempty"`
	Epilog           string `json:"epilog,omitempty"`
	ControllerProlog string `json:"controllerProlog,omitempty"`
	ControllerEpilog string `json:"controllerEpilog,omitempty"`
}
