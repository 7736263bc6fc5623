//go:build linux

package kubelet

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestAKubeletIsDownloadedOnceAndChecked(t *testing.T) {
	mirror := fstest.MapFS{}
	for version, content := range map[string]string{"v1.34.3": "kubelet", "v1.33.0": "cut sho"} {
		name := version + "/bin/linux/" + runtime.GOARCH + "/kubelet"
		mirror[name], mirror[name+".sha256"] = &fstest.MapFile{Data: []byte(content)}, &fstest.MapFile{Data: fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte("kubelet")))}
	}
	server := httptest.NewServer(http.FileServerFS(mirror))
	defer server.Close()
	dir := t.TempDir()
	get := func(version string) (string, error) {
		return download(t.Context(), wire.Join{Version: version, Downloads: server.URL}, filepath.Join(dir, "program.json"), dir, func(string) {})
	}
	for version, want := range map[string]string{"v1.33.0": "its checksum is", "v1.35.0": "404", "devel": "names no release"} {
		if _, err := get(version); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", version, err, want)
		}
	}
	// The machine keeps its kubelet when the control plane moves on.
	for _, version := range []string{"v1.34.3+k3s1", "v1.35.0"} {
		path, err := get(version)
		if content, _ := os.ReadFile(path); err != nil || string(content) != "kubelet" {
			t.Errorf("%s gave %q, %v", version, content, err)
		}
	}
}
