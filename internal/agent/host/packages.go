//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// installing exists from before an install until after it. A package that
	// was cut off has its programs in place and is not yet usable.
	installing = LibDir + "/installing"

	policyPath  = "/usr/sbin/policy-rc.d"
	policyAside = policyPath + ".before-muster"
	policy      = "#!/bin/sh\n# muster is installing packages, and starts their daemons itself.\nexit 101\n"
)

// installer is held by the one goroutine that runs apt.
var installer sync.Mutex

// Install installs the Debian or Ubuntu package of each program that the
// machine lacks, and starts none of their services. It calls busy first if
// there is anything to do. A caller that lacks nothing never waits for another.
func Install(ctx context.Context, packageOf map[string]string, busy func(string)) error {
	var programs, packages []string
	for _, program := range slices.Sorted(maps.Keys(packageOf)) {
		if !Has(program) {
			programs, packages = append(programs, program), append(packages, packageOf[program])
		}
	}
	if len(programs) == 0 && !exists(installing) {
		return nil
	}
	if !installer.TryLock() {
		if len(programs) == 0 {
			return nil
		}
		installer.Lock()
	}
	defer installer.Unlock()
	if !Has("apt-get") {
		return fmt.Errorf("the image lacks %s, and muster installs packages only with apt; use a Debian or Ubuntu image, or one that has them", strings.Join(programs, ", "))
	}
	packages = slices.Compact(slices.Sorted(slices.Values(packages)))
	what := "installing " + strings.Join(packages, ", ")
	if len(packages) == 0 {
		what = "installing the rest of some packages"
	}
	busy(what)
	err := errors.Join(Write(installing, nil, 0o644), forbidServices())
	if err == nil {
		err = apt(ctx, packages)
	}
	if err := errors.Join(err, allowServices()); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	for _, program := range programs {
		if !Has(program) {
			return fmt.Errorf("package %s is installed, and there is still no %s on the PATH", packageOf[program], program)
		}
	}
	return os.Remove(installing)
}

func apt(ctx context.Context, packages []string) error {
	// needrestart, on Ubuntu, would otherwise restart the agent's own service.
	env := []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"}
	// Only dpkg's lock can be waited for. If the lists are locked or out of
	// reach, those at hand may do; if they do not, the caller tries again.
	_, updateErr := RunWith(ctx, 5*time.Minute, env, "apt-get", "-q", "update")
	_, _ = RunWith(ctx, 10*time.Minute, env, "dpkg", "--force-confold", "--configure", "--pending") // The install repeats any complaint.
	_, err := RunWith(ctx, 30*time.Minute, env, append([]string{
		"apt-get", "-qy", "--no-install-recommends", "--fix-broken", "--no-remove",
		"-o", "DPkg::Lock::Timeout=600", "-o", "Dpkg::Options::=--force-confold", "install",
	}, packages...)...)
	if err != nil && updateErr != nil {
		return fmt.Errorf("%w; before that, %w", err, updateErr)
	}
	return err
}

// forbidServices installs the hook that invoke-rc.d(8) asks before it starts
// anything, and sets the image's own aside.
func forbidServices() error {
	if current, err := os.ReadFile(policyPath); err == nil && string(current) != policy {
		if err := os.Rename(policyPath, policyAside); err != nil {
			return err
		}
	}
	return Write(policyPath, []byte(policy), 0o755)
}

func allowServices() error {
	err := os.Rename(policyAside, policyPath)
	if current, _ := os.ReadFile(policyPath); errors.Is(err, fs.ErrNotExist) {
		if string(current) != policy {
			return nil
		}
		return os.Remove(policyPath)
	}
	return err
}
