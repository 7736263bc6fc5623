package schema

import (
	"embed"
	"strings"
)

// ImportPath is where a config repo's CUE imports the definitions from.
const ImportPath = "github.com/muster-hpc/muster/schema"

//go:embed *.cue
var sources embed.FS

// Definitions returns the CUE source that defines #Fleet and #Cluster, as one file.
func Definitions() string {
	var all strings.Builder
	for i, name := range []string{"schema", "cluster", "machines", "hosts", "kubernetes", "capacity", "volume", "recipe", "health", "slurm", "firewall", "console", "machinetype", "values"} {
		data, _ := sources.ReadFile(name + ".cue") // It is embedded.
		text := string(data)
		if i > 0 {
			_, text, _ = strings.Cut(text, "\n") // The package clause.
		}
		all.WriteString(text)
	}
	return all.String()
}
