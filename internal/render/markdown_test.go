package render

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"github.com/muster-hpc/muster/schema/plan"
)

// everything returns a plan that has text in each place that foreign text can reach.
func everything(text string) plan.Plan {
	key := plan.QuotaKey{Project: text, Region: text, ID: text}
	finding := plan.Finding{Rule: text, Severity: plan.Deny, Message: text, File: text, Line: 4}
	return plan.Plan{
		Commit: "1111111111111111", Base: "2222222222222222", Rules: 21, Unchecked: []string{text},
		Findings: []plan.Finding{finding, {Rule: text, Severity: plan.Warn, Message: text, File: text}},
		Quotas:   []plan.Quota{{QuotaKey: key, Known: true, Limit: 100, Used: 10, Planned: 30}},
		Clusters: []plan.Cluster{{Name: text}, {Name: text, Error: text}, {
			Name: text, Findings: []plan.Finding{finding}, JobsUnknown: text,
			Changes: []plan.Change{
				{Action: plan.Delete, Kind: plan.Volume, Name: text, Disruption: plan.Destroy, Waiting: text, WaitingFor: plan.WaitRetry},
				{Action: plan.Update, Kind: plan.Machine, Name: text, Pool: text, Disruption: plan.None, Existing: true,
					Fields: []plan.Field{{Name: text, From: "old", To: text}}, Uses: []plan.Use{{QuotaKey: key, Amount: 30}}},
			},
			Jobs: []plan.Job{{ID: text, Name: text, User: text, Partition: text, Nodes: 2, Awaited: true}},
			Cost: &plan.CostChange{After: plan.Cost{Unknown: []string{text}}, PricesAsOf: text},
		}},
	}
}

var codeElement = regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)

// skeleton renders a comment as a forge would, and drops what is inside code,
// where forges look for no mentions, references, emoji or links.
func skeleton(t *testing.T, markdown string) string {
	t.Helper()
	var out bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert([]byte(markdown), &out); err != nil {
		t.Fatal(err)
	}
	return codeElement.ReplaceAllString(out.String(), "<code/>")
}

var runnerCommand = regexp.MustCompile(`(?m)^\s*::|##\[|::(error|add-mask|stop-commands)|[\r\x00\x1b]`)

func TestForeignTextStaysText(t *testing.T) {
	pieces := []string{
		"`", "``", "```", "\n```\n", "~~~", "|", `\|`, `\`, "\n", "\r", "\n\n", " ", "\t", "\u2028", "\u00a0", "\x00", "\x1b[2J", "\xff", "é",
		"@ada", "@acme/ops", "#1", "acme/repo#2", ":tada:", "**b**", "_i_", "# h", "> q", "- [ ] t", "---", "$x$", "&amp;", "[^1]",
		"[l](https://example.com)", "![i](x)", "https://example.com", "www.example.com", "ada@example.com", "<b>", "</code>", "<!--", "-->",
		"::error::x", ":", "::", "::add-mask::x", "::stop-commands::x", "##[error]x", "#", "[", strings.Repeat("x", 118), strings.Repeat("`", 300),
	}
	texts := append([]string{}, pieces...)
	random := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		text := ""
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}
	for i, text := range texts {
		// Text that is all space is left out, and so has another skeleton.
		if strings.TrimSpace(text) == "" {
			text += "x"
		}
		p, harmless := everything(text), everything("x")
		if i%2 == 0 {
			p.Offline, p.Findings, harmless.Offline, harmless.Findings = true, nil, true, nil
		}
		got := Markdown(p, 1<<20)
		if diff := cmp.Diff(skeleton(t, Markdown(harmless, 1<<20)), skeleton(t, got)); diff != "" {
			t.Fatalf("%q became markup:\n%s", text, diff)
		}
		var log strings.Builder
		Printer{Out: &log}.Plan(p)
		if found := runnerCommand.FindString(got + log.String()); found != "" || !utf8.ValidString(got) {
			t.Fatalf("%q leaves %q, or invalid UTF-8, in:\n%s%s", text, found, got, &log)
		}
	}
}

