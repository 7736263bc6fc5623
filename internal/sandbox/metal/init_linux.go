package metal

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A boot tells an init what machine it is. The answer carries two listeners,
// for the cloud's API and for the stand-ins.
type boot struct {
	Name    string
	Address netip.Prefix
	GPUs    int
	Devices []string
	Script  string
	// Logged is what the kernel's log starts with. A Hung machine runs no script.
	Logged []string
	Hung   bool
	// BootDir, Programs, Root and Extras are paths on the computer.
	BootDir, Programs, Root string
	Extras                  []string
}

// What the sandbox adds to a machine is below /dev, the one place that neither
// lasts over a reboot nor gets covered by a mount of the machine's own.
const (
	sandboxDir    = "/dev/.sandbox"
	standInBinary = sandboxDir + "/muster"
	// privateDir is root's alone, which is what keeps other users from storage.
	privateDir    = sandboxDir + "/private"
	storageSocket = privateDir + "/storage"
	scriptFile    = privateDir + "/startup-script"
)

// apiAddress is the same at every boot, so a machine may write it down. The port
// is privileged, and below those that Slurm and the agent use.
const apiAddress = "127.0.0.1:254"

const rootPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var scriptEnvironment = []string{
	"PATH=" + rootPath, "HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8",
	"GCE_METADATA_HOST=" + apiAddress, "MUSTER_SANDBOX=http://" + apiAddress,
	"MUSTER_SANDBOX_KMSG=" + kernelLogFile, "MUSTER_SANDBOX_EXPORTER=http://" + apiAddress + gpuPath + "metrics",
}

func runInit() error {
	// An init survives signals from its own machine. They are caught, since
	// ignoring one would be inherited.
	signal.Notify(make(chan os.Signal, 1))
	conn, err := unixConn(os.NewFile(lineFD, "line"))
	if err != nil {
		return err
	}
	log := &kernelLog{booted: time.Now()}
	line{conn}.serve(map[string]handler{
		"log":  action(log.write),
		"hang": action(func(any) error { return hang() }),
		"loads": handle(func(any, []*os.File) (any, []*os.File, error) {
			found, err := loads()
			return found, nil, err
		}),
		"boot": handle(func(b boot, _ []*os.File) (any, []*os.File, error) {
			listeners, err := b.run(log)
			return nil, listeners, err
		}),
		"dial": handle(func(address string, _ []*os.File) (any, []*os.File, error) {
			conn, err := net.DialTimeout("tcp4", address, 10*time.Second)
			if err != nil {
				return nil, nil, err
			}
			defer conn.Close()
			f, err := conn.(*net.TCPConn).File()
			return nil, []*os.File{f}, err
		}),
		"clone": handle(func(p exportedPath, _ []*os.File) (any, []*os.File, error) {
			tree, err := cloneTree(p.Export, p.Below)
			return nil, tree, err
		}),
	})
	return nil
}

func (b boot) run(log *kernelLog) ([]*os.File, error) {
	if err := unix.Sethostname([]byte(b.Name)); err != nil {
		return nil, fmt.Errorf("set the hostname: %w", err)
	}
	if err := configureNetwork(b.Address); err != nil {
		return nil, err
	}
	if err := b.enterRoot(); err != nil {
		return nil, err
	}
	if err := errors.Join(b.installStandIns(), b.installSudo(), relaySyslog(), log.write(b.Logged)); err != nil {
		return nil, err
	}
	api, err := listen("tcp4", apiAddress)
	if err != nil {
		return nil, err
	}
	storage, err := listen("unix", storageSocket)
	if err != nil {
		return nil, err
	}
	if b.Hung {
		return []*os.File{api, storage}, nil
	}
	script, err := b.startScript()
	if err != nil {
		return nil, err
	}
	go reap(script)
	return []*os.File{api, storage}, nil
}

// listen returns a listening socket for another process to accept from.
func listen(network, address string) (*os.File, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if u, ok := l.(*net.UnixListener); ok {
		u.SetUnlinkOnClose(false)
	}
	return l.(interface{ File() (*os.File, error) }).File()
}

// relaySyslog copies syslog to the console. It is where sshd and PAM say why
// they turned someone away.
func relaySyslog() error {
	conn, err := net.ListenPacket("unixgram", "/dev/log")
	if err != nil {
		return err
	}
	go func() {
		header := regexp.MustCompile(`^<\d+>(\w{3} [ \d]\d \d\d:\d\d:\d\d )?`)
		message := make([]byte, 8192)
		for {
			n, _, err := conn.ReadFrom(message)
			if err != nil {
				return
			}
			fmt.Println(strings.TrimRight(header.ReplaceAllString(string(message[:n]), ""), "\n\x00"))
		}
	}()
	return os.Chmod("/dev/log", 0o666)
}

func (b boot) startScript() (pid int, err error) {
	if err := os.WriteFile(scriptFile, []byte(b.Script), 0o600); err != nil {
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()

	// These would let a script meant for a machine of its own change the
	// computer. The bounding set is a thread's, and the child inherits it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, c := range []uintptr{
		unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME, unix.CAP_SYS_RAWIO, unix.CAP_SYS_BOOT,
		unix.CAP_MKNOD, unix.CAP_SYSLOG, unix.CAP_MAC_ADMIN,
	} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil {
			return 0, fmt.Errorf("drop capability %d: %w", c, err)
		}
	}
	pid, err = syscall.ForkExec("/bin/bash", []string{"bash", scriptFile}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   scriptEnvironment,
		Files: []uintptr{null.Fd(), 1, 2},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, fmt.Errorf("run /bin/bash: %w", err)
	}
	return pid, nil
}

// reap collects the script and every orphan. Each process of the machine
// descends from the script, so once no child is left none can appear.
func reap(script int) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return
		case pid != script:
			continue
		case status.Signaled():
			fmt.Printf("startup-script: %v\n", status.Signal())
		default:
			fmt.Printf("startup-script: exit status %d\n", status.ExitStatus())
		}
		script = 0
	}
}
