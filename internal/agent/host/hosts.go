//go:build linux

package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

const (
	hostsBegin = "# Begin muster's names. Changes up to the end mark are overwritten.\n"
	hostsEnd   = "# End muster's names.\n"
)

// WriteHosts makes /etc/hosts map each name to its address, and keeps the
// lines that others put there.
func WriteHosts(addresses map[string]string) error {
	return rewriteHosts(func(current string) string { return mergeHosts(current, addresses) })
}

// ClearHosts takes muster's names out of /etc/hosts.
func ClearHosts() error {
	return rewriteHosts(func(current string) string { return strings.TrimPrefix(mergeHosts(current, nil), hostsBegin+hostsEnd) })
}

func rewriteHosts(change func(current string) string) error {
	const path = "/etc/hosts"
	current, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content := change(string(current))
	if content == string(current) {
		return nil
	}
	err = Write(path, []byte(content), 0o644)
	if errors.Is(err, syscall.EBUSY) {
		// Containers mount this file, and a mount point cannot be renamed over.
		err = os.WriteFile(path, []byte(content), 0o644)
	}
	return err
}

// mergeHosts puts muster's block first, since the first match wins.
func mergeHosts(current string, addresses map[string]string) string {
	if before, rest, found := strings.Cut(current, hostsBegin); found {
		if _, after, closed := strings.Cut(rest, hostsEnd); closed {
			rest = after
		}
		current = before + rest
	}
	var text strings.Builder
	text.WriteString(hostsBegin)
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		fmt.Fprintf(&text, "%s %s\n", addresses[name], name)
	}
	return text.String() + hostsEnd + current
}