// The parser of the test above has no limit to a fence's length, and GitHub's has.
func TestNoFenceIsTooLongForGitHub(t *testing.T) {
	for n := range 100 {
		if got := code(strings.Repeat("`", n)+" @ada", maxMessage); strings.Contains(got, strings.Repeat("`", 81)) {
			t.Fatalf("%d backticks are quoted as %s", n, got)
		}
	}
}

func TestAnEarlyRefusalCountsNoRules(t *testing.T) {
	var log strings.Builder
	Printer{Out: &log}.Validation(plan.Plan{Clusters: []plan.Cluster{{Name: "lab", Findings: []plan.Finding{{Severity: plan.Deny}}}}})
	inOrder(t, log.String(), "Refused: 1 cluster before any rule ran, with 1 denial and 0 warnings.")
}

func TestQuotedTextIsStillReadable(t *testing.T) {
	inOrder(t, Markdown(everything("from ::/0 or fe80::1 <b> @ada"), 1<<20), "`from ::/0 or fe80::1 <b> @ada`")
}

func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", part, clip(text, 4000))
		}
	}
}

func TestACommentLeadsWithWhatMatters(t *testing.T) {
	p := everything("x")
	p.Findings, p.Clusters[0].Name = p.Findings[1:], "idle"
	p.Clusters = append(p.Clusters, plan.Cluster{Name: "quiet"})
	c := &p.Clusters[2]
	c.JobsUnknown, c.Jobs[0].End = "", time.Date(2027, 1, 2, 3, 4, 0, 0, time.UTC)
	c.Cost = &plan.CostChange{Before: plan.Cost{Hourly: 2, Monthly: 1460}, After: plan.Cost{Hourly: 1500.5, Monthly: 1095365}, PricesAsOf: "2026-01"}
	inOrder(t, Markdown(p, 1<<20), "Refused with 1 denial; 1 to delete; destroys data", "`111111111111` into `222222222222`", "21 rules",
		"#### Denied", "`x:4`", "#### Destructive", "destroys its data", "#### Warnings", "#### Cluster", "- delete volume", "Already due", "~ update",
		"until 2027-01-02 03:04 UTC at the latest, for 1 job", "60 of 100", "| $2.00 | $1,500.50 | +$1,498.50 |", "| $1,460 | $1,095,365 | +$1,093,905 |",
		"`2026-01`", "\nNo changes to `idle`, `quiet`.\n")
}

func TestAnUnknownPriceIsNeverZero(t *testing.T) {
	p := everything("x")
	p.Clusters[2].Cost = &plan.CostChange{
		Before: plan.Cost{Unknown: []string{"a4x"}}, After: plan.Cost{Hourly: 2, Monthly: 1460, Unknown: []string{"a4x"}},
	}
	var log strings.Builder
	Printer{Out: &log}.Plan(p)
	inOrder(t, Markdown(p, 1<<20), "| per hour | unknown | unknown (at least $2.00) | unknown |", "No price for `a4x`")
	inOrder(t, log.String(), "cost: unknown -> unknown (at least $2.00) an hour", "no price for: a4x")
}

// flood returns 5,000 changes that cannot be grouped, with the deletions last.
func flood(deletions, denials int) plan.Plan {
	p := plan.Plan{Rules: 21, Clusters: make([]plan.Cluster, 50)}
	for i := range 5000 {
		c := &p.Clusters[i/100]
		c.Name = fmt.Sprint("c", i/100)
		change := plan.Change{Action: plan.Update, Kind: plan.User, Name: fmt.Sprint("u", i), Disruption: plan.None, Fields: []plan.Field{{Name: "uid", To: "é"}}}
		if i >= 5000-deletions {
			change.Action, change.Kind, change.Disruption = plan.Delete, plan.Machine, plan.Release
		}
		if i == 4999 {
			change.Kind, change.Disruption = plan.Volume, plan.Destroy
		}
		c.Changes = append(c.Changes, change)
		if i >= 4000 {
			f := plan.Finding{Rule: "r", Severity: plan.Warn, Message: fmt.Sprint("finding ", i, strings.Repeat(" why", 20))}
			if i >= 5000-denials {
				f.Severity = plan.Deny
			}
			c.Findings = append(c.Findings, f)
		}
	}
	return p
}

