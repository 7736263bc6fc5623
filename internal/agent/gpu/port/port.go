// Package port tells whether a local port is in the hands of one of the cluster's
// users. While an exporter or DCGM's engine is away any job can take its port, and
// what that serves must not pass for the GPUs' health.
package port

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

const (
	firstUser = 1000
	nobody    = 65534
)

// Check returns an error if a user listens on a TCP port, or has accepted a
// connection on it. It is called after connecting, so that neither can be missed.
func Check(port int) error {
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(path) // A machine may have no IPv6.
		for line := range strings.Lines(string(table)) {
			cells := strings.Fields(line)
			if len(cells) < 8 || !strings.HasSuffix(cells[1], fmt.Sprintf(":%04X", port)) {
				continue
			}
			if uid, _ := strconv.Atoi(cells[7]); uid >= firstUser && uid != nobody && uid != os.Getuid() {
				return fmt.Errorf("port %d is held by user %d, whose word on the GPUs is not taken; serve it as root or with an ID below %d", port, uid, firstUser)
			}
		}
	}
	return nil
}
