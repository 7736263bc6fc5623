package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestDocsHaveTheAPI(t *testing.T) {
	const name = "../../../docs/openapi.json"
	var spec any
	if err := json.Unmarshal(tokenRig(t).call(http.MethodGet, apiRoot+specPath+".json").Body.Bytes(), &spec); err != nil {
		t.Fatal(err)
	}
	want, _ := json.MarshalIndent(spec, "", " ")
	if os.Getenv("UPDATE_DOCS") != "" {
		_ = os.WriteFile(name, append(want, '\n'), 0o644)
	}
	if got, _ := os.ReadFile(name); string(got) != string(want)+"\n" {
		t.Error("docs/openapi.json is stale; run make docs")
	}
}

func TestEveryReadIsAsItsSchemaSays(t *testing.T) {
	r := tokenRig(t)
	spec := r.routeAPI(http.NewServeMux()).OpenAPI()
	r.see(lab(), plan.ClusterStatus{Name: "unread", Phase: plan.PhaseUnknown, Error: "no answer"})
	for route, item := range spec.Paths {
		for _, cluster := range []string{"lab", "unread"} {
			if item.Get == nil {
				continue
			}
			w := r.call(http.MethodGet, apiRoot+strings.NewReplacer("{cluster}", cluster, "{node}", "lab-gpu-001", "{job}", "ml%2Fpod-0").Replace(route), "Authorization", "Bearer "+token)
			if w.Code != http.StatusOK {
				if cluster == "lab" || w.Code == http.StatusInternalServerError {
					t.Errorf("%s of %s: %s", route, cluster, w.Body)
				}
				continue
			}
			var body any
			var result huma.ValidateResult
			err := json.Unmarshal(w.Body.Bytes(), &body)
			huma.Validate(spec.Components.Schemas, item.Get.Responses["200"].Content["application/json"].Schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, body, &result)
			if err := errors.Join(append(result.Errors, err)...); err != nil || strings.Contains(w.Body.String(), clientSecret) {
				t.Errorf("%s of %s: %v\n%s", route, cluster, err, w.Body)
			}
		}
	}
}

func TestNodesAndJobsAreSortedIntoKinds(t *testing.T) {
	r := tokenRig(t)
	r.shows("/clusters/lab/overview", `"conditions":["draining","idle","faulty","idle"]`)
	r.shows("/clusters/lab/nodes?filter=xid&offset=1&limit=1", `"counts":{"all":5,"failed":1,"healthy":2,"xid":2},"total":2,"nodes":[{"name":"lab-gpu-003"`)
	r.shows("/clusters/lab/nodes?q=WORKER+7", `"total":1,"nodes":[{"name":"lab-gpu-001"`)
	r.shows("/clusters/lab/nodes?offset=99", `"total":5,"nodes":[]`)
	r.shows("/clusters/lab/jobs?q=train", `"pending":1,"running":1,"unknown":0},"total":1`, `"email":"viewer@example.com"`)
	broken := lab()
	broken.Nodes[1].Health = &plan.Health{State: plan.Faulty, Reason: "Xid 79"}
	r.see(broken)
	r.shows("/clusters/lab/jobs/7", `"faults":["lab-gpu-001: Xid 79"]`)
	r.shows("/clusters/lab/nodes?filtre=xid", "unknown query parameter")
}

func TestWhatIsOldOrUnknownSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := tokenRig(t)
		time.Sleep(80 * time.Second)
		r.shows("/fleet", `"ageSeconds":80,"stale":false`)
		time.Sleep(20 * time.Second)
		r.shows("/fleet", `"ageSeconds":100,"stale":true`)

		r.see(plan.ClusterStatus{Name: "lab", Phase: plan.PhaseUnknown, Error: errOffline.Error()}, plan.ClusterStatus{Name: "old", Phase: plan.PhaseUnknown, Error: "no answer"})
		r.shows("/clusters/lab", `"ageSeconds":100,"stale":true,"error":"the cloud is out of reach, and the key is [secret]"},"phase":"Running"`, `"workers":4`)
		r.shows("/clusters/old", `"delete":"the cluster's state is unknown`)

		hung := lab()
		hung.Reported = time.Now().Add(-time.Minute)
		r.see(hung)
		r.shows("/clusters/lab/nodes", `"ageSeconds":60,"stale":true,"error":"the head has not reported since"`)

		silent := lab()
		silent.Jobs, silent.Queue, silent.Problems = nil, nil, []string{"the head is silent"}
		for range 2 {
			r.see(silent)
			r.shows("/clusters/lab/overview", `"stale":false`, `"conditions":{"unknown":4}`)
			r.shows("/clusters/lab/nodes?filter=healthy", `"silence":"the head is silent"`, `"total":0`)
			r.shows("/clusters/lab/jobs", `"running":0,"unknown":2}`)
		}
	})
}

func TestAClusterThatWasNeverReadIsNotEmpty(t *testing.T) {
	r := tokenRig(t)
	r.see(plan.ClusterStatus{Name: "new", Phase: plan.PhaseUnknown, Error: "no answer"})
	r.shows("/clusters/new/jobs", `"silence":"no answer"`, `"finished":{"ageSeconds":0,"stale":true,"error":"no answer"}`)
	r.shows("/clusters/new", `"restart-workers":"the cluster cannot be read"`)
}

func TestAPlanSaysWhenItIsNotOfTheNewestCommit(t *testing.T) {
	r := tokenRig(t)
	r.Fetched(Branch{Head: "decade", Refusal: "it is not signed"})
	r.shows("/clusters/lab/changes", `"commit":{"id":"c0ffee"`, `"behind":"the branch's newest commit is refused: it is not signed"`)
}

