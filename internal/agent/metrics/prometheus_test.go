//go:build linux

package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func only(measures ...wire.Measure) []wire.Measure { return measures }

func busy(index int, percent float64) gpu.Reading {
	return gpu.Reading{Index: index, Values: map[gpu.Metric]float64{gpu.Utilization: percent, gpu.Power: 100}}
}

func TestPrometheusFollowsTheClusterAndItsJobs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	whole := gpu.Reading{Index: 0, UUID: `GPU-"0"`, Values: map[gpu.Metric]float64{}}
	for _, metric := range gpuMetrics(t) {
		whole.Values[metric] = 1
	}
	whole.Values[gpu.Utilization], whole.Values[gpu.Power], whole.Values[gpu.SMClock] = 90, 600, 1980e6
	whole.Values[gpu.MemoryUsed], whole.Values[gpu.MemoryTotal] = 20<<30, 80<<30
	r.startWorker("w1", wire.Condition{}, whole, busy(1, 0), busy(2, 30), gpu.Reading{Index: 3})
	const id = `7_1"} or up{a="\`
	r.jobs = []wire.Job{
		{ID: id, User: "ada", Partition: "train", State: "running", Started: time.Now(), Nodes: []string{"w1"}, Devices: map[string][]int{"w1": {0, 1, 3}}},
		{ID: "8", User: "bob", Partition: "train", State: "running", Nodes: []string{"w1"}, Devices: map[string][]int{"w1": {2}}},
		{ID: "9", User: "eve", Partition: "train", State: "pending"},
	}
	// Prometheus serves its remote-write counters only when it has a remote.
	sink := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(sink.Close)
	r.orders.Metrics.RemoteWrite = map[string]wire.RemoteWrite{"sink": {URL: sink.URL}}
	r.startHead()

	t.Log("A job has its own GPUs, and a GPU with no reading has no series.")
	ofJob := wire.SeriesQuery{Job: id, By: wire.ByGPU, Measures: only(wire.GPUUtilization)}
	r.awaitChart(ofJob, "w1/0=90 w1/1=0")
	first, _ := r.process()
	r.startWorker("w2", wire.Condition{Fault: &wire.Fault{Action: wire.ActionReboot, Xid: 79}}, busy(0, 10))
	r.observe()
	r.awaitChart(wire.SeriesQuery{Job: id, By: wire.ByWhole, Measures: only(wire.GPUUtilization, wire.GPUPower)}, "=45 =700")
	r.awaitChart(wire.SeriesQuery{Node: "w1", Window: "7d", By: wire.ByGPU, Measures: only(wire.GPUMemory, wire.GPUClock)}, "w1/0=25 w1/0=1980")

	t.Log("A new worker is scraped, and its alert shown.")
	ofCluster := wire.SeriesQuery{Window: "5m", By: wire.ByNode, Measures: only(wire.GPUUtilization)}
	r.awaitChart(ofCluster, "w1=40 w2=10")
	r.awaitChart(wire.SeriesQuery{Window: "1h", By: wire.ByWhole, Measures: only(wire.GPUPower)}, "=900")
	await(t, func() error {
		chart, err := r.head.Series(t.Context(), ofCluster)
		if !slices.Contains(chart.Warnings, "alert MusterNodeFault fires for w2") {
			return fmt.Errorf("warnings %q: %w", chart.Warnings, err)
		}
		return nil
	})

	t.Log("Every measure has a series, of a cluster, a node and a job.")
	for _, q := range []wire.SeriesQuery{{Window: "5m", By: wire.ByWhole}, {Node: "w1", Window: "15m", By: wire.ByGPU}, {Job: id, Window: "1d", By: wire.ByNode}} {
		await(t, func() error {
			chart, err := r.head.Series(t.Context(), q)
			for _, measure := range wire.Measures() {
				if !slices.ContainsFunc(chart.Series, func(s wire.Series) bool { return s.Measure == measure }) {
					err = errors.Join(err, fmt.Errorf("%+v has no %s", q, measure))
				}
			}
			return err
		})
	}
	checkNames(t, r.head.api)

	t.Log("Names are data.")
	for want, q := range map[string]wire.SeriesQuery{
		`no machine "w.*"`:      {Node: "w.*", Window: "5m"},
		`no metrics of job "9"`: {Job: "9"},
		`no metrics of job "8\`: {Job: `8"} or muster_job_seen_time_seconds{a="`},
		`did not run on "w2"`:   {Job: "8", Node: "w2"},
	} {
		if _, err := r.head.Series(t.Context(), q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", q, err, want)
		}
	}

	t.Log("Nothing can be changed through Prometheus's port.")
	for _, path := range []string{"/-/quit", "/-/reload", "/api/v1/write", "/api/v1/admin/tsdb/delete_series?match[]=up"} {
		response, err := r.head.api.client.Post("http://"+address(loopback, r.site.prometheusPort)+path, "", nil)
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode < 400 {
			t.Errorf("POST %s: %s", path, response.Status)
		}
	}

	t.Log("Usage tells idle GPUs from unread ones.")
	usage, err := r.head.Usage(t.Context(), wire.UsageQuery{Seconds: 3})
	must(t, err)
	if len(usage.Rows) != 2 || usage.CoveredSeconds == 0 {
		t.Fatalf("got %+v", usage)
	}
	seconds := usage.Rows[1].GPUHours * 3600
	hours := func(gpus float64) float64 { return gpus * float64(int(seconds+0.5)) / 3600 }
	if want := []wire.UsageRow{
		{User: "ada", Partition: "train", Pool: "gpu", GPUHours: hours(3), IdleGPUHours: hours(1), UnreadGPUHours: hours(1)},
		{User: "bob", Partition: "train", Pool: "gpu", GPUHours: hours(1)},
	}; !slices.Equal(usage.Rows, want) || seconds > 3.1 {
		t.Errorf("got %+v, want %+v", usage.Rows, want)
	}

	t.Log("Prometheus outlives the agent, and a job's series outlive the job.")
	r.stopHead()
	ended := time.Now()
	r.jobs = []wire.Job{{ID: "10", User: "bob", Partition: "train", State: "running", Nodes: []string{"w1"}, Devices: map[string][]int{"w1": {0}}}}
	r.startHead()
	r.awaitChart(wire.SeriesQuery{Job: "10", By: wire.ByGPU, Measures: only(wire.GPUUtilization)}, "w1/0=90")
	chart := r.awaitChart(ofJob, "w1/0=90 w1/1=0")
	if last := chart.Start.Add(time.Duration(chart.StepSeconds*(len(chart.Series[0].Values)-1)) * time.Second); last.After(ended) {
		t.Errorf("the job ended at %v, and its chart at %v", ended, last)
	}
	if now, _ := r.process(); !now.Started.Equal(first.Started) {
		t.Error("Prometheus has been restarted")
	}
	if problem := r.observe(); problem != "" {
		t.Errorf("the problem is %q", problem)
	}

	t.Log("Turning it off stops it, and keeps its files.")
	r.orders.Metrics = nil
	r.observe()
	await(t, func() error {
		if _, running := r.process(); running {
			return errors.New("it still runs")
		}
		return nil
	})
	if _, err := r.head.Series(t.Context(), ofJob); err == nil || !strings.Contains(err.Error(), "runs no Prometheus") {
		t.Errorf("got %v", err)
	}
	r.orders.Metrics = &wire.Metrics{RetentionMinutes: 7 * 24 * 60}
	r.observe()
	r.awaitChart(ofJob, "w1/0=90 w1/1=0")
}

