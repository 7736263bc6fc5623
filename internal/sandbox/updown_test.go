package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/metal"
)

func sandboxDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "a sandbox")
	t.Cleanup(func() {
		_, err := Down(context.Background(), dir)
		must(t, err)
	})
	return dir
}

func up(t *testing.T, options Options) Status {
	t.Helper()
	status, err := Up(t.Context(), options)
	must(t, err)
	return status
}

func down(t *testing.T, dir string, want bool) {
	t.Helper()
	if wasUp, err := Down(t.Context(), dir); wasUp != want || err != nil {
		t.Fatalf("Down: was up: %t, want %t; %v", wasUp, want, err)
	}
}

func crash(t *testing.T, dir string) {
	t.Helper()
	pid, err := directory(dir).daemonPID()
	if pid == 0 {
		t.Fatalf("no server to kill: %v", err)
	}
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func answers(url string) bool {
	_, err := control.New(url).Info(context.Background())
	return err == nil
}

func TestUpResumesAfterDownAndAfterACrash(t *testing.T) {
	t.Parallel()
	dir := sandboxDir(t)
	down(t, dir, false)
	first := up(t, Options{Dir: dir, Machines: Hollow, Instant: true})
	makeNetwork(t, first.URL)
	if again := up(t, Options{Dir: dir}); again.URL != first.URL || !again.AlreadyUp || again.Info != first.Info {
		t.Errorf("up gave %+v, and then %+v", first, again)
	}

	for _, stop := range []func(){func() { down(t, dir, true) }, func() { crash(t, dir) }} {
		stop()
		if resumed := up(t, Options{Dir: dir}); resumed.URL != first.URL || resumed.AlreadyUp || resumed.Machines != Hollow {
			t.Fatalf("%+v resumed as %+v", first, resumed)
		}
		compute(t, first.URL, http.MethodGet, "global/networks/net", "")
	}

	down(t, dir, true)
	_, err := URL(dir)
	refused(t, err, "no sandbox is running")
	squatter, err := net.Listen("tcp", strings.TrimPrefix(first.URL, "http://"))
	must(t, err)
	defer squatter.Close()
	moved := up(t, Options{Dir: dir})
	if url, err := URL(dir); url != moved.URL || url == first.URL {
		t.Fatalf("moved from %s to %s, and is found at %s, %v", first.URL, moved.URL, url, err)
	}
	compute(t, moved.URL, http.MethodGet, "global/networks/net", "")
}

func TestUpsAtOnceShareOneServer(t *testing.T) {
	t.Parallel()
	dir := sandboxDir(t)
	var statuses [4]Status
	var wg sync.WaitGroup
	for i := range statuses {
		wg.Go(func() {
			var err error
			if statuses[i], err = Up(t.Context(), Options{Dir: dir, Machines: Hollow}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, s := range statuses {
		if s.URL != statuses[0].URL {
			t.Errorf("got %+v", statuses)
		}
	}
}

func TestDownOfACopyLeavesTheOriginalRunning(t *testing.T) {
	t.Parallel()
	dir, other := sandboxDir(t), t.TempDir()
	status := up(t, Options{Dir: dir, Machines: Hollow})
	must(t, os.CopyFS(other, os.DirFS(dir)))
	down(t, other, false)
	if !answers(status.URL) {
		t.Error("the original has stopped")
	}
}

func TestServerEndsOnceItsDirectoryIsRemoved(t *testing.T) {
	t.Parallel()
	dir := sandboxDir(t)
	status := up(t, Options{Dir: dir, Machines: Hollow})
	must(t, os.RemoveAll(dir))
	eventually(t, "the server ends", func() bool { return !answers(status.URL) })
}

// processes counts those on the computer that have this name.
func processes(name string) (n int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if content, _ := os.ReadFile(file); strings.HasPrefix(string(content), name+"\x00") {
			n++
		}
	}
	return n
}

func TestRealMachinesEndWithTheServerAndBootWithIt(t *testing.T) {
	t.Parallel()
	if err := metal.Check(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("real machines cannot run here: %v", err)
	}
	dir, marker := sandboxDir(t), uuid.NewString()
	options := Options{Dir: dir, Machines: Real, Instant: true}
	url := up(t, options).URL
	script, err := json.Marshal(`id ada >/dev/null 2>&1 || useradd -m ada
		su ada -c 'mkdir -p ~/private; chmod 700 ~/private; echo >>~/private/boots; echo boot $(wc -l <~/private/boots)'
		echo named $(curl -fsS -H Metadata-Flavor:Google "$GCE_METADATA_HOST/computeMetadata/v1/instance/name")
		setsid bash -c 'exec -a ` + marker + ` sleep 600' &`)
	must(t, err)
	makeNetwork(t, url)
	compute(t, url, http.MethodPost, "regions/us-central1/subnetworks", `{"name": "sub", "network": "global/networks/net", "ipCidrRange": "10.0.0.0/24"}`)
	compute(t, url, http.MethodPost, "zones/us-central1-a/instances", fmt.Sprintf(`{
		"name": "solo", "machineType": "zones/us-central1-a/machineTypes/n2-standard-2",
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"sourceImage": "projects/debian-cloud/global/images/family/debian-12"}}],
		"networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/sub"}],
		"metadata": {"items": [{"key": "startup-script", "value": %s}]}}`, script))
	booted := func(n int) {
		t.Helper()
		eventually(t, fmt.Sprint("boot ", n), func() bool {
			console := compute(t, url, http.MethodGet, "zones/us-central1-a/instances/solo/serialPort", "")
			return strings.Contains(console, fmt.Sprintf(`boot %d\n`, n)) && strings.Contains(console, "named solo") && processes(marker) == 1
		})
	}
	booted(1)

	down(t, dir, true)
	if processes(marker) > 0 {
		t.Fatal("a machine's process outlived Down")
	}
	url = up(t, options).URL
	booted(2)

	crash(t, dir)
	url = up(t, options).URL
	booted(3)

	compute(t, url, http.MethodPost, "zones/us-central1-a/instances/solo/reset", "")
	booted(4)

	crash(t, dir)
	eventually(t, "the machine ends with the server", func() bool { return processes(marker) == 0 })
	down(t, dir, false)
	must(t, os.RemoveAll(dir))
}
