package schema

import "strings"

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
