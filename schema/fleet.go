// Package schema says what a fleet of clusters may be.
//
// The CUE definitions beside this file are the source of truth and of the
// configuration reference. The Go types hold a configuration after it has been
// checked and muster's defaults have been applied. Their JSON names are the
// CUE field names, and policies read exactly this JSON.
package schema

import "strings"

// A Fleet is everything that one config repo describes.
type Fleet struct {
	Name string `json:"name"`
	// Store is where records are kept: gs://BUCKET[/PREFIX], or a directory,
	// which is relative to the repo unless it is absolute.
	Store string `json:"store"`
	// MachineTypes holds the team's own entries of the catalogue, completed.
	MachineTypes map[string]MachineType `json:"machineTypes"`
	Limits       Limits                 `json:"limits"`
	Waivers      map[string]Waiver      `json:"waivers"`
	// Prices override the list prices.
	Prices Prices `json:"prices"`
	// Firewalls holds groups of rules, by name, that clusters can share.
	Firewalls map[string]map[string]FirewallRule `json:"firewalls"`
	Console   Console                            `json:"console,omitzero"`
	// Clusters is sorted by name.
	Clusters []Cluster `json:"clusters"`
}

// The states that a cluster may be asked to be in.
const (
	StateRunning    = "running"
	StateTerminated = "terminated"
)

// A Cluster is one directory under clusters/.
type Cluster struct {
	// Name is the directory's name, and Fleet the fleet's.
	Name  string `json:"name"`
	Fleet string `json:"fleet"`

	State string `json:"state"`
	GCP   *GCP   `json:"gcp,omitempty"`
	// Hosts is set in place of GCP.
	Hosts *Hosts `json:"hosts,omitempty"`
	// Kubernetes is set if, and only if, that is the Scheduler.
	Scheduler  string               `json:"scheduler"`
	Kubernetes *Kubernetes          `json:"kubernetes,omitempty"`
	Head       Head                 `json:"head"`
	Login      Login                `json:"login"`
	Pools      map[string]Pool      `json:"pools"`
	Partitions map[string]Partition `json:"partitions"`
	Volumes    map[string]Volume    `json:"volumes"`
	Users      map[string]User      `json:"users"`
	Groups     map[string]Group     `json:"groups"`
	Slurm      Slurm                `json:"slurm"`
	SSH        SSH                  `json:"ssh"`
	Loop       Loop                 `json:"loop"`
	Firewall   Firewall             `json:"firewall"`
	Repair     Repair               `json:"repair"`
	Metrics    Metrics              `json:"metrics"`
	// Nodes holds what is said of single workers, by name.
	Nodes map[string]Node `json:"nodes"`
	// LifecycleScript runs as root on every machine: at each boot, before the
	// machine counts as ready, and again when its text changes.
	LifecycleScript string `json:"lifecycleScript"`
	// Maintenance holds the windows in which machines may be replaced, by name.
	// With none, they may be at any time.
	Maintenance map[string]Window `json:"maintenance"`
	// CreateDeadline is how long a new cluster has to come up, as
	// time.ParseDuration reads it.
	CreateDeadline string `json:"createDeadline"`
	// ForceTerminate lets a termination end running jobs.
	ForceTerminate bool `json:"forceTerminate"`

	// Recipes holds the team's recipes as written, by name.
	Recipes map[string]Recipe `json:"recipes"`
	// Builds holds the images that the cluster's machines need built, by their
	// bare name in the cluster's project.
	Builds map[string]Build `json:"builds"`
	// MachineTypes holds the catalogue's entry for each type that the head,
	// the login node and the pools use, so that a Cluster stands alone.
	MachineTypes map[string]MachineType `json:"machineTypes"`
}

// GCP places a cluster on Google Cloud.
type GCP struct {
	Project string `json:"project"`
	Zone    string `json:"zone"`
	// CIDR is the IPv4 range of the cluster's own subnet.
	CIDR string `json:"cidr"`
	// Network names an existing VPC of the project, in which the cluster makes
	// its subnet. When it is empty, the cluster makes a VPC too.
	Network string `json:"network"`
	// Subnet names an existing subnet of Network in the cluster's region. The
	// cluster then makes none there, and CIDR is empty.
	Subnet string `json:"subnet"`
	// HostProject holds Network and Subnet when they are a Shared VPC's. muster
	// makes nothing in it.
	HostProject string `json:"hostProject"`
	// FabricCIDR is the IPv4 range, a /12 or larger, that the subnets of further
	// interfaces are cut from. It does not overlap CIDR.
	FabricCIDR string `json:"fabricCidr"`
	// OSLogin leaves accounts and keys to Google's OS Login.
	OSLogin bool `json:"osLogin"`
	// NodeServiceAccount is the email of the account that workers and the login
	// node run as. They have none when it is empty.
	NodeServiceAccount string `json:"nodeServiceAccount"`
}

// Region returns the region that holds the zone.
func (g GCP) Region() string {
	return g.Zone[:max(strings.LastIndexByte(g.Zone, '-'), 0)]
}

// Head is the machine that runs the scheduler's controller.
type Head struct {
	MachineType string `json:"machineType"`
	Image       string `json:"image"`
	Software
	BootDisk Disk `json:"bootDisk"`
	// StateDisk outlives the head. It holds the controller's state, and /home
	// when no volume provides it.
	StateDisk Disk `json:"stateDisk"`
}

