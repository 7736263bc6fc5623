//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// ErrStopping means that a daemon ended soon after it was started.
var ErrStopping = errors.New("keeps stopping")

// A Daemon is a program that runs in the foreground, in a session of its own.
// It outlives the agent, and the next agent finds it by a record in RunDir.
// One goroutine uses it at a time.
type Daemon struct {
	Name string
	// User, if set, is who runs it.
	User *syscall.Credential
	// Root, if set, is put before RunDir and LogDir.
	Root string
	// Cause, if set, finds in the end of the log why the daemon stopped, or returns "".
	Cause func(log string) string

	// A daemon that keeps dying is started again after ever longer pauses.
	tried   string
	triedAt time.Time
	pause   time.Duration
}

// A Running daemon is one whose process exists.
type Running struct {
	// Fingerprint stands for the configuration that it started with.
	Fingerprint string
	Started     time.Time
	process
}

// launcher has the process record itself before it becomes the daemon, so that
// an agent killed at any moment leaves no daemon unrecorded.
const launcher = `read -r stat </proc/self/stat && printf '%s\n' "$stat" >&3 && exec "$@" 3>&-`

func (d *Daemon) recordPath() string { return filepath.Join(d.Root, RunDir, d.Name+".process") }

// DaemonNames returns those of the daemons that have been started in this boot.
func DaemonNames() (names []string) {
	paths, _ := filepath.Glob((&Daemon{Name: "*"}).recordPath())
	for _, path := range paths {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".process"))
	}
	return names
}

// LogPath names the file that receives the daemon's output.
func (d *Daemon) LogPath() string { return filepath.Join(d.Root, LogDir, d.Name+".log") }

// OpenLog opens that file for appending.
func (d *Daemon) OpenLog() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(d.LogPath()), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(d.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Find returns the daemon's process, if it is alive.
func (d *Daemon) Find() (Running, bool) {
	info, statErr := os.Stat(d.recordPath())
	data, readErr := os.ReadFile(d.recordPath())
	if statErr != nil || readErr != nil {
		return Running{}, false
	}
	fingerprint, stat, _ := strings.Cut(string(data), "\n")
	recorded, ok := parseStat(stat)
	if !ok || !recorded.alive() {
		return Running{}, false
	}
	return Running{Fingerprint: fingerprint, Started: info.ModTime(), process: recorded}, true
}

// Ensure has the daemon running with the configuration that the fingerprint
// stands for, restarting it if it started with another. After a start, it
// waits for ready to succeed.
func (d *Daemon) Ensure(ctx context.Context, fingerprint string, ready func() error, argv ...string) error {
	if running, ok := d.Find(); ok && running.Fingerprint == fingerprint {
		return nil
	}
	if fingerprint != d.tried || time.Since(d.triedAt) > time.Minute {
		d.tried, d.pause = fingerprint, 0
	}
	if time.Since(d.triedAt) < d.pause {
		return d.stopped()
	}
	if err := d.Stop(ctx); err != nil {
		return err
	}
	d.triedAt, d.pause = time.Now(), min(max(2*d.pause, 250*time.Millisecond), 15*time.Second)
	exited, err := d.start(fingerprint, argv)
	if err != nil {
		return fmt.Errorf("start %s: %w", d.Name, err)
	}
	dead := false
	err = Await(ctx, 30*time.Second, func() error {
		select {
		case <-exited:
			dead = true
			return nil
		default:
		}
		if _, ok := d.Find(); !ok {
			return errors.New("no process")
		}
		return ready()
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	if dead {
		return d.stopped()
	}
	if err != nil {
		return fmt.Errorf("%s has started and does not answer: %w", d.Name, err)
	}
	return nil
}

// Start runs a program that is expected to end. It returns once Find would see
// the process, or that has ended.
func (d *Daemon) Start(fingerprint string, argv ...string) error {
	exited, err := d.start(fingerprint, argv)
	for err == nil {
		if _, ok := d.Find(); ok {
			break
		}
		select {
		case <-exited:
			return nil
		case <-time.After(5 * time.Millisecond):
		}
	}
	return err
}

func (d *Daemon) start(fingerprint string, argv []string) (exited <-chan struct{}, err error) {
	// sshd insists on an absolute path.
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(d.recordPath()), 0o755); err != nil {
		return nil, err
	}
	log, err := d.OpenLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	record, err := os.Create(d.recordPath())
	if err != nil {
		return nil, err
	}
	defer record.Close()
	if _, err := fmt.Fprintln(record, fingerprint); err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", launcher, d.Name, program}, argv[1:]...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", log, log, []*os.File{record}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: d.User}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its log says why it ended.
		close(done)
	}()
	return done, nil
}

// Stop ends the daemon's own process, and none of its children: those are
// people's jobs and sessions.
func (d *Daemon) Stop(ctx context.Context) error {
	running, ok := d.Find()
	if !ok {
		return nil
	}
	// It did not die, so the next start need not wait.
	d.pause = 0
	var err error
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		_ = syscall.Kill(running.pid, signal) // It may have just ended, which the wait will see.
		err = Await(ctx, 30*time.Second, func() error {
			if running.alive() {
				return fmt.Errorf("stop %s: process %d is still there", d.Name, running.pid)
			}
			return nil
		})
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// stopped quotes the end of the log.
func (d *Daemon) stopped() error {
	var end []byte
	if log, err := os.Open(d.LogPath()); err == nil {
		defer log.Close()
		_, _ = log.Seek(-4096, io.SeekEnd) // A shorter log is read from its start.
		end, _ = io.ReadAll(log)
	}
	if d.Cause != nil {
		if cause := d.Cause(string(end)); cause != "" {
			return fmt.Errorf("%s %w: %s", d.Name, ErrStopping, Tail(cause, 1))
		}
	}
	return fmt.Errorf("%s %w; %s ends: %s", d.Name, ErrStopping, d.LogPath(), Tail(string(end), 3))
}

const logLimit = 64 << 20

// TrimLog keeps the log, and one predecessor, to a bounded size. The daemon
// appends, so it needs no signal.
func (d *Daemon) TrimLog() error {
	if info, err := os.Stat(d.LogPath()); err != nil || info.Size() < logLimit {
		return nil
	}
	log, err := os.Open(d.LogPath())
	if err != nil {
		return err
	}
	defer log.Close()
	older, err := os.OpenFile(d.LogPath()+".1", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		// A flood may have left far more than the limit, of which the end is kept.
		if _, err = log.Seek(-logLimit, io.SeekEnd); err == nil {
			_, err = io.CopyN(older, log, logLimit)
		}
		err = errors.Join(err, older.Close())
	}
	// The log is emptied even if the disk has no room for the copy.
	return errors.Join(err, os.Truncate(d.LogPath(), 0))
}
