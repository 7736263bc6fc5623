package metal

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/sandbox/hardware"
)

// kernelLogFile stands for /dev/kmsg. The real one is the computer's, and no
// machine has it.
const kernelLogFile = sandboxDir + "/kmsg"

// loadVariable, in a job's environment, is how busy it keeps its GPUs, in percent.
const loadVariable = "MUSTER_SANDBOX_LOAD"

// A kernelLog is an init's end of kernelLogFile.
type kernelLog struct {
	booted time.Time

	mu       sync.Mutex
	sequence int
}

// write makes the file if need be. The messages go to the console too.
func (k *kernelLog) write(messages []string) error {
	const warning = 4
	k.mu.Lock()
	defer k.mu.Unlock()
	var records []byte
	for _, message := range messages {
		k.sequence++
		records = fmt.Appendf(records, "%d,%d,%d,-;%s\n", warning, k.sequence, time.Since(k.booted).Microseconds(), message)
		fmt.Println("kernel:", message)
	}
	f, err := os.OpenFile(kernelLogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(records)
	return errors.Join(err, f.Close())
}

// processes returns the IDs of the machine's processes, but for its init's.
func processes() (pids []int, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("only a machine's init may look at its processes")
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// hang stops each of the machine's processes, and those that they start meanwhile.
func hang() error {
	stopped := map[int]bool{}
	for before := -1; len(stopped) > before; {
		before = len(stopped)
		pids, err := processes()
		if err != nil {
			return err
		}
		for _, pid := range pids {
			stopped[pid] = true
			_ = unix.Kill(pid, unix.SIGSTOP) // It may have ended.
		}
	}
	return nil
}

// loads returns, by index, what jobs ask of the GPUs. Slurm and the device plugin
// name a job's GPUs in the environment of each of its processes.
func loads() (map[int]hardware.Load, error) {
	pids, err := processes()
	found, stated := map[int]hardware.Load{}, map[int]bool{}
	for _, pid := range pids {
		environment, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/environ")) // It may have ended.
		get := func(name string) string {
			_, rest, _ := strings.Cut("\x00"+string(environment), "\x00"+name+"=")
			value, _, _ := strings.Cut(rest, "\x00")
			return value
		}
		if get("SLURM_JOB_ID") == "" && get(podGPUsVariable) == "" || get("SLURM_SCRIPT_CONTEXT") != "" {
			continue
		}
		percent, unstated := strconv.ParseUint(get(loadVariable), 10, 8)
		for device := range strings.SplitSeq(get("CUDA_VISIBLE_DEVICES"), ",") {
			switch i, err := strconv.Atoi(device); {
			case err != nil:
			case unstated == nil:
				found[i], stated[i] = hardware.Load{Held: true, Percent: float64(min(percent, 100))}, true
			case !stated[i]:
				found[i] = hardware.Load{Held: true, Percent: hardware.UsualPercent}
			}
		}
	}
	return found, err
}