func TestAFloodKeepsDenialsAndDeletionsAndSaysWhatWasCut(t *testing.T) {
	got := Markdown(flood(3, 2), 65_000)
	inOrder(t, got, "21 rules", "finding 4998", "finding 4999", "delete volume u4999", "delete machine u4997", "delete machine u4998", "**Cut to fit:**")
	inOrder(t, got, "**Cut to fit:**", fmt.Sprint(5000-strings.Count(got, "\n~ update")-strings.Count(got, "\n- delete"), " changes"))
	inOrder(t, got, "**Cut to fit:**", fmt.Sprint(1000-strings.Count(got, "`finding "), " warnings"))

	// Neither of the two may crowd the other out.
	got = Markdown(flood(5000, 1000), 65_000)
	denials, deletions := strings.Count(got, "`finding "), strings.Count(got, "`delete ")
	if denials < 100 || deletions < 100 || strings.Contains(got, "#### Cluster") {
		t.Errorf("%d denials and %d deletions were kept", denials, deletions)
	}
	inOrder(t, got, "delete volume u4999", "**Cut to fit:**", fmt.Sprint(1000-denials, " denials"))
	inOrder(t, got, "**Cut to fit:**", fmt.Sprint(5000-deletions, " destructive changes"))
}

func TestACommentFitsAnyLimit(t *testing.T) {
	p := everything("é")
	whole := Markdown(p, 1<<20)
	for limit := range len(whole) + 1 {
		got := Markdown(p, limit)
		if len(got) > limit || !utf8.ValidString(got) || strings.Count(got, "```")%2 != 0 {
			t.Fatalf("a limit of %d gives %d bytes:\n%s", limit, len(got), got)
		}
		if said := strings.Contains(got, "ut to fit"); limit > 200 && said != (limit < len(whole)) {
			t.Fatalf("at %d of %d bytes, whether it says that it was cut is %v", limit, len(whole), said)
		}
	}
	if got := Markdown(flood(5000, 1000), 65_000); len(got) > 65_000 || len(got) < 60_000 {
		t.Errorf("a flood takes %d of 65,000 bytes", len(got))
	}
}

func TestHeadlines(t *testing.T) {
	one := func(c plan.Cluster) plan.Plan { return plan.Plan{Clusters: []plan.Cluster{c}} }
	for want, p := range map[string]plan.Plan{
		"No changes (offline)":                                               {Offline: true},
		"1 cluster could not be read":                                        one(plan.Cluster{Error: "x"}),
		"No changes of its own; 1 change already due":                        one(plan.Cluster{Changes: []plan.Change{{Action: plan.Create, Existing: true}}}),
		"Refused with 2 denials; 4997 to update, 3 to delete; destroys data": flood(3, 2),
	} {
		if got := Headline(p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkMarkdown(b *testing.B) {
	p := flood(500, 500)
	for b.Loop() {
		Markdown(p, 65_000)
	}
}

func TestAPreviewOfUncommittedEditsNamesTheWorkingTree(t *testing.T) {
	for commit, want := range map[string]string{"2222222222222222": "the working tree", "1111111111111111": "111111111111"} {
		var text strings.Builder
		Printer{Out: &text}.Plan(plan.Plan{Commit: commit, Base: "2222222222222222"})
		if !strings.HasPrefix(text.String(), "Preview of merging "+want+" into 222222222222.") {
			t.Errorf("commit %s gives:\n%s", commit, &text)
		}
	}
}