func TestTheCostIsOfWhatExists(t *testing.T) {
	c := lab()
	c.Nodes[1].MachineType, c.Nodes[2].MachineType, c.Nodes[3].MachineType, c.Nodes[4].Pool = "big", "big", "old", "gone"
	c.Spec.Head, c.Spec.Login = schema.Head{MachineType: "old", BootDisk: schema.Disk{Type: "pd-ssd"}, StateDisk: schema.Disk{Type: "pd-ssd"}}, schema.Login{MachineType: "old", BootDisk: schema.Disk{Type: "pd-ssd"}}
	c.Spec.Pools["gpu"] = schema.Pool{MachineType: "big", Size: 9, Capacity: schema.Capacity{Model: "on-demand"}, BootDisk: schema.Disk{Type: "pd-ssd"}}
	c.Volumes = []plan.VolumeStatus{{Name: "lab-data", Kind: "filestore", Type: "ZONAL", SizeGiB: 1000, Kept: true}}
	prices := schema.Prices{Machines: map[string]map[string]float64{"big": {"on-demand": 100}, "old": {"on-demand": 10}}, Filestore: map[string]float64{"ZONAL": 0.73}}
	got := subject{&cluster{ClusterStatus: c}, &board{Branch: Branch{Fleet: schema.Fleet{Prices: prices}}}}.cost()
	// Two big workers, an old one, the head, the login node and the kept volume.
	if got.Hourly != 2*100+10+10+10+1 || fmt.Sprint(got.Unknown) != "[pool gone, which has left the config]" {
		t.Errorf("got %+v", got)
	}
}

func TestAClonesPoolKeepsWhatIsLeftOut(t *testing.T) {
	was := edit.NewPool{MachineType: "big", Size: 4, Model: "reservation", Reservation: "block", Image: "a"}
	for want, given := range map[string]poolInput{"4 b reservation block": {Image: "b"}, "0 a spot ": {Size: new(0), Model: "spot"}} {
		if p := given.over(was); fmt.Sprint(p.Size, " ", p.Image, " ", p.Model, " ", p.Reservation) != want {
			t.Errorf("got %+v, want %s", p, want)
		}
	}
}

func TestManyViewsCostOneLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := tokenRig(t)
		for round := range int64(3) {
			for range 20 {
				for _, tab := range []string{"", "/overview", "/nodes", "/nodes/lab-head", "/jobs", "/jobs/7", "/volumes", "/network", "/changes"} {
					r.shows("/clusters/lab"+tab, "freshness")
					synctest.Wait()
				}
			}
			// The three are the checks, the finished jobs and the history.
			if looks, reads := r.looks.Load(), r.connects.Load(); looks != round || reads != 3*(round+1) {
				t.Fatalf("round %d ended with %d looks and %d reads", round, looks, reads)
			}
			time.Sleep(r.Refresh + time.Second)
		}
	})
}

func TestQuestionsAreSharedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all answers
		var asked atomic.Int64
		ask := func(what string, wait bool) reading[int64] {
			return recall(t.Context(), &all, question{"lab", what}, time.Now(), wait, func(context.Context) (int64, error) {
				time.Sleep(time.Second)
				return asked.Add(1), nil
			})
		}
		for i := range maxAsking {
			ask(fmt.Sprint(i), false)
		}
		if got := ask("one more", true); !errors.Is(got.err, errBusy) {
			t.Errorf("past the limit, got %+v", got)
		}
		got := ask("0", true)
		if synctest.Wait(); got.value == 0 || asked.Load() != maxAsking {
			t.Errorf("got %+v after %d questions", got, asked.Load())
		}
		for i := range 2 * maxAnswers {
			ask(fmt.Sprint("other", i), true)
		}
		if len(all.byKey) > maxAnswers {
			t.Errorf("%d answers are kept", len(all.byKey))
		}
	})
}

func TestAClustersStateBarsActions(t *testing.T) {
	r := tokenRig(t)
	for route, want := range map[string]string{
		"lab/actions/delete?confirm=lab":      "only a terminated or failed cluster",
		"lab/actions/terminate":               "give the cluster's name",
		"lab/actions/terminate?confirm=old":   "give the cluster's name",
		"lab/actions/restart-cluster?preview": "unknown query parameter",
		"old/actions/delete":                  "give the cluster's name",
		"old/actions/restart-workers":         "the cluster is terminated",
		"new/actions/restart-workers":         "has no cluster new",
	} {
		w := r.call(http.MethodPost, apiRoot+"/clusters/"+route, "Authorization", "Bearer "+token)
		if !strings.Contains(w.Body.String(), want) || r.stages.Load()+r.connects.Load() > 0 {
			t.Errorf("%s answered %s", route, w.Body)
		}
	}
	w := r.call(http.MethodPost, apiRoot+"/clusters/old/actions/delete?confirm=old", "Authorization", "Bearer "+token)
	if w.Code != http.StatusBadGateway || r.stages.Load() != 1 || !strings.Contains(w.Body.String(), "[secret]") {
		t.Errorf("deleting what has ended answered %s", w.Body)
	}
}

func TestPagesAreServedWithNoSignIn(t *testing.T) {
	r := tokenRig(t)
	for target, want := range map[string]string{
		"/": "200 text/html", "/clusters/lab/jobs/ml%2Fpod-0": "200 text/html", "/assets/main.js": "200 text/javascript",
		"/assets/lib": "404 application/problem+json", "/elsewhere": "404 text/html",
	} {
		w := r.call(http.MethodGet, target, "Accept", "text/html")
		if got := fmt.Sprint(w.Code, " ", w.Header().Get("Content-Type")); !strings.HasPrefix(got, want) {
			t.Errorf("%s answered %s, want %s", target, got, want)
		}
	}
}
