package discovery

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
	"github.com/muster-hpc/muster/internal/sandbox/cloud"
)

const (
	instances = "compute /compute/v1/projects/acme/zones/us-central1-a/instances"
	shares    = "file /v1/projects/acme/locations/us-central1-a/instances"
	accounts  = "iam /v1/projects/acme/serviceAccounts"
	quota     = "cloudquotas /v1/projects/acme/locations/global/services/file.googleapis.com/quotaInfos/Q"
	upload    = "storage /upload/storage/v1/b/data/o?uploadType=multipart"
)

func exchange(method, target, request, reply string) capture.Exchange {
	service, uri, _ := strings.Cut(target, " ")
	return capture.Exchange{Service: service, Method: method, URI: uri, Request: request, Status: http.StatusOK, Reply: reply}
}

func get(target, reply string) capture.Exchange { return exchange("GET", target, "", reply) }
func post(target, body string) capture.Exchange { return exchange("POST", target, body, "{}") }

func refusal(reply string) capture.Exchange {
	e := get(instances, reply)
	e.Status = http.StatusForbidden
	return e
}

// Each case is a sound exchange, and one edit that spoils it.
func TestEachKindOfFaultIsCaught(t *testing.T) {
	for _, c := range []struct {
		sound           capture.Exchange
		good, bad, want string
	}{
		{post(instances+"/vm/reset", ""), "reset", "reboot", "route: compute has no such method"},
		{post(instances+"/vm/reset", ""), "POST", "PUT", "route: compute has no such method"},
		{post(accounts+"/a@b:disable", "{}"), "disable", "mute", "route: iam has no such method"},
		{get(shares, "{}"), "file", "", "route: the sandbox does not serve it"},
		{get(shares, "{}"), "file", "nonesuch", "route: nonesuch v1 has no discovery document"},
		{get(quota, "{}"), "quotaInfos", "quotas", "route: cloudquotas has no such method"},

		{get(instances+"?maxResults=5", "{}"), "maxResults", "pageSize", "query.pageSize: compute.instances.list has no such parameter"},
		{get(instances+"?maxResults=5", "{}"), "=5", "=-5", `query.maxResults: "-5" is no uint32`},
		{get(instances+"?filter=a", "{}"), "=a", "=a&filter=b", "query.filter: is given 2 times"},
		{get("storage /storage/v1/b?project=acme", "{}"), "project=acme", "", "query.project: is required"},
		{get("storage /storage/v1/b/data?projection=full", "{}"), "full", "all", `query.projection: "all" is not one of`},
		{get(instances+"?alt=json", "{}"), "json", "media", "query.alt: compute.instances.list has no media"},
		{get(instances+"?fields=items(name,disks/type),nextPageToken", "{}"), "type", "tipe", `mask: the reply has no field "tipe"`},
		{get(instances+"?fields=items(name,disks/type),nextPageToken", "{}"), "nextPageToken", "name", `mask: the reply has no field "name"`},

		{post(instances, `{"disks": [{"boot": true}]}`), "boot", "bootable", "request.disks[].bootable: is an unknown field"},
		{post(instances, `{"machineType": "x"}`), "machineType", "machine_type", "request.machine_type: is an unknown field"},
		{post(upload, `{"cacheControl": "no-store"}`), "cacheControl", "cache", "request.cache: is an unknown field"},
		{post(instances+"/bulkInsert", `{"count": "2"}`), `"2"`, "2", "request.count: has the type number, not int64 string"},
		{post(instances+"/bulkInsert", `{"count": "2"}`), `"2"`, `"two"`, `request.count: "two" is no int64`},
		{post(instances, `{"guestAccelerators": [{"acceleratorCount": 8}]}`), "8", `"8"`, "request.guestAccelerators[].acceleratorCount: has the type string"},
		{post(instances, `{"labels": {"a": "true"}}`), `"true"`, "true", "request.labels.a: has the type boolean"},
		{post(instances, `{"tags": {"items": ["a"]}}`), `["a"]`, `"a"`, "request.tags.items: has the type string, not array"},
		{post(instances, `{"scheduling": {"provisioningModel": "SPOT"}}`), "SPOT", "CHEAP", `request.scheduling.provisioningModel: "CHEAP" is not one of`},
		{post(instances, `{"name": "RUNNING"}`), "name", "status", "request.status: is output-only"},
		{post(instances, `{"networkInterfaces": [{"network": "x"}]}`), `"network"`, `"name"`, "request.networkInterfaces[].name: is output-only"},
		{post(shares, `{"description": "READY"}`), "description", "state", "request.state: is output-only"},
		{post(accounts, `{"serviceAccount": {"displayName": "x"}}`), "displayName", "email", "request.serviceAccount.email: is output-only"},
		{post(upload, `{"name": "1"}`), "name", "generation", "request.generation: is output-only"},
		{post(instances, `{}`), "{}", "{", "request: is not one JSON value"},

		{get(instances, `{"items": [{"status": "RUNNING"}]}`), "RUNNING", "UP", `reply.items[].status: "UP" is not one of`},
		{get(instances, `{"items": [{"id": "1"}]}`), `"1"`, "1", "reply.items[].id: has the type number, not uint64 string"},
		{get(instances, `{"items": []}`), "[]", "null", "reply.items: has the type null"},
		{get(instances+"/vm", `{"fingerprint": "abcd"}`), "abcd", "a!cd", `reply.fingerprint: "a!cd" is no byte`},
		{get(shares+"/home", `{"createTime": "2026-01-02T03:04:05Z"}`), "T03", " 03", "reply.createTime: "},
		{get(strings.Replace(shares, "instances", "operations/o", 1), `{"response": {"@type": "type.googleapis.com/google.cloud.filestore.v1.Instance", "tier": "ZONAL"}}`),
			"ZONAL", "FAST", `reply.response.tier: "FAST" is not one of`},
		{refusal(`{"error": {"code": 403}}`), "403", `"403"`, "reply.error.code: has the type string"},
		{get(quota, `{"quotaId": "Q"}`), "quotaId", "quotaName", "reply.quotaName: is an unknown field"},
		{get(quota, `{"dimensionsInfos": [{"details": {"value": "1"}}]}`), `"1"`, "1", "reply.dimensionsInfos[].details.value: has the type number"},
		{get(quota+"?$alt=json%3Benum-encoding%3Dint", `{"containerType": 1}`), "%3Benum-encoding%3Dint", "", "reply.containerType: has the type number"},
	} {
		if got := Check(c.sound); len(got) > 0 {
			t.Errorf("%+v is sound, and got %v", c.sound, got)
		}
		spoilt := c.sound
		for _, part := range []*string{&spoilt.Service, &spoilt.Method, &spoilt.URI, &spoilt.Request, &spoilt.Reply} {
			if strings.Contains(*part, c.good) {
				*part = strings.Replace(*part, c.good, c.bad, 1)
				break
			}
		}
		if got := Check(spoilt); len(got) != 1 || !strings.HasPrefix(got[0].String(), c.want) {
			t.Errorf("%+v got %v, want %s", spoilt, got, c.want)
		}
		if got, want := len(CheckReply(spoilt)) > 0, strings.HasPrefix(c.want, "reply") || strings.HasPrefix(c.want, "route"); got != want {
			t.Errorf("the reply of %+v was faulted: %t", spoilt, got)
		}
	}
}

