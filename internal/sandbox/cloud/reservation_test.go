package cloud_test

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// awaitValue waits until what is at a path has a value in a field.
func (w *world) awaitValue(path, field, want string) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		reply, _ := w.call("GET", path, "")
		if got := reply.text(field); got == want {
			return
		} else if time.Now().After(deadline) {
			w.Fatalf("%s of %s is %s, want %s", field, path, got, want)
		}
	}
}

func TestASharedReservationIsTargetedByBlockAndEnds(t *testing.T) {
	const name, path = "projects/owner/reservations/r", "/compute/v1/projects/owner/zones/us-central1-b/reservations/r"
	w := instant(t)
	r := control.Reservation{Project: "owner", Zone: zone, Name: "r", MachineType: "a4-highgpu-8g", Count: 2, Blocks: 2, End: w.opts.Now().Add(time.Hour)}
	w.ok(w.control.AddReservation(t.Context(), r))
	w.refused(errOf(w.insert(reserved("a", r.MachineType, name, true))), 400, "not shared")
	r.SharedWith, r.End, r.Blocks = []string{project}, time.Time{}, 0
	w.ok(w.control.AddReservation(t.Context(), r))
	w.refused(errOf(w.insert(reserved("a", r.MachineType, name+"/reservationBlocks/r-block-0003", true))), 404, "r-block-0003")
	w.boot(reserved("a", r.MachineType, name+"/reservationBlocks/r-block-0002", true))
	w.mentions(must(w.insert(reserved("b", r.MachineType, name+"/reservationBlocks/r-block-0002", true))).Wait(t.Context()), "does not have available resources")
	deleted := reserved("b", r.MachineType, name, true)
	deleted.Scheduling.InstanceTerminationAction = new("DELETE")
	w.boot(deleted)
	w.equal(w.get(zonePath+"instances/a").text("resourceStatus.physicalHostTopology.block"),
		w.get(path+"/reservationBlocks/r-block-0002").text("resource.physicalTopology.block"))
	w.equal(w.get(path+"/reservationBlocks").text("items.0.inUseCount"), "1")

	w.restart()
	w.pass(time.Hour)
	w.awaitValue(path, "name", "<nil>")
	w.equal([][]string{w.names(""), w.names("status = TERMINATED")}, [][]string{{"a"}, {"a"}})
}

func TestAUsersReservationTakesStockAndIsConsumedAutomatically(t *testing.T) {
	w := instant(t)
	body := func(machineType, count string) string {
		return `{"name": "r", "specificReservation": {"count": "` + count + `", "instanceProperties": {"machineType": "` + machineType + `"}}}`
	}
	w.refused(errOf(w.call("POST", zonePath+"reservations", body("a3-ultragpu-8g", "1"))), 400, "future reservation")
	w.refused(errOf(w.call("POST", zonePath+"reservations", body("g2-standard-4", "1001"))), 400, "between 1 and 1000")
	w.ok(w.control.SetStock(t.Context(), zone, "g2-standard-4", 1))
	w.write("POST", zonePath+"reservations", body("g2-standard-4", "1"))
	w.equal(w.start("POST", zonePath+"reservations/r/resize", `{"specificSkuCount": "2"}`).text("httpErrorStatusCode"), "503")
	w.refused(errOf(w.insert(reserved("a", "g2-standard-4", "r", false))), 400, "consumed automatically")
	w.boot(newInstance("a", "g2-standard-4"))
	w.equal(w.get(zonePath+"reservations/r").text("specificReservation.inUseCount"), "1")
	w.write("DELETE", zonePath+"reservations/r", "")
	w.equal(w.names("status = RUNNING"), []string{"a"})
	w.equal(w.create(newInstance("b", "g2-standard-4")), "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS")

	w.ok(w.control.SetStock(t.Context(), zone, "g2-standard-4", 2))
	w.write("POST", zonePath+"reservations", body("g2-standard-4", "1"))
	w.equal(w.get(zonePath+"reservations/r").text("specificReservation.inUseCount"), "1")
	w.equal(w.runner.events(), []string{"start a"})
}

func TestMaintenanceAndRepairKeepAMachinesPlace(t *testing.T) {
	const (
		a, b   = zonePath + "instances/a", zonePath + "instances/b"
		notice = "resourceStatus.upcomingMaintenance.maintenanceStatus"
		host   = "resourceStatus.physicalHostTopology.host"
		report = `{"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "UNRECOVERABLE_GPU_ERROR"}]}`
	)
	w := instant(t)
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{Project: project, Zone: zone, Name: "r", MachineType: "a4-highgpu-8g", Count: 2}))
	w.ok(w.control.SetRepairTime(t.Context(), time.Minute))
	w.boot(reserved("a", "a4-highgpu-8g", "r", true))
	w.boot(reserved("b", "a4-highgpu-8g", "r", true))
	w.refused(errOf(w.call("POST", a+"/performMaintenance", "")), 400, "no pending maintenance")
	w.ok(w.control.AnnounceMaintenance(t.Context(), control.Maintenance{Project: project, Zone: zone, Reservation: "r", In: time.Hour}))
	w.write("POST", a+"/performMaintenance", "")
	r := w.get(zonePath + "reservations/r")
	w.equal([]string{w.get(a).text("status"), w.get(a).text(notice), w.get(b).text(notice)}, []string{"REPAIRING", "ONGOING", "PENDING"})
	w.equal([]string{r.text("specificReservation.inUseCount"), r.text("resourceStatus.reservationMaintenance.maintenancePendingCount")}, []string{"2", "1"})
	w.pass(time.Hour)
	w.awaitValue(a, "status", "RUNNING")
	w.awaitValue(b, "status", "REPAIRING")
	w.equal(w.get(a).text(notice), "<nil>")

	before := w.get(a).text(host)
	w.refused(errOf(w.call("POST", b+"/reportHostAsFaulty", report)), 400, "must be RUNNING")
	w.write("POST", a+"/reportHostAsFaulty", report)
	w.equal(w.get(zonePath+"reservations/r/reservationBlocks").text("items.0.healthInfo.healthStatus"), "DEGRADED")
	w.restart()
	w.pass(time.Minute)
	w.awaitValue(a, "status", "RUNNING")
	w.equal(w.get(a).text(host) == before, false)
	w.boot(newInstance("cpu", "e2-standard-4"))
	w.refused(errOf(w.call("POST", zonePath+"instances/cpu/reportHostAsFaulty", report)), 400, "cannot be reported")
}

func TestAReportFailsIfItsMachineIsDeleted(t *testing.T) {
	w := late(t)
	w.boot(newInstance("m", "a3-highgpu-8g"))
	op := w.start("POST", zonePath+"instances/m/reportHostAsFaulty", `{"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "PERFORMANCE"}]}`)
	w.write("DELETE", zonePath+"instances/m", "")
	w.equal(w.finish(op.text("selfLink")).text("error.errors.0.code"), "OPERATION_CANCELED_BY_USER")
}
