package cloud_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema"
)

func TestAMachineEchoesLinksAndDefaults(t *testing.T) {
	w := instant(t)
	op := must(w.insert(newInstance("gpu", "a3-highgpu-8g")))
	w.ok(op.Wait(t.Context()))
	inst := w.get(zonePath + "instances/gpu")
	for path, want := range map[string]string{
		"kind": "compute#instance", "status": "RUNNING", "id": w.get(pathOf(op.Proto().GetSelfLink())).text("targetId"),
		"zone":                                 links + "zones/us-central1-b",
		"machineType":                          links + "zones/us-central1-b/machineTypes/a3-highgpu-8g",
		"networkInterfaces.0.network":          links + "global/networks/net",
		"networkInterfaces.0.subnetwork":       links + subnet,
		"networkInterfaces.0.networkIP":        "10.0.0.2",
		"disks.0.source":                       links + "zones/us-central1-b/disks/gpu",
		"disks.0.initializeParams":             "<nil>",
		"disks.0.diskSizeGb":                   "10",
		"disks.1.type":                         "SCRATCH",
		"scheduling.provisioningModel":         "STANDARD",
		"guestAccelerators.0.acceleratorCount": "8",
	} {
		w.equal(path+": "+inst.text(path), path+": "+want)
	}
	disk := w.get(zonePath + "disks/gpu")
	w.equal(disk.text("sourceImage"), w.get("/compute/v1/"+debian).text("selfLink"))
	w.equal(disk.text("users.0"), inst.text("selfLink"))
	spec := w.runner.spec(inst.text("id"))
	w.equal([]any{spec.Name, spec.GPUs, spec.Address.String()}, []any{"gpu", 8, "10.0.0.2/16"})
}

func TestEveryCatalogueTypeIsOffered(t *testing.T) {
	w := instant(t)
	for name, want := range schema.Catalogue() {
		got := w.get("/compute/v1/projects/other/zones/europe-west4-ai1a/machineTypes/" + name)
		w.equal(got["guestCpus"], float64(want.CPUs))
	}
	all := w.get("/compute/v1/projects/acme/aggregated/machineTypes?filter=name=g2-standard-4")
	w.equal(all.text("items.zones/us-central1-b.machineTypes.0.accelerators.0.guestAcceleratorType"), "nvidia-l4")
	w.refused(errOf(w.call("GET", zonePath+"machineTypes/x9-huge", "")), 404, "notFound")
	w.ok(w.control.AddMachineType(t.Context(), control.MachineType{Name: "x9-huge", CPUs: 4, MemoryMiB: 1024, GPUs: 2, Accelerator: "nvidia-x"}))
	w.equal(w.boot(newInstance("own", "x9-huge")).GPUs, 2)
}

