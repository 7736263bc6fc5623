package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// CheckProgress says in a line how far a check has got.
func CheckProgress(r wire.CheckResult) string {
	if r.Problem != "" {
		return "the check is held up: " + r.Problem
	}
	known := 0
	for _, node := range r.Nodes {
		if node.Verdict != wire.VerdictUnchecked && node.Verdict != wire.VerdictSuspect {
			known++
		}
	}
	return fmt.Sprintf("%d of %s settled; %s running, %d waiting", known, count(len(r.Nodes), "node"), count(r.Running, "job"), r.Waiting)
}

var verdictLooks = map[wire.Verdict]struct{ word, color string }{
	wire.VerdictPassed: {"passed", plain}, wire.VerdictFailed: {"failed", red}, wire.VerdictSlow: {"slow", red},
	wire.VerdictSuspect: {"suspect", yellow}, wire.VerdictUnchecked: {"not checked", yellow}, wire.VerdictUntestable: {"cannot test", yellow},
}

// Check prints what a check has found, and what can be done about bad nodes.
func (p Printer) Check(cluster string, r wire.CheckResult) {
	var rows []tableRow
	names := map[wire.Verdict][]string{}
	for _, node := range r.Nodes {
		reached, expected := "", ""
		if node.BusBandwidth > 0 {
			reached, expected = fmt.Sprintf("%.1f GB/s", node.BusBandwidth), "no expectation"
			if node.Expected > 0 {
				expected = fmt.Sprintf("%g GB/s", node.Expected)
			}
		}
		look := verdictLooks[node.Verdict]
		rows = append(rows, tableRow{look.color, []string{node.Name, look.word, reached, expected, node.Reason}})
		names[node.Verdict] = append(names[node.Verdict], node.Name)
	}
	p.table("", []string{"NODE", "RESULT", "BUS BANDWIDTH", "EXPECTED", "WHY"}, rows)
	p.line(plain, "")
	for _, note := range r.Notes {
		p.line(yellow, "note: %s", note)
	}
	var totals []string
	for _, verdict := range []wire.Verdict{wire.VerdictPassed, wire.VerdictFailed, wire.VerdictSlow, wire.VerdictSuspect, wire.VerdictUntestable, wire.VerdictUnchecked} {
		if n := len(names[verdict]); n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", verdictLooks[verdict].word))
		}
	}
	p.line(bold, "Check %s: %s.", r.ID, strings.Join(totals, ", "))
	if !r.Done {
		p.line(plain, "It is not done; see muster check %s --show %s", cluster, r.ID)
	}
	if bad := slices.Concat(names[wire.VerdictFailed], names[wire.VerdictSlow]); len(bad) > 0 {
		p.line(plain, "No node was changed. To keep jobs off the bad ones, or to give them new machines:")
		p.line(plain, "  muster node cordon %s %s --reason 'check %s'", cluster, strings.Join(bad, " "), r.ID)
		p.line(plain, "  muster node replace %s %s", cluster, strings.Join(bad, " "))
	}
}
