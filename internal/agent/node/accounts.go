//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

const accountsLedger = host.LibDir + "/accounts.json"

// An entry is a line of /etc/passwd or /etc/group.
type entry struct {
	id int
	// members is a group's fourth field.
	members string
}

type table map[string]entry

func parseTable(text string) table {
	t := table{}
	for line := range strings.Lines(text) {
		if fields := strings.Split(strings.TrimRight(line, "\n"), ":"); len(fields) >= 4 {
			if id, err := strconv.Atoi(fields[2]); err == nil {
				t[fields[0]] = entry{id: id, members: fields[3]}
			}
		}
	}
	return t
}

func readTables() (users, groups table, err error) {
	passwd, passwdErr := os.ReadFile("/etc/passwd")
	group, groupErr := os.ReadFile("/etc/group")
	return parseTable(string(passwd)), parseTable(string(group)), errors.Join(passwdErr, groupErr)
}

// A claim lists the names and IDs that muster made, or was about to.
type claim map[string][]int

func (c claim) owns(name string, t table) bool {
	e, exists := t[name]
	return exists && slices.Contains(c[name], e.id)
}

// A ledger is written before the accounts are, and tells muster's from the
// machine's own.
type ledger struct {
	Users  claim `json:"users"`
	Groups claim `json:"groups"`
}

// settle compares one table with what is wanted. It returns muster's entries
// that stand in the way, the names to add, and the conflicts with others'
// entries. It claims the names to add.
func (c claim) settle(kind string, want map[string]int, t table) (remove, add []string, conflicts map[string]error) {
	holders := map[int][]string{}
	for name, e := range t {
		holders[e.id] = append(holders[e.id], name)
	}
	conflicts = map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		id := want[name]
		if c.owns(name, t) && t[name].id == id {
			continue
		}
		rivals := slices.Sorted(slices.Values(holders[id]))
		if _, exists := t[name]; exists {
			rivals = append(rivals, name)
		}
		if i := slices.IndexFunc(rivals, func(rival string) bool { return !c.owns(rival, t) }); i >= 0 {
			conflicts[name] = fmt.Errorf("%s %s (%d): the machine already has %[1]s %[4]s (%[5]d), which muster did not make; choose another name or ID",
				kind, name, id, rivals[i], t[rivals[i]].id)
			continue
		}
		remove, add = append(remove, rivals...), append(add, name)
		if !slices.Contains(c[name], id) {
			c[name] = append(c[name], id)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(remove))), add, conflicts
}

// plan returns the commands that bring the accounts to the assignment, and
// extends the ledger to cover them. No command touches a file of a user's. A
// user who has left keeps an account, since their jobs need one, until
// another needs the ID.
func (l ledger) plan(a *link.Assignment, users, groups table) (commands [][]string, err error) {
	uids, gids, members := map[string]int{}, map[string]int{}, map[string][]string{}
	maps.Copy(gids, a.Groups)
	for name, user := range a.Users {
		uids[name], gids[name] = user.UID, user.UID
	}
	oldUsers, newUsers, conflicts := l.Users.settle("user", uids, users)
	for name := range conflicts {
		delete(gids, name)
	}
	oldGroups, newGroups, groupConflicts := l.Groups.settle("group", gids, groups)
	maps.Copy(conflicts, groupConflicts)

	// A user's own group cannot go before the user does.
	for _, name := range oldGroups {
		if l.Users.owns(name, users) && !slices.Contains(oldUsers, name) {
			oldUsers = append(oldUsers, name)
		}
	}
	for _, name := range oldUsers {
		commands = append(commands, []string{"userdel", "--", name})
	}
	for _, name := range oldGroups {
		// userdel has usually taken a user's own group. If not, the next plan does.
		if !slices.Contains(oldUsers, name) {
			commands = append(commands, []string{"groupdel", "--", name})
		}
	}
	for _, name := range newGroups {
		commands = append(commands, []string{"groupadd", "-g", strconv.Itoa(gids[name]), "--", name})
	}
	for _, name := range newUsers {
		if id := strconv.Itoa(uids[name]); conflicts[name] == nil {
			// The password is one that nothing matches. The usual "!" would lock
			// out keys too, and -l keeps a large UID from bloating lastlog.
			commands = append(commands, []string{"useradd", "-M", "-N", "-l", "-u", id, "-g", id, "-d", homeOf(name), "-s", "/bin/bash", "-p", "*", "--", name})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.accounts(a, users).active)) {
		for _, group := range a.Users[name].Groups {
			if !slices.Contains(members[group], name) {
				members[group] = append(members[group], name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Groups)) {
		if list := strings.Join(members[name], ","); l.Groups.owns(name, groups) && groups[name].members != list {
			commands = append(commands, []string{"gpasswd", "-M", list, "--", name})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(conflicts)) {
		err = errors.Join(err, conflicts[name])
	}
	return commands, err
}

// accounts are those of muster's making that the machine was seen to have.
type accounts struct {
	// active maps a name to its UID, and retired lists the rest, sorted.
	active  map[string]int
	retired []string
}

// only returns the same accounts, with all retired but those of the users.
func (a *accounts) only(users map[string]wire.User) *accounts {
	if a == nil {
		return nil
	}
	fewer := &accounts{active: map[string]int{}, retired: slices.Clone(a.retired)}
	for name, uid := range a.active {
		if _, ok := users[name]; ok {
			fewer.active[name] = uid
		} else {
			fewer.retired = append(fewer.retired, name)
		}
	}
	slices.Sort(fewer.retired)
	return fewer
}

// convergeAccounts returns nil accounts if it could not read them.
func convergeAccounts(ctx context.Context, a *link.Assignment) (*accounts, error) {
	l, err := host.Load[ledger](accountsLedger)
	if err != nil {
		return nil, err
	}
	if l.Users == nil {
		l = ledger{Users: claim{}, Groups: claim{}}
	}
	// Each round plans from what the one before left, since a command may need
	// another's result. The last round finds nothing to do: that is the read-back.
	var failures error
	for rounds := 4; ; rounds-- {
		users, groups, err := readTables()
		if err != nil {
			return nil, err
		}
		commands, conflicts := l.plan(a, users, groups)
		if len(commands) == 0 {
			return l.accounts(a, users), conflicts
		}
		if rounds == 0 {
			if failures == nil {
				failures = fmt.Errorf("%s had no effect", strings.Join(commands[0], " "))
			}
			return l.accounts(a, users), errors.Join(conflicts, failures)
		}
		if err := host.Save(accountsLedger, l); err != nil {
			return l.accounts(a, users), err
		}
		failures = nil
		for _, command := range commands {
			// A command cut off halfway would leave its lock, or half an account.
			if ctx.Err() == nil {
				_, err := host.Run(context.WithoutCancel(ctx), time.Minute, command...)
				failures = errors.Join(failures, err)
			}
		}
	}
}

func (l ledger) accounts(a *link.Assignment, users table) *accounts {
	found := &accounts{active: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(l.Users)) {
		switch {
		case !l.Users.owns(name, users):
		case a.Users[name].UID == users[name].id:
			found.active[name] = users[name].id
		default:
			found.retired = append(found.retired, name)
		}
	}
	return found
}
