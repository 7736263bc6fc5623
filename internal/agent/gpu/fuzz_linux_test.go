package gpu

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
)

func FuzzKernelLine(f *testing.F) {
	for _, text := range []string{
		"NVRM: Xid (PCI:0000:0a:00): 79, pid=1, name=python, GPU has fallen off the bus.",
		"NVRM: Xid (PCI:0000:0a:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
		"nvidia-nvswitch0: SXid (PCI:0000:0b:00.0): 20034, Fatal, Link 1",
		`NVRM: The NVIDIA GPU 0000:0a:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus`,
		"NVRM: GPU at PCI:0000:0a:00: GPU-00000000-0000-0000-0000-000000000001",
		"3,17,5000,-;NVRM: GPU 0000:0a:00.0: GPU has fallen off the bus.",
	} {
		f.Add(text)
	}
	judged := func(line string) (finding, bool) {
		_, _, text, ok := record(line)
		if !ok {
			return finding{}, false
		}
		return new(judge).logged(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range []string{text, "3,1,1,-;" + text} {
			if found, ok := judged(line); ok && (found.Text == "" || strings.ContainsFunc(found.Text, unicode.IsControl)) {
				t.Errorf("%q gives %+v", line, found)
			}
		}
		// A user can write to the log, and can name a process or a file that the kernel quotes.
		for _, line := range []string{"14,1,1,-;" + text, "6,1,1,-;python[7]: segfault in " + text} {
			if found, ok := judged(line); ok {
				t.Errorf("a user's %q gives %+v", line, found)
			}
		}
		const xid = "4,1,1,-;NVRM: Xid (PCI:0000:0a:00): 31, pid=7, name=%s, Ch 00000008"
		want, _ := judged(fmt.Sprintf(xid, "python"))
		if got, _ := judged(fmt.Sprintf(xid, text)); got != want || want.Xid != 31 {
			t.Errorf("a process's name turns %+v into %+v", want, got)
		}
	})
}
