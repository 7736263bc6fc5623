package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu/dcgm"
	"github.com/muster-hpc/muster/internal/agent/host"
)

// Sources says where a machine's GPUs are read. The zero value reads nothing.
type Sources struct {
	// KernelLog is /dev/kmsg, or a file that grows by records in its format.
	KernelLog string
	// Exporter is the URL that is scraped unless the orders name another.
	Exporter string
	// DCGM returns the path of the DCGM reader.
	DCGM func() (string, error)
	// SMI is the nvidia-smi program.
	SMI string
	// Services holds the systemd units that keep the GPUs open, and so stop for a reset.
	Services []string
}

// MachineSources returns the sources of the machine that the agent runs on. A
// sandbox's machine shares a kernel, and perhaps GPUs, that are not its own.
func MachineSources() Sources {
	if os.Getenv("MUSTER_SANDBOX") != "" {
		return Sources{KernelLog: os.Getenv("MUSTER_SANDBOX_KMSG"), Exporter: os.Getenv("MUSTER_SANDBOX_EXPORTER"), SMI: "nvidia-smi"}
	}
	return Sources{
		KernelLog: "/dev/kmsg", SMI: "nvidia-smi",
		// /run may forbid programs.
		DCGM:     func() (string, error) { return unpackReader(host.LibDir) },
		Services: []string{"nvidia-persistenced.service", "nvidia-fabricmanager.service", "nvidia-dcgm.service"},
	}
}

const (
	// pollEvery is the time between samples. nvidia-smi costs more, and runs less often.
	pollEvery = 10 * time.Second
	smiEvery  = 30 * time.Second

	longestScrape  = 16 * mebi
	longestBackOff = 10 * time.Minute
)

// A poller reads the best source that works. One goroutine uses it at a time.
type poller struct {
	Sources
	log    *slog.Logger
	client *http.Client
	// patience is how long a source has to answer.
	patience time.Duration

	child *child
	// broken is why DCGM is not asked before retry, and said the last that was logged.
	broken  error
	retry   time.Time
	backOff time.Duration
	said    string
}

func newPoller(sources Sources, log *slog.Logger) *poller {
	return &poller{Sources: sources, log: log, patience: 30 * time.Second, client: &http.Client{
		// The exporter is on this machine, so neither a proxy nor a redirect can be right.
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// poll returns a sample with a GPU in it, and the time until the next is due.
func (p *poller) poll(ctx context.Context, exporter string) (sample, time.Duration, error) {
	if url := cmp.Or(exporter, p.Exporter); url != "" {
		p.stopDCGM()
		s, err := p.scrape(ctx, url)
		if err != nil {
			err = fmt.Errorf("scrape %s: %w", url, err)
		}
		return s, pollEvery, err
	}
	reply, err := p.askDCGM(ctx, false)
	if err == nil {
		s, _ := fromDCGM(reply)
		return s, pollEvery, nil
	}
	s, smiErr := p.query(ctx)
	if smiErr != nil {
		return s, smiEvery, fmt.Errorf("no source answers: %w; %w", err, smiErr)
	}
	return s, smiEvery, nil
}

func (p *poller) scrape(ctx context.Context, url string) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	body, err := p.open(ctx, url)
	if err != nil {
		return sample{}, err
	}
	defer body.Close()
	series := newScrape()
	skipped, err := eachLine(body, longestScrape, func(line []byte) { series.take(line) })
	if err != nil {
		return sample{}, err
	}
	s := series.sample()
	if s.partial = s.partial || skipped > 0; len(s.readings) == 0 {
		return s, errors.New("it has no GPU in it")
	}
	return s, nil
}

func (p *poller) open(ctx context.Context, url string) (io.ReadCloser, error) {
	if path, ok := strings.CutPrefix(url, "file://"); ok && url == p.Exporter {
		return os.Open(path)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	response, err := p.client.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("it answers %s", response.Status)
	}
	return response.Body, nil
}

// askDCGM starts the reader if need be. After a failure it waits longer each time,
// but not for a diagnostic.
func (p *poller) askDCGM(ctx context.Context, diagnose bool) (reply dcgm.Reply, err error) {
	switch {
	case p.DCGM == nil:
		return reply, errors.New("DCGM is not used here")
	case p.broken != nil && !diagnose && time.Now().Before(p.retry):
		return reply, p.broken
	case p.broken != nil && !p.stopDCGM():
		return reply, p.broken
	}
	if p.child == nil {
		var program string
		if program, err = p.DCGM(); err == nil {
			p.child, err = startChild(program)
		}
	}
	if limit := p.patience; err == nil {
		if diagnose {
			limit *= 4
		}
		reply, err = p.child.ask(ctx, limit, diagnose)
	}
	if err == nil && len(reply.GPUs) == 0 {
		// An engine that started before the driver never finds them.
		err = errors.New("it sees no GPU")
	}
	if err == nil {
		p.broken, p.backOff, p.said = nil, 0, ""
		return reply, nil
	}
	p.stopDCGM()
	p.broken, p.backOff = fmt.Errorf("DCGM: %w", err), min(max(2*p.backOff, pollEvery), longestBackOff)
	if p.retry = time.Now().Add(p.backOff); p.said != err.Error() && ctx.Err() == nil {
		p.said = err.Error()
		p.log.Warn("read the GPUs without DCGM", "cause", err)
	}
	return reply, p.broken
}

// stopDCGM reports whether no reader is left.
func (p *poller) stopDCGM() bool {
	if p.child != nil && p.child.stop() {
		p.child = nil
	}
	return p.child == nil
}

// smiColumns pairs nvidia-smi's columns with the fields that have the same unit.
var smiColumns = [][2]string{
	{"utilization.gpu", "DEV_GPU_UTIL"}, {"memory.used", "DEV_FB_USED"}, {"memory.total", "DEV_FB_TOTAL"},
	{"temperature.gpu", "DEV_GPU_TEMP"}, {"temperature.memory", "DEV_MEMORY_TEMP"}, {"power.draw", "DEV_POWER_USAGE"},
	{"clocks.sm", "DEV_SM_CLOCK"}, {"clocks.mem", "DEV_MEM_CLOCK"}, {"clocks_throttle_reasons.active", "DEV_CLOCK_THROTTLE_REASONS"},
	{"ecc.errors.corrected.volatile.total", "DEV_ECC_SBE_VOL_TOTAL"}, {"ecc.errors.uncorrected.volatile.total", "DEV_ECC_DBE_VOL_TOTAL"},
}

func (p *poller) smi(ctx context.Context, limit time.Duration, args ...string) (string, error) {
	if p.SMI == "" {
		return "", errors.New("nvidia-smi is not used here")
	}
	return host.Run(ctx, limit, append([]string{p.SMI}, args...)...)
}

func (p *poller) query(ctx context.Context) (sample, error) {
	columns := []string{"index", "uuid", "pci.bus_id", "name"}
	names := len(columns)
	for _, column := range smiColumns {
		columns = append(columns, column[0])
	}
	output, err := p.smi(ctx, p.patience, "--query-gpu="+strings.Join(columns, ","), "--format=csv,noheader,nounits")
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
