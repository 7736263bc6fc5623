package metal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// standIns are the programs that need hardware. Each takes its arguments, and
// returns an exitError with the real program's status for the same failure.
func standIns() map[string]func(args []string) error {
	all := map[string]func([]string) error{
		"blkid":                         blkid,
		"mkfs.ext4":                     mkfs,
		"resize2fs":                     resize2fs,
		"mount":                         mountCommand,
		"mount.nfs":                     mountNFSCommand,
		"mount.lustre":                  clientCommand("lustre"),
		"mount.gcsfuse":                 clientCommand("gcsfuse"),
		"mdadm":                         mdadm,
		"exportfs":                      exportfs,
		"reboot":                        reboot,
		"google_metadata_script_runner": rerunStartup,
		"nvidia-device-plugin":          devicePlugin,
	}
	maps.Copy(all, gpuStandIns())
	return all
}

// installStandIns runs inside the machine, at every boot.
func (b boot) installStandIns() error {
	script := []byte("#!" + standInBinary + " " + childFlag + "stand-in\n")
	for name := range standIns() {
		dir := "/usr/local/sbin"
		if gpuStandIns()[name] != nil {
			if b.GPUs == 0 {
				continue
			}
			dir = "/usr/local/bin"
		}
		if err := errors.Join(makeDirs(dir), os.WriteFile(filepath.Join(dir, name), script, 0o755)); err != nil {
			return err
		}
	}
	return installContainerTools()
}

// rerunStartup runs the startup script that the metadata has now, on the console.
func rerunStartup(args []string) error {
	if len(args) != 1 || args[0] != "startup" {
		return exit(2, "usage: google_metadata_script_runner startup")
	}
	const script = `cd / && curl --fail --silent --show-error --header 'Metadata-Flavor: Google' --output "$0" ` +
		`"http://$GCE_METADATA_HOST/computeMetadata/v1/instance/attributes/startup-script" && exec setsid --wait bash "$0" </dev/null >/dev/console 2>&1`
	return syscall.Exec("/bin/bash", []string{"bash", "-c", script, scriptFile + ".again"}, scriptEnvironment)
}

func reboot([]string) error {
	_, err := askRunner("reboot", nil, nil)
	return err
}

type exitError struct {
	status  int
	message string
}

func (e exitError) Error() string { return e.message }

func exit(status int, format string, args ...any) error {
	return exitError{status, fmt.Sprintf(format, args...)}
}

// runStandIn takes the script's path and its arguments.
func runStandIn(args []string) (status int) {
	err := errors.New("no such stand-in")
	if len(args) > 0 {
		if run := standIns()[filepath.Base(args[0])]; run != nil {
			err = run(args[1:])
		}
	}
	if err == nil {
		return 0
	}
	failure := exitError{1, err.Error()}
	errors.As(err, &failure)
	if failure.message != "" {
		fmt.Fprintln(os.Stderr, failure.message)
	}
	return failure.status
}

// askRunner works only for root, since no one else can reach the socket.
func askRunner(method string, request, reply any) ([]*os.File, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: storageSocket})
	if errors.Is(err, os.ErrPermission) {
		return nil, os.ErrPermission
	}
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return line{conn}.call(context.Background(), method, request, reply)
}

// runReal becomes the program that a stand-in hides.
func runReal(name string, args []string) error {
	for _, dir := range []string{"/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/"} {
		if err := syscall.Exec(dir+name, append([]string{name}, args...), os.Environ()); !errors.Is(err, os.ErrNotExist) {
			return exit(126, "%s: %v", name, err)
		}
	}
	return exit(127, "%s: command not found", name)
}

// options holds each option's values, by its letter.
type options map[string][]string

func (o options) has(letter string) bool { return len(o[letter]) > 0 }

func (o options) last(letter string) string {
	if !o.has(letter) {
		return ""
	}
	return o[letter][len(o[letter])-1]
}

// getopt reads short options, of which plain take no value and valued take one.
func getopt(args []string, plain, valued string) (o options, operands []string, err error) {
	o = options{}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if arg == "--" {
			return o, append(operands, args...), nil
		}
		if len(arg) < 2 || arg[0] != '-' {
			operands = append(operands, arg)
			continue
		}
		for rest := arg[1:]; rest != ""; {
			letter, value := rest[:1], ""
			rest = rest[1:]
			switch {
			case strings.Contains(plain, letter):
			case !strings.Contains(valued, letter):
				return nil, nil, fmt.Errorf("invalid option %s", arg)
			case rest != "":
				value, rest = rest, ""
			case len(args) > 0:
				value, args = args[0], args[1:]
			default:
				return nil, nil, fmt.Errorf("option -%s requires an argument", letter)
			}
			o[letter] = append(o[letter], value)
		}
	}
	return o, operands, nil
}
