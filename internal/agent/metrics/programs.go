//go:build linux

package metrics

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// The programs, which Debian and Ubuntu name their packages after.
const (
	exporterProgram   = "prometheus-node-exporter"
	prometheusProgram = "prometheus"
	promtoolProgram   = "promtool"
)

// A shelf holds the programs that the image lacks, each out of its distribution's
// package. They are unpacked and not installed: an install would take dpkg's lock
// from Slurm's install and the lifecycle script, leave them a broken package if it
// were cut off, and enable services. One goroutine uses a shelf at a time.
type shelf struct {
	site
	// failure is that of the last download, which is not repeated before retry.
	failure error
	retry   time.Time
}

func (s *shelf) dir() string { return s.path(host.LibDir, "programs") }

func (s *shelf) find(program string) (string, bool) {
	path, err := exec.LookPath(program)
	if err != nil {
		path, err = exec.LookPath(filepath.Join(s.dir(), program))
	}
	return path, err == nil
}

// get returns a program's path, after fetching the package if need be.
func (s *shelf) get(ctx context.Context, program, pkg string) (string, error) {
	if path, ok := s.find(program); ok {
		return path, nil
	}
	if time.Now().Before(s.retry) {
		return "", s.failure
	}
	err := s.fetch(ctx, pkg)
	if path, ok := s.find(program); ok {
		return path, nil
	} else if err == nil {
		err = fmt.Errorf("package %s does not hold it", pkg)
	}
	s.failure = fmt.Errorf("the image lacks %s, and it cannot be fetched: %w; add it to the image, or set metrics.prometheus to false", program, err)
	s.retry = time.Now().Add(5 * time.Minute)
	return "", s.failure
}

func (s *shelf) fetch(ctx context.Context, pkg string) error {
	if !host.Has("apt-get") {
		return errors.New("there is no apt-get")
	}
	work := filepath.Join(s.dir(), "partial-"+pkg)
	lists := filepath.Join(work, "lists")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(lists, "partial"), 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	apt := func(args ...string) error {
		_, err := host.Run(ctx, 10*time.Minute, append(humbly("env", "--chdir="+work, "apt-get", "-qq", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="), args...)...)
		return err
	}
	if apt("download", pkg) != nil {
		// The machine's lists are missing or old. Fresh ones are kept apart, since
		// updating its own would fail a script that does so at the same time.
		own := "-oDir::State::Lists=" + lists
		updateErr := apt(own, "update")
		if err := apt(own, "download", pkg); err != nil {
			return errors.Join(err, updateErr)
		}
	}
	archives, _ := filepath.Glob(filepath.Join(work, "*.deb"))
	for _, archive := range archives {
		if _, err := host.Run(ctx, 5*time.Minute, humbly("dpkg-deb", "--extract", archive, filepath.Join(work, "tree"))...); err != nil {
			return err
		}
	}
	// Whoever finds prometheus must find the promtool that came with it.
	for _, program := range []string{promtoolProgram, prometheusProgram, exporterProgram} {
		file, err := os.Open(filepath.Join(work, "tree/usr/bin", program))
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
		if err := os.Rename(file.Name(), filepath.Join(s.dir(), program)); err != nil {
			return err
		}
	}
	return nil
}
