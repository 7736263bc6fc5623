//go:build linux

package metrics

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/deploy"
	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// gpuMetrics returns every one that package gpu declares.
func gpuMetrics(t testing.TB) (all []gpu.Metric) {
	for _, name := range matches(`Metric = "(\w+)"`, read(t, "../gpu/reading.go")) {
		all = append(all, gpu.Metric(name))
	}
	return all
}

// checkNames compares what a Prometheus holds, of a cluster that has something of
// everything, with the docs, the alerts and the dashboard.
func checkNames(t *testing.T, prometheus *api) {
	served, err := prometheus.values(t.Context(), "__name__", `{cluster="lab"}`, time.Now().Add(-time.Hour), time.Now())
	must(t, err)
	const name = `\b((?:muster|prometheus|node)_[a-z]\w+|(?:node|user|cluster):\w+:\w+)\b`
	docs, dashboard := read(t, "../../../docs/metrics.md"), read(t, "../../../deploy/grafana-dashboard.json")
	for file, text := range map[string]string{"docs": docs, "alerts": deploy.Alerts, "dashboard": dashboard} {
		for _, named := range matches(name, text) {
			if !slices.Contains(served, named) && named != "node_exporter" {
				t.Errorf("%s, in the %s, is not served", named, file)
			}
		}
	}
	for _, metric := range served {
		if !strings.Contains(docs, "`"+metric+"`") && !strings.HasPrefix(metric, "scrape_") && !strings.HasPrefix(metric, "ALERTS") {
			t.Errorf("the docs lack %s", metric)
		}
	}
	var board struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(dashboard), &board))
	variables := strings.NewReplacer("$cluster", "lab", "$node", ".+", "$job_id", ".+", "$__rate_interval", "1m", "$__range", "1h")
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			if found, err := prometheus.instant(t.Context(), time.Now(), variables.Replace(target.Expr)); len(found) == 0 {
				t.Errorf("panel %q shows nothing for %s: %v", panel.Title, target.Expr, err)
			}
		}
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	t.Parallel()
	docs, cases := read(t, "../../../docs/metrics.md"), read(t, "../../../deploy/alerts_test.yml")
	for _, alert := range matches(`alert: (\w+)`, deploy.Alerts) {
		if !strings.Contains(docs, "`"+alert+"`") || !strings.Contains(cases, `alertname="`+alert+`"`) {
			t.Errorf("%s is missing from the docs or from alerts_test.yml", alert)
		}
	}
	for _, measure := range wire.Measures() {
		if !strings.Contains(docs, "`"+string(measure)+"`") {
			t.Errorf("the docs lack %s", measure)
		}
	}
	_, err := host.Run(t.Context(), time.Minute, debian(t, promtoolProgram), "test", "rules", "../../../deploy/alerts_test.yml")
	must(t, err)
}
