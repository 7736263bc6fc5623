package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
)

func runSandboxCommand(t *testing.T, line string) (string, error) {
	var out strings.Builder
	cmd := sandboxCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(strings.Fields(line))
	cmd.SetOut(&out)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

// namedSandbox starts a sandbox and names it in the environment. It returns the
// Compute URL of project acme-ml.
func namedSandbox(t *testing.T) string {
	server, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Machines: sandbox.Hollow, Instant: true, Witness: discovery.Witness(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	t.Setenv(sandboxVariable, server.URL+"/")
	return server.URL + "/compute/v1/projects/acme-ml/"
}

func TestSandboxCommandsShowInGooglesAPI(t *testing.T) {
	project := namedSandbox(t)
	for _, c := range []struct{ line, path, want string }{
		{"quota CPUS 777 --project acme-ml --region us-central1", "regions/us-central1", `"limit":777`},
		{"machine-type z9-big --cpus 77 --memory-mib 1024", "zones/us-central1-a/machineTypes/z9-big", `"guestCpus":77`},
		{"reservation block --project acme-ml --zone us-central1-a --machine-type a4-highgpu-8g --count 77 --dense", "zones/us-central1-a/reservations/block", `"count":"77"`},
		{"image slurm-77 --project acme-ml --family slurm", "global/images/family/slurm", `"name":"slurm-77"`},
	} {
		if _, err := runSandboxCommand(t, c.line); err != nil {
			t.Errorf("%s: %v", c.line, err)
		}
		var reply json.RawMessage
		if err := sandboxGet(t.Context(), project+c.path, &reply); !strings.Contains(string(reply), c.want) {
			t.Errorf("after %s, %s is %s, %v", c.line, c.path, reply, err)
		}
	}
}

func TestSandboxBucketIsVersionedAndHasOneOwner(t *testing.T) {
	url, _, _ := strings.Cut(namedSandbox(t), "/compute/")
	for _, name := range []string{"acme-muster", "gs://acme-muster/"} {
		if _, err := runSandboxCommand(t, "bucket "+name+" --project acme-ml"); err != nil {
			t.Fatal(err)
		}
	}
	var bucket struct{ Versioning struct{ Enabled bool } }
	if err := sandboxGet(t.Context(), url+"/storage/v1/b/acme-muster", &bucket); err != nil || !bucket.Versioning.Enabled {
		t.Errorf("the bucket is %+v, %v", bucket, err)
	}
	for line, want := range map[string]string{"acme-muster --project other-ml": "not available", "Acme --project acme-ml": "Invalid bucket name"} {
		if _, err := runSandboxCommand(t, "bucket "+line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("bucket %s: %v, want %q", line, err, want)
		}
	}
}

func TestSandboxUpRefusesADirectoryOfOtherFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "cloud"), 0o755); err != nil {
		t.Fatal(err)
	}
	if _, err := runSandboxCommand(t, "up --machines hollow --dir "+dir); err == nil || !strings.Contains(err.Error(), "is not a sandbox") {
		t.Errorf("up: %v", err)
	}
	if entries, err := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}

func TestSandboxStockDecidesWhetherAMachineHasAConsole(t *testing.T) {
	project := namedSandbox(t)
	insert := func(path, body string) {
		resp, err := http.Post(project+path, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	}
	insert("global/networks", `{"name": "net", "autoCreateSubnetworks": false}`)
	insert("regions/us-central1/subnetworks", `{"name": "sub", "network": "global/networks/net", "ipCidrRange": "10.0.0.0/24"}`)
	for _, c := range []struct{ stock, want string }{{"0", "no such machine"}, {"unlimited", "This machine is hollow"}} {
		if _, err := runSandboxCommand(t, "stock n2-standard-2 "+c.stock+" --zone us-central1-a"); err != nil {
			t.Fatal(err)
		}
		insert("zones/us-central1-a/instances", `{
			"name": "solo", "machineType": "zones/us-central1-a/machineTypes/n2-standard-2",
			"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"sourceImage": "projects/debian-cloud/global/images/family/debian-12"}}],
			"networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/sub"}]}`)
		got, err := runSandboxCommand(t, "console solo --project acme-ml")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("with a stock of %s, the console is %q", c.stock, got)
		}
	}
}

func TestSandboxCommandsExplainMistakes(t *testing.T) {
	namedSandbox(t)
	refused := func(line, says string) {
		t.Helper()
		if out, err := runSandboxCommand(t, line); err == nil || !strings.Contains(err.Error(), says) || out != "" {
			t.Errorf("%s printed %q and failed with %v, want %q", line, out, err, says)
		}
	}
	refused("upp", `unknown command "upp"`)
	refused("up", `"dir" not set`)
	refused("quota CPUS many --project acme-ml --region us-central1", "whole number")
	refused("quota CPU 1 --project acme-ml --region us-central1", "CPUS")
	refused("stock n2-standard-2 few --zone us-central1-a", `or "unlimited"`)
	refused("reservation r --project acme-ml --zone us-central1-a --machine-type z9-none --count 1", "z9-none")
	refused("console solo --project acme-ml --zone us-central1-a", "not found")
	refused("preempt solo --project acme-ml", "no such machine")
	refused("image i --project acme-ml --broken disk", "boot")
	refused("tunnel solo 70000 --project acme-ml --zone us-central1-a", "no TCP port")
	refused("image i --project acme-ml --dir "+t.TempDir(), "no sandbox is running")
	t.Setenv(sandboxVariable, "The sandbox is up\nhttp://127.0.0.1:1")
	refused("image i --project acme-ml", "the last line")
	t.Setenv(sandboxVariable, "")
	refused("image i --project acme-ml", "no sandbox is named")
}
