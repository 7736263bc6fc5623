package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const webDir = "../server/console/web"

// A console is the API of a serve that has printed its address and token.
type console struct {
	w                   *world
	address, url, token string
}

func (w *world) console(printed string) *console {
	w.Helper()
	c := &console{w: w, address: strings.TrimPrefix(printed, "The console is at ")}
	var found bool
	if c.url, c.token, found = strings.Cut(c.address, "/#token="); !found {
		w.Fatalf("%q is not the console's address", printed)
	}
	return c
}

func (c *console) get(route string) (code int, body string) {
	c.w.Helper()
	req, err := http.NewRequest(http.MethodGet, c.url+route, nil)
	c.w.must(err)
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := http.DefaultClient.Do(req)
	c.w.must(err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	c.w.must(err)
	return resp.StatusCode, string(data)
}

// shows waits until a route of the API answers with each of the parts.
func (c *console) shows(route string, parts ...string) {
	c.w.Helper()
	for _, part := range parts {
		c.w.eventually(route+" shows "+part, func() bool {
			_, body := c.get("/api/v1" + route)
			return strings.Contains(body, part)
		})
	}
}

// needBrowser returns the path of Chromium.
func needBrowser(t *testing.T) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	for _, file := range []string{"node_modules/playwright-core", "src/vendor/uPlot.esm.js"} {
		if err == nil {
			_, err = os.Stat(filepath.Join(webDir, file))
		}
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%v; run make host browser", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

// browse runs one of the console's browser tests. A line of its that starts with a
// question mark names one of deeds, and is answered with what that returns.
func (w *world) browse(script string, scene map[string]any, deeds map[string]func(args ...string) string) {
	w.Helper()
	encoded, err := json.Marshal(scene)
	w.must(err)
	cmd := exec.Command("node", filepath.Join(webDir, "test", script))
	cmd.Env = append(os.Environ(), "SCENE="+string(encoded))
	in, err := cmd.StdinPipe()
	w.must(err)
	out, err := cmd.StdoutPipe()
	w.must(err)
	cmd.Stderr = cmd.Stdout
	w.must(cmd.Start())
	// At the end of its input the script fails, and closes its browser.
	defer func() {
		_ = in.Close()
		_, _ = io.Copy(io.Discard, out)
		if err := cmd.Wait(); err != nil {
			w.Errorf("%s: %v", script, err)
		}
	}()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var words []string
		if asked, is := strings.CutPrefix(lines.Text(), "?["); !is || json.Unmarshal([]byte("["+asked), &words) != nil {
			w.Log(lines.Text())
			continue
		}
		w.must(json.NewEncoder(in).Encode(deeds[words[0]](words[1:]...)))
	}
}
