//go:build linux

package kubelet

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// programDir holds the kubelet that was downloaded, under its checksum.
const programDir = host.LibDir + "/kubelets"

const downloadLimit = 10 * time.Minute

var release = regexp.MustCompile(`^v\d+\.\d+\.\d+`)

// obtain returns the machine's own kubelet, or else one of the control plane's
// release. A machine keeps the one that it first got, since a kubelet's minor
// version may change only on a drained node.
func obtain(ctx context.Context, join wire.Join, busy func(string)) (string, error) {
	if host.Has("kubelet") {
		return "kubelet", nil
	}
	return download(ctx, join, filepath.Join(StateDir, "program.json"), programDir, busy)
}

func download(ctx context.Context, join wire.Join, record, dir string, busy func(string)) (string, error) {
	if path, err := host.Load[string](record); err != nil || path != "" {
		return path, err
	}
	version := release.FindString(join.Version)
	if version == "" {
		return "", fmt.Errorf("the control plane's version, %q, names no release to download; put a kubelet in the image", join.Version)
	}
	url := join.Downloads + "/" + version + "/bin/linux/" + runtime.GOARCH + "/kubelet"
	busy("downloading " + url)
	var sum strings.Builder
	err := host.Download(ctx, downloadLimit, url+".sha256", &sum, 1024)
	path := ""
	if err == nil {
		first, _, _ := strings.Cut(strings.TrimSpace(sum.String()), " ")
		path, err = host.KeepProgram(dir, first, func(w io.Writer) error { return host.Download(ctx, downloadLimit, url, w, 1<<30) })
	}
	if err != nil {
		return "", fmt.Errorf("download %s: %w; set kubernetes.downloads to a mirror, or put a kubelet in the image", url, err)
	}
	return path, host.Save(record, path)
}
