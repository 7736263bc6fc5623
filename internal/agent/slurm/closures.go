//go:build linux

package slurm

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// acks answers the closures that one reading shows to be in effect.
func (c *Controller) acks(now *snapshot, jobs []wire.Job) map[string]wire.Ack {
	hosting := map[string]bool{}
	for _, job := range jobs {
		hosting[job.From] = true
	}
	c.noteLasting(now)
	acks := map[string]wire.Ack{}
	for _, member := range c.orders.Roster {
		ack := wire.Ack{Order: member.Close.Order, InstanceID: member.InstanceID, Empty: !hosting[member.Name] && !now.mayHoldJob(member.Name)}
		switch {
		case member.Close == wire.Closure{}:
			continue
		case member.Works() && !c.lasting[member.Name]:
			continue
		case member.Role == wire.RoleHead && !c.warned.covers(member):
			continue
		}
		ack.Lapsed = c.state.Pause.covers(member) && member.Close.Final
		acks[member.Name] = ack
	}
	return acks
}

// noteLasting finds the closed workers that a crash would leave closed.
// slurmctld takes up to five seconds to save a change, and nothing but its
// state file tells when it has.
func (c *Controller) noteLasting(now *snapshot) {
	var (
		saved map[string][]byte
		read  bool
	)
	lasting := map[string]bool{}
	for _, member := range c.orders.Roster {
		n := now.byName[member.Name]
		if member.Close == (wire.Closure{}) || !n.barred() {
			continue
		}
		if !c.lasting[n.name] && !read {
			saved, read = c.savedNodes(now), true
		}
		lasting[n.name] = c.lasting[n.name] || hasString(saved[n.name], n.rawReason)
	}
	c.lasting = lasting
}

// savedNodes returns each node's part of the state that has reached the disk,
// or nothing while that is uncertain.
func (c *Controller) savedNodes(now *snapshot) map[string][]byte {
	path := filepath.Join(c.stateDir(), "node_state")
	if _, err := os.Stat(path + ".new"); err == nil {
		return nil // It is being replaced.
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	// slurmctld syncs the file, and not its name.
	dir, err := os.Open(c.stateDir())
	if err != nil {
		return nil
	}
	defer dir.Close()
	if dir.Sync() != nil {
		return nil
	}
	return splitNodeState(data, now.byName)
}

// splitNodeState cuts the file at the nodes' names. Its layout differs between
// releases, but in each a node's name comes before its reason.
func splitNodeState(data []byte, nodes map[string]*node) map[string][]byte {
	parts := map[string][]byte{}
	var (
		current string
		from    int
	)
	for i := range data {
		if n := nodes[string(packedAt(data, i))]; n != nil && n.name != current {
			current, from = n.name, i
		}
		if current != "" && (i+1 == len(data) || nodes[string(packedAt(data, i+1))] != nil) {
			parts[current] = data[from : i+1]
		}
	}
	return parts
}

// packedAt returns the string that starts there, if one does: Slurm writes a
// length of four bytes, the text, and a zero that the length counts.
func packedAt(data []byte, i int) []byte {
	if len(data)-i < 6 {
		return nil
	}
	size, rest := uint64(binary.BigEndian.Uint32(data[i:])), data[i+4:]
	if size < 2 || size > uint64(len(rest)) || uint64(bytes.IndexByte(rest[:size], 0)+1) != size {
		return nil
	}
	return rest[:size-1]
}

// hasString reports whether a string of the data has that first line.
func hasString(data []byte, line string) bool {
	for i := range data {
		if first, _, _ := strings.Cut(string(packedAt(data, i)), "\n"); first != "" && first == line {
			return true
		}
	}
	return false
}
