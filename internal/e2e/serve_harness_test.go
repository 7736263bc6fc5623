package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

const (
	hookSecret = "a-secret-for-webhooks"
	chatPath   = "/services/a-secret-path"
)

// A team has a world, a forge to push its repo to, and a chat room.
type team struct {
	*world
	forge            *forgetest.Server
	chat             *chatRoom
	state, tokenFile string
}

func newTeam(t testing.TB, newForge func(testing.TB) *forgetest.Server) *team {
	t.Helper()
	w := &team{
		world: hollowWorld(t, "--instant"), forge: newForge(t), chat: newChatRoom(t),
		state: t.TempDir(), tokenFile: filepath.Join(t.TempDir(), "token"),
	}
	w.setToken(w.forge.Token)
	w.env = append(w.env, "MUSTER_FORGE_TOKEN_FILE="+w.tokenFile, "MUSTER_WEBHOOK_SECRET="+hookSecret, "MUSTER_NOTIFY_URL="+w.chat.url)
	w.git("init", "--quiet", "--initial-branch", "main")
	return w
}

// servedLab returns a team whose serve has built a cluster of two machines.
func servedLab(t *testing.T, flags ...string) (*team, *daemon) {
	t.Helper()
	t.Parallel()
	w := newTeam(t, forgetest.GitHub)
	w.lab(2)
	first := w.push("main")
	d := w.serve(flags...)
	w.applied(first, forge.Success)
	return w, d
}

func (w *team) setToken(token string) {
	w.must(os.WriteFile(w.tokenFile+".new", []byte(token+"\n"), 0o600))
	w.must(os.Rename(w.tokenFile+".new", w.tokenFile))
}

// push commits everything, and points a branch of the forge's repo at it.
func (w *team) push(branch string, gitOptions ...string) string {
	w.Helper()
	w.git("add", "--all")
	w.git(append(gitOptions, "commit", "--quiet", "--allow-empty", "--message", "Change the fleet")...)
	return w.pushHead(branch)
}

func (w *team) pushHead(branch string) string {
	w.Helper()
	w.forge.Push(w.repo, "+HEAD:refs/heads/"+branch)
	return w.git("rev-parse", "HEAD")
}

// reaches waits for a commit's status, and returns its description.
func (w *team) reaches(commit, context string, state forge.State) (description string) {
	w.Helper()
	w.eventually(context+" of "+commit+" is "+string(state), func() bool {
		status := w.forge.Status(commit, context)
		description = status.Description
		return status.State == state
	})
	return description
}

func (w *team) applied(commit string, state forge.State) string {
	w.Helper()
	return w.reaches(commit, "muster/apply", state)
}

func (w *world) exists(machine string) bool { return w.identity(machine) != "" }

func (w *world) identity(machine string) string {
	w.Helper()
	var list struct{ Items []struct{ Name, ID string } }
	w.api("GET", zone+"/instances", "", &list)
	for _, item := range list.Items {
		if item.Name == machine {
			return item.ID
		}
	}
	return ""
}

// getsRepaired deletes a machine by hand, and waits for another of its name.
func (w *world) getsRepaired(machine string) {
	w.Helper()
	old := w.identity(machine)
	w.api("DELETE", zone+"/instances/"+machine, "")
	w.eventually(machine+" is back", func() bool {
		now := w.identity(machine)
		return now != "" && now != old
	})
}

// A daemon is a running serve.
type daemon struct {
	*process
	w   *world
	url string
}

// serve follows the forge's repo. Later flags override earlier ones.
func (w *team) serve(flags ...string) *daemon {
	w.Helper()
	return w.daemon(append([]string{"--repo", w.forge.RepoURL, "--state-dir", w.state}, flags...)...)
}

func (w *world) daemon(flags ...string) *daemon {
	w.Helper()
	d := &daemon{w: w, process: w.start(w.command(append([]string{"serve", "--listen", "127.0.0.1:0", "--interval", "300ms"}, flags...)...))}
	w.Cleanup(func() {
		_ = d.Process.Kill()
		_ = d.Wait()
		if log := d.stderr.String(); w.Failed() {
			w.Logf("the log of serve ends:\n%s", log[max(len(log)-6000, 0):])
		}
	})
	listening := regexp.MustCompile(`"listen":"([^"]+)"|^muster: `)
	w.eventually("serve listens", func() bool { return listening.MatchString(d.stderr.String()) })
	address := listening.FindStringSubmatch(d.stderr.String())[1]
	if address == "" {
		w.Fatal("serve did not start")
	}
	d.url = "http://" + address
	return d
}

func (d *daemon) stop() {
	d.w.Helper()
	d.w.must(d.Process.Signal(syscall.SIGTERM))
	d.w.finish(d.process, 0)
}

func (d *daemon) get(route string) (code int, body string) {
	d.w.Helper()
	resp, err := http.Get(d.url + route)
	d.w.must(err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	d.w.must(err)
	return resp.StatusCode, strings.TrimSpace(string(data))
}

func (d *daemon) becomes(role string) {
	d.w.Helper()
	d.w.eventually("serve is ready as "+role, func() bool {
		code, body := d.get("/readyz")
		return code == http.StatusOK && body == role
	})
}

// metric returns the value of a series, or -1 if there is none.
func (d *daemon) metric(series string) float64 {
	d.w.Helper()
	_, page := d.get("/metrics")
	for line := range strings.SplitSeq(page, "\n") {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(text, 64)
			d.w.must(err)
			return value
		}
	}
	return -1
}

// rises waits until a counter has gone up by some amount.
func (d *daemon) rises(series string, by float64) {
	d.w.Helper()
	from := d.metric(series)
	d.w.eventually(series+" rises", func() bool { return d.metric(series) >= from+by })
}

const passesMade = `muster_passes_total{result="ok"}`

// A chatRoom receives notifications.
type chatRoom struct {
	url      string
	mu       sync.Mutex
	messages []string
}

func newChatRoom(t testing.TB) *chatRoom {
	room := &chatRoom{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if json.NewDecoder(r.Body).Decode(&message) != nil || r.URL.Path != chatPath {
			http.Error(w, "invalid_payload", http.StatusBadRequest)
			return
		}
		room.mu.Lock()
		defer room.mu.Unlock()
		room.messages = append(room.messages, message.Text)
	}))
	t.Cleanup(server.Close)
	room.url = server.URL + chatPath
	return room
}

// count returns how many messages hold some text.
func (c *chatRoom) count(text string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, message := range c.messages {
		if strings.Contains(message, text) {
			n++
		}
	}
	return n
}

// toldOnce waits for a message, and checks that further passes do not repeat it.
func (w *team) toldOnce(d *daemon, text string) {
	w.Helper()
	w.eventually("the chat room hears "+text, func() bool { return w.chat.count(text) > 0 })
	d.rises(passesMade, 2)
	if n := w.chat.count(text); n != 1 {
		w.Errorf("the chat room heard %q %d times", text, n)
	}
}

// promptly is eventually, for benchmarks that would otherwise time the polling.
func (w *world) promptly(what string, holds func() bool) {
	w.Helper()
	for deadline, pause := time.Now().Add(2*time.Minute), patient.New(10*time.Millisecond); !holds(); pause() {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}
