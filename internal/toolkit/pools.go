package toolkit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// A pool is a nodeset that has been carried over.
type pool struct {
	*module
	name string
	// facts is zero for a type that the catalogue lacks.
	facts schema.MachineType
}

func (im *Import) convertPlace(top place) {
	project, zone := im.need("project_id", top), im.need("zone", top)
	im.putText("gcp.project", project)
	name := im.putText("gcp.zone", zone)
	region := im.variable("region")
	if text, ok := im.text(region); ok && name != "" && !strings.HasPrefix(name, text+"-") {
		im.deny(region.place(), "region is %s, and zone %s is not in it; correct one of the two", text, name)
	}
}

func (im *Import) convertNodesets(top place) (pools []pool) {
	catalogue := schema.Catalogue()
	for _, m := range im.ofKind(kindNodeset) {
		if !slices.ContainsFunc(im.ofKind(kindPartition), func(p *module) bool { return slices.Contains(p.use, m.id) }) {
			im.dismiss(m, "no partition uses it")
			continue
		}
		if zone := im.setting(m, "zone"); im.optional(zone) != im.optional(im.variable("zone")) {
			im.deny(zone.place(), "%s is in another zone than the deployment, and a cluster has one; remove it, and describe a second cluster for it", m.id)
		}
		m.mark("region", "project_id")
		stem := cmp.Or(im.optional(im.setting(m, "name")), m.id)
		p := pool{module: m, name: im.key("pool", strings.ReplaceAll(stem, "nodeset", ""))}
		at := "pools." + p.name
		// The defaults here are those of Toolkit's module.
		machineType := im.setting(m, "machine_type")
		name := cmp.Or(im.optional(machineType), "c2-standard-60")
		p.facts = catalogue[name]
		im.put(at+".machineType", name, im.resolve(machineType).place())
		static, dynamic := im.setting(m, "node_count_static"), im.setting(m, "node_count_dynamic_max")
		size := im.number(static, 0)
		im.put(at+".size", size, im.resolve(static).place())
		if more := im.number(dynamic, 10); more > 0 {
			im.put(at+".maxSize", size+more, im.resolve(dynamic).place())
		}
		im.convertCapacity(p, name)
		im.convertDisk(m, at, p.facts)
		if platform := im.setting(m, "min_cpu_platform"); im.optional(platform) != "" {
			im.putText(at+".minCpuPlatform", platform)
		}
		if confidential := im.setting(m, "enable_confidential_vm"); im.flag(confidential, false) {
			im.put(at+".confidential", true, confidential.place())
		}
		// Toolkit adds a module's labels to the deployment's.
		labels := slices.Concat(im.resolve(im.setting(m, "labels")).entries(), im.resolve(im.variable("labels")).entries())
		for i, label := range labels {
			if !slices.ContainsFunc(labels[:i], func(v value) bool { return v.name == label.name }) {
				im.add(field{path: []string{"pools", p.name, "labels", label.name}, value: im.optional(label), from: label.place()})
			}
		}
		pools = append(pools, p)
	}
	if len(pools) == 0 {
		im.deny(top, "the blueprint has no %s that a partition uses; only Slurm clusters of version 6 can be imported", kindNodeset)
	}
	return pools
}

func (im *Import) convertCapacity(p pool, machineType string) {
	at, flex := "pools."+p.name+".capacity", im.setting(p.module, "dws_flex")
	reservation := im.resolve(im.setting(p.module, "reservation_name"))
	model, by := schema.ModelOnDemand, value{}
	choose := func(next string, v value) {
		if v = im.resolve(v); by.set() && next != model {
			im.deny(v.place(), "%s and %s (line %d) ask for two capacity models at once, %s and %s; keep one", v.name, by.name, by.node.Line, next, model)
			return
		}
		model, by = next, v
	}
	name := im.optional(reservation)
	if reservation.raw() != "" {
		choose(schema.ModelReservation, reservation)
	}
	if v := im.get(flex, "enabled"); im.flag(v, false) {
		choose(schema.ModelFlexStart, v)
	}
	for _, setting := range []string{"enable_spot_vm", "preemptible"} {
		if v := im.setting(p.module, setting); im.flag(v, false) {
			choose(schema.ModelSpot, v)
		}
	}
	if future := im.peek(p.module, "future_reservation"); im.optional(future) != "" {
		im.deny(future.place(), "muster needs the reservation that a future reservation becomes; put its name in reservation_name")
	}
	// A blank reservation is a mistake unless something takes its place, and "" is meant.
	blank := !by.set() && reservation.null()
	models := p.facts.Models
	lacking := len(models) > 0 && !slices.Contains(models, model)
	if v := im.vars[reservation.name]; v != nil {
		v.spare, v.blamed = !blank, lacking && !by.set()
	}
	if model == schema.ModelOnDemand && p.facts.GPUs > 0 {
		im.onDemand = p.name
	}
	switch {
	case blank:
		im.refuseUnfilled(reservation)
	case lacking:
		im.deny(cmp.Or(by.place(), reservation.place(), p.at, im.vars["deployment_name"].placeIfSet()),
			"%s cannot be had as %s, only as %s; set %s, or the variable of another of those", machineType, model, strings.Join(models, " or "), cmp.Or(reservation.name, "reservation_name"))
	}
	im.put(at+".model", model, by.place())
	switch duration := im.get(flex, "max_run_duration"); {
	case model == schema.ModelReservation:
		im.put(at+".reservation", name, reservation.place())
	case model == schema.ModelFlexStart && duration.set():
		im.put(at+".runTime", span(im.number(duration, 0)), duration.place())
	}
}

