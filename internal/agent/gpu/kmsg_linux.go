package gpu

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// follow passes on each record of /dev/kmsg since the boot, or of a file that
// grows by such records, until the context ends. It calls opened first, and
// sleeps in a read in between. The format is in Linux's
// Documentation/ABI/testing/dev-kmsg.
func follow(ctx context.Context, path string, opened func(), take func(sequence uint64, when time.Time, text string)) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// The read that blocks is the device's own, or inotify's for a file.
	blocking := file
	if info.Mode().IsRegular() {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return os.NewSyscallError("inotify_init", err)
		}
		blocking = os.NewFile(uintptr(fd), "inotify")
		defer blocking.Close()
		if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY); err != nil {
			return os.NewSyscallError("inotify_add_watch", err)
		}
	}
	defer context.AfterFunc(ctx, func() { blocking.Close() })()
	opened()

	// The device refuses a read that has no room for a whole record.
	records, notices, line := bufio.NewReaderSize(file, longestLine), make([]byte, 1024), ""
	for {
		more, err := records.ReadSlice('\n')
		if len(line) < longestLine {
			line += string(more)
		}
		switch {
		case err == nil:
			if sequence, uptime, text, ok := record(line); ok {
				take(sequence, loggedAt(uptime, info.Mode()&os.ModeCharDevice != 0), text)
			}
			line = ""
		case errors.Is(err, syscall.EPIPE), errors.Is(err, bufio.ErrBufferFull):
			// EPIPE says that the ring has overtaken us. The next read gives its oldest record.
		case errors.Is(err, io.EOF) && blocking != file:
			if _, err := blocking.Read(notices); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// record splits "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT", and refuses what a
// program wrote, which never has the kernel's facility.
func record(line string) (sequence uint64, uptime time.Duration, text string, ok bool) {
	head, text, found := strings.Cut(line, ";")
	parts := strings.SplitN(head, ",", 4)
	if !found || len(parts) < 3 || len(parts[0]) != 1 || parts[0][0] < '0' || parts[0][0] > '7' {
		return 0, 0, "", false
	}
	sequence, err := strconv.ParseUint(parts[1], 10, 63)
	micros, _ := strconv.ParseUint(parts[2], 10, 53)
	return sequence, time.Duration(micros) * time.Microsecond, text, err == nil
}

// loggedAt dates a record. Only the device's stamps are by this kernel's clock.
func loggedAt(uptime time.Duration, device bool) time.Time {
	var clock unix.Timespec
	if !device || unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock) != nil {
		return time.Now()
	}
	return time.Now().Add(-max(time.Duration(clock.Nano())-uptime, 0))
}
