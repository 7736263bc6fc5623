package head

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/wire"
)

// These shapes hold no character that means anything to a command line,
// slurm.conf, sshd_config, /etc/exports or /etc/hosts.
var (
	machineName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)
	word        = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)
	accountName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,31}$`)
	plainPath   = regexp.MustCompile(`^(/[A-Za-z0-9_.+@-]+)+$`)
	checksum    = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// maxPoolSize keeps a pool, with its headroom, within Slurm's 65,534 nodes.
const maxPoolSize = 50000

// faults collects what is wrong with orders.
type faults []string

func (f *faults) require(ok bool, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// validate checks every value that will reach a command or a config file,
// except ExtraConf, which is the scheduler's to judge. The reconciler has
// checked them too, but it may be of another version.
func validate(orders *wire.Orders, cluster string) error {
	var f faults
	f.require(orders.Cluster == cluster, "they are for cluster %q, and this is %q", orders.Cluster, cluster)
	f.require(machineName.MatchString(orders.Cluster), "%q is no cluster name", orders.Cluster)
	f.require(orders.Generation > 0, "they have no generation")
	f.agents(orders)
	f.machines(orders)
	f.partitions(orders)
	f.accounts(orders)
	f.mounts(orders)
	f.features(orders)
	f.scripts(orders.Scripts)
	f.accounting(orders.Accounting)
	if len(f) == 0 {
		return nil
	}
	slices.Sort(f)
	const shown = 10
	if len(f) > shown {
		f = append(f[:shown], fmt.Sprintf("and %d more", len(f)-shown))
	}
	return errors.New(strings.Join(f, "; "))
}

func (f *faults) agents(orders *wire.Orders) {
	for arch, sum := range orders.Agents {
		f.require(checksum.MatchString(sum), "agent for %q: %q is no SHA-256 checksum", arch, sum)
	}
}

func (f *faults) machines(orders *wire.Orders) {
	for name, hardware := range orders.Hardware {
		f.require(hardware.CPUs > 0 && hardware.MemoryMiB > 0 && hardware.GPUs >= 0, "machine type %q: it needs CPUs and memory", name)
		f.require(hardware.GPUType == "" || word.MatchString(hardware.GPUType), "machine type %q: %q is no GPU type", name, hardware.GPUType)
	}
	for name, pool := range orders.Pools {
		_, described := orders.Hardware[pool.MachineType]
		f.require(machineName.MatchString(orders.Cluster+"-"+name), "%q is no pool name", name)
		f.require(described || pool.MachineType == "" && pool.MaxSize == 0, "pool %q: machine type %q is not described", name, pool.MachineType)
		f.require(pool.MaxSize >= 0 && pool.MaxSize <= maxPoolSize, "pool %q: size %d is not between 0 and %d", name, pool.MaxSize, maxPoolSize)
	}
	names := make(map[string]bool, len(orders.Roster))
	for _, member := range orders.Roster {
		f.require(machineName.MatchString(member.Name), "%q is no machine name", member.Name)
		f.require(!names[member.Name], "machine %q is listed twice", member.Name)
		names[member.Name] = true
		if _, described := orders.Hardware[member.MachineType]; member.Adopted && member.Works() {
			f.require(described, "machine %q: machine type %q is not described", member.Name, member.MachineType)
		}
		f.closure(member.Name, member.Close)
		f.require(word.MatchString(member.InstanceID), "machine %q: %q is no instance ID", member.Name, member.InstanceID)
		f.require(isIPv4(member.Address), "machine %q: %q is no IPv4 address", member.Name, member.Address)
		f.require(slices.Contains([]wire.Role{wire.RoleHead, wire.RoleLogin, wire.RoleWorker}, member.Role), "machine %q: %q is no role", member.Name, member.Role)
	}
}

func (f *faults) partitions(orders *wire.Orders) {
	for name, partition := range orders.Partitions {
		f.require(word.MatchString(name) && !strings.EqualFold(name, "default"), "%q is no partition name", name)
		f.require(partition.MaxMinutes >= 0 && partition.Priority >= 0, "partition %q: a negative time limit or priority", name)
		for _, pool := range partition.Pools {
			_, listed := orders.Pools[pool]
			f.require(listed, "partition %q: there is no pool %q", name, pool)
		}
		for _, group := range partition.AllowGroups {
			f.require(accountName.MatchString(group), "partition %q: %q is no group name", name, group)
			f.require(!strings.EqualFold(group, "all"), "partition %q: Slurm takes group %q to mean everyone", name, group)
		}
	}
}

func (f *faults) accounts(orders *wire.Orders) {
	owners := map[int]string{}
	claim := func(name string, id int) {
		f.require(accountName.MatchString(name), "%q is no user or group name", name)
		f.require(id > 0 && id < math.MaxUint32, "%q: %d is no usable ID", name, id)
		f.require(owners[id] == "", "%q and %q share ID %d", owners[id], name, id)
		owners[id] = name
	}
	for _, name := range slices.Sorted(maps.Keys(orders.Groups)) {
		claim(name, orders.Groups[name])
	}
	for _, name := range slices.Sorted(maps.Keys(orders.Users)) {
		user := orders.Users[name]
		claim(name, user.UID)
		_, clash := orders.Groups[name]
		f.require(!clash, "%q is both a user and a group", name)
		for _, group := range user.Groups {
			_, isGroup := orders.Groups[group]
			_, isUser := orders.Users[group]
			f.require(isGroup || isUser, "user %q: there is no group %q", name, group)
		}
		for label, key := range user.SSHKeys {
			_, _, options, _, err := ssh.ParseAuthorizedKey([]byte(key))
			f.require(err == nil && len(options) == 0 && !strings.ContainsAny(strings.TrimSpace(key), "\r\n"),
				"user %q: key %q is not one public key without options", name, label)
		}
	}
}

func (f *faults) mounts(orders *wire.Orders) {
	for dir, mount := range orders.Mounts {
		f.require(plainPath.MatchString(dir) && path.Clean(dir) == dir, "%q is no plain absolute path", dir)
		if mount.FromHead {
			f.require(mount.Source == "", "mount %q has both a source and the head", dir)
			continue
		}
		err := mount.CheckSource()
		f.require(err == nil, "mount %q: %v", dir, err)
	}
}

func isIPv4(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Is4()
}
