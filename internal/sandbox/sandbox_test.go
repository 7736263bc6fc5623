package sandbox

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
)

func TestMain(m *testing.M) {
	Serve()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want one that says %q", err, says)
	}
}

// compute calls the Compute API of project test-project, and returns the reply.
func compute(t *testing.T, url, method, path, body string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url+"/compute/v1/projects/test-project/"+path, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK || bytes.Contains(reply, []byte(`"error"`)) {
		t.Fatalf("%s %s: %s, %v: %s", method, path, resp.Status, err, reply)
	}
	return string(reply)
}

func makeNetwork(t *testing.T, url string) {
	t.Helper()
	compute(t, url, http.MethodPost, "global/networks", `{"name": "net", "autoCreateSubnetworks": false}`)
}

func TestOnlyLoopbackHostsAndOriginsAreAnswered(t *testing.T) {
	s, err := Start(Options{Dir: t.TempDir(), Machines: Hollow})
	must(t, err)
	defer s.Close()
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"", "", http.StatusOK},
		{"localhost:1", "http://localhost:8080", http.StatusOK},
		{"[::1]:1", "https://127.0.0.1", http.StatusOK},
		{"example.test", "", http.StatusForbidden},
		{"127.0.0.1.example.test:80", "", http.StatusForbidden},
		{"", "https://example.test", http.StatusForbidden},
		{"", "http://localhost@example.test", http.StatusForbidden},
		{"", "null", http.StatusForbidden},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/sandbox/v1/info", nil)
		must(t, err)
		req.Host = c.host
		if c.origin != "" {
			req.Header.Set("Origin", c.origin)
		}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		resp.Body.Close()
		if resp.StatusCode != c.want {
			t.Errorf("Host %q, Origin %q: %s, want %d", c.host, c.origin, resp.Status, c.want)
		}
	}
}

func TestDirectoryServesOneSandboxAtATime(t *testing.T) {
	t.Parallel()
	options := Options{Dir: t.TempDir(), Machines: Hollow, Instant: true}
	first, err := Start(options)
	must(t, err)
	makeNetwork(t, first.URL)
	_, err = Start(options)
	refused(t, err, "in use by another program")
	must(t, first.Close())

	second, err := Start(Options{Dir: options.Dir})
	must(t, err)
	defer second.Close()
	compute(t, second.URL, http.MethodGet, "global/networks/net", "")
	if info, err := control.New(second.URL).Info(t.Context()); err != nil || info.Machines != Hollow {
		t.Errorf("resumed as %+v, %v", info, err)
	}
}

func TestHollowMachinesAnswerForTheirJobs(t *testing.T) {
	s, err := Start(Options{Dir: t.TempDir(), Machines: Hollow})
	must(t, err)
	defer s.Close()
	_, err = hollow.NewClient(s.URL, "lab").Jobs(t.Context())
	refused(t, err, `no head of a cluster "lab" has booted`)
}

func TestHollowMachinesStandInOnlyUnasked(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv(programs.CacheVariable, t.TempDir())
	if _, err := programs.Find(); err == nil {
		t.Skip("this computer has every program installed, so none can go missing")
	}
	_, err := Start(Options{Dir: t.TempDir(), Machines: Real})
	refused(t, err, "real machines cannot run here: ")

	var notices strings.Builder
	s, err := Start(Options{Dir: t.TempDir(), Notices: &notices})
	must(t, err)
	defer s.Close()
	if s.Machines != Hollow || !strings.Contains(notices.String(), "because real ones cannot run here: ") {
		t.Errorf("%s machines, after saying %q", s.Machines, &notices)
	}
}

func TestBadOptionsAndRecordsChangeNothing(t *testing.T) {
	const hollowRecord = `{"version": 1, "port": 1, "machines": "hollow"}`
	for _, c := range []struct {
		options      Options
		record, says string
	}{
		{Options{Machines: "solid"}, hollowRecord, `real or hollow, not "solid"`},
		{Options{Machines: Real}, hollowRecord, "has hollow machines"},
		{Options{Machines: Hollow, Root: "/"}, hollowRecord, "no root directory"},
		{Options{Root: "/"}, `{"version": 1, "machines": "real"}`, "were not made from /"},
		{Options{}, `{"version": 2, "port": "new"}`, "has version 2"},
		{Options{}, `{"name": "someone else's"}`, "not a sandbox's record"},
	} {
		c.options.Dir = t.TempDir()
		path := filepath.Join(c.options.Dir, recordFile)
		must(t, os.WriteFile(path, []byte(c.record), 0o644))
		_, err := Up(t.Context(), c.options)
		refused(t, err, c.says)
		entries, _ := os.ReadDir(c.options.Dir)
		if content, _ := os.ReadFile(path); len(entries) != 1 || string(content) != c.record {
			t.Errorf("%s: the directory holds %v, and the record %s", c.says, entries, content)
		}
	}
}
