//go:build linux

package accounting

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// rounds bounds the plans of one pass. Adding the cluster takes one, the changes
// another, and reading them back a third.
const rounds = 4

// converge changes the database until a reading of it needs no change. It
// reports whether something is left to remove.
func converge(ctx context.Context, wish Wish, log *slog.Logger) (closing bool, err error) {
	path := filepath.Join(wish.Dir, "accounting.json")
	ours, err := host.Load[ledger](path)
	if err != nil {
		return false, err
	}
	// The controller looks a user's UID up once, when it hears of them.
	var absent []string
	if wish.OSLogin {
		wish.Users, err = directoryUsers(ctx, wish)
	} else {
		absent, err = absentUsers(wish.Users)
	}
	if err != nil {
		return false, err
	}
	want, err := makeGoal(wish.Accounting, wish.Users, ours)
	if err != nil {
		return false, err
	}
	changed := false
	for round := 0; ; round++ {
		have, jobs, err := survey(ctx, wish)
		if err != nil {
			return false, err
		}
		p := makePlan(wish.Cluster, want.except(absent, have), have, ours, jobs)
		if err := host.Save(path, p.ledger); err != nil {
			return false, err
		}
		ours = p.ledger
		var refused error
		for _, args := range p.changes {
			log.Info("change accounting", "command", brief(args))
			if _, err := sacctmgr(ctx, args...); errors.Is(err, errNoAnswer) {
				return false, err
			} else if err != nil && refused == nil {
				// The other changes need not wait for this one.
				refused = fmt.Errorf("%s: %w", brief(args), err)
			}
		}
		if len(p.changes) == 0 {
			// What an earlier round closed waits for the next pass, by when the
			// controller has heard of it.
			if !changed && remove(ctx, p.removals, log) && round < rounds-1 {
				continue // That may have freed an account or a quality of service.
			}
			return p.closing, verify(ctx, wish, have, absent)
		}
		if changed = true; refused != nil {
			return false, refused
		}
		if round >= rounds-1 {
			return false, fmt.Errorf("slurmdbd accepts %q, and does not show it", brief(p.changes[0]))
		}
	}
}

func brief(args []string) string {
	text := strings.Join(args, " ")
	return text[:min(len(text), 200)]
}

// survey reads the jobs last, so what is closed in the books and has no job is
// truly unused.
func survey(ctx context.Context, wish Wish) (*books, queue, error) {
	have, err := read(ctx, wish.Cluster)
	if err != nil || wish.ControllerConf == "" {
		return have, nil, err
	}
	if have.hasCluster && (!have.registered || !have.countsGPUs) {
		// It would miss a change that was made now.
		return nil, nil, errors.New("waiting for slurmctld to connect to slurmdbd")
	}
	jobs, err := readQueue(ctx, wish.ControllerConf)
	return have, jobs, err
}

// remove reports whether it removed anything.
func remove(ctx context.Context, removals [][]string, log *slog.Logger) (removed bool) {
	for _, args := range removals {
		_, err := sacctmgr(ctx, args...)
		log.Info("change accounting", "command", brief(args), "error", err)
		if errors.Is(err, errNoAnswer) {
			return false
		}
		removed = removed || err == nil
	}
	return removed
}

// absentUsers returns, sorted, those whom the head does not have with their UID.
func absentUsers(users map[string]int) ([]string, error) {
	table, err := os.ReadFile("/etc/passwd")
	absent := maps.Clone(users)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && number(fields[2]) == users[fields[0]] {
			delete(absent, fields[0])
		}
	}
	return slices.Sorted(maps.Keys(absent)), err
}

// directoryUsers returns all that the name service has ever shown, the accounts'
// members among them. It says the same of one who has left as when it cannot be
// reached, and who may log in is not for the database to decide.
func directoryUsers(ctx context.Context, wish Wish) (map[string]int, error) {
	path := filepath.Join(wish.Dir, "users.json")
	known, err := host.Load[map[string]int](path)
	if err != nil {
		return nil, err
	}
	var members []string
	for _, account := range wish.Accounting.Accounts {
		members = append(members, account.Users...)
	}
	found, err := host.DirectoryUsers(ctx, members...)
	if err != nil {
		return nil, err
	}
	users := map[string]int{}
	maps.Copy(users, known)
	for name, user := range found {
		if plainName.MatchString(name) {
			users[name] = user.UID
		}
	}
	return users, host.Save(path, users)
}

// except returns the goal without those absent users that the database lacks too.
func (g *goal) except(absent []string, have *books) *goal {
	rest := *g
	rest.users = maps.Clone(g.users)
	for _, user := range absent {
		if !has(have.defaults, user) {
			delete(rest.users, user)
		}
	}
	return &rest
}

var (
	errDisagrees = errors.New("slurmctld differs from the database")
	cachedUser   = regexp.MustCompile(`(?m)^UserName=(\S+)\((\d+)\) DefAccount=(\S+)`)
)

// verify reads back the controller's copy of the users.
func verify(ctx context.Context, wish Wish, have *books, absent []string) error {
	if wish.ControllerConf == "" {
		return nil
	}
	text, err := askController(ctx, wish.ControllerConf, "scontrol", "show", "assoc_mgr", "flags=users")
	if err != nil {
		return err
	}
	cached := map[string]string{}
	for _, match := range cachedUser.FindAllStringSubmatch(text, -1) {
		cached[match[1]] = match[2] + " " + match[3]
	}
	for _, user := range without(slices.Sorted(maps.Keys(wish.Users)), absent) {
		if cached[user] != fmt.Sprint(wish.Users[user], " ", have.defaults[user]) {
			return fmt.Errorf("%w on the UID or default account of %s", errDisagrees, user)
		}
	}
	if len(absent) > 0 {
		return fmt.Errorf("waiting for the head to have user %s", absent[0])
	}
	return nil
}
