//go:build linux

package host

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func ready() error { return nil }

func TestDaemonIsAdoptedAndRestartedOnlyForAChange(t *testing.T) {
	root := t.TempDir()
	// Each call is by a new agent, which knows only the record.
	ensure := func(fingerprint string) int {
		t.Helper()
		d := Daemon{Name: "sleeper", Root: root}
		err := d.Ensure(t.Context(), fingerprint, ready, "sleep", "600")
		running, ok := d.Find()
		if err != nil || !ok {
			t.Fatalf("running %v, error %v", ok, err)
		}
		return running.pid
	}
	defer (&Daemon{Name: "sleeper", Root: root}).Stop(t.Context()) //nolint:errcheck // It only cleans up.
	first := ensure("a")
	if ensure("a") != first {
		t.Error("it was restarted without a change")
	}
	old, _ := findProcess(first)
	if ensure("b") == first || old.alive() {
		t.Error("it was not restarted for a change")
	}
}

func TestDaemonThatDiesIsQuoted(t *testing.T) {
	d := Daemon{Name: "broken", Root: t.TempDir()}
	err := d.Ensure(t.Context(), "a", func() error { return errors.New("not yet") }, "sh", "-c", "echo no such plugin >&2; exit 1")
	if !errors.Is(err, ErrStopping) || !strings.Contains(err.Error(), "no such plugin") {
		t.Errorf("got %v", err)
	}
}

func TestHostsKeepOthersLines(t *testing.T) {
	const own = "127.0.0.1 localhost\r\n10.0.0.9 mine"
	first := mergeHosts(own, map[string]string{"a": "10.0.0.1", "b": "10.0.0.2"})
	got := mergeHosts("# on top\n"+first, map[string]string{"a": "10.0.0.3"})
	if want := hostsBegin + "10.0.0.3 a\n" + hostsEnd + "# on top\n" + own; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := mergeHosts(hostsBegin+own, nil); !strings.HasSuffix(got, own) {
		t.Errorf("a lost end mark cost other lines: %q", got)
	}
}

// programs makes the PATH hold only these scripts, which record that they ran.
func programs(t *testing.T, scripts map[string]string) (ran func() string) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+name+" >>\"$PATH/ran\"\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return func() string {
		names, _ := os.ReadFile(filepath.Join(dir, "ran"))
		return strings.Join(strings.Fields(string(names)), " ")
	}
}

func TestDiskIsFormattedOnlyWhenCertainlyBlank(t *testing.T) {
	for _, test := range []struct{ device, blkid, want string }{
		{"disk", "exit 2", "blkid mkfs.ext4 mount"},
		{"disk", "exit 0", "blkid mount"},
		{"disk", "exit 4", "blkid"},
		{"disk", "exit 8", "blkid"},
		{"disk", "kill -2 $$", "blkid"},
		{"missing", "exit 2", ""},
		{"damaged", "exit 2", "blkid"},
		{"damaged", "exit 0", "blkid mount"},
	} {
		dir := t.TempDir()
		blank := make([]byte, 8192)
		if err := errors.Join(os.WriteFile(filepath.Join(dir, "disk"), blank, 0o600), os.WriteFile(filepath.Join(dir, "damaged"), append(blank, "inodes"...), 0o600)); err != nil {
			t.Fatal(err)
		}
		ran := programs(t, map[string]string{"blkid": test.blkid, "mkfs.ext4": "", "mount": ""})
		// This mount does nothing, which reading back must notice.
		err := (&Disk{Device: filepath.Join(dir, test.device), Dir: filepath.Join(dir, "state")}).Mount(t.Context())
		if ran() != test.want || err == nil {
			t.Errorf("%+v: ran %q, with %v", test, ran(), err)
		}
	}
}

func TestFileSystemGrowsWithItsDisk(t *testing.T) {
	ran := programs(t, map[string]string{"resize2fs": ""})
	d := Disk{Device: filepath.Join(t.TempDir(), "disk")}
	for _, size := range []int{10, 10, 20, 20} {
		if err := errors.Join(os.WriteFile(d.Device, make([]byte, size), 0o600), d.Grow(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	if ran() != "resize2fs resize2fs" {
		t.Errorf("ran %q", ran())
	}
}

func TestImageWithoutAptIsToldWhatItLacks(t *testing.T) {
	programs(t, map[string]string{"sshd": ""})
	err := Install(t.Context(), map[string]string{"sshd": "openssh-server", "slurmd": "slurmd"}, func(string) {})
	if err == nil || !strings.Contains(err.Error(), "lacks slurmd,") {
		t.Errorf("got %v", err)
	}
}

func TestARecordOfANewerFormatIsNotRewritten(t *testing.T) {
	const newer = `{"version": 2, "content": []}`
	path := filepath.Join(t.TempDir(), "record.json")
	if err := os.WriteFile(path, []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Save(path, "older")
	if now, _ := os.ReadFile(path); err == nil || string(now) != newer {
		t.Errorf("got %v, and the file has %s", err, now)
	}
}