func TestRemoteWriteReachesASecondPrometheusWhateverElseIsWrong(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var port int
	freePorts(t, &port)
	dir := t.TempDir()
	config, tokenFile, secret := filepath.Join(dir, "empty.yml"), filepath.Join(dir, "token"), r.site.path(host.StateDir, "private/key")
	must(t, errors.Join(os.WriteFile(config, nil, 0o600), os.WriteFile(tokenFile, []byte("old\n"), 0o600), host.Write(secret, []byte("secret"), 0o600), os.Symlink(secret, filepath.Join(dir, "link"))))
	second := host.Daemon{Name: "second", Root: dir}
	t.Cleanup(func() { must(t, second.Stop(context.Background())) })
	must(t, second.Ensure(t.Context(), "", func() error { return host.Listening(port) }, debian(t, prometheusProgram),
		"--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address(loopback, port), "--web.enable-remote-write-receiver"))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address(loopback, port)})
	var strays atomic.Int64
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/api/v1/write" {
			strays.Add(1)
		}
		if req.Header.Get("Authorization") != "Bearer new" {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(front.Close)
	r.orders.Metrics.RemoteWrite = map[string]wire.RemoteWrite{
		"good":      {URL: front.URL + "/api/v1/write", TokenFile: tokenFile},
		"malformed": {URL: "http://[\n- x"},
		"tokenless": {URL: front.URL + "/tokenless", TokenFile: filepath.Join(dir, "missing")},
		"secret":    {URL: front.URL + "/secret", TokenFile: filepath.Join(dir, "link")},
	}
	r.startWorker("w1", wire.Condition{}, busy(0, 77))
	// This one's ports are those that the rig found free, and nothing serves them.
	r.enrol("mute")
	r.startHead()
	r.awaitProblem("malformed is off, since promtool refuses it", "tokenless is off: read its tokenFile", "among the cluster's own secrets",
		"remote write good is failing", "the metrics of mute cannot be scraped")

	first, _ := r.process()
	must(t, os.WriteFile(tokenFile, []byte("new\n"), 0o600))
	remote := newAPI(address(loopback, port))
	await(t, func() error {
		found, err := remote.instant(t.Context(), time.Now(), `muster_gpu_utilization_percent{cluster="lab",node="w1",pool="gpu",gpu="0"} == 77`)
		if len(found) != 1 {
			return fmt.Errorf("the second Prometheus has %v: %w", found, err)
		}
		return nil
	})
	if now, _ := r.process(); !now.Started.Equal(first.Started) || strays.Load() > 0 {
		t.Errorf("Prometheus started at %v and %v, and sent %d requests to remotes that are off", first.Started, now.Started, strays.Load())
	}
}

func TestAChartOfOverAThousandNodesFitsAnAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const nodes = wire.MaxSubjects + 6
	var samples strings.Builder
	names := []string{"up"}
	for _, f := range formulas() {
		names = append(names, f.record)
	}
	now := time.Now().Unix()
	for _, name := range names {
		for node := range nodes {
			for ago := int64(300); ago >= 0; ago -= 50 {
				fmt.Fprintf(&samples, "%s{node=\"research-h100-%04d\",role=\"worker\"} 123456789.25 %d\n", name, node, now-ago)
			}
		}
	}
	input := filepath.Join(t.TempDir(), "samples")
	must(t, os.WriteFile(input, []byte(samples.String()+"# EOF\n"), 0o600))
	_, err := host.Run(t.Context(), 2*time.Minute, debian(t, promtoolProgram), "tsdb", "create-blocks-from", "openmetrics", input, r.site.path(host.StateDir, "metrics"))
	must(t, err)
	r.startHead()
	r.awaitChart(wire.SeriesQuery{Window: "5m", By: wire.ByWhole, Points: 1, Measures: only(wire.GPUPower)}, fmt.Sprint("=", nodes*123456789.25))
	chart, err := r.head.Series(t.Context(), wire.SeriesQuery{Window: "5m", By: wire.ByNode})
	must(t, err)
	text, err := json.Marshal(chart)
	must(t, err)
	if len(chart.Series) != wire.MaxSubjects*len(wire.Measures()) || !chart.Cut || len(chart.Series)*len(chart.Series[0].Values) > wire.MaxValues || len(text) > 3<<20 {
		t.Errorf("got %d series in %d bytes, cut: %v", len(chart.Series), len(text), chart.Cut)
	}
	t.Logf("%d series of %d points in %d bytes", len(chart.Series), len(chart.Series[0].Values), len(text))
}

func TestAPrometheusThatCannotStartIsAProblemAndAnAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, host.Write(r.site.path(host.StateDir, "metrics/wal"), []byte("not a directory"), 0o644))
	r.startHead()
	r.awaitProblem("prometheus keeps stopping", "not a directory")
	await(t, func() error {
		if _, err := r.head.Usage(t.Context(), wire.UsageQuery{Seconds: 60}); err == nil || !strings.Contains(err.Error(), "is not running: prometheus keeps stopping") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
}

func TestAGridCoversItsSpanWithinTheBounds(t *testing.T) {
	end := time.Now()
	for _, span := range []time.Duration{time.Second, 61 * time.Second, 5 * time.Minute, 3601 * time.Second, 7 * 24 * time.Hour} {
		for _, points := range []int{0, 1, 7, 100, 1 << 30} {
			for _, series := range []int{0, 1, 128, 16 * wire.MaxSubjects} {
				g := newGrid(end, span, 15*time.Second, points, 8*series, series)
				covered := time.Duration(g.points) * g.step()
				if covered < span || covered-g.step() >= span || !g.first.Add(covered-g.gap).Equal(end) ||
					g.points*g.per > wire.MaxPoints || points > 0 && g.points > points || g.points*series > wire.MaxValues {
					t.Errorf("%v in %d points of %d series: got %+v", span, points, series, g)
				}
			}
		}
	}
}
