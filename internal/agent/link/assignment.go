//go:build linux

// Package link is the protocol between a head and its machines' agents.
//
// A machine enrols once, from its rostered address and a privileged port, and
// gets a certificate. With that it long-polls for its assignment and posts its
// status. Only root can use a privileged port, at either end, so a job's user
// can neither enrol nor pose as the head.
package link

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// Port is where the head listens. The startup script knows it too.
const Port = 721

const (
	// hold is how long the head keeps a poll open, and how often an agent
	// repeats its status.
	hold = 15 * time.Second
	// silence is how long an agent may be quiet and still be in touch.
	silence = 2*hold + 5*time.Second
)

// An Assignment is all that one machine should be. It holds secrets.
type Assignment struct {
	// Digest changes whenever the rest does.
	Digest string `json:"digest,omitempty"`

	Agents   map[string]string     `json:"agents,omitempty"`
	MungeKey []byte                `json:"mungeKey,omitempty"`
	Mounts   map[string]wire.Mount `json:"mounts,omitempty"`
	Users    map[string]wire.User  `json:"users,omitempty"`
	Groups   map[string]int        `json:"groups,omitempty"`
	OSLogin  bool                  `json:"osLogin,omitempty"`
	// Hosts maps each rostered machine's name to its address.
	Hosts map[string]string `json:"hosts,omitempty"`
	// SlurmConf is empty until the controller runs, and on a head that runs no jobs.
	SlurmConf string `json:"slurmConf,omitempty"`
	// Scripts has the controller's two only on the head.
	Scripts wire.Scripts `json:"scripts,omitzero"`

	Health wire.Health `json:"health,omitzero"`
	// Metrics is set when the head runs Prometheus.
	Metrics bool `json:"metrics,omitempty"`
	// Reset is the ID of a fault for which to reset the GPUs, and Pardon that of
	// one which a person has lifted.
	Reset  string `json:"reset,omitempty"`
	Pardon string `json:"pardon,omitempty"`

	// Cluster and Pool tell the lifecycle script where it runs.
	Cluster string `json:"cluster,omitempty"`
	Pool    string `json:"pool,omitempty"`
	// HostKey is sshd's private key, for machines whose key must outlast them.
	HostKey []byte `json:"hostKey,omitempty"`
	// Login is set on a head that every user may log in to.
	Login bool `json:"login,omitempty"`
	// Join is for a Kubernetes worker, once the head has reached the control plane.
	Join *wire.Join `json:"join,omitempty"`
}

// A Status is what an agent says of its machine.
type Status struct {
	// Applied is the digest of the assignment whose users, keys, mounts and
	// agent have been read back, or empty.
	Applied string `json:"applied,omitempty"`
	// Fit is set when the machine can do its work and its daemons run.
	Fit     bool   `json:"fit,omitempty"`
	Problem string `json:"problem,omitempty"`
	HostKey string `json:"hostKey,omitempty"`
	// Started is when slurmd did, in seconds since 1970.
	Started int64 `json:"started,omitempty"`
	// Failed is the digest of an assignment that waiting will not put into effect.
	Failed string `json:"failed,omitempty"`
	// Munge is the MungeDigest of the key that munged runs with.
	Munge string `json:"munge,omitempty"`
	// These are as in head.Status.
	Boot      string           `json:"boot,omitempty"`
	Withdrawn string           `json:"withdrawn,omitempty"`
	SlurmConf string           `json:"slurmConf,omitempty"`
	Condition wire.Condition   `json:"condition,omitzero"`
	Devices   map[string][]int `json:"devices,omitempty"`
	Hostname  string           `json:"hostname,omitempty"`
	Joined    bool             `json:"joined,omitempty"`
}

// Equal reports whether two statuses say the same.
func (s Status) Equal(o Status) bool { return reflect.DeepEqual(s, o) }

// An assignment travels as parts, each a JSON fragment of it, and only those
// that the agent lacks are sent. The hosts are spread over many, so that one
// replaced machine among thousands costs each agent a few kilobytes.
type part struct {
	digest string
	body   json.RawMessage
}

