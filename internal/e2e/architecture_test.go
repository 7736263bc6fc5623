package e2e

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestImportsRunDownTheArchitecturesTable(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "## The code")
	table, _, _ = strings.Cut(table, "\n## ")
	rows := map[string]int{}
	for i, row := range regexp.MustCompile(`(?m)^\| [^|]+`).FindAllString(table, -1) {
		for _, written := range regexp.MustCompile("`([^`{]+)\\{?([^`}]*)\\}?`").FindAllStringSubmatch(row, -1) {
			for name := range strings.SplitSeq(written[2], ",") {
				dir := written[1] + name
				if _, err := os.Stat("../../" + dir); err != nil {
					t.Errorf("the table names %s: %v", dir, err)
				}
				rows[dir] = i
			}
		}
	}
	rowOf := func(pkg string) int {
		for dir := pkg; dir != "."; dir = path.Dir(dir) {
			if row, ok := rows[dir]; ok {
				return row
			}
		}
		t.Fatalf("the table has no row for %s", pkg)
		return 0
	}

	const module = "github.com/muster-hpc/muster/"
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], module)
		row := rowOf(pkg)
		for _, imported := range paths[1:] {
			if imported, ours := strings.CutPrefix(imported, module); ours && rowOf(imported) < row {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}
