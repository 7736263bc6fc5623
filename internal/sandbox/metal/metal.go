// Package metal runs the sandbox's real machines in Linux namespaces.
//
// Three kinds of process take part, all of them the current binary. The
// Runner lives in the sandbox's server, in the computer's own namespaces. It
// starts one rack, which holds the bridges and, without root, the user
// namespace. The rack starts an init for each machine. The rack is the first
// process of a PID namespace and ends when its line to the Runner closes, so
// nothing outlives the server, however that dies.
//
// Inside a machine, the same binary stands in for the few programs that need
// hardware: mount, blkid, mkfs.ext4, resize2fs, mdadm, exportfs, reboot,
// nvidia-smi, dcgmi, nccl-tests and NVIDIA's device plugin.
//
// Machines are kept from each other and from accidents. They are no defence
// against a hostile startup script.
package metal

import "os"

// Options say what machines are made of.
type Options struct {
	// Programs is a directory whose usr/ is laid over the computer's /usr, as
	// package programs returns it. It may be empty.
	Programs string
	// Extras are laid over Programs in the same way, at each boot that finds them.
	Extras []string
	// Root, if set, is a whole root directory that machines boot from instead.
	// It is never written to.
	Root string
	// Hold, if set, is kept open until the last machine has ended, even if this
	// process is killed. A lock on it therefore covers the machines.
	Hold *os.File
}
