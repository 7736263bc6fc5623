package cloud_test

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const (
	groupPath   = zonePath + "instanceGroupManagers/g"
	requestPath = groupPath + "/resizeRequests"
)

// template makes the instance template t, with more JSON properties.
func (w *world) template(properties string) {
	w.Helper()
	w.write("POST", globalPath+"instanceTemplates", `{"name": "t", "properties": {"networkInterfaces": [{"subnetwork": "`+subnet+`"}],
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {"sourceImage": "`+debian+`"}}], `+properties+`}}`)
}

func (w *world) flexGroup() {
	w.Helper()
	w.template(`"machineType": "a4-highgpu-8g", "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"}, "scheduling": {
		"provisioningModel": "FLEX_START", "onHostMaintenance": "TERMINATE", "instanceTerminationAction": "DELETE", "maxRunDuration": {"seconds": "604800"}}`)
	const group = `{"name": "g", "targetSize": 0, "instanceTemplate": "global/instanceTemplates/t"`
	w.refused(errOf(w.call("POST", zonePath+"instanceGroupManagers", group+"}")), 400, "DO_NOTHING")
	w.write("POST", zonePath+"instanceGroupManagers", group+`, "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"}}`)
}

func TestAResizeRequestGetsAllItsMachinesOrWaits(t *testing.T) {
	w := instant(t)
	w.flexGroup()
	w.ok(w.control.SetStock(t.Context(), zone, "a4-highgpu-8g", 2))
	w.write("POST", requestPath, `{"name": "r", "instances": [{"name": "a"}, {"name": "b"}, {"name": "c"}], "requestedRunDuration": {"seconds": "3600"}}`)
	w.restart()
	r := w.get(requestPath).text
	w.equal([]string{r("items.0.state"), r("items.0.status.lastAttempt.error.errors.0.code")}, []string{"ACCEPTED", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"})
	w.equal(w.names(""), []string(nil))
	w.equal(w.start("POST", groupPath+"/listManagedInstances", "").text("managedInstances.2.currentAction"), "CREATING")
	w.refused(errOf(w.call("DELETE", requestPath+"/r", "")), 400, "still active")
	w.refused(errOf(w.call("POST", requestPath, `{"name": "again", "instances": [{"name": "a"}]}`)), 409, "instances/a")
	w.write("POST", requestPath, `{"name": "more", "resizeBy": 5}`)
	w.equal(w.get(groupPath).text("targetSize"), "8")
	w.write("POST", requestPath+"/more/cancel", "")
	w.write("DELETE", requestPath+"/more", "")

	w.ok(w.control.SetStock(t.Context(), zone, "a4-highgpu-8g", 10))
	w.equal(w.names("status = RUNNING"), []string{"a", "b", "c"})
	w.equal(w.get(requestPath+"/r").text("state"), "SUCCEEDED")
	w.equal(w.get(zonePath+"instances/a").text("resourceStatus.scheduling.terminationTimestamp"), "2026-12-01T13:00:00.000Z")
	w.write("POST", groupPath+"/deleteInstances", `{"instances": ["zones/us-central1-b/instances/a"]}`)
	w.equal(must(w.control.Expire(t.Context(), control.Expiry{Project: project, Machine: "b"})), []string{"b"})
	w.equal(w.names(""), []string{"c"})
	w.pass(time.Hour)
	w.awaitValue(groupPath, "targetSize", "0")
	w.equal(w.names(""), []string(nil))
}

func TestDeletingAGroupLeavesNothing(t *testing.T) {
	w := instant(t)
	w.flexGroup()
	w.ok(w.control.SetStock(t.Context(), zone, "a4-highgpu-8g", 2))
	w.write("POST", requestPath, `{"name": "granted", "resizeBy": 2}`)
	w.write("POST", requestPath, `{"name": "waiting", "resizeBy": 1}`)
	w.equal(len(w.names("")), 2)
	w.refused(errOf(w.call("DELETE", globalPath+"instanceTemplates/t", "")), 400, "already being used")
	w.write("DELETE", groupPath, "")
	w.write("DELETE", globalPath+"instanceTemplates/t", "")
	w.write("DELETE", regionPath+"subnetworks/sub", "")
	w.equal(w.get(zonePath+"disks").text("items"), "<nil>")
	w.refused(errOf(w.call("GET", requestPath+"/waiting", "")), 404, "not found")
}

func TestAGroupThatRepairsRecreatesADeletedMachine(t *testing.T) {
	w := instant(t)
	w.template(`"machineType": "e2-standard-4"`)
	w.write("POST", zonePath+"instanceGroupManagers", `{"name": "g", "targetSize": 1, "instanceTemplate": "global/instanceTemplates/t"}`)
	w.refused(errOf(w.call("POST", requestPath, `{"name": "r", "resizeBy": 1}`)), 400, "DO_NOTHING")
	name := w.names("")[0]
	w.write("DELETE", zonePath+"instances/"+name, "")
	w.equal(w.runner.events(), []string{"start " + name, "stop " + name, "start " + name})
}
