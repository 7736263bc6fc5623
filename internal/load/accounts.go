package load

import (
	"slices"
	"strings"
)

// systemNames are the users and groups that Debian, Ubuntu, Google's guest
// environment, Slurm or muster already have.
var systemNames = strings.Fields(`
	_apt _chrony _rpc _ssh adm admin audio backup bin cdrom crontab daemon dialout dip disk docker fax floppy
	games gnats google-sudoers input irc kmem kvm list lp lxd mail man messagebus munge muster netdev news
	nobody nogroup nvidia-persistenced operator plugdev polkitd proxy render root sasl shadow slurm src sshd
	staff statd sudo sync sys syslog tape tty ubuntu users utmp uucp uuidd video voice wheel www-data`)

// systemIDs are the numbers above 999 that the system has taken.
var systemIDs = map[int]string{64030: "slurm", 65534: "nobody", 65535: "the kernel"}

func (d *draft) checkAccounts() {
	users := map[int]string{}
	for _, name := range sortedKeys(d.Users) {
		u, at := d.Users[name], "users."+name
		d.checkNotSystem(at, name, "uid", u.UID)
		if other := users[u.UID]; other != "" {
			first, second := d.inOrderWritten("users.", other, name, ".uid")
			d.deny("users."+second+".uid", "users %s and %s both have the UID %d (see %s), so each would own the other's files; "+
				"give the newer user another", first, second, u.UID, d.at("users."+first+".uid"))
		} else if u.UID != 0 {
			users[u.UID] = name
		}
		for group := range u.Groups {
			d.checkGroupDeclared(at+".groups."+group, group)
		}
		for label, key := range u.SSHKeys {
			clean, problem := PublicKey(key)
			if problem != "" {
				d.deny(at+".sshKeys."+label, "%s", problem)
			}
			u.SSHKeys[label] = clean
		}
	}

	groups := map[int]string{}
	for _, name := range sortedKeys(d.Groups) {
		gid, at := d.Groups[name].GID, "groups."+name
		d.checkNotSystem(at, name, "gid", gid)
		switch _, taken := d.Users[name]; {
		case taken:
			d.deny(at, "user %s has a group of their own with this name; rename the group", name)
		case users[gid] != "":
			d.deny(at+".gid", "%d is the UID of user %s, and so the GID of their own group; choose another", gid, users[gid])
		case groups[gid] != "":
			first, second := d.inOrderWritten("groups.", groups[gid], name, ".gid")
			d.deny("groups."+second+".gid", "groups %s and %s both have the GID %d (see %s); give the newer group another",
				first, second, gid, d.at("groups."+first+".gid"))
		case gid != 0:
			groups[gid] = name
		}
	}
}

// inOrderWritten puts second the entry that is likelier to be the newer one:
// in the cluster's own files, or further down.
func (d *draft) inOrderWritten(prefix, a, b, suffix string) (first, second string) {
	x, y := d.at(prefix+a+suffix), d.at(prefix+b+suffix)
	if clusterOf(x.File) != "" && clusterOf(y.File) == "" || x.File == y.File && x.Line > y.Line {
		return b, a
	}
	return a, b
}

func (d *draft) checkNotSystem(at, name, field string, id int) {
	if slices.Contains(systemNames, name) || strings.HasPrefix(name, "systemd-") {
		d.deny(at, "the system already has a user or group named %s; choose another name", name)
	}
	if owner := systemIDs[id]; owner != "" {
		d.deny(at+"."+field, "%d belongs to %s; choose another number", id, owner)
	}
	if id == 1000 {
		d.warn(at+"."+field, "most images give 1000 to an account of their own, such as ubuntu; numbers from 2000 up are safer")
	}
}

func (d *draft) checkGroupDeclared(at, group string) {
	if _, ok := d.Groups[group]; !ok && !d.GCP.OSLogin && !d.partial && !d.unsure("groups") {
		d.deny(at, "there is no group %s; %s", quote(group),
			suggest(group, sortedKeys(d.Groups), "declare it under groups, with a gid"))
	}
}
