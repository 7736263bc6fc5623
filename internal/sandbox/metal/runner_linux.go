package metal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/hardware"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

// A Runner is a machine.Runner whose machines run their startup scripts.
type Runner struct {
	options Options
	rack    *rackHandle
	loans   loans

	mu       sync.Mutex
	machines map[string]*host
	closed   bool
}

// A host is the Runner's view of one machine.
type host struct {
	spec    machine.Spec
	console console
	board   *hardware.Board
	// booted is closed once Start has filled in the rest, or given up.
	booted  chan struct{}
	init    line
	closers []io.Closer
	stop    func() error

	// exports is guarded by the Runner's mutex.
	exports []export
	// returned is guarded by the loans' mutex. It turns away a mount that was
	// still on its way when the machine stopped.
	returned bool
}

// New returns a Runner with no machines. The program must call Serve.
func New(options Options) (*Runner, error) {
	for _, dir := range []*string{&options.Programs, &options.Root} {
		if *dir == "" {
			continue
		}
		var err error
		if *dir, err = filepath.Abs(*dir); err != nil {
			return nil, err
		}
		if _, err := os.Stat(filepath.Join(*dir, "usr")); err != nil {
			return nil, fmt.Errorf("machines cannot be made of %s: %w", *dir, err)
		}
	}
	rack, err := startRack(options.Hold)
	if err != nil {
		return nil, err
	}
	if err := rack.do("stock", nil); err != nil {
		return nil, errors.Join(err, rack.close())
	}
	return &Runner{options: options, rack: rack, loans: loans{rack: rack}, machines: map[string]*host{}}, nil
}

// Start boots a machine, and returns once its startup script has been started.
func (r *Runner) Start(spec machine.Spec) error {
	if err := normalize(&spec); err != nil {
		return fmt.Errorf("start machine %s: %w", spec.Name, err)
	}
	board, logged := hardware.Boot(spec, time.Now())
	h := &host{spec: spec, board: board, booted: make(chan struct{})}
	h.stop = sync.OnceValue(func() error { return r.powerOff(h) })
	r.mu.Lock()
	var err error
	switch {
	case r.closed:
		err = errors.New("the sandbox is shutting down")
	case r.machines[spec.ID] != nil:
		err = errors.New("it is running already")
	default:
		r.machines[spec.ID] = h
	}
	r.mu.Unlock()
	if err == nil {
		err = r.boot(h, logged)
		close(h.booted)
		if err != nil {
			err = errors.Join(err, h.stop())
		}
	}
	if err != nil {
		return fmt.Errorf("start machine %s: %w", spec.Name, err)
	}
	return nil
}

// normalize makes the paths absolute, since the rack has a working directory of
// its own.
func normalize(spec *machine.Spec) (err error) {
	if !spec.Address.Addr().Is4() {
		return fmt.Errorf("%s is no IPv4 address", spec.Address)
	}
	if spec.BootDir == "" {
		return errors.New("it has no boot disk")
	}
	if spec.BootDir, err = filepath.Abs(spec.BootDir); err != nil {
		return err
	}
	spec.Disks = maps.Clone(spec.Disks)
	for device, dir := range spec.Disks {
		if device != filepath.Base(device) {
			return fmt.Errorf("%q is no device name", device)
		}
		if spec.Disks[device], err = filepath.Abs(dir); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) boot(h *host, logged []string) error {
	spec := h.spec
	if err := r.loans.take(h, append(slices.Collect(maps.Values(spec.Disks)), spec.BootDir)...); err != nil {
		return err
	}
	conn, theirs, err := socketPair()
	if err != nil {
		return err
	}
	h.init = line{conn}
	h.closers = append(h.closers, conn)
	screen, serial, err := os.Pipe()
	if err != nil {
		theirs.Close()
		return err
	}
	h.closers = append(h.closers, screen)
	go func() { _, _ = io.Copy(&h.console, screen) }()
	err = r.rack.do("power-on", powerOn{spec.ID, spec.Network, spec.Address.Addr()}, theirs, serial)
	theirs.Close()
	serial.Close()
	if err != nil {
		return err
	}

	sockets, err := h.init.call(context.Background(), "boot", boot{
		Name: spec.Name, Address: spec.Address, GPUs: spec.GPUs,
		Logged: logged, Hung: h.board.Has(control.Hang),
		Devices: slices.Sorted(maps.Keys(spec.Disks)),
		Script:  spec.Metadata["startup-script"],
		BootDir: spec.BootDir, Programs: r.options.Programs, Root: r.options.Root, Extras: r.options.Extras,
	}, nil)
	if err != nil {
		return err
	}
	defer closeAll(sockets)
	var listeners []net.Listener
	for _, socket := range sockets {
		l, err := net.FileListener(socket)
		if err != nil {
			return err
		}
		listeners, h.closers = append(listeners, l), append(h.closers, l)
	}
	api := &http.Server{Handler: spec.API, ReadHeaderTimeout: time.Minute}
	if spec.API == nil {
		api.Handler = http.NotFoundHandler()
	}
	api.Handler = r.withGPUs(h, api.Handler)
	h.closers = append(h.closers, api)
	go func() { _ = api.Serve(listeners[0]) }()
	go r.serveStorage(h, listeners[1])
	return nil
}

// Stop cuts the power, and returns once nothing of the machine runs.
func (r *Runner) Stop(id string) error {
	r.mu.Lock()
	h := r.machines[id]
	r.mu.Unlock()
	if h == nil {
		return nil
	}
	<-h.booted
	if err := h.stop(); err != nil {
		return fmt.Errorf("stop machine %s: %w", h.spec.Name, err)
	}
	return nil
}

func (r *Runner) powerOff(h *host) error {
	err := r.rack.do("power-off", h.spec.ID)
	for _, c := range slices.Backward(h.closers) {
		c.Close()
	}
	err = errors.Join(err, r.loans.giveBack(h))
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.machines, h.spec.ID)
	return err
}

func (r *Runner) running(id string) (*host, error) {
	r.mu.Lock()
	h := r.machines[id]
	r.mu.Unlock()
	if h != nil {
		<-h.booted
	}
	if h == nil || h.init.conn == nil {
		return nil, fmt.Errorf("machine %s is not running", id)
	}
	return h, nil
}

// Dial connects to a TCP port at a running machine's own address.
func (r *Runner) Dial(ctx context.Context, id string, port int) (net.Conn, error) {
	h, err := r.running(id)
	if err != nil {
		return nil, err
	}
	files, err := h.init.call(ctx, "dial", net.JoinHostPort(h.spec.Address.Addr().String(), fmt.Sprint(port)), nil)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", h.spec.Name, err)
	}
	defer closeAll(files)
	return net.FileConn(files[0])
}

// Console returns the last mebibyte of what the machine has printed or sent to
// syslog since it booted.
func (r *Runner) Console(id string) ([]byte, error) {
	h, err := r.running(id)
	if err != nil {
		return nil, err
	}
	return h.console.bytes(), nil
}

// Close stops every machine, and returns once nothing of the Runner runs.
func (r *Runner) Close() error {
	r.mu.Lock()
	closed, ids := r.closed, slices.Collect(maps.Keys(r.machines))
	r.closed = true
	r.mu.Unlock()
	if closed {
		return nil
	}
	errs := make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { errs[i] = r.Stop(id) })
	}
	wg.Wait()
	return errors.Join(append(errs, r.rack.close())...)
}