type parts []part

const hostParts = 64

func newPart(fragment Assignment) part {
	body, err := json.Marshal(fragment)
	if err != nil {
		panic(err) // An Assignment holds nothing that JSON cannot.
	}
	return part{digest: host.Digest(string(body)), body: body}
}

// sharedParts returns what every machine gets, apart from slurm.conf.
func sharedParts(orders *wire.Orders, mungeKey []byte) parts {
	users := maps.Clone(orders.Users)
	for name, user := range users {
		user.Email = ""
		users[name] = user
	}
	shared := parts{
		newPart(Assignment{Agents: orders.Agents, MungeKey: mungeKey, Mounts: orders.Mounts, Health: orders.Health, Metrics: orders.Metrics != nil}),
		newPart(Assignment{Users: users, Groups: orders.Groups, OSLogin: orders.OSLogin}),
		newPart(Assignment{Scripts: wire.Scripts{Lifecycle: orders.Scripts.Lifecycle, Prolog: orders.Scripts.Prolog, Epilog: orders.Scripts.Epilog}}),
	}
	var hosts [hostParts]map[string]string
	for _, member := range orders.Roster {
		i := crc32.ChecksumIEEE([]byte(member.Name)) % hostParts
		if hosts[i] == nil {
			hosts[i] = map[string]string{}
		}
		hosts[i][member.Name] = member.Address
	}
	for _, some := range hosts {
		if some != nil {
			shared = append(shared, newPart(Assignment{Hosts: some}))
		}
	}
	return shared
}

// ownPart returns what only that member gets.
func ownPart(orders *wire.Orders, member wire.Member, hostKey []byte) part {
	own := Assignment{Cluster: orders.Cluster, Pool: member.Pool, Login: member.Login, HostKey: hostKey, Reset: member.Close.Reset}
	if member.Role == wire.RoleHead {
		own.Scripts = wire.Scripts{ControllerProlog: orders.Scripts.ControllerProlog, ControllerEpilog: orders.Scripts.ControllerEpilog}
	}
	return newPart(own)
}

// list returns the digests as they travel, in one text with a space after each.
// As an array, the head would hold dozens of strings for each poll that waits.
func (p parts) list() string {
	var text strings.Builder
	if len(p) > 0 {
		text.Grow(len(p) * (len(p[0].digest) + 1))
	}
	for _, part := range p {
		text.WriteString(part.digest)
		text.WriteByte(' ')
	}
	return text.String()
}

func (p parts) assemble(digest string) (*Assignment, error) {
	assignment := &Assignment{Digest: digest}
	for _, part := range p {
		if err := json.Unmarshal(part.body, assignment); err != nil {
			return nil, fmt.Errorf("read part %s of the assignment: %w", part.digest, err)
		}
	}
	return assignment, nil
}

// A poll asks for an assignment other than the one with Digest.
type poll struct {
	Digest string `json:"digest"`
	// Have lists the parts that the agent holds.
	Have string `json:"have"`
}

// A delivery lists an assignment's parts, with the bodies that a poll lacked.
type delivery struct {
	Digest string                     `json:"digest"`
	Parts  string                     `json:"parts"`
	Bodies map[string]json.RawMessage `json:"bodies,omitempty"`
	// Errand comes in place of the rest.
	Errand *errand `json:"errand,omitempty"`
}

func (p parts) deliver(digest string, have string) delivery {
	d := delivery{Digest: digest, Parts: p.list(), Bodies: map[string]json.RawMessage{}}
	for _, part := range p {
		if !strings.Contains(have, part.digest) {
			d.Bodies[part.digest] = part.body
		}
	}
	return d
}

// receive returns the parts that a delivery lists, reusing those of p.
func (p parts) receive(d delivery) parts {
	bodies := map[string]json.RawMessage{}
	for _, part := range p {
		bodies[part.digest] = part.body
	}
	maps.Copy(bodies, d.Bodies)
	var received parts
	for digest := range strings.FieldsSeq(d.Parts) {
		received = append(received, part{digest: digest, body: bodies[digest]})
	}
	return received
}
