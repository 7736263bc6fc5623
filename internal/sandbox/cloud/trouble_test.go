package cloud_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func TestBrokenImagesShowOnlyInsideTheMachine(t *testing.T) {
	w := instant(t)
	w.mentions(w.control.AddImage(t.Context(), control.Image{Project: project, Name: "odd", Broken: "disk"}), "boot")
	for _, broken := range []string{"", control.BrokenGPU, control.BrokenBoot} {
		w.ok(w.control.AddImage(t.Context(), control.Image{Project: project, Name: "i" + broken, Broken: broken}))
	}
	w.restart()
	for name, gpus := range map[string]int{"i": 8, "igpu": 7, "iboot": 0} {
		inst := newInstance(name, "a3-highgpu-8g")
		inst.Disks[0].InitializeParams.SourceImage = new("global/images/" + name)
		spec, shown := w.boot(inst), w.get(zonePath+"instances/"+name)
		w.equal([]any{spec.GPUs, spec.ID != ""}, []any{gpus, name != "iboot"})
		w.equal(shown.text("status")+" "+shown.text("guestAccelerators.0.acceleratorCount"), "RUNNING 8")
		w.equal(strings.Contains(w.get(zonePath+"instances/"+name+"/serialPort").text("contents"), "does not boot"), name == "iboot")
		w.write("DELETE", zonePath+"instances/"+name, "")
	}
}

func TestPreemptionFollowsTheTerminationAction(t *testing.T) {
	w := instant(t)
	preempt := func(name string) error {
		return w.control.Preempt(t.Context(), control.Preemption{Project: project, Machine: name})
	}
	for _, action := range []string{"STOP", "DELETE"} {
		inst := newInstance(strings.ToLower(action), "n2-standard-2")
		inst.Scheduling.ProvisioningModel, inst.Scheduling.InstanceTerminationAction = new("SPOT"), &action
		inst.Scheduling.AutomaticRestart = new(false)
		w.boot(inst)
		w.ok(preempt(inst.GetName()))
	}
	w.equal(w.runner.events(), []string{"start stop", "stop stop", "start delete", "stop delete"})
	w.equal(w.names(`status = "TERMINATED"`), []string{"stop"})
	w.equal(w.get(zonePath+"operations?filter=operationType%3D%22compute.instances.preempted%22").text("items.1.user"), "system")
	w.boot(newInstance("steady", "n2-standard-2"))
	w.mentions(preempt("steady"), "only Spot")
	w.mentions(preempt("stop"), "TERMINATED")
	w.mentions(preempt("delete"), "no such machine")
}

func TestAStaticExternalAddressHasOneMachine(t *testing.T) {
	const add = "/addAccessConfig?networkInterface=nic0"
	w := instant(t)
	w.write("POST", regionPath+"addresses", `{"name": "door"}`)
	door := w.get(regionPath + "addresses/door").text("address")
	first, config := newInstance("first", "n2-standard-2"), `{"natIP": "`+door+`"}`
	first.NetworkInterfaces[0].AccessConfigs = []*computepb.AccessConfig{{NatIP: &door}}
	w.boot(first)
	w.boot(newInstance("second", "n2-standard-2"))

	w.refused(errOf(w.call("DELETE", regionPath+"addresses/door", "")), 400, "resourceInUseByAnotherResource")
	w.refused(errOf(w.call("POST", zonePath+"instances/first"+add, "{}")), 400, "At most one")
	w.refused(errOf(w.call("POST", zonePath+"instances/second"+add, `{"natIP": "192.0.2.1"}`)), 400, "not found")
	w.equal(w.start("POST", zonePath+"instances/second"+add, config).text("error.errors.0.code"), "IP_IN_USE_BY_ANOTHER_RESOURCE")

	w.write("POST", zonePath+"instances/first/deleteAccessConfig?networkInterface=nic0&accessConfig=external-nat", "")
	w.write("POST", zonePath+"instances/second"+add, config)
	w.restart()
	w.equal(w.get(regionPath+"addresses/door").text("users"), "["+links+"zones/us-central1-b/instances/second]")
	w.write("DELETE", zonePath+"instances/second", "")
	w.write("DELETE", regionPath+"addresses/door", "")
}

func TestASubnetworkHasOneNATAndOutlivesIt(t *testing.T) {
	w := instant(t)
	router := func(name string) string {
		return `{"name": "` + name + `", "network": "global/networks/net", "nats": [{"name": "nat", "natIpAllocateOption": "AUTO_ONLY",
			"sourceSubnetworkIpRangesToNat": "LIST_OF_SUBNETWORKS", "subnetworks": [{"name": "` + subnet + `"}]}]}`
	}
	w.write("POST", regionPath+"routers", router("first"))
	w.refused(errOf(w.call("POST", regionPath+"routers", router("second"))), 400, "another NAT")
	w.refused(errOf(w.call("DELETE", regionPath+"subnetworks/sub", "")), 400, "routers/first")
}
