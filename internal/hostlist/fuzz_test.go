package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func FuzzExpand(f *testing.F) {
	for _, list := range []string{
		"a,gpu-[01-04,09].example.com", "r[1,3]n[08-09]", "a[998-1000]", "a[2-1]", "a[", "a,,b", "a[0-255][0-255][0-1]",
		"a[0-65535],b", strings.Repeat("a", 300) + "[1-9]",
	} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil {
			return
		}
		if len(names) == 0 || len(names) > Most {
			t.Fatalf("it has %d names", len(names))
		}
		for _, name := range names {
			if name == "" || len(name) > longest || strings.ContainsAny(name, ",[]") {
				t.Fatalf("%q is no name", name)
			}
		}
		some := names[:min(len(names), 100)]
		if again, err := Expand(strings.Join(some, ",")); !slices.Equal(again, some) {
			t.Errorf("its names read back as %q, %v", again, err)
		}
	})
}
