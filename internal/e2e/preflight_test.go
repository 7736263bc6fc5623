package e2e

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func TestDoctorSaysHowToMendAProject(t *testing.T) {
	w := hollowWorld(t, "--instant")
	w.repo = t.TempDir()
	w.muster(0, "init", "fleet", "--project", "acme-ml", "--store", "gs://acme-muster/records")
	w.must(w.control.SetAccess(t.Context(), control.Access{
		Project: "acme-ml", Disabled: []string{"iap.googleapis.com"}, Withheld: []string{"compute.firewalls.create"},
	}))
	w.contains(w.muster(1, "-C", "fleet", "doctor"), "gcloud services enable iap.googleapis.com --project acme-ml",
		"not granted on the project: compute.firewalls.create\n", "--role roles/compute.securityAdmin", "muster init --create-store")

	w.contains(w.muster(0, "init", "fleet", "--create-store"), "created gs://acme-muster/records")
	w.contains(w.muster(0, "init", "fleet", "--create-store"), "bucket exists")
	w.must(w.control.SetAccess(t.Context(), control.Access{Project: "acme-ml", Disabled: []string{"cloudresourcemanager.googleapis.com"}}))
	w.contains(w.muster(1, "-C", "fleet", "doctor"), "could not be checked", "enable cloudresourcemanager.googleapis.com")
	w.must(w.control.SetAccess(t.Context(), control.Access{Project: "acme-ml"}))
	w.contains(w.muster(0, "-C", "fleet", "doctor", "--json"), "the bucket keeps versions")
}

func TestCommitmentNeedsItsTotalTyped(t *testing.T) {
	w := hollowWorld(t, "--instant")
	w.write("clusters/lab/cluster.cue", `cluster: pools: train: {`, `	machineType: "a3-highgpu-8g" // Ours.`, `	size:        2`, `}`)
	w.contains(w.muster(0, "commitment", "add", "lab", "train", "--term", "3y"), `term: "3y"`, "machines: 2", "$2,042,482")
	buy := func(status int, typed string, flags ...string) string {
		p := w.command(append([]string{"commitment", "buy", "lab", "train"}, flags...)...)
		p.Stdin = strings.NewReader(typed)
		return w.finish(w.start(p), status) + p.stderr.String()
	}
	for _, typed := range []string{"", "yes\n", "2042481\n"} {
		w.contains(buy(1, typed), "nothing was bought")
	}
	w.contains(buy(1, "", "--yes"), "unknown flag")
	w.contains(buy(0, "$2,042,482\n"), "is bought")
	w.contains(buy(0, ""), "was bought before")
	w.contains(w.muster(0, "history", "lab"), "buy commitment lab-train-3y-")
	w.contains(w.muster(0, "commitment", "add", "lab", "train", "--term", "1y"), "goes on being billed", "no known price")
	w.contains(w.muster(0, "terminate", "lab", "--yes"), "Commitment lab-train-3y-")
	w.contains(w.muster(0, "capacity"), "BILLED UNTIL", "lab-train-3y-")
	w.contains(w.muster(0, "delete", "lab", "--yes", "--discard"), "Commitment lab-train-3y-")
}
