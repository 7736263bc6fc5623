package reconcile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// h100s describes a pool with an image that needs no build.
func h100s(size int, fields ...string) string {
	return fmt.Sprintf(`pools: gpu: {machineType: "a3-highgpu-8g", size: %d, image: _image}
		_image: "projects/debian-cloud/global/images/family/debian-12"
		head: image: _image
		login: image: _image
		%s`, size, strings.Join(fields, "\n"))
}

// judged checks what one rule says of each cluster, as "SEVERITY: part of its message".
func (f *fleet) judged(target reconcile.Target, rule string, want ...string) plan.Plan {
	f.Helper()
	result, err := f.Plan(f.Context(), target)
	f.must(err)
	for i, c := range result.Clusters {
		severity, text, _ := strings.Cut(want[i], ": ")
		found := false
		for _, finding := range c.Findings {
			if finding.Rule == rule && string(finding.Severity) == severity && strings.Contains(finding.Message, text) {
				found = true
			} else if finding.Rule == rule && want[i] == "" || finding.Severity == plan.Deny && finding.Rule != rule {
				f.Errorf("cluster %s has %+v", c.Name, finding)
			}
		}
		if !found && want[i] != "" || c.Error != "" {
			f.Errorf("cluster %s has %+v %s, want %q", c.Name, c.Findings, c.Error, want[i])
		}
	}
	return result
}

func TestQuotaIsSummedOverTheRepo(t *testing.T) {
	f := newFleet(t)
	limit := func(id string, n int64) { f.must(f.control.SetQuota(t.Context(), "acme-ml", "us-central1", id, n)) }
	limit("GPUS_PER_GPU_FAMILY:NVIDIA_H100", 24)
	f.apply(f.commitAll(map[string]string{"a": h100s(2)}))
	f.judged(f.commitAll(map[string]string{"a": h100s(2), "b": h100s(1)}), "compute-quota", "", "")
	f.judged(f.commitAll(map[string]string{"a": h100s(2), "b": h100s(2)}), "compute-quota", "", "deny: by 8: the limit is 24, 16 are in use")
	f.judged(f.commitAll(map[string]string{"a": h100s(3), "b": h100s(1)}), "compute-quota", "deny: by 8", "deny: by 8")

	spot := f.commitAll(map[string]string{"a": h100s(2), "b": h100s(2, `pools: gpu: capacity: model: "spot"`)})
	f.judged(spot, "compute-quota", "", "")
	limit("PREEMPTIBLE_NVIDIA_H100_GPUS", 0)
	f.judged(spot, "compute-quota", "", "deny: GPUS_PER_GPU_FAMILY:NVIDIA_H100")
	for _, id := range []string{"PREEMPTIBLE_NVIDIA_H100_GPUS", "GPUS_ALL_REGIONS", "SSD_TOTAL_GB", "INTERNAL_ADDRESSES"} {
		limit(id, 1)
		f.judged(spot, "compute-quota", "", "deny: "+id)
	}

	// With every quota spent, machines can still be relabelled and replaced.
	limit("GPUS_PER_GPU_FAMILY:NVIDIA_H100", 16)
	for _, field := range []string{`pools: gpu: labels: team: "x"`, `pools: gpu: minCpuPlatform: "Intel Sapphire Rapids"`} {
		f.judged(f.commitAll(map[string]string{"a": h100s(2, field)}), "compute-quota", "")
	}
}

