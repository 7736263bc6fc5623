package load

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/schema"
)

// marker parts a page: the prose above it is edited in place.
const marker = "<!-- The rest is generated: UPDATE_DOCS=1 go test ./internal/load -run TestDocs -->\n"

func TestDocsAreCurrent(t *testing.T) {
	for name, generated := range map[string]string{
		"../../docs/configuration.md": fieldReference(t),
		"../../docs/machine-types.md": catalogueReference(),
		"../../docs/providers.md":     capabilityMatrix(),
	} {
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		prose, _, _ := strings.Cut(string(page), marker)
		if _, ok := updated(t, "UPDATE_DOCS", name, []byte(prose+marker+generated)); !ok {
			t.Errorf("%s is stale; run UPDATE_DOCS=1 go test ./internal/load -run TestDocs", name)
		}
	}
}

// Each example that opens with its file's name is part of one repo.
func TestDocsExamplesLoad(t *testing.T) {
	repo := files{}
	for _, name := range []string{"configuration.md", "machine-types.md", "policies.md", "costs.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range regexp.MustCompile("(?s)```cue\n// (\\S+\\.cue)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			repo[m[1]] = strings.ReplaceAll(m[2], "ssh-ed25519 AAAA...", publicKey)
		}
	}
	if got := len(valid(t, repo).Fleet.Clusters); got != 2 {
		t.Errorf("the examples give %d clusters, want 2", got)
	}
}

func comment(v cue.Value) string {
	var words []string
	for _, group := range v.Doc() {
		words = append(words, strings.Fields(group.Text())...)
	}
	return strings.Join(words, " ")
}

func fieldReference(t *testing.T) string {
	top := openAll(readShapes())
	var text strings.Builder
	// A record that is used in several places is described at the first.
	headings := map[string]string{}
	var section func(path string, s *shape)
	section = func(path string, s *shape) {
		fmt.Fprintf(&text, "\n### `%s`\n\n| Field | Value | Meaning |\n| --- | --- | --- |\n", path)
		var after []func()
		for _, name := range s.order {
			field, doc := s.fields[name], comment(s.fields[name].value)
			needed := slices.Contains(s.needed, name)
			if !strings.HasPrefix(doc, name+" ") || !needed && !strings.Contains(doc, "Default: ") {
				t.Errorf("the comment on %s.%s must start with its name and give its default: %q", path, name, doc)
			}
			record, inner := field, path+"."+name
			for record.key != nil {
				record, inner = record.element, inner+".NAME"
			}
			value := record.want
			switch {
			case record.fields != nil:
				if headings[record.definition] == "" {
					headings[record.definition] = inner
					after = append(after, func() { section(inner, record) })
				}
				heading := headings[record.definition]
				value = fmt.Sprintf("[fields](#%s)", strings.ToLower(strings.ReplaceAll(heading, ".", "")))
			case record.element != nil:
				value = "list, each " + record.element.want
			}
			if field.key != nil {
				verb := map[bool]string{true: "is ", false: "has "}[field.key.choices != nil]
				if field.element.key != nil {
					value = "maps to " + value
				}
				value = "map to " + value + "; a name " + verb + field.key.want
			}
			label := "`" + name + "`"
			if needed {
				label += " (required)"
			}
			fmt.Fprintf(&text, "| %s | %s | `%s`%s |\n", label, value, name, strings.TrimPrefix(doc, name))
		}
		for _, describe := range after {
			describe()
		}
	}
	section("cluster", top.fields["cluster"])
	section("fleet", top.fields["fleet"])
	return text.String()
}

func catalogueReference() string {
	types := schema.Catalogue()
	names := sortedKeys(types)
	kind := func(name string) string { return name[:strings.LastIndexByte(name, '-')] }
	slices.SortStableFunc(names, func(a, b string) int {
		x, y := types[a], types[b]
		return cmp.Or(cmp.Compare(y.GPUMemoryGiB, x.GPUMemoryGiB), cmp.Compare(x.Family, y.Family),
			cmp.Compare(kind(a), kind(b)), cmp.Compare(x.CPUs, y.CPUs), cmp.Compare(x.MemoryMiB, y.MemoryMiB))
	})
	gib := func(m schema.MachineType) string {
		return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.2f", float64(m.MemoryMiB)/1024), "0"), ".")
	}

	var text strings.Builder
	for i, name := range names {
		m := types[name]
		if i == 0 || types[names[i-1]].Family != m.Family {
			fmt.Fprintf(&text, "\n## %s\n\n%s\n", m.Family, familyFacts(m))
			if m.GPUs > 0 {
				text.WriteString("| Type | vCPUs | Memory, GiB | GPUs | Local SSD, GiB | Capacity models |\n| --- | ---: | ---: | ---: | ---: | --- |\n")
			} else {
				text.WriteString("| Type | vCPUs | Memory, GiB |\n| --- | ---: | ---: |\n")
			}
		}
		fmt.Fprintf(&text, "| `%s` | %d | %s |", name, m.CPUs, gib(m))
		if m.GPUs > 0 {
			fmt.Fprintf(&text, " %d | %d | %s", m.GPUs, m.LocalSSDGiB, strings.Join(m.Models, ", "))
			if m.ConfidentialType != "" {
				fmt.Fprintf(&text, "; can be confidential (%s) in %s", m.ConfidentialType, list(m.ConfidentialZones, "and"))
			}
			text.WriteString(" |")
		}
		text.WriteString("\n")
	}
	return text.String()
}

func familyFacts(m schema.MachineType) string {
	var text strings.Builder
	item := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "- %s: %s\n", label, value)
		}
	}
	item("CPU", strings.TrimSuffix(m.Arch+", "+m.CPUPlatform, ", "))
	if m.GPUs > 0 {
		item("GPU", fmt.Sprintf("`%s` with %d GiB, `%s` in Slurm", m.Accelerator, m.GPUMemoryGiB, m.GPUType))
	} else {
		item("Capacity models", strings.Join(m.Models, ", "))
	}
	item("Boot disks, the default first", strings.Join(m.BootDiskTypes, ", "))
	var limits []string
	for limit, applies := range map[string]bool{
		"Persistent Disk": m.HyperdiskOnly, "regional Persistent Disk": m.NoRegionalDisk, "Windows": m.NoWindows,
		"sole tenancy": m.NoSoleTenancy, "live migration": m.NoLiveMigration, "change of type in place": m.FixedType,
	} {
		if applies {
			limits = append(limits, limit)
		}
	}
	item("Not supported", strings.Join(asSet(limits), ", "))
	if m.DomainSize > 0 {
		item("NVLink domain", fmt.Sprintf("%d machines", m.DomainSize))
	}
	if m.Home != nil {
		item("Recommended `/home`", fmt.Sprintf("%d GiB of `%s`", m.Home.SizeGiB, m.Home.Tier))
	}
	item("Known zones", strings.Join(m.Zones, ", "))
	return text.String()
}
