//go:build linux

package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

const (
	diskLinks = "/dev/disk/by-id/google-"
	arrayName = "muster-scratch"
)

// scratchDevice returns the one device that holds all the machine's Local SSD,
// with a file system on it. It writes only to devices that are certainly blank,
// so what was there before a reboot stays.
func scratchDevice(ctx context.Context, busy func(string)) (string, error) {
	ssds, _ := filepath.Glob(diskLinks + "local-nvme-ssd-*")
	ssds = slices.DeleteFunc(ssds, func(link string) bool { return strings.Contains(link, "-part") })
	if len(ssds) == 0 {
		return "", errors.New("the machine has no Local SSD; keep the volume to pools that have some")
	}
	device := ssds[0]
	if len(ssds) > 1 {
		var err error
		if device, err = stripe(ctx, ssds, busy); err != nil {
			return "", err
		}
	}
	empty, err := isBlank(ctx, device)
	if empty {
		_, err = host.Run(ctx, 10*time.Minute, "mkfs.ext4", "-q", "-m", "0", device)
	}
	return device, err
}

// stripe returns the RAID 0 array of some devices.
func stripe(ctx context.Context, members []string, busy func(string)) (string, error) {
	// After a reboot udev assembles it, perhaps with a host's name or a number added.
	if running, _ := filepath.Glob("/dev/md/*" + arrayName + "*"); len(running) > 0 {
		return running[0], nil
	}
	if err := host.Install(ctx, map[string]string{"mdadm": "mdadm"}, busy); err != nil {
		return "", err
	}
	const array = "/dev/md/" + arrayName
	command := []string{"mdadm", "--create", array, "--run", "--homehost=any", "--level=0", "--raid-devices=" + strconv.Itoa(len(members))}
	for _, member := range members {
		empty, err := isBlank(ctx, member)
		if err != nil {
			return "", err
		}
		if !empty {
			command = []string{"mdadm", "--assemble", array}
			break
		}
	}
	if _, err := host.Run(ctx, 2*time.Minute, append(command, members...)...); err != nil {
		return "", fmt.Errorf("%w; muster leaves alone Local SSD that something else has written to", err)
	}
	return array, nil
}

// isBlank reads the device too, since blkid finds nothing on one that it cannot
// read, or whose superblock is damaged.
func isBlank(ctx context.Context, device string) (bool, error) {
	file, err := os.Open(device)
	if err != nil {
		return false, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return false, err
	}
	const nothingFound = 2
	_, err = host.Run(ctx, time.Minute, "blkid", "-p", device)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != nothingFound {
		return false, err
	}
	if len(bytes.TrimLeft(start, "\x00")) > 0 {
		return false, fmt.Errorf("%s is not blank, and holds nothing that blkid knows; wipe it, or replace the node", device)
	}
	return true, nil
}
