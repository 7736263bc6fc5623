package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

const hostile = `<img src=x onerror="window.ran=1">`

// TestConsole sets the scene for web/test/walk.js, which says what is checked.
func TestConsole(t *testing.T) {
	chromium := needBrowser(t)
	needRealMachines(t)
	t.Parallel()
	w := &team{world: newWorld(t, "--machines", "real", "--instant"), forge: forgetest.Gitea(t), state: t.TempDir()}
	w.muster(0, "sandbox", "image", "next", "--project", "acme-ml")
	adaKey, adaLine := w.key("ada", "laptop")
	bobKey, bobLine := w.key("bob", "laptop")
	spareKey, _ := w.key("bob", "desk")
	spare, err := os.ReadFile(spareKey + ".pub")
	w.must(err)
	w.write("clusters/people.cue", adaLine, bobLine, `cluster: users: {ada: {uid: 2001, email: "viewer1@example.com"}, bob: uid: 2002}`,
		`fleet: console: {people: {"admin1@example.com": "admin", "viewer1@example.com": "viewer"}, groups: ops: "operator"}`,
		`fleet: prices: machines: "g2-standard-24": "1y": 1`)
	w.write("clusters/lab/cluster.cue", "cluster: {", `	pools: gpu: {machineType: "g2-standard-24", size: 2}`, `	ssh: from: office: "192.0.2.0/24"`,
		fmt.Sprintf("	lifecycleScript: %q", "echo '"+hostile+"'"), "}")
	w.git("init", "--quiet", "--initial-branch", "main")
	w.git("add", "--all")
	w.git("commit", "--quiet", "--message", "Start "+hostile)
	w.pushHead("main")

	// The provider must know the console's address before the console starts.
	spot, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	url := "http://" + spot.Addr().String()
	id, secret := w.forge.Application(url + "/auth/callback")
	w.env = append(w.env, "MUSTER_FORGE_TOKEN="+w.forge.Token, "MUSTER_WEBHOOK_SECRET="+hookSecret, "MUSTER_OIDC_CLIENT_SECRET="+secret)
	w.must(spot.Close())
	d := w.serve("--listen", spot.Addr().String(), "--interval", "10s", "--console-refresh", "2s",
		"--oidc-issuer", w.forge.URL, "--oidc-client-id", id, "--console-url", url)
	w.forge.AddWebhook(url+"/webhook", hookSecret)
	passwords := map[string]string{"operator1": w.forge.Account("operator1", "ops")}
	for _, login := range []string{"admin1", "viewer1", "stranger1"} {
		passwords[login] = w.forge.Account(login)
	}
	w.eventually("the cluster is built", func() bool { return d.metric(`muster_cluster_state{cluster="lab",state="converged"}`) == 1 })

	number := func(text string) int {
		n, err := strconv.Atoi(text)
		w.must(err)
		return n
	}
	logins := map[string][2]string{"ada": {"ada", adaKey}, "bob": {"bob", bobKey}, "bob's desk": {"bob", spareKey}}
	w.browse("walk.js", map[string]any{"chromium": chromium, "url": url, "forge": w.forge.URL, "passwords": passwords, "spareKey": string(spare)}, map[string]func(...string) string{
		"ssh":    func(args ...string) string { return w.ssh(0, logins[args[0]][0], logins[args[0]][1], args[1]) },
		"muster": func(args ...string) string { return w.muster(0, args...) },
		"close": func(args ...string) string {
			w.forge.Close(number(args[0]))
			return ""
		},
		"merge": func(args ...string) string {
			w.forge.Merge(number(args[0]))
			w.git("pull", "--quiet", "--ff-only", w.forge.PushURL(), "main")
			return w.git("log", "-1", "--format=%ae %s", "HEAD^2")
		},
	})
	if log := d.stderr.String() + d.stdout.String(); strings.Contains(log, secret) || strings.Contains(log, w.forge.Token) {
		t.Error("serve printed a secret")
	}
	w.contains(d.stderr.String(), `"refused an action","person":"viewer1@example.com","action":"scale"`, `"took an action","person":"admin1@example.com","action":"delete"`)
}