// Login is the machine that users reach by SSH.
type Login struct {
	MachineType string `json:"machineType"`
	Image       string `json:"image"`
	Software
	BootDisk Disk `json:"bootDisk"`
	// ExternalIP is nil when the login node has no external address.
	ExternalIP *ExternalIP `json:"externalIP,omitempty"`
}

// An ExternalIP is a reserved external address.
type ExternalIP struct {
	// Name is that of an existing address in the cluster's project and region,
	// which is used and never released. When it is empty, muster reserves one.
	Name string `json:"name"`
}

// A Disk is a block device of a machine.
type Disk struct {
	Type    string `json:"type"`
	SizeGiB int64  `json:"sizeGiB"`
	// ReplicaZones makes the disk regional.
	ReplicaZones []string `json:"replicaZones,omitempty"`
}

// A Pool is a set of identical machines that run jobs.
type Pool struct {
	MachineType string `json:"machineType"`
	Size        int    `json:"size"`
	// MaxSize is never less than Size. Between the two, the pool follows the queue.
	MaxSize int `json:"maxSize"`
	// Image is projects/P/global/images/NAME or
	// projects/P/global/images/family/NAME, however the user spelt it. For a
	// recipe it is the image that the recipe builds.
	Image string `json:"image"`
	Software
	MinCPUPlatform string            `json:"minCpuPlatform"`
	SoleTenant     bool              `json:"soleTenant"`
	Confidential   bool              `json:"confidential"`
	Labels         map[string]string `json:"labels"`
	BootDisk       Disk              `json:"bootDisk"`
	Capacity       Capacity          `json:"capacity"`
	// IdleTimeout is how long a machine beyond Size may go without a job, as
	// time.ParseDuration reads it.
	IdleTimeout string  `json:"idleTimeout"`
	Rollout     Rollout `json:"rollout"`
	// Commitment is nil when the pool has none.
	Commitment *Commitment `json:"commitment,omitempty"`

	// Hosts are the machines of a pool on existing hosts, with ranges written out,
	// sorted by name. Size and MaxSize then count them, and MachineType is empty.
	Hosts []Host `json:"hosts,omitempty"`
	// Setup is the script that gives such hosts their driver or kernel.
	Setup string `json:"setup,omitempty"`
	// Adopt holds existing cloud instances, by name. Size does not count them.
	// Like Hosts, it leaves out those that are marked as removed.
	Adopt map[string]Adoption `json:"adopt,omitempty"`
	// Subnet names an existing subnet of the cluster's network, or is empty for
	// the cluster's own.
	Subnet string `json:"subnet,omitempty"`
	// Taints, by key, and GPUDriver are for Kubernetes. Image has the driver.
	Taints    map[string]Taint `json:"taints,omitempty"`
	GPUDriver *GPUDriver       `json:"gpuDriver,omitempty"`
}

// A Rollout paces the changes that take a pool's machines out of service. Its
// durations are as time.ParseDuration reads them.
type Rollout struct {
	// MaxUnavailable is the disruption budget: a number of machines, such as
	// "3", or a share of the pool that is rounded up, such as "10%".
	MaxUnavailable string `json:"maxUnavailable"`
	// MaxAtRisk is how many unreserved GPU machines may have been handed back,
	// and not yet granted again, at once.
	MaxAtRisk int `json:"maxAtRisk"`
	// ReadyTimeout is how long a replacement has to become ready.
	ReadyTimeout string `json:"readyTimeout"`
	// DrainDeadline is how long a closed node's jobs may go on. It is empty when
	// they are never ended.
	DrainDeadline string `json:"drainDeadline"`
}

// A Node holds what is said of one worker.
type Node struct {
	// Removed keeps the name from having a machine. The pool's size does not count it.
	Removed bool `json:"removed"`
	// Lost lets a host that has left its pool be forgotten without being cleaned.
	Lost bool `json:"lost,omitempty"`
	// Labels are added to the pool's in the scheduler, and not in the cloud.
	Labels map[string]string `json:"labels"`
}

// A Partition is a Slurm queue over one or more pools.
type Partition struct {
	Pools   []string `json:"pools"`
	Default bool     `json:"default"`
	// MaxTime is a duration that time.ParseDuration reads, in whole minutes,
	// or empty for no limit.
	MaxTime  string `json:"maxTime"`
	Priority int    `json:"priority"`
	// Exclusive gives each job whole nodes.
	Exclusive bool `json:"exclusive"`
	// AllowGroups is empty when everyone may submit.
	AllowGroups []string `json:"allowGroups"`
}

// A User has an account on every machine of the cluster.
type User struct {
	UID   int    `json:"uid"`
	Email string `json:"email"`
	// Groups holds true for each group that the user is in.
	Groups map[string]bool `json:"groups"`
	// SSHKeys maps a label to one public key: type, key and optional comment.
	SSHKeys map[string]string `json:"sshKeys"`
	// Sudo makes the user an administrator of every machine.
	Sudo bool `json:"sudo"`
	// Disabled logs the user out and keeps them out. Their files and jobs stay.
	Disabled bool `json:"disabled"`
}

// A Group is a Unix group on every machine of the cluster.
type Group struct {
	GID int `json:"gid"`
}

// SSH says who can reach the machines' sshd.
type SSH struct {
	// From maps a label to an IPv4 range that is let in, besides the cluster's
	// own and Identity-Aware Proxy's.
	From map[string]string `json:"from"`
}