// span spells some seconds in the largest unit that fits.
func span(seconds int) string {
	for i, unit := range []int{24 * 3600, 3600, 60} {
		if seconds%unit == 0 {
			return fmt.Sprintf("%d%c", seconds/unit, "dhm"[i])
		}
	}
	return fmt.Sprintf("%ds", seconds)
}

// builtDisk is the size of the images that muster builds.
const builtDisk = 50

func (im *Import) convertDisk(m *module, at string, facts schema.MachineType) {
	kind, size := im.setting(m, "disk_type"), im.setting(m, "disk_size_gb")
	if name := im.optional(kind); name != "" && len(facts.BootDiskTypes) > 0 && !slices.Contains(facts.BootDiskTypes, name) {
		im.omit(kind.place(), m.id+": disk_type", "muster boots this machine type from one of "+strings.Join(facts.BootDiskTypes, ", "))
	} else if name != "" {
		im.putText(at+".bootDisk.type", kind)
	}
	if gib := im.number(size, 0); gib >= builtDisk {
		im.put(at+".bootDisk.sizeGiB", gib, im.resolve(size).place())
	} else if size.set() {
		im.omit(im.resolve(size).place(), m.id+": disk_size_gb", fmt.Sprintf("muster's images need %d GiB, so the disk has the default size", builtDisk))
	}
}

func (im *Import) convertPartitions(pools []pool) {
	for _, m := range im.ofKind(kindPartition) {
		var names []string
		for _, p := range pools {
			if slices.Contains(m.use, p.id) {
				names = append(names, p.name)
			}
		}
		if len(names) == 0 {
			im.dismiss(m, "none of its nodesets was carried over")
			continue
		}
		setting := im.setting(m, "partition_name")
		name, ok := im.text(setting)
		if !setting.set() {
			im.deny(m.at, "%s has no partition_name; add one", m.id)
		} else if ok && im.taken["partition "+name] {
			im.deny(m.at, "two partitions are named %s; rename one", name)
		}
		im.taken["partition "+name] = true
		put := func(key string, v any, from place) {
			im.add(field{path: []string{"partitions", name, key}, value: v, from: from})
		}
		put("pools", names, im.resolve(setting).place())
		if v := im.setting(m, "is_default"); im.flag(v, false) {
			put("default", true, v.place())
		}
		if im.flag(im.setting(m, "exclusive"), true) {
			im.omit(m.at, m.id+": exclusive", "a machine outlives its job, and one beyond the pool's size goes after idleTimeout")
		}
		for _, v := range im.resolve(im.setting(m, "partition_conf")).entries() {
			switch what := m.id + ": " + v.name; strings.ToLower(v.name) {
			case "maxtime":
				if limit := im.timeLimit(v); limit != "" {
					put("maxTime", limit, v.place())
				}
			case "prioritytier":
				put("priority", im.number(v, 1), v.place())
			case "oversubscribe":
				if mode := strings.ToUpper(im.optional(v)); mode == "EXCLUSIVE" {
					put("exclusive", true, v.place())
				} else if mode != "NO" {
					im.omit(v.place(), what, sharedCPUs)
				}
			case "resumetimeout", "suspendtimeout", "suspendtime":
				im.omit(v.place(), what, "muster makes and deletes machines, by the pool's rollout.readyTimeout and idleTimeout")
			case "allowgroups":
				im.omit(v.place(), what, "EVERYONE MAY SUBMIT until you describe the groups, and list them in the partition's allowGroups")
			default:
				im.omit(v.place(), what, noMatch)
			}
		}
	}
}

var slurmTime = regexp.MustCompile(`^(?:(\d{1,5})-)?(\d{1,8})(?::(\d{1,2}))?(?::(\d{1,2}))?$`)

// timeLimit reads any of Slurm's spellings, and rounds up to minutes as Slurm does.
func (im *Import) timeLimit(v value) string {
	text := im.optional(v)
	m := slurmTime.FindStringSubmatch(text)
	if m == nil {
		if !slices.Contains([]string{"", "INFINITE", "UNLIMITED"}, strings.ToUpper(text)) {
			im.deny(v.place(), "%s is %q; write one of Slurm's times, such as 2-00:00:00", v.name, text)
		}
		return ""
	}
	units := []int{24 * 3600, 3600, 60, 1}
	if m[1] == "" && m[4] == "" {
		units = []int{0, 60, 1, 0}
	}
	seconds := 0
	for i, unit := range units {
		n, _ := strconv.Atoi(m[i+1])
		seconds += n * unit
	}
	return span((seconds + 59) / 60 * 60)
}

func (im *Import) convertHeadAndLogin() {
	catalogue := schema.Catalogue()
	for _, role := range [][2]string{{"head", kindController}, {"login", kindLogin}} {
		for i, m := range im.ofKind(role[1]) {
			if i > 0 {
				im.dismiss(m, "a cluster has one head and one login node")
				continue
			}
			m.mark("region", "zone", "project_id")
			if machineType := im.setting(m, "machine_type"); im.optional(machineType) != "" {
				im.convertDisk(m, role[0], catalogue[im.putText(role[0]+".machineType", machineType)])
			}
		}
	}
}