func TestAHeadKeepsItsAddressAndDiskAcrossReplacement(t *testing.T) {
	w := instant(t)
	w.write("POST", regionPath+"addresses", `{"name": "head", "addressType": "INTERNAL", "subnetwork": "`+subnet+`"}`)
	w.write("POST", zonePath+"disks", `{"name": "state", "sizeGb": "20", "type": "zones/us-central1-b/diskTypes/pd-balanced"}`)
	address := w.get(regionPath + "addresses/head").text("address")
	head := func(name string) *computepb.Instance {
		inst := newInstance(name, "e2-standard-4")
		inst.NetworkInterfaces[0].NetworkIP = &address
		inst.Disks = append(inst.Disks, &computepb.AttachedDisk{Source: new("zones/us-central1-b/disks/state"), DeviceName: new("data")})
		return inst
	}
	first := w.boot(head("head"))
	w.ok(os.WriteFile(filepath.Join(first.Disks["data"], "marker"), []byte("kept"), 0o600))
	w.equal(w.get(regionPath+"addresses/head").text("status"), "IN_USE")
	for _, path := range []string{regionPath + "addresses/head", zonePath + "disks/state", regionPath + "subnetworks/sub", globalPath + "networks/net"} {
		w.refused(errOf(w.call("DELETE", path, "")), 400, "resourceInUseByAnotherResource")
	}
	w.refused(errOf(w.insert(head("rival"))), 400, "resourceInUseByAnotherResource")
	rival := head("rival")
	rival.Disks = rival.Disks[:1]
	w.equal(w.create(rival), "IP_IN_USE_BY_ANOTHER_RESOURCE")
	w.refused(errOf(w.call("GET", zonePath+"disks/rival", "")), 404, "notFound")

	w.write("POST", zonePath+"disks/state/resize", `{"sizeGb": "30"}`)
	w.equal(w.get(zonePath+"instances/head").text("disks.1.diskSizeGb"), "30")
	w.refused(errOf(w.call("POST", zonePath+"disks/state/resize", `{"sizeGb": "30"}`)), 400, "larger")

	w.write("DELETE", zonePath+"instances/head", "")
	w.equal(errors.Is(errOf(os.Stat(first.BootDir)), os.ErrNotExist), true)
	w.equal(w.get(regionPath+"addresses/head").text("status"), "RESERVED")
	second := w.boot(head("head"))
	w.equal(second.ID == first.ID, false)
	w.equal(string(must(os.ReadFile(filepath.Join(second.Disks["data"], "marker")))), "kept")

	for _, path := range []string{zonePath + "instances/head", regionPath + "addresses/head", zonePath + "disks/state", regionPath + "subnetworks/sub", globalPath + "networks/net"} {
		w.write("DELETE", path, "")
	}
	w.equal(len(must(os.ReadDir(filepath.Dir(first.BootDir)))), 0)
}

func TestPowerFollowsOperations(t *testing.T) {
	w := late(t)
	const path = zonePath + "instances/m"
	op := must(w.insert(newInstance("m", "a2-ultragpu-1g"))).Proto()
	w.equal(w.get(path).text("status"), "PROVISIONING")
	w.refused(errOf(w.call("DELETE", path, "")), 400, "resourceNotReady")
	w.equal(len(w.runner.events()), 0)
	w.finish(op.GetSelfLink())
	w.equal(w.get(path+"/serialPort?start=-1").text("contents"), "m")

	w.write("POST", path+"/reset", "")
	w.refused(errOf(w.call("POST", path+"/stop", "")), 400, "discardLocalSsd")
	stop := w.start("POST", path+"/stop?discardLocalSsd=true", "")
	w.equal(w.get(path).text("status"), "STOPPING")
	w.finish(stop.text("selfLink"))
	w.equal(w.get(path).text("status"), "TERMINATED")
	w.refused(errOf(w.call("POST", path+"/reset", "")), 400, "resourceNotReady")
	w.write("POST", path+"/start", "")
	w.write("POST", path+"/start", "")
	w.write("DELETE", path, "")
	w.equal(w.runner.events(), []string{"start m", "stop m", "start m", "stop m", "start m", "stop m"})
}

func TestTheRunnersFailuresAreVisible(t *testing.T) {
	w := instant(t)
	const path = zonePath + "instances/m"
	w.runner.with(func() { w.runner.startErr = errors.New("no namespaces") })
	w.equal(w.create(newInstance("m", "e2-standard-4")), "INTERNAL_ERROR")
	w.equal(w.get(path).text("status"), "TERMINATED")
	w.equal(w.get(path).text("statusMessage"), "the sandbox could not start m: no namespaces")

	w.runner.with(func() { w.runner.startErr, w.runner.stopErr = nil, errors.New("stuck") })
	w.write("POST", path+"/start", "")
	w.equal(w.start("DELETE", path, "").text("error.errors.0.message"), "stuck")
	w.equal(w.get(path).text("status"), "RUNNING")
	w.runner.with(func() { w.runner.stopErr = nil })
}

