// Package sandbox runs a local Google Cloud, and its machines, on a loopback
// port: in this process with Start, or in the background with Up.
//
// The cloud's APIs are package cloud. Its machines are real ones from package
// metal, or hollow ones from package hollow.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/sandbox/metal"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
)

// The kinds of machine.
const (
	// Real machines run their startup scripts.
	Real = "real"
	// Hollow machines run nothing.
	Hollow = "hollow"
)

// Options describe a sandbox.
type Options struct {
	// Dir holds all its state, and is made if need be.
	Dir string
	// Machines is Real or Hollow. If it is empty, a sandbox that has run before
	// keeps its kind, and a new one is Real wherever that is possible.
	Machines string
	// Instant finishes operations at once.
	Instant bool
	// Root, if set, is a root directory for real machines to boot from, in place
	// of the computer's own programs. A sandbox remembers it.
	Root string
	// Notices is told of downloads, and of why machines are hollow. Nil means
	// standard error.
	Notices io.Writer `json:"-"`
	// Witness, if set, is told by Start of every call to Google's APIs.
	Witness capture.Witness `json:"-"`
}

// A Server is a sandbox in this process.
type Server struct {
	// URL is the value for MUSTER_SANDBOX.
	URL string
	// Machines is the kind in use.
	Machines string

	close func() error
}

// Serve takes over the process and exits if a sandbox started it, and otherwise
// returns at once. It must be the first call in main, and in TestMain.
func Serve() {
	metal.Serve()
	if len(os.Args) == 3 && os.Args[1] == daemonFlag {
		os.Exit(runDaemon(os.Args[2]))
	}
}

// Start runs the sandbox kept in options.Dir, or a new one, until Close.
func Start(options Options) (*Server, error) {
	s, err := settle(context.Background(), options)
	if err != nil {
		return nil, err
	}
	return s.start(options.Witness, func() error { return nil })
}

// Close stops the server and every machine. The directory keeps the state.
func (s *Server) Close() error { return s.close() }

// start calls recorded once the directory's record is this server's.
func (s settings) start(witness capture.Witness, recorded func() error) (_ *Server, err error) {
	var closers []io.Closer
	closeAll := sync.OnceValue(func() (err error) {
		for _, c := range slices.Backward(closers) {
			if e := c.Close(); !errors.Is(e, net.ErrClosed) {
				err = errors.Join(err, e)
			}
		}
		return err
	})
	defer func() {
		if err != nil {
			err = errors.Join(err, closeAll())
		}
	}()

	hold, err := s.Dir.hold()
	if err != nil {
		return nil, err
	}
	closers = append(closers, hold)
	runner, err := s.runner(hold)
	if err != nil {
		return nil, err
	}
	closers = append(closers, runner)
	listener, err := listen(s.Port)
	if err != nil {
		return nil, err
	}
	closers = append(closers, listener)
	r := record{Port: listener.Addr().(*net.TCPAddr).Port, Machines: s.Machines, Root: s.Root}
	if err := s.Dir.write(r); err != nil {
		return nil, err
	}
	if err := recorded(); err != nil {
		return nil, err
	}
	// Machines' files are owned by their users' IDs, which mean other people on
	// the computer, so no one else may look in.
	if err := os.MkdirAll(s.Dir.path(cloudDir), 0o700); err != nil {
		return nil, err
	}
	handler, err := cloud.New(cloud.Options{Dir: s.Dir.path(cloudDir), Instant: s.Instant, Runner: runner, Machines: s.Machines, Witness: witness})
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: withProxy(handler, loopbackOnly(withJobs(handler, runner))), ReadHeaderTimeout: time.Minute}
	closers = append(closers, handler, server)
	go func() { _ = server.Serve(listener) }()
	return &Server{URL: r.url(), Machines: s.Machines, close: closeAll}, nil
}

type runner interface {
	machine.Runner
	io.Closer
}

func (s settings) runner(hold *os.File) (runner, error) {
	if s.Machines == Real {
		extras, _ := programs.KubernetesDirs() // With no cache, there are none.
		return metal.New(metal.Options{Programs: s.Programs, Extras: extras, Root: s.Root, Hold: hold})
	}
	r := hollow.New()
	if s.Instant {
		r.Interval, r.Instant = 25*time.Millisecond, true
	}
	return r, nil
}

// withJobs adds the routes by which hollow machines take simulated jobs.
func withJobs(api http.Handler, r runner) http.Handler {
	jobs, ok := r.(http.Handler)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if ok && strings.HasPrefix(req.URL.Path, "/sandbox/v1/hollow/") {
			jobs.ServeHTTP(w, req)
		} else {
			api.ServeHTTP(w, req)
		}
	})
}

// withProxy lets a client such as kubectl use the server as its HTTP proxy to a
// machine. No web page can send that method.
func withProxy(c *cloud.Cloud, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			c.Proxy(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// listen prefers the port of the last run, so that MUSTER_SANDBOX stays true.
func listen(port int) (net.Listener, error) {
	if l, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port)); err == nil {
		return l, nil
	}
	return net.Listen("tcp4", "127.0.0.1:0")
}

// loopbackOnly keeps web pages out. The sandbox asks for no credentials and
// runs startup scripts, and a browser can reach a loopback port: directly, which
// shows in Origin, or by a name that resolves to it, which shows in Host.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, origin := range append([]string{"http://" + r.Host}, r.Header.Values("Origin")...) {
			if u, err := url.Parse(origin); err != nil || (u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusForbidden)
				fmt.Fprintln(w, `{"error": {"code": 403, "message": "The sandbox answers only requests whose Host and Origin are loopback addresses."}}`)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
