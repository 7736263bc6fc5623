package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOnlyAWillingTerminalGetsColour(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no terminal can be made here:", err)
	}
	defer terminal.Close()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	for _, c := range []struct {
		out           *os.File
		noColor, term string
		want          bool
	}{{terminal, "", "xterm", true}, {terminal, "1", "xterm", false}, {terminal, "", "dumb", false}, {file, "", "xterm", false}} {
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("TERM", c.term)
		if got := printer(c.out).Color; got != c.want {
			t.Errorf("%s with NO_COLOR=%q and TERM=%s: colour is %v", c.out.Name(), c.noColor, c.term, got)
		}
	}
}