func TestUpdatesNeedTheCurrentFingerprint(t *testing.T) {
	w := instant(t)
	const path = zonePath + "instances/m"
	w.boot(newInstance("m", "e2-standard-4"))
	for _, c := range []struct{ path, method, fingerprint, body, field string }{
		{path, "setLabels", "labelFingerprint", `{"labels": {"a": "new"}, "labelFingerprint": "@"}`, "labels.a"},
		{path, "setMetadata", "metadata.fingerprint", `{"items": [{"key": "a", "value": "new"}], "fingerprint": "@"}`, "metadata.items.0.value"},
		{path, "setTags", "tags.fingerprint", `{"items": ["new"], "fingerprint": "@"}`, "tags.items.0"},
		{zonePath + "disks/m", "setLabels", "labelFingerprint", `{"labels": {"a": "new"}, "labelFingerprint": "@"}`, "labels.a"},
	} {
		body := strings.Replace(c.body, "@", w.get(c.path).text(c.fingerprint), 1)
		w.write("POST", c.path+"/"+c.method, body)
		w.equal(w.get(c.path).text(c.field), "new")
		w.refused(errOf(w.call("POST", c.path+"/"+c.method, body)), 412, "conditionNotMet")
	}
	w.write("POST", path+"/setDeletionProtection", "")
	w.refused(errOf(w.call("DELETE", path, "")), 400, "protected")
	w.write("POST", path+"/setDeletionProtection?deletionProtection=False", "")
	w.write("DELETE", path, "")
}

func asSpot(inst *computepb.Instance) { inst.Scheduling.ProvisioningModel = new("SPOT") }

func asFlex(inst *computepb.Instance, patience int64) {
	s := inst.Scheduling
	s.ProvisioningModel, s.InstanceTerminationAction, s.MaxRunDuration = new("FLEX_START"), new("DELETE"), &computepb.Duration{Seconds: new(int64(3600))}
	inst.Params = &computepb.InstanceParams{RequestValidForDuration: &computepb.Duration{Seconds: &patience}}
	inst.ReservationAffinity = &computepb.ReservationAffinity{ConsumeReservationType: new("NO_RESERVATION")}
}

func TestMachinesThatGoogleRefuses(t *testing.T) {
	type inst = *computepb.Instance
	disk := func(i inst) *computepb.AttachedDiskInitializeParams { return i.Disks[0].InitializeParams }
	w := instant(t)
	for _, c := range []struct {
		machineType, want string
		change            func(inst)
	}{
		{"x9-huge", "does not exist in zone", func(inst) {}},
		{"n2-standard-4", "URL is malformed", func(i inst) { i.MachineType = new("n2-standard-4") }},
		{"n2-standard-4", "resource.name", func(i inst) { i.Name = new("Upper") }},
		{"n2-standard-4", "label value", func(i inst) { i.Labels = map[string]string{"commit": "a.b"} }},
		{"n2-standard-4", "limit is 262144", func(i inst) {
			i.Metadata = &computepb.Metadata{Items: []*computepb.Items{{Key: new("k"), Value: new(strings.Repeat("x", 256<<10+1))}}}
		}},
		{"n2-standard-4", "Unknown enum value", func(i inst) { i.Scheduling.ProvisioningModel = new("CHEAP") }},
		{"n2-standard-4", "usable range", func(i inst) { i.NetworkInterfaces[0].NetworkIP = new("10.0.0.1") }},
		{"n2-standard-4", "smaller than the image", func(i inst) { disk(i).DiskSizeGb = new(int64(5)) }},
		{"n2-standard-4", "minCpuPlatform", func(i inst) { i.MinCpuPlatform = new("AMD Milan") }},
		{"n2-standard-4", "does not model", func(i inst) { i.SourceMachineImage = new("global/machineImages/m") }},
		{"e2-standard-4", "e2 instances", func(i inst) { i.Scheduling = &computepb.Scheduling{OnHostMaintenance: new("TERMINATE")} }},
		{"c4a-standard-4", "architecture", func(inst) {}},
		{"g2-standard-4", "live migration", func(i inst) { i.Scheduling = nil }},
		{"a4-highgpu-8g", "takes only", func(inst) {}},
		{"a3-highgpu-1g", "takes only", func(inst) {}},
		{"a4-highgpu-8g", "pd-ssd disk type", func(i inst) { asSpot(i); disk(i).DiskType = new("zones/us-central1-b/diskTypes/pd-ssd") }},
		{"a4-highgpu-8g", "automaticRestart", func(i inst) { asSpot(i); i.Scheduling.AutomaticRestart = new(true) }},
		{"a4-highgpu-8g", "sole tenancy", func(i inst) {
			asSpot(i)
			i.Scheduling.NodeAffinities = []*computepb.SchedulingNodeAffinity{{Key: new("group")}}
		}},
		{"a3-highgpu-2g", "confidentialInstanceConfig", func(i inst) {
			asSpot(i)
			i.ConfidentialInstanceConfig = &computepb.ConfidentialInstanceConfig{ConfidentialInstanceType: new("TDX")}
		}},
		{"a4-highgpu-8g", "requestValidForDuration", func(i inst) { asFlex(i, 60) }},
		{"a4-highgpu-8g", "maxRunDuration", func(i inst) { asFlex(i, 0); i.Scheduling.MaxRunDuration = nil }},
		{"a4-highgpu-8g", "NO_RESERVATION", func(i inst) { asFlex(i, 0); i.ReservationAffinity = nil }},
		{"a4-highgpu-8g", "instanceTerminationAction", func(i inst) { i.Scheduling.ProvisioningModel = new("RESERVATION_BOUND") }},
	} {
		i := newInstance("m", c.machineType)
		c.change(i)
		w.refused(errOf(w.insert(i)), 400, c.want)
	}
	unknown := newInstance("m", "n2-standard-4")
	disk(unknown).SourceImage = new("projects/debian-cloud/global/images/family/debian-99")
	w.refused(errOf(w.insert(unknown)), 404, "debian-99")
	w.equal(len(w.names("")), 0)

	confidential := newInstance("m", "a3-highgpu-1g")
	asSpot(confidential)
	confidential.ConfidentialInstanceConfig = &computepb.ConfidentialInstanceConfig{ConfidentialInstanceType: new("TDX")}
	w.boot(confidential)
	w.refused(errOf(w.insert(confidential)), 409, "alreadyExists")
}

