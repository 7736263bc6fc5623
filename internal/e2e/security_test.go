package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// TestKeysStaySecretAndRotateUnderJobs has ada, who is an ordinary user, and grace, who is not.
func TestKeysStaySecretAndRotateUnderJobs(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	ada, adaKey := w.key("ada", "laptop")
	grace, graceKey := w.key("grace", "laptop")
	w.lab(2, adaKey, graceKey, `cluster: users: {ada: uid: 2001, grace: {uid: 2002, sudo: true}}`)
	w.converge()
	root := func(node, script string) string {
		t.Helper()
		return strings.TrimSpace(w.muster(0, "ssh", "lab", node, "--user", "grace", "-i", grace, "--", "sudo -n sh -c '"+script+"'"))
	}
	secrets := map[string]string{}
	// keys returns the cluster's, and adds each spelling of them to secrets.
	keys := func(age string) (all []string) {
		var head, worker struct {
			Content struct{ MungeKey, AuthorityKey, Key []byte }
		}
		w.must(json.Unmarshal([]byte(root("head", "cat /var/lib/muster/state/private/secrets.json")), &head))
		credentials, munge, _ := strings.Cut(root("gpu-001", "cat /var/lib/muster/credentials.json; echo; base64 -w0 /etc/munge/munge.key"), "\n")
		w.must(json.Unmarshal([]byte(credentials), &worker))
		if munge != base64.StdEncoding.EncodeToString(head.Content.MungeKey) {
			t.Error("the worker does not have the head's munge key")
		}
		for name, key := range map[string][]byte{"munge key": head.Content.MungeKey, "authority's key": head.Content.AuthorityKey, "worker's key": worker.Content.Key} {
			secrets[age+" "+name], secrets[age+" "+name+" in hex"] = base64.StdEncoding.EncodeToString(key), hex.EncodeToString(key)
			all = append(all, string(key))
		}
		return all
	}

	t.Log("a job's user has no way to write orders")
	// This is the sandbox's own server, as its machines reach it.
	api := root("gpu-001", `tr "\0" "\n" </proc/$(pidof -s agent)/environ | sed -n s/^MUSTER_SANDBOX=//p`)
	token := `curl -sS -H Metadata-Flavor:Google ` + api + `/computeMetadata/v1/instance/service-accounts/default/token`
	upload := func(key string) string {
		return fmt.Sprintf(`curl -sS -o /dev/null -w %%{http_code} -d {} "%s/upload/storage/v1/b/%s/o?uploadType=media&name=%s"`, api, w.mailboxName(), key)
	}
	w.contains(w.ssh(0, "ada", ada, "srun -Q "+token+"; srun -Q "+upload("orders.json")), "404 page not found\n401")
	w.contains(w.ssh(0, "ada", ada, token+"; "+upload("orders.json")), "404 page not found\n401")
	w.muster(255, "ssh", "lab", "head", "--user", "ada", "-i", ada, "--", "true")
	secrets["head's token"] = regexp.MustCompile(`"access_token":"([^"]+)"`).FindStringSubmatch(root("head", token))[1]
	// sudo logs its command, so that does not spell the token.
	asHead := ` -H "Authorization: Bearer $(` + token + ` | cut -d\" -f4)"; echo; `
	if got := root("head", upload("reports/probe")+asHead+upload("orders.json")+asHead+upload("requests.json")+asHead+upload("agents/a")+asHead); got != "200\n403\n403\n403" {
		t.Errorf("the head's account wrote a report, orders, a request and an agent with these results:\n%s", got)
	}

	t.Log("the keys change under a job of two nodes")
	job := w.ssh(0, "ada", ada, `sbatch --parsable -N2 --no-requeue -o job.out --wrap '`+
		`srun sh -c "echo began; until [ -e go ]; do sleep 0.5; done" && srun echo finished'`)
	w.eventually("the job runs", func() bool { return w.ssh(0, "ada", ada, "cat job.out 2>/dev/null; true") == "began\nbegan" })
	before, signed := keys("old"), root("gpu-002", "munge -n --ttl=3600")
	places := map[string]string{"rotate": w.muster(0, "rotate", "lab", "--yes", "--reason", "grace is leaving", "--timeout", "3m")}
	w.contains(places["rotate"], "Done", "rotate keys")
	for _, key := range keys("new") {
		if strings.Contains(strings.Join(before, ""), key) {
			t.Error("a key has not changed")
		}
	}
	w.contains(root("login", "echo "+signed+" | unmunge 2>&1; true"), "Invalid credential")
	w.ssh(0, "ada", ada, "touch go")
	w.eventually("the job ends", func() bool { return w.ssh(0, "ada", ada, "squeue -h -j "+job) == "" })
	w.contains(w.ssh(0, "ada", ada, "scontrol show job "+job+"; cat job.out"), "JobState=COMPLETED", "Restarts=0", "began\nbegan\nfinished\nfinished")
	w.muster(0, "plan", "--detailed-exitcode")

	t.Log("no key is shown anywhere, or stored outside the machines")
	for _, command := range []string{"status lab --json", "nodes lab --json", "plan --json", "history lab", "logs lab"} {
		places[command] = w.muster(0, strings.Fields(command)...)
	}
	w.contains(places["history lab"], "rotate", "grace is leaving")
	places["the consoles"] = w.consoles()
	for _, node := range []string{"head", "login", "gpu-001"} {
		places["the logs of "+node] = root(node, "cat /var/log/muster/*")
		places["what any user of "+node+" can read"] = root(node, "runuser -u ada -- grep -rsh \"\" /etc/muster /etc/munge /etc/slurm /run/muster /var/log/muster /var/lib/muster --exclude-dir=agents -a; ps -eww -o args")
	}
	w.keeps(secrets, w.cloudsRecords())
	w.keeps(secrets, places)
	w.keeps(secrets, w.filesBelow(w.repo))
}