// TestConsoleStates sets the scene for web/test/states.js.
func TestConsoleStates(t *testing.T) {
	chromium := needBrowser(t)
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.commit()
	d := w.daemon("--repo", w.repo, "--state-dir", t.TempDir(), "--interval", "3s", "--console-refresh", "3s")
	c, atlas := w.console(lastLine(d.stdout.String())), hollow.NewClient(w.url, "atlas")
	deed := func(do func()) func(...string) string {
		return func(...string) string { do(); return "" }
	}
	// With the 40 of the other pool, the cluster has 1,000 workers.
	train := 960
	if testing.Short() {
		train = 120
	}
	half := train * 8 / 15
	w.browse("states.js", map[string]any{"chromium": chromium, "url": c.url, "address": c.address, "train": train, "half": half}, map[string]func(...string) string{
		"git": func(args ...string) string { return w.git(args...) },
		"grow": deed(func() {
			w.muster(0, "sandbox", "reservation", "h100-block", "--project", "acme-ml", "--zone", "us-central1-a", "--machine-type", "a3-highgpu-8g", "--count", strconv.Itoa(train))
			w.write("clusters/atlas/cluster.cue", `cluster: repair: mode: "close"`,
				fmt.Sprintf(`cluster: pools: train: {machineType: "a3-highgpu-8g", size: %d, capacity: {model: "reservation", reservation: "h100-block"}}`, train),
				`cluster: pools: eval: {machineType: "g2-standard-24", size: 40}`,
				`cluster: partitions: {train: {pools: ["train"], default: true, maxTime: "336h"}, eval: {pools: ["eval"], maxTime: "4h"}}`)
			w.write("clusters/broken/cluster.cue", `cluster: pools: gpu: {machineType: "a4-highgpu-8g", size: 2, soleTenant: true}`)
			w.commit()
			c.shows("/clusters/atlas", fmt.Sprintf(`"ready":%d`, train+40))
			for _, job := range []simulated.Submission{
				{Name: "pretrain-70b", User: "ada", Nodes: half}, {Name: "ablation", User: "bob", Nodes: half / 2}, {Name: "distil", User: "bob", Nodes: train / 10, GPUsPerNode: 4},
				{Name: "evaluate", User: "ada", Nodes: 24, Partition: "eval"}, {Name: "next-run", User: "ada", Nodes: half},
			} {
				_, err := atlas.Submit(t.Context(), job)
				w.must(err)
			}
			for _, node := range []int{77, train - 4, train - 3} {
				w.must(atlas.Drain(t.Context(), fmt.Sprintf("atlas-train-%03d", node), "bad cable"))
			}
			w.fault("xid", "atlas-train-042", "79")
			c.shows("/clusters/atlas/overview", `"faulty":1`)
		}),
		"silence": deed(func() {
			w.must(atlas.SetFaults(t.Context(), simulated.Faults{Unreadable: "slurmctld does not answer"}))
		}),
		"outage": deed(func() { w.must(w.control.Inject(t.Context(), control.Fault{Status: http.StatusForbidden})) }),
		"stop":   deed(d.stop),
	})
}

