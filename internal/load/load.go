package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	taskName = "load"
	// timeBudget covers every attempt. With the policies' isolate.TimeLimit it
	// stays under half a minute.
	timeBudget = 15 * time.Second
	// sharedStep is the step that reads the shared files. No cluster can have
	// this name.
	sharedStep = "/"
)

// The rules that findings are filed under.
const (
	ruleLayout = "layout"
	ruleSyntax = "syntax"
	ruleSchema = "schema"
	ruleLimits = "limits"
)

type request struct {
	Files map[string][]byte
	// Stopped says why an earlier attempt ended at a step, which is then skipped.
	Stopped map[string]string
}

// Task returns the work that Files runs in a child. Pass it to isolate.Serve.
func Task() isolate.Task {
	// A child runs one task at a time.
	shapes := sync.OnceValue(readShapes)
	return isolate.Task{Name: taskName, Run: func(input []byte) (any, error) {
		var req request
		if err := json.Unmarshal(input, &req); err != nil {
			return nil, fmt.Errorf("decode files: %w", err)
		}
		return evaluate(req, shapes()), nil
	}}
}

// Files loads a config repo from its files, keyed by slash-separated paths
// below its root. It reads nothing else. A mistake in the files, runaway CUE
// included, is a finding and never an error.
//
// A cluster that is in Sources but not in Fleet.Clusters has a denial, either
// of its own or, when every cluster shares it, in Config.Findings.
func Files(ctx context.Context, files map[string][]byte) (Config, error) {
	budget := isolate.NewBudget(timeBudget)
	req := request{Files: files, Stopped: map[string]string{}}
	for {
		var config Config
		err := budget.Run(ctx, taskName, req, &config)
		var stopped *isolate.Stopped
		switch {
		case err == nil:
			return config, nil
		case !errors.As(err, &stopped):
			return Config{}, fmt.Errorf("evaluate the config: %w", err)
		case budget.Spent():
			return abandoned(req, isolate.ErrTime.Error()), nil
		case stopped.Step == "" || req.Stopped[stopped.Step] != "":
			return abandoned(req, stopped.Error()), nil
		}
		// The other clusters still deserve an answer.
		req.Stopped[stopped.Step] = stopped.Error()
	}
}

// CheckTrusted returns the denials in files as one error. It evaluates them in
// this process with no limits, so it is only for CUE that muster itself wrote.
func CheckTrusted(files map[string][]byte) error {
	config := evaluate(request{Files: files}, readShapes())
	findings := config.Findings
	for _, name := range sortedKeys(config.Sources) {
		findings = append(findings, config.Sources[name].Findings...)
	}
	var errs []error
	for _, f := range findings {
		if f.Severity == plan.Deny {
			errs = append(errs, errors.New(f.Message))
		}
	}
	return errors.Join(errs...)
}

// abandoned is the answer when no attempt reached the end.
func abandoned(req request, why string) Config {
	config := emptyConfig()
	first := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(req.Files)) {
		if name := clusterOf(file); name != "" && (first[name] == "" || !isCUE(first[name])) {
			first[name] = file
		}
	}
	for name, file := range first {
		at := Position{file, 1}
		source := Source{Findings: []plan.Finding{}, Positions: map[string]Position{"": at}}
		if why := req.Stopped[name]; why != "" {
			source.Findings = append(source.Findings, runaway(at, "cluster "+name, why))
		}
		config.Sources[name] = source
	}
	config.Findings = append(config.Findings, runaway(Position{File: clustersDir}, "the config", why))
	return config
}

func runaway(at Position, what, why string) plan.Finding {
	return deny(ruleLimits, at, "evaluating %s was stopped because %s; look for a very large range, "+
		"nested loops or a definition that refers to itself", what, why)
}

func emptyConfig() Config {
	return Config{
		Fleet:    schema.Fleet{Clusters: []schema.Cluster{}},
		Findings: []plan.Finding{},
		Sources:  map[string]Source{},
	}
}
