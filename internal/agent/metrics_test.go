//go:build linux

package agent_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// awaitChart asks through the mailbox until the series that have a value above
// zero are the wanted ones.
func (c *cluster) awaitChart(q wire.SeriesQuery, want string) {
	c.Helper()
	params, err := json.Marshal(q)
	c.must(err)
	c.must(host.Await(c.Context(), 90*time.Second, func() error {
		id := rand.Text()
		open, err := json.Marshal(wire.Queries{Version: wire.Version, Open: []wire.Query{{ID: id, Kind: wire.QuerySeries, Params: params}}})
		c.must(err)
		c.Write(wire.QueriesKey, open)
		var answer wire.Answer
		c.must(host.Await(c.Context(), patience, func() error {
			object, err := c.Get(c.Context(), wire.AnswerPrefix+id)
			if err == nil {
				err = json.Unmarshal(object.Data, &answer)
			}
			return err
		}))
		if len(answer.Parts) == 0 {
			return fmt.Errorf("the head says: %s", answer.Error)
		}
		var chart wire.Chart
		c.must(json.Unmarshal(answer.Parts[0].Result, &chart))
		var got []string
		for _, series := range chart.Series {
			name := series.Node
			if series.GPU != nil {
				name += fmt.Sprint("/", *series.GPU)
			}
			for _, value := range series.Values {
				if value != nil && *value > 0 {
					got = append(got, name)
					break
				}
			}
		}
		if strings.Join(got, " ") != want || len(got) != len(chart.Series) {
			return fmt.Errorf("want %s, got %s", want, answer.Parts[0].Result)
		}
		return nil
	}))
}

func TestMetricsOfAJobComeBackThroughTheMailbox(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	ada := c.newLogin("ada")
	c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public()}}
	c.orders.Metrics = &wire.Metrics{RetentionMinutes: 7 * 24 * 60, RemoteWrite: map[string]wire.RemoteWrite{
		"tokenless": {URL: "http://" + headAddress + ":1/", TokenFile: "/etc/missing"},
	}}
	for _, name := range []string{gpu1, loginName, headName} {
		c.create(name)
	}
	c.apply()
	c.hold(ada, "--gpus=1", "true")
	job := c.hold(ada, "--gpus=2", "true")
	ofJob := wire.SeriesQuery{Job: job, By: wire.ByGPU, Measures: []wire.Measure{wire.GPUUtilization}}
	c.awaitChart(ofJob, gpu1+"/1 "+gpu1+"/2")
	c.release(ada, job)
	c.await("the job to leave the queue", func(r wire.Report) bool { return len(r.Jobs) == 1 })
	c.awaitChart(ofJob, gpu1+"/1 "+gpu1+"/2")
	c.awaitChart(wire.SeriesQuery{Window: "5m", By: wire.ByNode, Measures: []wire.Measure{wire.NodeMemory}}, gpu1+" "+headName+" "+loginName)
	// The remote's trouble is shown, and later orders take effect all the same.
	c.expectIn(c.apply().MetricsProblem, "remote write tokenless is off")
	c.expect(c.root(headName, "ps -o user= -C prometheus"), "nobody")
}
