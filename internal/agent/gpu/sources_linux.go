package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu/dcgm"
	"github.com/muster-hpc/muster/internal/agent/gpu/port"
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
		Transport:     &http.Transport{DialContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// dial refuses an exporter that is a user's.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		if err := port.Check(peer.Port); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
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
