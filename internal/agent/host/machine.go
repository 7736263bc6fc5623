//go:build linux

package host

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9][-_A-Za-z0-9]*$`)

// Name returns the machine's short hostname, or nothing if that is unfit for a
// config file.
func Name() string {
	full, _ := os.Hostname()
	short, _, _ := strings.Cut(full, ".")
	return plainName.FindString(short)
}

// Reboot has the machine reboot in a moment, whatever becomes of this process.
func Reboot() error {
	program, err := exec.LookPath("reboot")
	if err != nil {
		return err
	}
	syscall.Sync()
	cmd := exec.Command("/bin/sh", "-c", `sleep 1; exec "$0"`, program)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// The PCI vendors of GPUs, as sysfs spells them.
const (
	NVIDIA = "0x10de"
	AMD    = "0x1002"
)

// GPUDevices returns the device files of the machine's NVIDIA GPUs or, if it has
// none, of its AMD ones.
func GPUDevices() (devices []string) {
	for _, pattern := range []string{"/dev/nvidia[0-9]", "/dev/nvidia[0-9][0-9]"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeCharDevice != 0 {
				devices = append(devices, path)
			}
		}
	}
	if len(devices) > 0 {
		return devices
	}
	return amdDevices("/")
}

// amdDevices leaves out the render nodes of a GPU's partitions, which are on no bus.
func amdDevices(root string) (devices []string) {
	for _, card := range PCIGPUs(root) {
		nodes, _ := filepath.Glob(filepath.Join(card.dir, "drm", "renderD*"))
		if card.Vendor == AMD && len(nodes) > 0 {
			devices = append(devices, "/dev/dri/"+filepath.Base(nodes[0]))
		}
	}
	return devices
}

// A Card is a GPU on the PCI bus, whether or not a driver has it.
type Card struct{ Vendor, Device, dir string }

// PCIGPUs returns the cards that can compute, in the order of the bus. AMD's plain
// display controllers are left out, since many processors have one built in.
func PCIGPUs(root string) (cards []Card) {
	dirs, _ := filepath.Glob(filepath.Join(root, "sys/bus/pci/devices/*"))
	for _, dir := range dirs {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			return strings.TrimSpace(string(text))
		}
		const display, other, accelerator = "0x03", "0x0380", "0x12"
		switch vendor, class := read("vendor"), read("class"); {
		case vendor == NVIDIA && strings.HasPrefix(class, display),
			vendor == AMD && (strings.HasPrefix(class, other) || strings.HasPrefix(class, accelerator)):
			cards = append(cards, Card{vendor, read("device"), dir})
		}
	}
	return cards
}
