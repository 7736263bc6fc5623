//go:build linux

package host

import (
	"errors"
	"os"
	"testing"
)

func TestOfAFloodedLogOnlyTheEndIsKept(t *testing.T) {
	const last = "the last line\n"
	d := Daemon{Name: "loud", Root: t.TempDir()}
	log, err := d.OpenLog()
	if err == nil {
		err = log.Truncate(2 * logLimit)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = log.WriteString(last)
	if err := errors.Join(err, log.Close(), d.TrimLog()); err != nil {
		t.Fatal(err)
	}
	older, olderErr := os.ReadFile(d.LogPath() + ".1")
	current, err := os.ReadFile(d.LogPath())
	if err := errors.Join(err, olderErr); err != nil || len(current) != 0 || len(older) != logLimit || string(older[logLimit-len(last):]) != last {
		t.Errorf("the log has %d bytes and its predecessor %d, which must end as the log did: %v", len(current), len(older), err)
	}
}
