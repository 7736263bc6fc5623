//go:build linux

package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A conf is the text of a layout.
type conf struct {
	// common is all that the other machines get. Changing it can restart slurmd.
	common string
	// own and partitions make the controller's file.
	own, partitions string
	// gres is the controller's gres.conf. Without one it counts no GPUs on a
	// cloud node, and after a restart drains each node whose GPUs are in use.
	gres string
}

// text is the controller's file. When held, every partition queues jobs and
// starts none.
func (c conf) text(held bool) string {
	if held {
		return strings.Replace(c.own, extraMark, "PartitionName=DEFAULT State=DOWN\n"+extraMark, 1) +
			strings.ReplaceAll(c.partitions, " State=UP\n", " State=DOWN\n")
	}
	return c.own + c.partitions
}

const extraMark = "\n# slurm.extraConf\n"

type setting struct{ key, value string }

// fixed returns the settings that the agent relies on, which ExtraConf may not set.
func (c *Controller) fixed(stateDir string) []setting {
	return []setting{
		{"ClusterName", c.Cluster},
		{"SlurmctldHost", cmp.Or(c.Hostname, c.Name) + "(" + c.Address + ")"},
		{"SlurmctldPort", strconv.Itoa(controllerPort)},
		{"SlurmdPort", strconv.Itoa(NodePort)},
		{"AuthType", "auth/munge"},
		// Root has the same UID on every image, and owns the state on any head.
		{"SlurmUser", "root"},
		{"SlurmdUser", "root"},
		{"StateSaveLocation", stateDir},
		{"SlurmctldPidFile", filepath.Join(stateDir, "slurmctld.pid")},
		{"SlurmdPidFile", "/run/slurmd.pid"},
		{"SlurmdSpoolDir", SpoolDir},
	}
}

// lists are the settings that ExtraConf adds to.
var lists = []setting{
	{"GresTypes", "gpu"},
	// The catalogue, not the kernel, says what a node has to hand out.
	{"SlurmdParameters", "config_overrides"},
	// The other machines' file differs from the controller's: it has no partitions.
	{"DebugFlags", "NO_CONF_HASH"},
	// Slurm 22.05 otherwise hides nodes that have never booted.
	{"PrivateData", "cloud"},
}

// tuning returns the settings that ExtraConf replaces.
func (l *layout) tuning(stateDir string) []setting {
	return append([]setting{
		{"SelectType", "select/cons_tres"},
		{"SelectTypeParameters", "CR_Core_Memory"},
		{"SchedulerParameters", "batch_sched_delay=0,sched_interval=1"},
		{"ProctrackType", "proctrack/linuxproc"},
		{"TaskPlugin", "task/none"},
		{"MpiDefault", "none"},
		// Slurm requeues a batch job that a node does not have this long after its
		// start, and a prolog counts toward that.
		{"BatchStartTimeout", l.Fabric.startTimeout()},
		// With 2, any registration would undo a person's state=down. muster brings
		// rebooted and replaced nodes back itself.
		{"ReturnToService", "1"},
		// No slurmd forwards messages, so none needs another's latest address.
		{"TreeWidth", "65533"},
		{"JobCompType", "jobcomp/filetxt"},
		{"JobCompLoc", filepath.Join(stateDir, "jobcomp.log")},
	}, l.Fabric.settings()...)
}

func (c *Controller) render(l *layout, stateDir string) conf {
	extra := parseExtra(l.ExtraConf)
	var common, partitions strings.Builder
	common.WriteString(host.Banner)
	for _, s := range c.fixed(stateDir) {
		fmt.Fprintf(&common, "%s=%s\n", s.key, s.value)
	}
	for _, s := range lists {
		fmt.Fprintf(&common, "%s=%s\n", s.key, strings.Join(append([]string{s.value}, extra.additions(s)...), ","))
	}
	for _, s := range l.tuning(stateDir) {
		if !extra.sets(s.key) {
			fmt.Fprintf(&common, "%s=%s\n", s.key, s.value)
		}
	}
	if !extra.sets("PropagateResourceLimits") && !extra.sets("PropagateResourceLimitsExcept") {
		// A job would otherwise get its login shell's limit on locked memory, which
		// is too low for RDMA.
		common.WriteString("PropagateResourceLimitsExcept=MEMLOCK\n")
	}
	common.WriteString(l.nodeScripts(extra) + c.accountingLines(l.Accounting, extra))
	if !extra.sets("TopologyPlugin") {
		common.WriteString(l.topology(c.Cluster))
	}
	plain, _ := l.declare(c.Cluster, false)
	labelled, gres := l.declare(c.Cluster, true)

	ownMemory := extra.sets("DefMemPerCPU") || extra.sets("DefMemPerNode") || extra.sets("DefMemPerGPU")
	partitions.WriteString("\n")
	for _, name := range slices.Sorted(maps.Keys(l.Partitions)) {
		p := l.Partitions[name]
		var ranges []string
		var perCPU []int64
		for _, poolName := range slices.Compact(slices.Sorted(slices.Values(p.Pools))) {
			items, memory := l.Pools[poolName].spell(c.Cluster, poolName)
			ranges, perCPU = append(ranges, items...), append(perCPU, memory...)
		}
		fmt.Fprintf(&partitions, "PartitionName=%s Nodes=%q", name, strings.Join(ranges, ","))
		if len(perCPU) > 0 && !ownMemory {
			// Otherwise a job that names no memory takes all of a node's.
			fmt.Fprintf(&partitions, " DefMemPerCPU=%d", max(slices.Min(perCPU), 1))
		}
		for _, s := range p.settings() {
			fmt.Fprintf(&partitions, " %s=%s", s.key, s.value)
		}
		partitions.WriteString("\n")
	}
	return conf{
		common:     patient(common.String()+plain+extraMark+extra.text(), l.HeadLeaving),
		own:        common.String() + l.controllerScripts() + labelled + extraMark + extra.text(),
		partitions: partitions.String(),
		gres:       gres,
	}
}

