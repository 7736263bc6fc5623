package policy

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSkippedStagesChangeNoBuiltInRule(t *testing.T) {
	quick, err := builtins()
	if err != nil {
		t.Fatal(err)
	}
	thorough, err := compileBuiltinsWith(newCompiler())
	if err != nil {
		t.Fatal(err)
	}
	for name, module := range thorough.compiler.Modules {
		if diff := cmp.Diff(module.String(), quick.compiler.Modules[name].String()); diff != "" {
			t.Errorf("%s needs one of needlessStages:\n%s", name, diff)
		}
	}
}
