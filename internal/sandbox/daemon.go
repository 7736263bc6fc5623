package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
)

// daemonFlag, followed by settings in JSON, makes a process a sandbox's server.
const daemonFlag = "--sandbox-daemon"

// verdictFD is where a server tells its parent whether it has started.
const verdictFD = 3

type verdict struct{ URL, Error string }

// spawn starts the server in the background, and returns its URL once it
// answers.
func (s settings) spawn(ctx context.Context) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return "", err
	}
	output, err := os.OpenFile(s.Dir.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer output.Close()
	answer, answering, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer answer.Close()

	keepInheritedFiles()
	cmd := exec.Command(program, daemonFlag, string(encoded))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", output, output, []*os.File{answering}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	answering.Close()
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	var v verdict
	if json.NewDecoder(answer).Decode(&v) != nil {
		v.Error = "the server ended; see " + output.Name()
	}
	if v.Error != "" {
		_ = cmd.Wait()
		return "", errors.Join(ctx.Err(), errors.New(v.Error))
	}
	go func() { _ = cmd.Wait() }()
	return v.URL, nil
}

// keepInheritedFiles stops children from inheriting what this process did. A
// caller that waits for the end of a pipe would otherwise wait for the server.
func keepInheritedFiles() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, e := range entries {
		if fd, err := strconv.Atoi(e.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func runDaemon(encoded string) (status int) {
	syscall.CloseOnExec(verdictFD)
	// Machines' users must be able to enter the directories that become shares.
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	var s settings
	var server *Server
	var claim *os.File
	err := json.Unmarshal([]byte(encoded), &s)
	var witness capture.Witness
	if err == nil {
		witness, err = recorder(s.Record)
	}
	if err == nil {
		server, err = s.start(witness, func() (err error) {
			claim, err = s.Dir.claimDaemon()
			return err
		})
	}
	parent := os.NewFile(verdictFD, "verdict")
	if err != nil {
		log.Print(err)
		_ = json.NewEncoder(parent).Encode(verdict{Error: err.Error()})
		return 1
	}
	_ = json.NewEncoder(parent).Encode(verdict{URL: server.URL})
	parent.Close()
	log.Printf("serving %s with %s machines", server.URL, server.Machines)

	// Once its directory is removed, Down could not find the server any more.
	for ctx.Err() == nil && stillThere(claim) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	// The claim must last until the process has ended, since Down waits for it.
	defer runtime.KeepAlive(claim)
	if err := server.Close(); err != nil {
		log.Printf("stop: %v", err)
		return 1
	}
	log.Print("stopped")
	return 0
}

// recorder appends exchanges to the named file, if any, for as long as the
// process lives.
func recorder(name string) (capture.Witness, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the file that %s names: %w", capture.RecordVariable, err)
	}
	return capture.Record(file), nil
}

func stillThere(f *os.File) bool {
	open, err := f.Stat()
	if err != nil {
		return true
	}
	named, err := os.Stat(f.Name())
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	return os.SameFile(open, named)
}