func TestAFlexStartMachineWaitsForCapacity(t *testing.T) {
	w := instant(t)
	w.ok(w.control.SetStock(t.Context(), zone, "a4-highgpu-8g", 0))
	queue := func(name string, patience int64) string {
		inst := newInstance(name, "a4-highgpu-8g")
		asFlex(inst, patience)
		return must(w.insert(inst)).Proto().GetSelfLink()
	}
	impatient, patient, cancelled := queue("impatient", 90), queue("patient", 7200), queue("cancelled", 7200)
	w.equal(w.names("status = PENDING"), []string{"cancelled", "impatient", "patient"})
	w.write("DELETE", zonePath+"instances/cancelled", "")
	w.equal(w.finish(cancelled).text("error.errors.0.code"), "OPERATION_CANCELED_BY_USER")
	w.pass(91 * time.Second)
	w.equal(w.finish(impatient).text("httpErrorStatusCode"), "503")
	w.ok(w.control.SetStock(t.Context(), zone, "a4-highgpu-8g", 1))
	w.equal(w.finish(patient).text("error"), succeeded)
	w.equal(w.names(""), []string{"patient"})
	w.equal(w.runner.events(), []string{"start patient"})
}

func TestANewImageHeadsItsFamily(t *testing.T) {
	w := instant(t)
	old := w.get("/compute/v1/" + debian).text("selfLink")
	w.ok(w.control.AddImage(t.Context(), control.Image{Project: "debian-cloud", Name: "a-newer-one", Family: "debian-12"}))
	w.restart()
	w.boot(newInstance("m", "e2-standard-4"))
	w.equal(filepath.Base(w.get(zonePath+"disks/m").text("sourceImage")), "a-newer-one")
	w.equal(w.get(pathOf(old)).text("deprecated.state"), "DEPRECATED")
}

func TestALeftoverBootDiskIsAttachedAgain(t *testing.T) {
	w := instant(t)
	inst := newInstance("m", "e2-standard-4")
	inst.Disks[0].AutoDelete = nil
	first := w.boot(inst)
	w.write("DELETE", zonePath+"instances/m", "")
	w.equal(w.boot(inst).BootDir, first.BootDir)
}
