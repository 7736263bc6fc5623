package forgetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/server/forge"
)

const giteaVersion = "1.25.5"

// giteaConfig takes the user, the directory, the port and the public address.
// Pages are short, so that a few items are enough to need several.
const giteaConfig = `RUN_USER = %s
WORK_PATH = %s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 3
DEFAULT_PAGING_NUM = 3
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea starts a real Gitea. See [Program] for where it comes from.
func Gitea(t testing.TB) *Server {
	t.Helper()
	return GiteaUnder(t, "")
}

// GiteaUnder starts a Gitea that is served under a path, such as "/git".
func GiteaUnder(t testing.TB, subPath string) *Server {
	t.Helper()
	program := Program(t, "gitea", giteaVersion)
	f := newFront(t, subPath)
	s := &Server{Kind: forge.Gitea, URL: f.url, APIURL: f.url + "/api/v1", RepoURL: f.url + "/" + Repo + ".git", front: f, t: t}

	// The test's own directories are closed to other users.
	dir, err := os.MkdirTemp("", "muster-gitea-")
	s.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	g := &giteaHome{dir: dir, program: program, public: f.url}
	s.must(g.prepare())

	password := rand.Text()
	s.must(g.run("migrate"))
	s.must(g.run("admin", "user", "create", "--admin", "--username", owner, "--password", password,
		"--email", owner+"@example.com", "--must-change-password=false"))
	// Another process may take the port between its choice and its use.
	for attempt := 1; ; attempt++ {
		if s.direct, err = g.serve(t); err == nil || attempt == 3 {
			break
		}
	}
	s.must(err)
	f.forwardTo(s.direct)
	s.populateGitea(password)
	s.must(g.lightenHooks())
	return s
}

func (s *Server) populateGitea(password string) {
	s.t.Helper()
	token := func(login string, scopes ...string) string {
		var reply struct{ SHA1 string }
		s.call(login+":"+password, http.MethodPost, "/users/"+login+"/tokens", object{"name": rand.Text(), "scopes": scopes}, &reply)
		return reply.SHA1
	}
	s.ownerToken = token(owner, "all")
	s.call(s.ownerToken, http.MethodPost, "/user/repos", object{"name": repoName, "private": true, "default_branch": "main"}, nil)
	for login, permission := range map[string]string{robot: "write", visitor: "read"} {
		s.call(s.ownerToken, http.MethodPost, "/admin/users", object{
			"username": login, "password": password, "email": login + "@example.com", "must_change_password": false,
		}, nil)
		s.call(s.ownerToken, http.MethodPut, inRepo("collaborators/%s", login), object{"permission": permission}, nil)
	}
	s.visitorToken = token(visitor, "all")
	// These are the scopes that the manual asks for.
	s.Token = token(robot, "write:repository", "write:issue", "read:user")
	s.UserToken = s.Token
	s.ReadOnlyToken = token(robot, "read:repository", "read:issue", "read:user")
}

// A giteaHome is the directory that holds all of one Gitea.
type giteaHome struct {
	dir, program, public string
	user                 *user.User
	// credential is set when the tests run as root, which Gitea refuses to.
	credential *syscall.Credential
}

func (g *giteaHome) prepare() (err error) {
	if os.Geteuid() != 0 {
		if g.user, err = user.Current(); err != nil {
			return err
		}
		return g.configure(0)
	}
	if g.user, err = user.Lookup("nobody"); err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(g.user.Uid)
	gid, gidErr := strconv.Atoi(g.user.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	g.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	// Root's cache is out of that user's reach, so the program gets a second name.
	reachable := filepath.Join(g.dir, "gitea")
	if os.Link(g.program, reachable) != nil {
		if out, err := exec.Command("cp", g.program, reachable).CombinedOutput(); err != nil {
			return fmt.Errorf("copy %s: %w: %s", g.program, err, out)
		}
	}
	g.program = reachable
	return errors.Join(os.Chown(g.dir, uid, gid), g.configure(0), os.Chown(g.config(), uid, gid))
}

// lightenHooks spares the runs of Gitea's program that would do nothing, which are
// most of what a pull request costs. It ignores its own pushes, and its update hook
// only keeps people from pushing to refs/pull.
func (g *giteaHome) lightenHooks() error {
	hooks := filepath.Join(g.dir, "data", "gitea-repositories", Repo+".git", "hooks")
	for _, name := range []string{"pre-receive", "post-receive"} {
		text, err := os.ReadFile(filepath.Join(hooks, name))
		if err != nil {
			return err
		}
		lightened := strings.Replace(string(text), "\n", "\n[ \"$GITEA_INTERNAL_PUSH\" = true ] && exit 0\n", 1)
		if err := os.WriteFile(filepath.Join(hooks, name), []byte(lightened), 0o755); err != nil {
			return err
		}
	}
	return os.Remove(filepath.Join(hooks, "update"))
}

func (g *giteaHome) config() string { return filepath.Join(g.dir, "app.ini") }

func (g *giteaHome) configure(port int) error {
	return os.WriteFile(g.config(), fmt.Appendf(nil, giteaConfig, g.user.Username, g.dir, port, g.public), 0o600)
}

func (g *giteaHome) command(args ...string) *exec.Cmd {
	cmd := exec.Command(g.program, append([]string{"--config", g.config(), "--work-path", g.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = g.dir, orphanProof()
	cmd.Env = []string{"HOME=" + g.dir, "USER=" + g.user.Username, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr.Credential = g.credential
	return cmd
}

func (g *giteaHome) run(args ...string) error {
	if out, err := g.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("gitea %s: %w\n%s", args[0], err, out)
	}
	return nil
}

// serve starts the web server, and returns its address once it is healthy.
func (g *giteaHome) serve(t testing.TB) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := "http://" + listener.Addr().String()
	if err := errors.Join(g.configure(listener.Addr().(*net.TCPAddr).Port), listener.Close()); err != nil {
		return "", err
	}
	var log strings.Builder
	cmd := g.command("web")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	if err := cmd.Start(); err != nil {
		return "", err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	stop := func() {
		select {
		case <-exited:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			<-exited
		}
	}
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("Gitea's log:\n%s", &log)
		}
	})

	client := http.Client{Timeout: 5 * time.Second}
	for timeout := time.After(2 * time.Minute); ; {
		if reply, err := client.Get(address + "/api/healthz"); err == nil {
			if reply.Body.Close(); reply.StatusCode == http.StatusOK {
				return address, nil
			}
		}
		select {
		case <-exited:
			return "", fmt.Errorf("gitea web exited:\n%s", &log)
		case <-timeout:
			stop()
			return "", fmt.Errorf("gitea web did not become healthy:\n%s", &log)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
