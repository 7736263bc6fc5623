package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/sandbox"
)

// everyKind is what each client makes, in order. testdata/tofu describes the same.
var everyKind = []struct{ path, group, name, flags, format, listed string }{
	{
		"/compute/v1/projects/acme-ml/global/networks/net", "compute networks", "net",
		"--subnet-mode=custom --mtu=8896", "name,mtu", "net,8896",
	},
	{
		"/compute/v1/projects/acme-ml/regions/us-central1/subnetworks/sub", "compute networks subnets", "sub",
		"--network=net --range=10.7.0.0/24", "name,network.basename(),ipCidrRange", "sub,net,10.7.0.0/24",
	},
	{
		"/compute/v1/projects/acme-ml/global/firewalls/ssh", "compute firewall-rules", "ssh",
		"--network=net --allow=tcp:22 --source-ranges=35.235.240.0/20", "name,allowed[0].ports[0],sourceRanges[0]", "ssh,22,35.235.240.0/20",
	},
	{
		"/compute/v1/projects/acme-ml/zones/us-central1-a/instances/vm", "compute instances", "vm",
		"--machine-type=n2-standard-4 --subnet=sub --no-address --image-family=debian-12 --image-project=debian-cloud --no-service-account --no-scopes",
		"name,status,networkInterfaces[0].networkIP", "vm,RUNNING,10.7.0.2",
	},
	{
		"/storage/v1/b/acme-data", "storage buckets", "gs://acme-data",
		"--location=us-central1", "name,location", "acme-data,US-CENTRAL1",
	},
	{
		"/v1/projects/acme-ml/locations/us-central1-a/instances/home", "filestore instances", "home",
		"--tier=BASIC_HDD --file-share=name=home,capacity=1TiB --network=name=net", "name.basename(),state,fileShares[0].capacityGb", "home,READY,1024",
	},
}

// everyKindAnswers checks the status with which the sandbox answers for each resource.
func (w *world) everyKindAnswers(status int) {
	w.Helper()
	for _, kind := range everyKind {
		reply, err := http.Get(w.url + kind.path)
		w.must(err)
		reply.Body.Close()
		if reply.StatusCode != status {
			w.Errorf("%s answers %s, want %d", kind.path, reply.Status, status)
		}
	}
}

func TestGcloudAgreesWithTheSandbox(t *testing.T) {
	t.Parallel()
	prefix := condaPrefix(t, "google-cloud-sdk", "588.0.0")
	offline(t, sandbox.Options{}, func(w *world) {
		dir := t.TempDir()
		w.must(os.WriteFile(filepath.Join(dir, "token"), []byte("dummy"), 0o600))
		var env []string
		for name, value := range map[string]string{
			"PYTHON": filepath.Join(prefix, "bin", "python"), "CONFIG": t.TempDir(), "AUTH_ACCESS_TOKEN_FILE": filepath.Join(dir, "token"),
			"CORE_PROJECT": "acme-ml", "COMPUTE_REGION": "us-central1", "COMPUTE_ZONE": "us-central1-a", "FILESTORE_ZONE": "us-central1-a",
			"API_ENDPOINT_OVERRIDES_COMPUTE": w.url + "/compute/v1/", "API_ENDPOINT_OVERRIDES_STORAGE": w.url + "/storage/v1/",
			"API_ENDPOINT_OVERRIDES_FILE": w.url + "/", "CORE_CHECK_GCE_METADATA": "false", "CORE_DISABLE_PROMPTS": "1",
			"CORE_DISABLE_USAGE_REPORTING": "true", "COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
		} {
			env = append(env, "CLOUDSDK_"+name+"="+value)
		}
		gcloud := w.tool(filepath.Join(prefix, "bin", "gcloud"), dir, env...)

		for _, kind := range everyKind {
			gcloud(kind.group + " create " + kind.name + " " + kind.flags)
			if got := gcloud(kind.group + " list --format=csv[no-heading](" + kind.format + ")"); got != kind.listed {
				t.Errorf("%s lists %q, want %q", kind.group, got, kind.listed)
			}
		}
		w.everyKindAnswers(http.StatusOK)
		for _, kind := range slices.Backward(everyKind) {
			gcloud(kind.group + " delete " + kind.name)
		}
		w.everyKindAnswers(http.StatusNotFound)

		w.write("clusters/fleet.cue", `fleet: name: "test"`, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
		w.lab(2, `cluster: pools: gpu: labels: team: "vision"`)
		w.converge()
		got := gcloud("compute instances list --filter=labels.team=vision --format=csv[no-heading](name,machineType.basename(),status)")
		if diff := cmp.Diff("lab-gpu-001,g2-standard-24,RUNNING\nlab-gpu-002,g2-standard-24,RUNNING", got); diff != "" {
			t.Errorf("muster's machines (-want +got):\n%s", diff)
		}
	})
}

type openTofu struct{ program, plugins string }

func findOpenTofu(t testing.TB) openTofu {
	t.Helper()
	return openTofu{
		program: filepath.Join(condaPrefix(t, "opentofu", "1.11.5"), "bin", "tofu"),
		plugins: filepath.Join(condaPrefix(t, "terraform-provider-google", "7.33.0"), "plugins"),
	}
}

// prepare returns a copy of a module, and the environment to run it in.
func (o openTofu) prepare(w *world, module string) (dir string, env []string) {
	w.Helper()
	dir = w.TempDir()
	w.must(os.CopyFS(dir, os.DirFS(module)))
	settings := filepath.Join(dir, "tofurc")
	w.must(os.WriteFile(settings, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n", o.plugins), 0o600))
	return dir, []string{"TF_CLI_CONFIG_FILE=" + settings, "TF_VAR_sandbox=" + w.url, "TF_CLI_ARGS=-no-color"}
}

func TestOpenTofuAgreesWithTheSandbox(t *testing.T) {
	t.Parallel()
	installed := findOpenTofu(t)
	// The provider sleeps for ten seconds on each operation that it finds unfinished.
	offline(t, sandbox.Options{Instant: true}, func(w *world) {
		dir, env := installed.prepare(w, "testdata/tofu")
		tofu := w.tool(installed.program, dir, env...)

		tofu("init")
		tofu("apply -auto-approve")
		w.everyKindAnswers(http.StatusOK)
		var listed []string
		w.must(json.Unmarshal([]byte(tofu("output -json listed")), &listed))
		if got, want := strings.Join(listed, " "), "net 10.7.0.0/24"; got != want {
			t.Errorf("the data sources list %q, want %q", got, want)
		}
		// A plan with no changes shows that the provider reads back what it wrote.
		tofu("plan -detailed-exitcode")
		tofu("destroy -auto-approve -refresh=false")
		w.everyKindAnswers(http.StatusNotFound)
	})
}