// declare returns the nodes' lines of slurm.conf and gres.conf. Only the
// controller needs their features.
func (l *layout) declare(cluster string, withFeatures bool) (nodes, gres string) {
	var nodeLines, gresLines strings.Builder
	add := func(names string, hardware wire.Hardware, features string) {
		description := describeHardware(hardware)
		if withFeatures && features != "" {
			description += " Feature=" + features
		}
		fmt.Fprintf(&nodeLines, "NodeName=%s %s State=CLOUD\n", names, description)
		if hardware.GPUs > 0 {
			fmt.Fprintf(&gresLines, "NodeName=%s %s", names, GresLine(hardware.GPUType, fmt.Sprintf("/dev/nvidia[0-%d]", hardware.GPUs-1)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Pools)) {
		p := l.Pools[name]
		if !withFeatures {
			p.Features, p.Labelled = "", nil
		}
		for first, n := 1, 1; n <= p.Count; n++ {
			if n == p.Count || p.hardware(n+1) != p.hardware(n) || p.features(n+1) != p.features(n) {
				add(nodeRange(cluster, name, first, n), p.hardware(n), p.features(n))
				first = n + 1
			}
		}
		for _, node := range slices.Sorted(maps.Keys(p.Named)) {
			add(node, p.Named[node].Hardware, p.Named[node].Features)
		}
	}
	return cmp.Or(nodeLines.String(), placeholder), gresLines.String()
}

// Slurm's commands and daemons try the controller MessageTimeout times, a second
// apart, before they give up. Above 100 the daemons log an error, and comply.
const (
	// usualPatience outlasts a restart of the controller.
	usualPatience = 60
	// longPatience outlasts a new head's boot and its installing Slurm.
	longPatience = 600
)

var messageTimeout = regexp.MustCompile(`(?i)\bMessageTimeout\s*=\s*"?(\d+)"?`)

// patient sets how long the other machines wait for the controller. The team's
// own value holds unless the head is leaving. The controller keeps Slurm's, so
// the change does not restart it, and a dead node does not slow it.
func patient(conf string, headLeaving bool) string {
	if !messageTimeout.MatchString(conf) {
		conf += fmt.Sprintf("MessageTimeout=%d\n", usualPatience)
	}
	if !headLeaving {
		return conf
	}
	return messageTimeout.ReplaceAllStringFunc(conf, func(own string) string {
		return fmt.Sprint("MessageTimeout=", max(number(messageTimeout.FindStringSubmatch(own)[1]), longPatience))
	})
}

// GresLine describes GPUs for gres.conf. Their type may be empty.
func GresLine(gpuType, files string) string {
	if gpuType == "" {
		return "Name=gpu File=" + files + "\n"
	}
	return "Name=gpu Type=" + gpuType + " File=" + files + "\n"
}

var declaration = regexp.MustCompile(`(?m)^NodeName=(\S+) CPUs=.*?(?: Gres=gpu:(?:(\S+):)?(\d+))? State=CLOUD$`)

// DeclaredGPUs returns the GPUs that a slurm.conf of muster's gives a node.
func DeclaredGPUs(conf, node string) (gpuType string, count int, err error) {
	for _, match := range declaration.FindAllStringSubmatch(conf, -1) {
		if slices.Contains(expand(match[1]), node) {
			return match[2], int(number(match[3])), nil
		}
	}
	return "", 0, fmt.Errorf("waiting for the controller to declare node %s", node)
}

// settings are spelt as scontrol shows them, so that they can be read back.
func (p partition) settings() []setting {
	isDefault, limit, groups, state := "NO", "UNLIMITED", "ALL", "UP"
	if p.Default {
		isDefault = "YES"
	}
	if p.MaxMinutes > 0 {
		limit = fmt.Sprintf("%02d:%02d:00", p.MaxMinutes/60%24, p.MaxMinutes%60)
		if days := p.MaxMinutes / (24 * 60); days > 0 {
			limit = fmt.Sprintf("%d-%s", days, limit)
		}
	}
	if len(p.AllowGroups) > 0 {
		groups = strings.Join(p.AllowGroups, ",")
	}
	if p.Closing {
		state = "DRAIN"
	}
	return []setting{{"Default", isDefault}, {"MaxTime", limit}, {"PriorityTier", strconv.Itoa(p.Priority)}, {"AllowGroups", groups}, {"State", state}}
}

func nodeRange(cluster, pool string, first, last int) string {
	return fmt.Sprintf("%s-%s-[%03d-%03d]", cluster, pool, first, last)
}

func describeHardware(h wire.Hardware) string {
	threads := h.ThreadsPerCore
	if threads < 1 || h.CPUs%threads != 0 {
		threads = 1
	}
	text := fmt.Sprintf("CPUs=%d Sockets=1 CoresPerSocket=%d ThreadsPerCore=%d RealMemory=%d", h.CPUs, h.CPUs/threads, threads, usableMemory(h))
	switch {
	case h.GPUs > 0 && h.GPUType != "":
		text += fmt.Sprintf(" Gres=gpu:%s:%d", h.GPUType, h.GPUs)
	case h.GPUs > 0:
		text += fmt.Sprintf(" Gres=gpu:%d", h.GPUs)
	}
	return text
}

// usableMemory leaves the kernel and the daemons 3% and 512 MiB, and jobs at
// least half.
func usableMemory(h wire.Hardware) int64 {
	return max(h.MemoryMiB*97/100-512, h.MemoryMiB/2, 1)
}
