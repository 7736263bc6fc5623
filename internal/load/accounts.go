package load

import (
	"crypto/rsa"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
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

// IsPrivateKey reports whether text looks like a private key.
func IsPrivateKey(text string) bool { return looksPrivate(text) }

// PublicKey returns an SSH public key as type, key and comment on one line, or
// says what is wrong with it. The problem never quotes the text.
func PublicKey(text string) (key, problem string) {
	text = strings.TrimSpace(text)
	switch {
	case looksPrivate(text):
		return "", "this is a private key; remove it, treat it as exposed, and use the line in the .pub file"
	case strings.HasPrefix(text, "---- BEGIN SSH2"), strings.HasPrefix(text, "-----BEGIN"):
		return "", "this key is not in OpenSSH's one-line form; convert it with ssh-keygen -i"
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		return "", "a key is one line; join it up, or give each key a label of its own"
	}
	parsed, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return "", `this is not an SSH public key; paste the whole line of a .pub file, which starts like "ssh-ed25519 AAAA"`
	}
	if len(options) > 0 {
		return "", "options before the key's type are not allowed; start the line at " + parsed.Type()
	}
	if _, ok := parsed.(*ssh.Certificate); ok {
		return "", "this is a certificate; use the public key that it was made from"
	}
	if parsed.Type() == "ssh-dss" || rsaBits(parsed) < 1024 {
		return "", "OpenSSH no longer accepts a key this weak; make one with ssh-keygen -t ed25519"
	}
	return strings.Join(strings.Fields(string(ssh.MarshalAuthorizedKey(parsed))+comment), " "), ""
}

// rsaBits returns the size of an RSA key, and a large number for any other.
func rsaBits(key ssh.PublicKey) int {
	if k, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := k.CryptoPublicKey().(*rsa.PublicKey); ok {
			return r.N.BitLen()
		}
	}
	return 1 << 16
}
