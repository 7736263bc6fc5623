package schema

// A Cluster is one directory under clusters/, which gives it its name.
#Cluster: {
	// state is what the cluster should be. Default: "running". Terminating waits
	// for running jobs, then releases all but the volumes and their network. It
	// cannot be undone.
	state?: "running" | "terminated"
	// gcp places the cluster on Google Cloud. A cluster needs it or hosts.
	gcp?: #GCP @needed()
	// hosts places the cluster on machines that you already have. Default: none.
	hosts?: #Hosts
	// scheduler runs the jobs. With "kubernetes" the pools join an existing control
	// plane, and there is no login node. Default: "slurm". A change is refused.
	scheduler?: "slurm" | "kubernetes"
	// kubernetes names that control plane. Default: none.
	kubernetes?: #Kubernetes
	// head is the machine that runs Slurm's controller, or speaks to Kubernetes.
	// Default: as its fields say.
	head?: #Head
	// login is the machine that users reach by SSH. Default: as its fields say.
	login?: #Login
	// pools are the sets of identical machines that run jobs. A cluster needs at
	// least one, and none may be named head or login. Adding one applies in place;
	// removing one drains its nodes and removes their machines.
	pools?: {[#Name]: #Pool} @needed()
	// partitions are Slurm's queues. Default: one default partition, main, that
	// holds every pool. Changes apply in place; one that is removed takes no new
	// jobs, and goes when it is empty.
	partitions?: [#PartitionName]: #Partition
	// volumes are file systems that the machines mount. One that the cluster
	// makes is named CLUSTER-KEY in the cloud, and the key state is reserved.
	// Default: none, and the head shares /home from its state disk. Mounts change
	// in place; removing an entry never deletes its data.
	volumes?: [#Name]: #Volume
	// recipes say how images are built, and a pool's image can name one. An entry
	// named default changes muster's own recipe. Default: none. A change builds a
	// new image, and replaces the machines that use it in a paced rollout.
	recipes?: [#Name]: #Recipe
	// users have an account on every machine, by login name. Default: none.
	// Changes apply in place.
	users?: [#AccountName]: #User
	// groups are Unix groups on every machine. Each user also has a group of
	// their own, with their name and a GID equal to their UID. Default: none.
	// Changes apply in place.
	groups?: [#AccountName]: #Group
	// slurm holds settings of the scheduler itself. Default: none.
	slurm?: #Slurm
	// ssh says who else can reach the machines' sshd. Default: only the cluster's
	// own network and Identity-Aware Proxy.
	ssh?: #SSH
	// loop says how muster serve and muster reconcile treat the cluster. A manual
	// apply ignores it. Default: as its fields say.
	loop?: #Loop
	// firewall lets more traffic in to the machines. Default: none.
	firewall?: #Firewall
	// repair says what is done about faulty nodes. Default: as its fields say.
	repair?: #Repair
	// metrics says how metrics are read and kept. Default: as its fields say.
	metrics?: #Metrics
	// nodes holds what is said of single workers, by full name, such as
	// lab-gpu-003. Default: none.
	nodes?: [#Name]: #Node
	// lifecycleScript runs as root on every machine: at each boot, before the
	// machine counts as ready, and again when its text changes. It must be safe to
	// repeat. Default: none. A change applies in place.
	lifecycleScript?: #Script
	// maintenance holds the windows in which machines may be replaced. Default:
	// none, and they may be at any time. Changing it replaces nothing.
	maintenance?: [#Name]: #Window
	// createDeadline is how long a new cluster has to come up. If its head, or
	// every pool, has not by then, it is Failed and its machines are released.
	// Default: "3h". It has no effect on a cluster that has come up.
	createDeadline?: #Duration
	// forceTerminate lets a termination end running jobs. It is refused unless
	// state is "terminated". Default: false.
	forceTerminate?: bool
}

// Loop says how the scheduled loop treats a cluster. Changing it disturbs no
// machine.
#Loop: {
	// drift says what is done about changes made outside muster. Default: "repair".
	drift?: "repair" | "report"
	// suspend makes the loop leave the cluster alone. Default: false.
	suspend?: bool
	// freeze holds the windows in which the loop holds edits back, except the
	// removal of a user, a key, a group membership or sudo. Default: none.
	freeze?: [#Name]: #Window
}

// A Window is one stretch of time, with from and until, or one that comes back
// each week, with days.
#Window: {
	// from is when a single window opens. Default: none.
	from?: #Moment
	// until is when a single window closes. Default: none.
	until?: #Moment
	// days are those on which a weekly window opens. Default: none.
	days?: [...#Day]
	// start is when it opens on each of those days. Default: "00:00".
	start?: #Clock
	// end is when it closes, on the next day unless that is after start. Default:
	// "00:00", the midnight that ends the day.
	end?: #Clock
	// timeZone is that of start and end, and of a from or until that has no
	// offset. Default: "UTC".
	timeZone?: string @want("an IANA time zone, such as \"Europe/Paris\"")
}

// GCP places a cluster on Google Cloud.
#GCP: {
	// project is the ID of the project that holds the cluster. A change is
	// refused.
	project!: #Project
	// zone holds every machine of the cluster. A change is refused.
	zone!: #Zone
	// cidr is the range of the cluster's own subnet. It must be private, and
	// hold every machine and the four addresses that Google keeps. Default:
	// "10.0.0.0/16". A change is refused.
	cidr?: string @want("an IPv4 range, such as \"10.0.0.0/16\"")
	// network names an existing VPC. Unless subnet is set the cluster makes its
	// subnet there, so cidr must overlap no other. Default: none, and the cluster
	// makes a VPC of its own. A change is refused.
	network?: =~"^([a-z]([-a-z0-9]{0,61}[a-z0-9])?)?$" @want("the bare name of a VPC network")
	// subnet names an existing subnet of network, in the zone's region. It takes
	// the place of cidr. Default: none. A change is refused.
	subnet?: =~"^([a-z]([-a-z0-9]{0,61}[a-z0-9])?)?$" @want("the bare name of a subnet")
	// hostProject is the host of a Shared VPC, which holds network and subnet.
	// muster makes nothing there, so its firewall rules and NAT are the host's.
	// Default: none. A change is refused.
	hostProject?: #Project
	// fabricCidr is the private range, a /12 or larger, that the subnets of GPU
	// machines' further interfaces are cut from. Default: "10.240.0.0/12", or
	// another when cidr overlaps that. A change is refused once it is in use.
	fabricCidr?: string @want("an IPv4 range, such as \"10.240.0.0/12\"")
	// osLogin leaves accounts, keys and sudo to Google's OS Login, in place of
	// users and groups. Default: false. A change replaces the machines.
	osLogin?: bool
	// nodeServiceAccount is an existing account that the workers and the login
	// node run as. Every user of the cluster can act as it. Default: none. A change
	// replaces those machines.
	nodeServiceAccount?: #ServiceAccount
}

// A User has an account on every machine.
#User: {
	// uid owns the user's files, so no two users may share one. A change is
	// refused.
	uid!: #ID
	// email says whom the account belongs to. Default: none. A change applies in
	// place.
	email?: =~"^([^\\s\\pC@:,]+@[^\\s\\pC@:,]+)?$" @want("an address such as \"ada@example.com\"")
	// groups holds true for each group that the user is in. Default: none.
	// Changes apply in place.
	groups?: [#AccountName]: bool
	// sshKeys holds public keys, each one line of a .pub file with no options,
	// under a label such as laptop. Default: none. Changes apply in place.
	sshKeys?: {[#KeyLabel]: string} @want("one line of a .pub file, in quotes")
	// sudo lets the user run anything as root on every machine, with no password,
	// and log in to the head. Default: false. A change applies in place.
	sudo?: bool
	// disabled logs the user out and keeps them out. Their files and batch jobs
	// stay, and their interactive jobs end with their sessions. Default: false. A
	// change applies in place.
	disabled?: bool
}

// A Group is a Unix group on every machine.
#Group: {
	// gid differs from every other GID and from every user's UID. A change is
	// refused.
	gid!: #ID
}
