package toolkit

import (
	"fmt"
	"strings"
	"testing"

	"cuelang.org/go/cue/parser"

	"github.com/muster-hpc/muster/schema/plan"
)

func FuzzImport(f *testing.F) {
	f.Add(deployment, "")
	f.Add(deployment, blueprint)
	f.Add(edited("atlas", "$(vars.api_token)", "b200", "&a [*a]"), "")
	f.Fuzz(func(t *testing.T, deployment, blueprint string) {
		const secret = "hunter2-planted"
		if strings.Contains(deployment+blueprint, "hunter2") {
			t.Skip("it is no secret")
		}
		// A block or a quotation that is still open would make it part of another value.
		planted := strings.Replace(deployment, "\nvars:\n  d", "\nvars:\n  api_token: "+secret+"\n  d", 1)
		if before, _, _ := strings.Cut(deployment, "\nvars:\n  d"); strings.ContainsAny(before, `"'|>[{&`) || strings.ContainsAny(deployment, "&") {
			planted = deployment
		}
		im := read(planted)
		if blueprint != "" {
			im = read(planted, blueprint)
		}
		var text []byte
		if !plan.Denied(im.Findings) {
			var err error
			if text, err = im.Text(); err == nil {
				_, err = parser.ParseFile("cluster.cue", text)
			}
			if err != nil {
				t.Fatalf("an import that is not refused is not CUE: %v\n%s", err, text)
			}
		}
		if shown := fmt.Sprint(string(text), im.Findings, im.Notes, im.NotCarried); strings.Contains(shown, secret) {
			t.Errorf("the secret is in:\n%s", shown)
		}
	})
}
