package load

import "strings"

func (d *draft) checkPartitions() {
	var firstDefault string
	used, spelt := map[string]bool{}, map[string]string{}
	sure := !d.partial && !d.unsure("partitions")
	for _, name := range sortedKeys(d.Partitions) {
		p, at := d.Partitions[name], "partitions."+name
		if strings.EqualFold(name, "default") {
			d.deny(at, "Slurm keeps the name %s for itself; rename the partition, and set default: true in it", name)
		}
		if other := spelt[strings.ToLower(name)]; other != "" {
			d.deny(at, "differs from partition %s only in case; rename one", other)
		}
		spelt[strings.ToLower(name)] = name

		sure = sure && !d.unsure(at+".pools") && !d.unsure(at+".default")
		if len(p.Pools) == 0 && d.has(at+".pools") && !d.unsure(at+".pools") {
			d.deny(at+".pools", "is empty; list a pool, or remove the partition")
		}
		for _, pool := range p.Pools {
			used[pool] = true
			if _, ok := d.Pools[pool]; !ok && !d.partial && !d.unsure("pools") {
				sure = false
				d.deny(at+".pools", "there is no pool %s; %s", quote(pool),
					suggest(pool, sortedKeys(d.Pools), "add it under pools, or take it off this list"))
			}
		}
		if len(p.AllowGroups) == 0 && d.has(at+".allowGroups") && !d.unsure(at+".allowGroups") {
			d.deny(at+".allowGroups", "is empty, which would let everyone submit; list a group, or remove the field if everyone may")
		}
		for _, group := range p.AllowGroups {
			if strings.EqualFold(group, "all") {
				d.deny(at+".allowGroups", "Slurm takes %s to mean everyone; remove the field if everyone may submit, or give the group another name", quote(group))
			} else if _, own := d.Users[group]; !own {
				d.checkGroupDeclared(at+".allowGroups", group)
			}
		}
		switch {
		case p.Default && firstDefault != "":
			d.deny(at+".default", "partition %s is the default too (%s); keep default: true in only one",
				firstDefault, d.at("partitions."+firstDefault+".default"))
		case p.Default:
			firstDefault = name
		}
		d.checkTimeLimit(at+".maxTime", &p.MaxTime)
		d.Partitions[name] = p
	}
	if !sure || d.onKubernetes() {
		return
	}
	if firstDefault == "" {
		d.warn("partitions", "none is the default, so every job must name one; set default: true in one of them")
	}
	for name := range d.Pools {
		if !used[name] {
			d.warn("pools."+name, "is in no partition, so its machines run no jobs; add it to a partition's pools")
		}
	}
}
