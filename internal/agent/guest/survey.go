//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

var (
	memoryLine = regexp.MustCompile(`(?m)^MemTotal: +(\d+) kB`)
	listedGPU  = regexp.MustCompile(`(?m)^GPU \d+: (.*) \(UUID`)
	modelWord  = regexp.MustCompile(`^[a-z]{0,3}[0-9]+[a-z]{0,2}$`)
)

// models names the cards that may have no driver yet, by the IDs of pci.ids.
var models = map[[2]string]string{
	{host.NVIDIA, "0x20b0"}: "a100", {host.NVIDIA, "0x20b2"}: "a100", {host.NVIDIA, "0x20b5"}: "a100", {host.NVIDIA, "0x20f1"}: "a100",
	{host.NVIDIA, "0x2330"}: "h100", {host.NVIDIA, "0x2331"}: "h100", {host.NVIDIA, "0x2335"}: "h200", {host.NVIDIA, "0x2901"}: "b200",
	{host.NVIDIA, "0x26b9"}: "l40s", {host.NVIDIA, "0x27b8"}: "l4",
	{host.AMD, "0x7408"}: "mi250x", {host.AMD, "0x740c"}: "mi250", {host.AMD, "0x740f"}: "mi210", {host.AMD, "0x74a1"}: "mi300x", {host.AMD, "0x74a5"}: "mi325x",
}

// survey reads what the machine has. Memory is rounded down to a GiB, so that
// machines that were bought alike are alike.
func survey(ctx context.Context, root string) (wire.Hardware, error) {
	var h wire.Hardware
	memory, err := os.ReadFile(filepath.Join(root, "proc/meminfo"))
	if m := memoryLine.FindSubmatch(memory); m != nil {
		kiB, _ := strconv.ParseInt(string(m[1]), 10, 64)
		h.MemoryMiB = max(kiB>>20<<10, min(kiB>>10, 1024))
	}
	// Only a CPU that is online has a topology.
	lists, _ := filepath.Glob(filepath.Join(root, "sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list"))
	cores := map[string]bool{}
	for _, path := range lists {
		siblings, _ := os.ReadFile(path)
		cores[string(siblings)] = true
	}
	if h.CPUs, h.ThreadsPerCore = len(lists), 1; h.CPUs == 0 || h.MemoryMiB == 0 {
		return h, errors.Join(errors.New("/proc and /sys do not show its CPUs and memory"), err)
	}
	if h.CPUs%len(cores) == 0 {
		h.ThreadsPerCore = h.CPUs / len(cores)
	}

	// The bus shows cards that have no driver. In a container it also shows those of
	// other tenants, so a driver's list comes first.
	cards := host.PCIGPUs(root)
	if slices.ContainsFunc(cards, func(c host.Card) bool { return c.Vendor == host.NVIDIA }) {
		cards = slices.DeleteFunc(cards, func(c host.Card) bool { return c.Vendor != host.NVIDIA })
	}
	if h.GPUs = len(cards); h.GPUs > 0 {
		h.GPUType = models[[2]string{cards[0].Vendor, cards[0].Device}]
	}
	if list, err := host.Run(ctx, 2*time.Minute, "nvidia-smi", "-L"); err == nil {
		if listed := listedGPU.FindAllStringSubmatch(list, -1); len(listed) > 0 {
			h.GPUs, h.GPUType = len(listed), modelOf(listed[0][1])
		}
	}
	return h, nil
}

// modelOf turns such a name as "NVIDIA A100-SXM4-80GB" into Slurm's, "a100".
func modelOf(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == ' ' || r == '-' })
	i := slices.IndexFunc(words, modelWord.MatchString)
	switch {
	case i < 0:
		return ""
	case words[i][0] <= '9':
		// Slurm would read a bare number as a count.
		return "rtx" + words[i]
	}
	return words[i]
}

// sourceToward returns the address from which this machine reaches the head. No
// packet is sent.
func sourceToward(head string) (string, error) {
	conn, err := net.Dial("udp4", net.JoinHostPort(head, "9"))
	if err != nil {
		return "", refuse("it has no route to the head at %s; give it one, or choose the head's address with hosts.network", head)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).IP.String(), nil
}

// ownAddress returns the one at which the others are to reach the head.
func ownAddress(given, network string) (string, error) {
	found, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return "", fmt.Errorf("list its addresses: %w", err)
	}
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_V4) // Without them, the choice is a person's.
	var all, routed []netip.Addr
	for _, a := range found {
		address, _ := netip.AddrFromSlice(a.IP.To4())
		if !address.IsGlobalUnicast() {
			continue
		}
		all = append(all, address)
		if slices.ContainsFunc(routes, func(r netlink.Route) bool {
			return r.LinkIndex == a.LinkIndex && (r.Dst == nil || r.Dst.IP.IsUnspecified())
		}) {
			routed = append(routed, address)
		}
	}
	return chooseAddress(all, routed, given, network)
}

func chooseAddress(all, routed []netip.Addr, given, network string) (string, error) {
	literal, _ := netip.ParseAddr(given)
	switch within, err := netip.ParsePrefix(network); {
	case err == nil:
		if i := slices.IndexFunc(all, within.Contains); i >= 0 {
			return all[i].String(), nil
		}
		return "", refuse("none of its addresses, %v, is in hosts.network, %s; correct that", all, network)
	case slices.Contains(all, literal):
		return given, nil
	case len(routed) > 0:
		return routed[0].String(), nil
	case len(all) == 1:
		return all[0].String(), nil
	}
	return "", refuse("it has the addresses %v and no default route; set hosts.network to the range in which the other hosts reach it", all)
}