// A spy is a test whose failures are collected.
type spy struct {
	testing.TB
	failures strings.Builder
}

func (s *spy) Errorf(format string, args ...any) { fmt.Fprintf(&s.failures, format+"\n", args...) }

func TestAViolationFailsTheTestThatCausedIt(t *testing.T) {
	for name, watch := range map[string]func(testing.TB) capture.Witness{
		"in this process": Witness,
		"through a record": func(t testing.TB) capture.Witness {
			record, err := os.Create(strings.TrimPrefix(Recording(t), capture.RecordVariable+"="))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { record.Close() })
			return capture.Record(record)
		},
	} {
		watched := &spy{}
		t.Run(name, func(t *testing.T) {
			watched.TB = t
			sandbox, err := cloud.New(cloud.Options{Dir: t.TempDir(), Instant: true, Witness: watch(watched)})
			if err != nil {
				t.Fatal(err)
			}
			defer sandbox.Close()
			send := func(path, contentType, body string, want int) {
				request, reply := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
				request.Header.Set("Content-Type", contentType)
				if sandbox.ServeHTTP(reply, request); reply.Code != want {
					t.Fatalf("%s: %d %s", path, reply.Code, reply.Body)
				}
			}
			// The sandbox, like Google, ignores what is output-only.
			send("/storage/v1/b?project=acme", "application/json", `{"name": "data"}`, http.StatusOK)
			send("/upload/storage/v1/b/data/o?uploadType=multipart", "multipart/related; boundary=x",
				"--x\r\n\r\n"+`{"name": "a", "size": "4"}`+"\r\n--x\r\n\r\ndata\r\n--x--\r\n", http.StatusOK)
			send("/compute/v1/projects/acme/global/gadgets", "application/json", "{}", http.StatusNotFound)
		})
		got := watched.failures.String()
		if strings.Count(got, "\n") != 2 || !strings.Contains(got, "request.size: is output-only") || !strings.Contains(got, "gadgets departs") {
			t.Errorf("%s, the failures are:\n%s", name, got)
		}
	}
}

func TestTheProductDoesNotLinkTheChecker(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "../../../cmd/...")
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), "sandbox/cloud") || strings.Contains(string(out), "sandbox/discovery") {
		t.Errorf("go list: %v\n%s", err, out)
	}
}
