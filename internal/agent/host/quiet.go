//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// dropSYN is a socket filter that drops the first packet of a TCP connection, and
// no other. A filter sees a packet from its TCP header on.
var dropSYN = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 13},
	{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0x12},
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0x02, Jf: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	{Code: unix.BPF_RET | unix.BPF_K, K: 1<<32 - 1},
}

// Quiet readies the daemon for Stop: it gets no new connection on the port, and
// a second to finish those that it has. A client that cannot connect tries again,
// where one whose request is dropped by a daemon that is stopping gives up.
func (d *Daemon) Quiet(ctx context.Context, port int) error {
	err := d.eachListener(port, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(dropSYN)), Filter: &dropSYN[0]})
	})
	if err != nil {
		return err
	}
	return Await(ctx, time.Second, func() error { return idle(port) })
}

// Unquiet undoes a Quiet whose agent ended before it could stop the daemon.
func (d *Daemon) Unquiet(port int) error {
	return d.eachListener(port, func(fd int) error {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	})
}

// eachListener calls do with a copy of each of the daemon's sockets that listens
// on the port.
func (d *Daemon) eachListener(port int, do func(fd int) error) error {
	running, alive := d.Find()
	if !alive {
		return nil
	}
	process, err := unix.PidfdOpen(running.pid, 0)
	if err != nil {
		return fmt.Errorf("open %s's process: %w", d.Name, err)
	}
	defer unix.Close(process)
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", running.pid))
	for _, file := range files {
		number, _ := strconv.Atoi(file.Name())
		fd, copyErr := unix.PidfdGetfd(process, number, 0)
		if errors.Is(copyErr, unix.EBADF) {
			continue // It has just been closed.
		} else if copyErr != nil {
			return fmt.Errorf("reach %s's sockets: %w", d.Name, copyErr)
		}
		listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
		address, _ := unix.Getsockname(fd)
		if inet, ok := address.(*unix.SockaddrInet4); ok && listens == 1 && inet.Port == port {
			err = errors.Join(err, do(fd))
		}
		unix.Close(fd)
	}
	return err
}

// idle returns an error while a connection to the port is open, or being opened.
func idle(port int) error {
	const established, opening, halfClosed = "01", "03", "08"
	table, err := os.ReadFile("/proc/thread-self/net/tcp")
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) > 3 && strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) && (fields[3] == established || fields[3] == opening || fields[3] == halfClosed) {
			return fmt.Errorf("port %d still has a connection", port)
		}
	}
	return err
}
