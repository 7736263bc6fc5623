package cloud_test

import (
	"fmt"
	"testing"
)

// These are forms that gcloud and OpenTofu send, and Google's Go clients do not.
func TestOtherClientsSpellings(t *testing.T) {
	w := instant(t)

	const disk = `{"name": "boot", "sourceImage": "projects/debian-cloud/zones/-/imageFamilyViews/%s"}`
	w.refused(errOf(w.call("POST", zonePath+"disks", fmt.Sprintf(disk, "debian-1"))), 404, "debian-1")
	w.write("POST", zonePath+"disks", fmt.Sprintf(disk, "debian-12"))
	w.equal(w.get(zonePath+"disks/boot").text("sourceImage"), w.get("/compute/v1/"+debian).text("selfLink"))

	const buckets = "/storage/v1/b?project=acme&enableObjectRetention="
	w.refused(errOf(w.call("POST", buckets+"True", `{"name": "box"}`)), 400, "object retention")
	w.ok(errOf(w.call("POST", buckets+"False", `{"name": "box"}`)))

	const share = `{"tier": "BASIC_HDD", "networks": [{"network": "net"}], "fileShares": [{"name": "data", "capacityGb": %s}]}`
	const create = "/v1/projects/acme/locations/us-central1-b/instances?instanceId=home"
	w.refused(errOf(w.call("POST", create, fmt.Sprintf(share, "1024.5"))), 400, "Invalid JSON")
	w.ok(errOf(w.call("POST", create, fmt.Sprintf(share, "1024"))))
	w.equal(w.get("/v1/"+homeName).text("fileShares.0.capacityGb"), "1024")
}
