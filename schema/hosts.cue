package schema

// Hosts places a cluster on machines that exist already, and that SSH reaches.
#Hosts: {
	// head runs the controller, and keeps the cluster's mailbox. With Slurm it may
	// be in a pool too. A change is refused.
	head!: #Address
	// login is the host that muster ssh goes to. Default: the head. A change takes
	// the new one in, and releases the old once no job would die with it.
	login?: #Address
	// user is root, or may use sudo with no password. Default: as your SSH config
	// says. A change disturbs nothing.
	user?: =~"^[A-Za-z_][-_.A-Za-z0-9]{0,63}$" @want("a login name")
	// port is sshd's. Default: as your SSH config says. A change disturbs nothing.
	port?: int & >=1 & <=65535 @want("a whole number from 1 to 65535")
	// network is the range of the address at which the other hosts reach the head.
	// Default: the head's address if that is a number, and else the one behind its
	// default route. A change is refused.
	network?: string @want("an IPv4 range, such as \"10.1.0.0/16\"")
	// takeOver lets muster stop and replace a Slurm that it did not set up, on a
	// host that has no job. Default: false.
	takeOver?: bool
}

// An Adoption is an existing instance that a pool takes in.
#Adoption: {
	// deleteOnRemoval has the instance deleted when it leaves the cluster. It counts
	// once it has been applied. Default: false, and the instance is left running.
	deleteOnRemoval?: bool
}
