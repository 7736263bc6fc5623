// Package cloud is the sandbox's Google Cloud: one handler that speaks the REST
// APIs that muster calls, at Google's own paths, and the routes of package control.
//
// It follows what Google publishes and shares no rules with the provider, so
// that it can catch the provider's mistakes. What it does not know is an error.
//
// One lock guards all state. A stored value is never changed, only replaced, so
// replies are rendered and machines are switched outside the lock.
package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

// Options configure a Cloud.
type Options struct {
	// Dir holds the state. One Cloud uses it at a time.
	Dir string
	// Instant finishes each operation before replying, makes new service
	// accounts usable at once, and lifts the limit on writes to one object.
	Instant bool
	// Runner runs the machines. Nil runs nothing.
	Runner machine.Runner
	// Machines names the Runner's kind of machines, for control.Info.
	Machines string
	// Now is the clock, time.Now by default. Operations fall due by it, so they
	// wait while it stands still.
	Now func() time.Time
	// Delay, if set, says how long each operation takes. The cloud then keeps no
	// time of its own, and operations end only in Advance.
	Delay func() time.Duration
	// Terse leaves the scopes that have nothing out of aggregated lists. Google
	// names them all, which is most of what a small project's lists cost.
	Terse bool
	// Witness, if set, is told of every call to Google's APIs, machines' included.
	Witness capture.Witness
}

// A Cloud is an http.Handler whose callers need no credentials.
type Cloud struct {
	opts      Options
	mux       *http.ServeMux
	catalogue map[string]control.MachineType
	closing   chan struct{}
	// workers counts the goroutines that may still call the Runner or save.
	workers sync.WaitGroup

	mu     sync.Mutex
	closed bool
	db     *bolt.DB
	state
	ledger ledger
	// due holds the operations that wait for their time, by key.
	due map[string]time.Time
	// alarms holds when each resource that changes by itself does so next.
	alarms map[string]time.Time
	// chores holds the unfinished operations that Google began, or that wait for such.
	chores map[string]bool
	// busy maps a Compute resource to its unfinished operation.
	busy map[string]string
	// requests maps a project and requestId to the operation it started.
	requests map[[2]string]string
	// finished is closed and replaced whenever an operation finishes.
	finished chan struct{}
	// trash lists the directories to remove once the state is saved.
	trash []string
	// lastAddress is where each subnetwork's search for a free address resumes.
	lastAddress    map[string]netip.Addr
	lastGeneration int64
	blobs          blobs
	writeLimits    map[string]*rate.Limiter
	uploads        map[string]*upload
	faults         []*fault
	calls          control.Calls
}

// New opens the cloud kept in opts.Dir, or makes an empty one. Machines that
// were running are started before it returns, and unfinished operations go on.
func New(opts Options) (*Cloud, error) {
	if opts.Dir == "" {
		return nil, errors.New("open the sandbox's cloud: no directory given")
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	c := &Cloud{
		opts:        opts,
		mux:         http.NewServeMux(),
		catalogue:   catalogue(),
		closing:     make(chan struct{}),
		ledger:      newLedger(),
		due:         map[string]time.Time{},
		alarms:      map[string]time.Time{},
		chores:      map[string]bool{},
		busy:        map[string]string{},
		requests:    map[[2]string]string{},
		finished:    make(chan struct{}),
		lastAddress: map[string]netip.Addr{},
		writeLimits: map[string]*rate.Limiter{},
		uploads:     map[string]*upload{},
	}
	c.resetCalls()
	if err := c.open(); err != nil {
		if c.db != nil {
			c.db.Close()
		}
		return nil, fmt.Errorf("open the sandbox's cloud in %s: %w", opts.Dir, err)
	}
	c.routeCompute()
	c.routeStorage()
	c.routeAccounts()
	c.routeSecrets()
	c.routeFilestore()
	c.routeLustre()
	c.routeConnections()
	c.routeProject()
	c.routeQuotaInfos()
	c.routeControl()
	c.mux.HandleFunc("/", opts.Witness.Tap("", c.serveUnknown))
	c.restartMachines()
	if opts.Delay == nil {
		c.workers.Go(c.keepTime)
	}
	return c, nil
}

// The directories below Options.Dir.
const (
	disksDir   = "disks"
	sharesDir  = "shares"
	blobsDir   = "blobs"
	uploadsDir = "uploads"
)

func (c *Cloud) path(elem ...string) string {
	return filepath.Join(c.opts.Dir, filepath.Join(elem...))
}

func (c *Cloud) open() (err error) {
	if c.opts.Dir, err = filepath.Abs(c.opts.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.opts.Dir, 0o755); err != nil {
		return err
	}
	c.blobs = blobs{dir: c.path(blobsDir), refs: map[string]int{}}
	if err := c.load(); err != nil {
		return err
	}
	return c.sweep()
}

// ServeHTTP answers a caller who may do anything.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// Close stops every machine and releases the directory. The machines stay
// RUNNING in the saved state, so New starts them again.
func (c *Cloud) Close() error {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil
	}
	c.closed = true
	c.mu.Unlock()
	close(c.closing)
	c.workers.Wait()
	stopped := c.stopMachines()

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(stopped, c.save(), c.db.Sync(), c.db.Close()); err != nil {
		return fmt.Errorf("close the sandbox's cloud: %w", err)
	}
	return nil
}

// locked runs f under the lock and saves what it changed, unless the cloud is
// closed.
func (c *Cloud) locked(f func() error) error {
	return c.update(func() error {
		if c.closed {
			return errClosed
		}
		return f()
	})
}

// update is locked for workers, which Close waits for.
func (c *Cloud) update(f func() error) error {
	var trash []string
	defer func() {
		for _, dir := range trash {
			removeTree(dir)
		}
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	err := f()
	if err := c.save(); err != nil {
		return fmt.Errorf("save the sandbox's state: %w", err)
	}
	trash, c.trash = c.trash, nil
	return err
}
