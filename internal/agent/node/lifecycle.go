//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	lifecycleLimit = 30 * time.Minute
	// lifecycleGrace is how long a run may last once its text is out of date.
	lifecycleGrace = time.Minute
	// The pause before a failed script runs again doubles from one to the other.
	firstRetry, lastRetry = 30 * time.Second, 15 * time.Minute
)

// supervise runs a script with a time limit, and records its exit status. Only
// the limit, or a signal, ends the processes that the script has started.
const supervise = `timeout --kill-after=5 "$1" "$2" &
trap 'kill $!; wait $!; exit' TERM
wait $!
echo $? >"$3"`

// A lifecycle runs the team's lifecycle script, or a host's setup script, as a daemon does, apart from the
// agent. Its progress is in RunDir, so it lasts through the agent's restarts and
// upgrades, and starts afresh at each boot.
type lifecycle struct {
	process      host.Daemon
	limit, grace time.Duration
	retry        time.Duration
}

func newLifecycle() *lifecycle {
	return &lifecycle{process: host.Daemon{Name: wire.LogLifecycle}, limit: lifecycleLimit, grace: lifecycleGrace, retry: firstRetry}
}

func (l *lifecycle) title() string { return "the " + l.process.Name + " script" }

// A run is the latest attempt at one text.
type run struct {
	Digest  string    `json:"digest"`
	Started time.Time `json:"started"`
	// Offset is where its output starts in the log.
	Offset int64 `json:"offset"`
	// Ended is zero until its outcome is known.
	Ended time.Time `json:"ended,omitzero"`
	// Failure is that of the latest attempt to end, and Failures counts them.
	Failure  string `json:"failure,omitempty"`
	Failures int    `json:"failures,omitempty"`
}

// A scriptFailure is a problem that waiting is unlikely to mend.
type scriptFailure string

func (f scriptFailure) Error() string { return string(f) }

func (l *lifecycle) path(name string) string {
	return l.process.Root + host.RunDir + "/" + l.process.Name + "." + name
}

// converge returns nil once the text has succeeded in this boot. It starts the
// script only if prepared, and never waits for it.
func (l *lifecycle) converge(ctx context.Context, text string, prepared bool, env []string) error {
	digest := ""
	if !blank(text) {
		digest = host.Digest(executable(text))
	}
	last, err := host.Load[run](l.path("json"))
	if err != nil {
		return err
	}
	if _, running := l.process.Find(); running {
		if last.Digest == digest {
			return last.problem("running " + l.title())
		}
		if time.Since(last.Started) < l.grace {
			return fmt.Errorf("waiting for the previous %s script to end", l.process.Name)
		}
		if err := l.process.Stop(ctx); err != nil {
			return err
		}
	}
	if last.Digest != digest {
		last = run{Digest: digest}
	} else if last.Ended.IsZero() && digest != "" {
		l.conclude(&last)
	}
	due := last.Ended.IsZero() || last.Failure != "" && time.Since(last.Ended) > min(l.retry<<min(last.Failures-1, 10), lastRetry)
	switch {
	case digest == "" || !due:
		return errors.Join(host.Save(l.path("json"), last), last.problem(""))
	case !prepared:
		return last.problem(l.title() + " waits for users and mounts")
	}
	if err := l.start(last, text, env); err != nil {
		return fmt.Errorf("start %s: %w", l.title(), err)
	}
	return last.problem("running " + l.title())
}

// problem prefers an earlier failure to what is going on now.
func (r run) problem(doing string) error {
	switch {
	case r.Failure != "":
		return scriptFailure(r.Failure)
	case doing != "":
		return errors.New(doing)
	}
	return nil
}

func (l *lifecycle) start(next run, text string, env []string) error {
	if err := os.Remove(l.path("status")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	script := l.process.Root + textDir + "/" + l.process.Name
	if err := host.Write(script, []byte(executable(text)), 0o700); err != nil {
		return err
	}
	next.Started, next.Ended = time.Now(), time.Time{}
	next.Offset = l.note("running " + l.title())
	if err := host.Save(l.path("json"), next); err != nil {
		return err
	}
	argv := append(append([]string{"env"}, env...), "/bin/sh", "-c", supervise, l.process.Name, fmt.Sprint(l.limit.Seconds()), script, l.path("status"))
	return l.process.Start(next.Digest, argv...)
}

// conclude records how a run ended. One that was killed, or never began, has no
// status and is left as it is, to be started again.
func (l *lifecycle) conclude(r *run) {
	text, _ := os.ReadFile(l.path("status"))
	status, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return
	}
	r.Ended = time.Now()
	if status == 0 {
		r.Failure, r.Failures = "", 0
		l.note(l.title() + " succeeded")
		return
	}
	outcome := fmt.Sprint(l.title(), " failed with exit status ", status)
	// These are timeout's, for a command that it had to end or to kill.
	if (status == 124 || status == 137) && r.Ended.Sub(r.Started) >= l.limit {
		outcome = fmt.Sprint(l.title(), " was stopped after ", l.limit)
	}
	r.Failure, r.Failures = outcome+quoteOutput(l.output(r.Offset)), r.Failures+1
	l.note(outcome)
}

// output returns the end of what the log has gained since the offset.
func (l *lifecycle) output(offset int64) string {
	log, err := os.Open(l.process.LogPath())
	if err != nil {
		return ""
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	if offset > size {
		offset = 0 // It has been trimmed.
	}
	offset = max(offset, size-4096)
	text, _ := io.ReadAll(io.NewSectionReader(log, offset, size-offset))
	return string(text)
}

// note adds a line of muster's to the log, if it can, and returns the log's size.
func (l *lifecycle) note(words string) int64 {
	log, err := l.process.OpenLog()
	if err != nil {
		return 0
	}
	defer log.Close()
	fmt.Fprintf(log, "muster: %s %s\n", time.Now().UTC().Format(time.RFC3339), words)
	size, _ := log.Seek(0, io.SeekEnd)
	return size
}