func TestWithoutOIDCTheConsoleKeepsToLoopback(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(1)
	w.commit()
	flags := []string{"--repo", w.repo, "--state-dir", t.TempDir()}
	p := w.start(w.command(append([]string{"serve", "--listen", "127.0.0.1:0", "--console-listen", ":0"}, flags...)...))
	w.finish(p, 1)
	w.contains(p.stderr.String(), "listens on loopback only")

	leader := w.daemon(append(flags, "--console-listen", "none")...)
	leader.becomes("leader")
	standby := w.daemon(append(flags, "--listen", ":0", "--console-refresh", "1s")...)
	standby.url = "http://127.0.0.1" + standby.url[strings.LastIndexByte(standby.url, ':'):]
	standby.becomes("standby")
	for _, d := range []*daemon{leader, standby} {
		if code, _ := d.get("/"); code != http.StatusNotFound {
			t.Errorf("%s answers / with %d", d.url, code)
		}
	}
	c := w.console(lastLine(standby.stdout.String()))
	c.shows("/fleet", `"phase":"Running"`)
	if !strings.HasPrefix(c.url, "http://127.0.0.1:") || strings.Contains(standby.stderr.String(), c.token) {
		t.Errorf("the console is at %s, and the log is:\n%s", c.address, &standby.stderr)
	}
}

// BenchmarkConsolePages times each page of a cluster of 10,000 busy nodes: the page
// itself and every read that it makes, one after another, but for charts and logs.
func BenchmarkConsolePages(b *testing.B) {
	const nodes, limit = 10_000, 200 * time.Millisecond
	w := hollowWorld(b, "--instant")
	w.lab(nodes)
	w.commit()
	d := w.daemon("--repo", w.repo, "--state-dir", b.TempDir(), "--interval", "1h", "--console-refresh", "1h")
	c := w.console(lastLine(d.stdout.String()))
	c.shows("/fleet", `"loopState":"converged"`)
	for range nodes / 10 {
		_, err := hollow.NewClient(w.url, "lab").Submit(b.Context(), simulated.Submission{Name: "train", User: "ada", Nodes: 10})
		w.must(err)
	}
	w.eventually("the jobs are seen", func() bool {
		req, _ := http.NewRequest(http.MethodPost, c.url+"/api/v1/refresh", nil)
		req.Header.Set("Authorization", "Bearer "+c.token)
		resp, err := http.DefaultClient.Do(req)
		w.must(err)
		_ = resp.Body.Close()
		_, body := c.get("/api/v1/fleet")
		return strings.Contains(body, `"running":1000`) && strings.Contains(body, `"loopState":"converged"`)
	})
	// What no pass reads is read once in each --console-refresh.
	c.shows("/clusters/lab/jobs?wait=true", `"finished":{"asOf"`)
	c.shows("/clusters/lab/changes?wait=true", `"history":{"asOf"`)
	const lab = "/clusters/lab"
	for _, page := range [][]string{
		{"fleet", "/fleet"}, {"create", "/catalogue", lab + "/clone-form"}, {"details", lab}, {"overview", lab, lab + "/overview"},
		{"nodes", lab, lab + "/nodes?filter=healthy&q=gpu&offset=9950"}, {"pools", lab, lab + "/overview"}, {"jobs", lab, lab + "/jobs?q=train"},
		{"monitoring", lab, lab + "/jobs?limit=1"}, {"logs", lab, lab + "/nodes?limit=100"}, {"volumes", lab, lab + "/volumes"},
		{"network", lab, lab + "/network"}, {"changes", lab, lab + "/changes"}, {"workload", lab, lab + "/jobs/1000"}, {"node", lab, lab + "/nodes/lab-gpu-10000"},
	} {
		b.Run(page[0], func(b *testing.B) {
			w.must(w.control.ResetCalls(b.Context()))
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				c.get(lab)
				for _, route := range append(page[1:], "/session") {
					if code, body := c.get("/api/v1" + route); code != http.StatusOK {
						b.Fatalf("%s: %s", route, body)
					}
				}
				slowest = max(slowest, time.Since(began))
			}
			calls, err := w.control.Calls(b.Context())
			w.must(err)
			total := calls.Clients.Total()
			b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
			b.ReportMetric(float64(total.Reads+total.Writes), "calls")
			if slowest > limit || total.Reads+total.Writes > 0 {
				b.Errorf("the slowest view took %s, and they made %d calls; the limits are %s and none", slowest, total.Reads+total.Writes, limit)
			}
		})
	}
}
