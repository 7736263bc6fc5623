package gpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// smiColumns pairs nvidia-smi's columns with the fields that have the same unit.
var smiColumns = [][2]string{
	{"utilization.gpu", "DEV_GPU_UTIL"}, {"memory.used", "DEV_FB_USED"}, {"memory.total", "DEV_FB_TOTAL"},
	{"temperature.gpu", "DEV_GPU_TEMP"}, {"temperature.memory", "DEV_MEMORY_TEMP"}, {"power.draw", "DEV_POWER_USAGE"},
	{"clocks.sm", "DEV_SM_CLOCK"}, {"clocks.mem", "DEV_MEM_CLOCK"}, {"clocks_throttle_reasons.active", "DEV_CLOCK_THROTTLE_REASONS"},
	{"ecc.errors.corrected.volatile.total", "DEV_ECC_SBE_VOL_TOTAL"}, {"ecc.errors.uncorrected.volatile.total", "DEV_ECC_DBE_VOL_TOTAL"},
}

// smiLost is the status with which nvidia-smi ends when a GPU is lost, having listed the others.
const smiLost = 15

// list returns what nvidia-smi says of the GPUs that answer.
func (p *poller) list(ctx context.Context, args ...string) (string, error) {
	if p.SMI == "" {
		return "", errors.New("nvidia-smi is not used here")
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.SMI, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "LC_ALL=C"), time.Second
	output, err := cmd.CombinedOutput()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok && ended.ExitCode() != smiLost {
		return "", fmt.Errorf("nvidia-smi: %s (%w)", host.Tail(string(output), 1), err)
	} else if !ok && err != nil {
		return "", err
	}
	return string(output), nil
}

func (p *poller) query(ctx context.Context) (sample, error) {
	columns := []string{"index", "uuid", "pci.bus_id", "name"}
	names := len(columns)
	for _, column := range smiColumns {
		columns = append(columns, column[0])
	}
	output, err := p.list(ctx, "--query-gpu="+strings.Join(columns, ","), "--format=csv,noheader,nounits")
	if err != nil {
		return sample{}, err
	}
	var s sample
	for line := range strings.Lines(output) {
		cells := strings.Split(strings.TrimSpace(line), ", ")
		index, err := strconv.ParseUint(cells[0], 10, 16)
		if err != nil || len(cells) != len(columns) {
			s.partial = s.partial || len(cells) > 1
			continue
		}
		raw := map[int]float64{}
		for i, cell := range cells[names:] {
			if strings.HasPrefix(cell, "0x") {
				cell += "p0"
			}
			// A blank is a word, such as [N/A].
			if value, err := strconv.ParseFloat(cell, 64); err == nil {
				raw[fieldNamed[smiColumns[i][1]]] = value
			}
		}
		r := Reading{Index: int(index), Bus: bus(cells[2]), Model: plain(cells[3]), Values: values(raw)}
		if strings.HasPrefix(cells[1], "GPU-") {
			r.UUID = plain(cells[1])
		}
		s.readings = append(s.readings, r)
	}
	if len(s.readings) == 0 {
		return s, errors.New("nvidia-smi lists no GPU")
	}
	return s, nil
}
