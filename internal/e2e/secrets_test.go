package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

// pasted has a secret's value in each field that takes its name, or might be thought to take it.
var pasted = []string{
	`recipes: b: {serviceAccount: "b@acme-ml.iam.gserviceaccount.com", secrets: TOKEN: "%s"}`,
	`{scheduler: "kubernetes", kubernetes: kubeconfig: "token: %s"}`,
	`{scheduler: "kubernetes", kubernetes: {kubeconfig: "/etc/kubeconfig", downloads: "https://ada:%s@mirror.example"}}`,
	`metrics: exporter: "http://ada:%s@exporter.example"`,
	`metrics: remoteWrite: a: url: "https://ada:%s@metrics.example/write"`,
	`metrics: remoteWrite: a: {url: "https://metrics.example/write", tokenFile: "%s"}`,
	`metrics: remoteWrite: a: {url: "https://metrics.example/write", token: "%s"}`,
	`users: ada: {uid: 2001, sshKeys: a: "-----BEGIN OPENSSH PRIVATE KEY-----\n%s\n-----END OPENSSH PRIVATE KEY-----"}`,
}

func TestAPlantedSecretIsShownNowhere(t *testing.T) {
	t.Parallel()
	w := newTeam(t, forgetest.GitHub)
	// The chat room fails, and quotes the request, as a proxy's error page may.
	var told atomic.Int64
	chat := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		told.Add(1)
		request, _ := httputil.DumpRequest(r, false)
		http.Error(reply, string(request), http.StatusBadGateway)
	}))
	t.Cleanup(chat.Close)
	secrets := map[string]string{
		"the forge's token": w.forge.Token, "the webhooks' secret": hookSecret, "the chat room's path": chatPath,
		"a wrong token": "planted-wrong-token", "GITHUB_TOKEN": "planted-github-token", "GITEA_TOKEN": "planted-gitea-token",
	}
	w.env = append(w.env, "MUSTER_NOTIFY_URL="+chat.URL+chatPath, "GITHUB_TOKEN="+secrets["GITHUB_TOKEN"], "GITEA_TOKEN="+secrets["GITEA_TOKEN"])
	places := map[string]string{}
	run := func(status int, command string, env ...string) string {
		t.Helper()
		p := w.command(strings.Fields(command)...)
		p.Env = append(p.Env, env...)
		w.finish(w.start(p), status)
		places[fmt.Sprint(command, " ", len(places))] = p.stdout.String() + p.stderr.String()
		return p.stdout.String() + p.stderr.String()
	}
	w.lab(1)
	first := w.push("main")
	d := w.serve()
	w.forge.AddWebhook(d.url+"/webhook", hookSecret)
	w.applied(first, forge.Success)
	saved := filepath.Join(t.TempDir(), "saved.plan")
	run(0, "plan --out "+saved)

	for i, line := range pasted {
		secrets[line] = fmt.Sprint("planted-in-field-", i)
		w.write(fmt.Sprintf("clusters/c%d/cluster.cue", i), `cluster: pools: gpu: {machineType: "g2-standard-24", size: 0}`, "cluster: "+fmt.Sprintf(line, secrets[line]))
	}
	refusal := run(3, "validate")
	for i := range pasted {
		w.contains(refusal, fmt.Sprintf("clusters/c%d/cluster.cue:3", i))
	}
	run(3, "plan --json")
	run(3, "plan --format markdown")
	mistaken := w.push("pasted")
	number := w.forge.Open("pasted", "main", "Paste")
	w.reaches(mistaken, "muster/plan", forge.Failure)
	places["the comment"] = w.onlyComment(number, "clusters/c0/cluster.cue").Body
	merge := w.forge.Merge(number)
	w.applied(merge, forge.Failure)
	w.eventually("the chat room is told", func() bool { return told.Load() > 0 })

	w.setToken(secrets["a wrong token"])
	w.eventually("the forge refuses the token", func() bool { return strings.Contains(d.stderr.String(), "credentials") })
	_, places["the metrics"] = d.get("/metrics")
	_, places["the readiness"] = d.get("/readyz")
	d.stop()
	places["the log"] = d.stdout.String() + d.stderr.String()
	w.contains(places["the log"], "502")
	// A secret in the variable that takes its file's name is a common slip.
	for _, name := range []string{"MUSTER_FORGE_TOKEN", "MUSTER_WEBHOOK_SECRET", "MUSTER_NOTIFY_URL"} {
		secrets[name] = "planted-for-" + name
		w.contains(run(1, "serve --listen 127.0.0.1:0 --repo "+w.forge.RepoURL+" --state-dir "+w.state, name+"_FILE="+secrets[name]), name+"_FILE")
	}

	places["the statuses"] = fmt.Sprint(w.forge.Statuses(first), w.forge.Statuses(mistaken), w.forge.Statuses(merge))
	plan, err := os.ReadFile(saved)
	w.must(err)
	places["the saved plan"] = string(plan)
	maps.Copy(places, w.cloudsRecords())
	// The mirror has the commits themselves, compressed.
	maps.Copy(places, w.filesBelow(w.state))
	w.keeps(secrets, places)
}

// filesBelow returns the text of each file in a directory and below it, by its path.
func (w *world) filesBelow(dir string) map[string]string {
	w.Helper()
	texts := map[string]string{}
	w.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		texts[path] = string(data)
		return err
	}))
	return texts
}

// keeps checks that no place shows a secret. Both are by name.
func (w *world) keeps(secrets, places map[string]string) {
	w.Helper()
	for what, secret := range secrets {
		if len(secret) < 12 {
			w.Fatalf("%s is %q, which is no secret to look for", what, secret)
		}
		for where, text := range places {
			if strings.Contains(text, secret) {
				w.Errorf("%s is in %s", what, where)
			}
		}
	}
}

func (w *world) mailboxName() string {
	for name := range w.census() {
		if bucket, ok := strings.CutPrefix(name, "bucket/"); ok {
			return bucket
		}
	}
	w.Fatal("there is no mailbox")
	return ""
}

// cloudsRecords returns the machines' metadata, and each document of the mailbox.
func (w *world) cloudsRecords() map[string]string {
	w.Helper()
	var reply json.RawMessage
	w.api("GET", zone+"/instances", "", &reply)
	records, objects := map[string]string{"the metadata": string(reply)}, "/storage/v1/b/"+w.mailboxName()+"/o"
	var list struct{ Items []struct{ Name string } }
	w.api("GET", objects, "", &list)
	for _, item := range list.Items {
		if strings.HasSuffix(item.Name, ".json") && item.Name != "lease.json" {
			w.api("GET", objects+"/"+url.PathEscape(item.Name)+"?alt=media", "", &reply)
			records[item.Name] = string(reply)
		}
	}
	w.contains(records["the metadata"]+records["orders.json"]+records["reports/report.json"], "startup-script", `"roster"`, `"nodes"`)
	return records
}