func TestLostReservationStopsNoOtherChange(t *testing.T) {
	f := newFleet(t)
	const reserved = `pools: gpu: capacity: {model: "reservation", reservation: "block"}`
	const other = `pools: l4: {machineType: "g2-standard-4", size: 1, image: _image}`
	lab := func(size int, fields ...string) reconcile.Target {
		return f.commitAll(map[string]string{"lab": h100s(size, fields...)})
	}
	f.judged(lab(2, reserved), "reservation", "deny: has no reservation block")
	f.must(f.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-ml", Zone: "us-central1-a", Name: "block", MachineType: "a3-highgpu-8g", Count: 2, Dense: true, End: time.Now().AddDate(0, 0, 5),
	}))
	f.must(f.control.SetQuota(t.Context(), "acme-ml", "us-central1", "GPUS_PER_GPU_FAMILY:NVIDIA_H100", 0))
	f.apply(lab(2, reserved))
	f.judged(lab(2, reserved), "reservation-end", "warn: within 7 days")
	f.judged(lab(2, reserved, `pools: gpu: bootDisk: sizeGiB: 333`), "reservation", "")
	f.judged(lab(3, reserved), "reservation", "deny: room for 2")
	f.judged(f.commitAll(map[string]string{"lab": h100s(2, reserved), "new": h100s(1, reserved)}), "reservation", "", "deny: others use 2")

	f.must(f.control.RemoveReservation(t.Context(), "acme-ml", "us-central1-a", "block"))
	f.judged(lab(2, reserved, other), "reservation", "warn: has no reservation block")
	f.judged(lab(3, reserved), "reservation", "deny: has no reservation block")
	f.apply(lab(0, other))
	f.remaining(lab(0, other))
}

func TestMachineTypeThatTheCloudLacksIsDenied(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "machineTypes/a3-highgpu-8g", Status: 404}))
	f.judged(f.commitAll(map[string]string{"lab": h100s(1)}), "machine-type-offered", "deny: does not offer a3-highgpu-8g in us-central1-a")
}

func TestAMoveToAnotherBlockCanBeReverted(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-ml", Zone: "us-central1-a", Name: "r", MachineType: "a3-highgpu-8g", Count: 4, Dense: true, Blocks: 2,
	}))
	in := func(block int) reconcile.Target {
		return f.commitAll(map[string]string{"lab": h100s(2, fmt.Sprintf(`pools: gpu: capacity: {model: "reservation", reservation: "r", block: "r-block-000%d"}`, block))})
	}
	f.converge(in(1))
	f.until(in(2), plan.WaitJobs, f.submit("lab-gpu-001", "lab-gpu-002"))
	f.judged(in(1), "reservation", "")
}

func TestRemovingTheLastPoolWithARecipeDoesNotDowngradeSlurm(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1, `pools: big: {machineType: "a3-ultragpu-8g", size: 1, capacity: model: "spot"}`))
	before := f.instances()
	f.judged(f.commit(1), "slurm-version", `deny: set slurm: version: "25.11.4"`)
	f.converge(f.commit(1, `slurm: version: "25.11.4"`))
	delete(before, "lab-big-001")
	f.replaced(before)
}

func TestAFailedBuildIsTriedAgainEverLater(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "base", Broken: control.BrokenBuild}))
	target, records := f.commit(1, `recipes: default: base: "base"`, `slurm: version: "25.11.4"`, `pools: gpu: image: "default"`), store.Store{Objects: f.Store}
	for failures := 1; failures <= 2; failures++ {
		f.settle(target, plan.Failed)
		all, _, err := records.Records(t.Context())
		f.must(err)
		most := 0
		for key, attempt := range all["lab"].Attempts {
			most = max(most, attempt.Failures)
			// With no reason left, its wait is over.
			attempt.Error, attempt.Failed = "", time.Now()
			all["lab"].Attempts[key] = attempt
		}
		if most != failures {
			t.Fatalf("after %d failed builds, the record counts %d", failures, most)
		}
		f.must(records.Save(t.Context(), all["lab"]))
	}
}

func TestASlurmThatNeverRanCanBeTakenBack(t *testing.T) {
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running=", running), func(t *testing.T) {
			f := newFleet(t)
			if running {
				f.converge(f.commit(1))
			}
			f.must(f.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "base", Broken: control.BrokenBuild}))
			f.until(f.commit(1, `recipes: default: base: "base"`, `slurm: version: "25.11.4"`), plan.WaitRetry, "the build failed")
			if !running {
				f.judged(f.commit(1, `slurm: version: "25.05.3"`), "slurm-version", "")
			}
			f.judged(f.commit(1), "slurm-version", "")
		})
	}
}
