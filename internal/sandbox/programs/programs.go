// Package programs obtains the distribution's own Slurm, munge, MariaDB, Prometheus
// and sshd for the sandbox's real machines, without installing them.
//
// The packages are downloaded by apt with state of its own and unpacked into
// the user's cache. No maintainer script runs, so no user is added and no
// service starts, and none of it needs root.
package programs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "MUSTER_PROGRAMS"

// layout is part of the directory's name, so that versions of muster that
// unpack differently never read each other's.
const layout = "v1"

// ErrMissing means that some program is neither installed nor in the cache.
var ErrMissing = errors.New("programs are missing")

// A need is a program that machines run, and the Debian package that has it.
type need struct{ program, pkg string }

var needs = []need{
	{"slurmctld", "slurmctld"},
	{"slurmd", "slurmd"},
	{"srun", "slurm-client"},
	{"munged", "munge"},
	// Only accounting runs these three. They add 9 MB to the download, and machines
	// cannot fetch them later, having no way out.
	{"slurmdbd", "slurmdbd"},
	{"mariadbd", "mariadb-server-core"},
	{"mariadb", "mariadb-client-core"},
	// The first brings promtool, which is in it or in a package that it depends on.
	{"prometheus", "prometheus"},
	{"prometheus-node-exporter", "prometheus-node-exporter"},
	{"sshd", "openssh-server"},
	{"ssh-keygen", "openssh-client"},
	{"sudo", "sudo"},
	{"curl", "curl"},
	{"bash", "bash"},
	{"useradd", "passwd"},
	{"unshare", "util-linux"},
	{"mount", "mount"},
	{"ip", "iproute2"},
	{"ps", "procps"},
}

// A shelf is the place of one distribution's unpacked packages.
type shelf struct {
	// root is the computer's root directory.
	root, dir string
	needs     []need
	// aptOptions follow muster's own on apt-get's command line.
	aptOptions []string
	// conda is set if the packages are conda-forge's.
	conda bool
}

// Find returns the directory whose usr/ completes the computer's /usr, or ""
// if the computer lacks nothing. It writes nothing. If Ensure has work to do,
// the error is ErrMissing.
func Find() (dir string, err error) {
	s, err := userShelf()
	if err != nil {
		return "", err
	}
	return s.find()
}

// Ensure is like Find, but obtains what is missing, after saying so on out. Any
// number of processes may call it at once, and any of them may be killed.
func Ensure(ctx context.Context, out io.Writer) (dir string, err error) {
	s, err := userShelf()
	if err != nil {
		return "", err
	}
	return s.ensure(ctx, out)
}

func userShelf() (shelf, error) {
	cache := os.Getenv(CacheVariable)
	if cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return shelf{}, fmt.Errorf("find a cache directory: %w; set %s to one", err, CacheVariable)
		}
		cache = filepath.Join(base, "muster", "programs")
	}
	dir, err := filepath.Abs(filepath.Join(cache, distribution()+"-"+runtime.GOARCH+"-"+layout))
	return shelf{root: "/", dir: dir, needs: needs}, err
}

// distribution names the computer's release, such as debian-12. Programs built
// for one release do not run on the libraries of another.
func distribution() string {
	values := map[string]string{}
	if f, err := os.Open("/etc/os-release"); err == nil {
		defer f.Close()
		for lines := bufio.NewScanner(f); lines.Scan(); {
			key, value, _ := strings.Cut(lines.Text(), "=")
			values[key] = strings.Trim(value, `"'`)
		}
	}
	return cmp.Or(values["ID"], runtime.GOOS) + "-" + cmp.Or(values["VERSION_ID"], values["VERSION_CODENAME"], "rolling")
}

// lacking returns the packages of the programs that none of the roots has.
// Machines see neither the user's PATH nor /usr/local, so those do not count.
func (s shelf) lacking(roots ...string) []string {
	var packages []string
	for _, n := range s.needs {
		has := func(root string) bool {
			return exists(filepath.Join(root, "usr/bin", n.program)) || exists(filepath.Join(root, "usr/sbin", n.program))
		}
		if !slices.ContainsFunc(roots, has) {
			packages = append(packages, n.pkg)
		}
	}
	return slices.Compact(packages)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (s shelf) find() (string, error) {
	if len(s.lacking(s.root)) == 0 {
		return "", nil
	}
	if packages := s.lacking(s.root, s.dir); len(packages) > 0 {
		return "", fmt.Errorf("%w: %s", ErrMissing, strings.Join(packages, ", "))
	}
	return s.dir, nil
}

func (s shelf) ensure(ctx context.Context, out io.Writer) (string, error) {
	dir, missing := s.find()
	if missing == nil {
		return dir, nil
	}
	tools := []string{"apt-get", "dpkg-deb"}
	if s.conda {
		tools = []string{"micromamba"}
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			return "", fmt.Errorf("%w; this computer has no %s to fetch them with, so install your distribution's packages of them", missing, tool)
		}
	}
	if err := os.MkdirAll(filepath.Dir(s.dir), 0o755); err != nil {
		return "", fmt.Errorf("make the cache: %w; set %s to a directory that you can write", err, CacheVariable)
	}
	lock := flock.New(s.dir + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintf(out, "Waiting for another muster to finish downloading into %s.\n", s.dir)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if dir, err := s.find(); err == nil {
		return dir, nil
	}

	packages := s.lacking(s.root)
	fmt.Fprintf(out, "Downloading %s with %s into %s.\nNothing is installed on this computer, and no service is started.\n",
		strings.Join(packages, ", "), strings.TrimSuffix(tools[0], "-get"), s.dir)
	if err := s.fill(ctx, packages); err != nil {
		return "", fmt.Errorf("obtain %s: %w", strings.Join(packages, ", "), cmp.Or(ctx.Err(), err))
	}
	return s.dir, nil
}

func (s shelf) fetch(ctx context.Context, work, tree string, packages []string) error {
	if s.conda {
		return s.fetchConda(ctx, work, tree, packages)
	}
	archives, err := download(ctx, work, packages, s.aptOptions)
	if err != nil {
		return err
	}
	return unpack(ctx, archives, tree)
}

// fill makes the shelf appear whole or not at all. The caller holds the lock.
func (s shelf) fill(ctx context.Context, packages []string) error {
	// The apt of a killed caller may still be writing, so each attempt works in
	// a directory of its own, and what cannot be cleared now is left for later.
	cache, prefix := filepath.Dir(s.dir), filepath.Base(s.dir)+".partial-"
	entries, err := os.ReadDir(cache)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			_ = os.RemoveAll(filepath.Join(cache, e.Name()))
		}
	}
	work, err := os.MkdirTemp(cache, prefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	tree := filepath.Join(work, "tree")
	if err := s.fetch(ctx, work, tree, packages); err != nil {
		return err
	}
	if still := s.lacking(s.root, tree); len(still) > 0 {
		return fmt.Errorf("the download lacks the programs of %s; if apt counts them as installed, reinstall them", strings.Join(still, ", "))
	}
	if err := os.Rename(s.dir, filepath.Join(work, "incomplete")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.Rename(tree, s.dir)
}
