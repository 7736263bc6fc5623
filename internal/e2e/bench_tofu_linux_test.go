package e2e

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// BenchmarkBesideOpenTofu has OpenTofu and muster each create so many machines in
// one sandbox, and then plan them. Both keep their state in a directory.
func BenchmarkBesideOpenTofu(b *testing.B) {
	installed := findOpenTofu(b)
	if !inNamespace() {
		// Any further parts of the pattern choose a size.
		_, sizes, _ := strings.Cut(flag.Lookup("test.bench").Value.String(), "/")
		output, err := againInNamespace(b, "-test.run=^$", "-test.bench=^"+b.Name()+"$/"+sizes, "-test.benchtime=1x", "-test.timeout=30m")
		for line := range strings.Lines(output) {
			if err != nil || strings.HasPrefix(line, "Benchmark") {
				fmt.Print(line)
			}
		}
		if err != nil {
			b.Fatal(err)
		}
		b.SkipNow() // The results are the child's.
	}
	raiseLoopback(b)
	bySize(b, []int{100, 1000}, func(b *testing.B, size int, t table) {
		w := hollowWorld(b, "--instant")
		dir, env := installed.prepare(w, "testdata/tofu-bench")
		command := w.toolCommand(installed.program, dir, env...)
		tofu := func(line string, args ...any) *exec.Cmd {
			return command(fmt.Sprintf(line, args...))
		}
		w.measure(tofu("init"))
		w.measure(tofu("apply -auto-approve -var machines=0"))
		w.lab(0, fmt.Sprintf("cluster: pools: gpu: maxSize: %d", size))
		w.converge()

		var theirs, ours struct{ create, plan cost }
		var whole cost
		w.slowly(func() {
			theirs.create = w.measure(tofu("apply -auto-approve -parallelism=100 -var machines=%d", size))
			theirs.plan = w.measure(tofu("plan -detailed-exitcode -parallelism=100 -var machines=%d", size))

			w.lab(size)
			ours.create = w.measure(w.command("apply", "--yes").Cmd)
			ours.plan = w.typical("plan", "--detailed-exitcode")

			// A second fleet starts from nothing: no network, mailbox, head or login node.
			w.repo = b.TempDir()
			w.write("clusters/fleet.cue", `fleet: name: "other"`, `cluster: gcp: {project: "acme-new", zone: "us-central1-a"}`)
			w.lab(size)
			whole = w.measure(w.command("apply", "--yes").Cmd)
		})
		faster := func(ours, theirs cost) map[string]float64 {
			return map[string]float64{"x-faster": theirs.wall.Seconds() / ours.wall.Seconds()}
		}
		t.row(b, "tofu-create", theirs.create, nil)
		t.row(b, "muster-create", ours.create, faster(ours.create, theirs.create))
		t.row(b, "muster-create-with-cluster", whole, faster(whole, theirs.create))
		t.row(b, "tofu-plan", theirs.plan, nil)
		t.row(b, "muster-plan", ours.plan, faster(ours.plan, theirs.plan))
		atMost(b, "Compute writes", max(ours.create.calls["compute"].Writes, whole.calls["compute"].Writes), 25)
		atMost(b, "calls of a plan", ours.plan.allCalls(), 30)
		atMost(b, "MiB of a plan", ours.plan.peakMiB, 100)
	})
}
