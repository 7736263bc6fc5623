package cloud_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	storage "google.golang.org/api/storage/v1"
)

func TestLustreNeedsServiceAccessAndHoldsIt(t *testing.T) {
	const (
		lustres     = "/lustre/v1/projects/acme/locations/us-central1-b/instances"
		connections = "/v1/services/servicenetworking.googleapis.com/connections"
		lustre      = `{"filesystem": "fs", "capacityGib": "18000", "perUnitStorageThroughput": "500", "network": "projects/acme/global/networks/net"}`
	)
	w := instant(t)
	refused := func(method, path, body, text string) {
		t.Helper()
		w.refused(errOf(w.call(method, path, body)), 400, text)
	}
	refused("POST", lustres+"?instanceId=fast", lustre, "no private service access")
	w.write("POST", globalPath+"addresses", `{"name": "range", "addressType": "INTERNAL", "purpose": "VPC_PEERING", "prefixLength": 20, "network": "global/networks/net"}`)
	refused("POST", regionPath+"subnetworks", `{"name": "clash", "network": "global/networks/net", "ipCidrRange": "10.1.0.0/24"}`, "conflicts")
	refused("POST", connections, `{"network": "projects/acme/global/networks/net", "reservedPeeringRanges": ["range"]}`, "NUMBER")
	network := "projects/" + w.start("POST", "/storage/v1/b?project=acme", `{"name": "any"}`).text("projectNumber") + "/global/networks/net"
	w.start("POST", connections, `{"network": "`+network+`", "reservedPeeringRanges": ["range"]}`)

	refused("POST", lustres+"?instanceId=fast", strings.Replace(lustre, "18000", "20000", 1), "multiple of 18000")
	const create = lustres + "?instanceId=fast&requestId=6f1b0c52-8a3e-4f57-9d21-0b7c5e4a9f10"
	w.equal(w.start("POST", create, lustre).text("name"), w.start("POST", create, lustre).text("name"))
	w.start("PATCH", lustres+"/fast?updateMask=capacityGib", `{"capacityGib": "36000"}`)
	refused("PATCH", lustres+"/fast?updateMask=capacityGib", `{"capacityGib": "18000"}`, "cannot shrink")
	w.restart()
	refused("POST", connections+"/servicenetworking-googleapis-com", `{"consumerNetwork": "`+network+`"}`, "still using")
	w.equal(w.get(lustres+"/fast").text("mountPoint"), "10.1.0.2@tcp:/fs")
	w.equal(w.get(strings.TrimPrefix(lustres, "/lustre")).text("instances"), "<nil>")

	volumes, address := w.boot(newInstance("m", "e2-standard-4")).Volumes, netip.MustParseAddr("10.1.0.2")
	dir := must(volumes.Lustre(address, "fs"))
	w.mentions(errOf(volumes.Lustre(address, "other")), "no Managed Lustre instance")
	w.start("DELETE", lustres+"/fast", "")
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("a deleted instance's files: %v", err)
	}
}

func TestAMachineMountsOnlyTheDatasetsItMayRead(t *testing.T) {
	w := instant(t)
	must(w.createAccount())
	w.start("POST", "/storage/v1/b?project=acme", `{"name": "corpus"}`)
	must(w.storage.Objects.Insert("corpus", &storage.Object{Name: "books/one"}).Media(strings.NewReader("words")).Do())
	inst := withAccount("m", "cloud-platform")
	inst.MachineType, inst.Scheduling = new("zones/"+zone+"/machineTypes/a2-ultragpu-2g"), newInstance("m", "a2").Scheduling
	spec := w.boot(inst)
	w.equal(len(spec.Disks), 2)

	_, _, err := spec.Volumes.Bucket("corpus")
	w.mentions(err, "storage.objects.list")
	must(w.storage.Buckets.SetIamPolicy("corpus", &storage.Policy{
		Bindings: []*storage.PolicyBindings{{Role: "roles/storage.objectViewer", Members: []string{"serviceAccount:" + email}}},
	}).Do())
	dir, readOnly, err := spec.Volumes.Bucket("corpus")
	w.ok(err)
	w.equal([]any{string(must(os.ReadFile(filepath.Join(dir, "books/one")))), readOnly}, []any{"words", true})

	const attach = `{"source": "zones/us-central1-b/disks/weights", "deviceName": "weights", "mode": "READ_ONLY"}`
	w.write("POST", zonePath+"disks", `{"name": "weights", "type": "zones/us-central1-b/diskTypes/hyperdisk-ml"}`)
	w.refused(errOf(w.call("POST", zonePath+"instances/m/attachDisk", attach)), 400, "READ_ONLY_MANY")
	w.write("PATCH", zonePath+"disks/weights?paths=accessMode", `{"accessMode": "READ_ONLY_MANY"}`)
	w.write("POST", zonePath+"instances/m/attachDisk", attach)
	_, readOnly, err = spec.Volumes.Disk("weights")
	w.equal([]any{readOnly, err}, []any{true, nil})
	w.refused(errOf(w.call("DELETE", zonePath+"disks/weights", "")), 400, "being used")
	w.write("POST", zonePath+"instances/m/detachDisk?deviceName=weights", "")
	_, _, err = spec.Volumes.Disk("weights")
	w.mentions(err, "no disk is attached")
	w.write("DELETE", zonePath+"disks/weights", "")
}
