package forgetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Program returns the path of a program that conda-forge packages under the same
// name. It takes one from PATH, or else installs that version in the user's cache
// with micromamba. Without either, the test is skipped, or fails if CI is set.
func Program(t testing.TB, name, version string) string {
	t.Helper()
	path, err := findOrInstall(name, version)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}

func findOrInstall(name, version string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return filepath.EvalSymlinks(path)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "muster", "tools", name+"-"+version)
	path, complete := filepath.Join(prefix, "bin", name), filepath.Join(prefix, ".complete")
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", err
	}
	// go test runs several packages at once, and each may get here.
	lock := flock.New(prefix + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(complete); err == nil {
		return path, nil
	}

	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", fmt.Errorf("this test needs %s %s on PATH, or micromamba to install it", name, version)
	}
	// An installation that was interrupted starts again.
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	install := exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", name+"="+version)
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s %s: %w\n%s", name, version, errors.Join(err, ctx.Err()), out)
	}
	return path, os.WriteFile(complete, nil, 0o644)
}
