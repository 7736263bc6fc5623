//go:build linux

package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A DirectoryUser is one that a name service, such as OS Login's, knows.
type DirectoryUser struct {
	UID  int
	Home string
}

// DirectoryUsers returns the users that are not the machine's own: those that
// the name service lists, and those of the names that it knows. OS Login lists
// from a cache that may be hours old, and looks a name up afresh.
func DirectoryUsers(ctx context.Context, names ...string) (map[string]DirectoryUser, error) {
	local, err := os.ReadFile("/etc/passwd")
	if err != nil {
		return nil, err
	}
	text, err := Run(ctx, time.Minute, "getent", "passwd")
	if err != nil {
		return nil, err
	}
	listed := parseUsers(text)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, ok := listed[name]; ok {
			continue
		}
		const notFound = 2
		line, err := Run(ctx, time.Minute, "getent", "passwd", "--", name)
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != notFound) {
			return nil, err
		}
		text += line
	}
	users := parseUsers(text)
	for name := range parseUsers(string(local)) {
		delete(users, name)
	}
	return users, nil
}

// parseUsers leaves out the system's accounts, which systemd's name service lists too.
func parseUsers(passwd string) map[string]DirectoryUser {
	users := map[string]DirectoryUser{}
	for line := range strings.Lines(passwd) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 7 || strings.HasSuffix(fields[6], "/nologin") {
			continue
		}
		if uid, err := strconv.Atoi(fields[2]); err == nil && uid >= 1000 {
			users[fields[0]] = DirectoryUser{UID: uid, Home: fields[5]}
		}
	}
	return users
}
