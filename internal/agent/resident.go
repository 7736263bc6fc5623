//go:build linux

package agent

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// shedStartup unmaps the pages of code that have run so far. Most are those of
// Kubernetes' libraries setting themselves up, which only a head needs again. Any
// that is needed comes back from the program's file, so a failure costs only memory.
func shedStartup() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Inode != 0 && m.Perms.Execute && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
