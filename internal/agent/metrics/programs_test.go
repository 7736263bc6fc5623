//go:build linux

package metrics

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

func TestAMissingProgramIsUnpackedAndNotInstalled(t *testing.T) {
	if os.Getenv("CI") == "" && !host.Has("apt-get") || host.Has(exporterProgram) {
		t.Skip("it takes a computer that has apt, and lacks node_exporter")
	}
	dir := t.TempDir()
	write := func(name, content string) { must(t, host.Write(filepath.Join(dir, name), []byte(content), 0o755)) }
	control := "Package: " + exporterProgram + "\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
	write("package/DEBIAN/control", control)
	write("package/DEBIAN/postinst", "#!/bin/sh\ntouch "+dir+"/installed\n")
	write("package/usr/bin/"+exporterProgram, "#!/bin/sh\necho unpacked\n")
	write("etc/sources.list", "deb [trusted=yes] copy:"+dir+" ./\n")
	write("state/status", "")
	// With these, apt reads none of the computer's own sources, lists or hooks.
	write("apt.conf", fmt.Sprintf(`Dir::Etc "%[1]s/etc"; Dir::State "%[1]s/state"; Dir::State::status "%[1]s/state/status"; Dir::Cache "%[1]s/state"; APT::Sandbox::User "root";`, dir))
	t.Setenv("APT_CONFIG", filepath.Join(dir, "apt.conf"))
	programs := shelf{site: site{root: t.TempDir()}}

	if _, err := programs.get(t.Context(), exporterProgram, exporterProgram); err == nil || !strings.Contains(err.Error(), "the image lacks "+exporterProgram) {
		t.Fatalf("with an empty mirror, got %v", err)
	}
	_, err := host.Run(t.Context(), time.Minute, "dpkg-deb", "--build", filepath.Join(dir, "package"), filepath.Join(dir, "one.deb"))
	must(t, err)
	archive := read(t, filepath.Join(dir, "one.deb"))
	write("Packages", fmt.Sprintf("%sFilename: ./one.deb\nSize: %d\nSHA256: %x\n", control, len(archive), sha256.Sum256([]byte(archive))))
	if _, err := programs.get(t.Context(), exporterProgram, exporterProgram); err == nil {
		t.Fatal("the mirror was asked again at once")
	}
	programs.retry = time.Time{}
	path, err := programs.get(t.Context(), exporterProgram, exporterProgram)
	must(t, err)
	said, err := host.Run(t.Context(), time.Minute, path)
	left, _ := os.ReadDir(programs.dir())
	if _, statErr := os.Stat(filepath.Join(dir, "installed")); said != "unpacked\n" || len(left) != 1 || !errors.Is(statErr, os.ErrNotExist) {
		t.Errorf("it says %q (%v), beside %v; of its install script's file: %v", said, err, left, statErr)
	}
}
