package toolkit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/literal"

	"github.com/muster-hpc/muster/schema/plan"
)

// A field is one value of the cluster. One with no path is only a comment.
type field struct {
	path  []string
	value any
	// comment goes above the field or, in a volume, above the volume.
	comment string
	from    place
}

func (f field) dotted() string { return strings.Join(f.path, ".") }

func (im *Import) add(f field) { im.fields = append(im.fields, f) }

// put adds a field whose path holds none of the user's text.
func (im *Import) put(path string, v any, from place) {
	im.add(field{path: strings.Split(path, "."), value: v, from: from})
}

func (im *Import) putText(path string, v value) string {
	text, _ := im.text(v)
	im.put(path, text, im.resolve(v).place())
	return text
}

func (im *Import) has(path string) bool {
	return slices.ContainsFunc(im.fields, func(f field) bool { return f.dotted() == path })
}

// Text returns the cluster's file.
func (im *Import) Text() ([]byte, error) {
	blocks := declarations(im.fields, 0, 1)
	for _, f := range im.fields {
		if f.path == nil {
			blocks = append(blocks, strings.TrimSpace(commented(f.comment)))
		}
	}
	return format.Source([]byte("// Imported from Cluster Toolkit. The directory names the cluster.\npackage clusters\n\ncluster: {\n" + strings.Join(blocks, "\n\n") + "\n}\n"))
}

// declarations returns one for each label that the fields have at a depth.
func declarations(fields []field, depth, indent int) (lines []string) {
	var labels []string
	for _, f := range fields {
		if f.path != nil && !slices.Contains(labels, f.path[depth]) {
			labels = append(labels, f.path[depth])
		}
	}
	for _, label := range labels {
		inner := slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.path == nil || f.path[depth] != label })
		var text string
		first := inner[0]
		if len(first.path) == depth+1 {
			text = spell(first.value, indent+1)
		} else if below := declarations(inner, depth+1, indent); len(below) == 1 && !strings.HasPrefix(below[0], "//") {
			text = below[0]
		} else {
			text = "{\n" + strings.Join(declarations(inner, depth+1, indent+1), "\n") + "\n}"
		}
		if ast.StringLabelNeedsQuoting(label) {
			label = literal.Label.Quote(label)
		}
		if depth == 1 {
			label = commented(first.comment) + label
		}
		lines = append(lines, label+": "+text)
	}
	return lines
}

func spell(v any, indent int) string {
	switch v := v.(type) {
	case string:
		return literal.String.WithOptionalTabIndent(indent).Quote(v)
	case []string:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = literal.String.Quote(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprint(v)
}

func commented(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString("// " + strings.Map(func(r rune) rune {
			if r == '\t' || unicode.IsGraphic(r) {
				return r
			}
			return -1
		}, line) + "\n")
	}
	return b.String()
}

// yielding returns the part of a cluster, around a path, that the repo's shared
// files may overrule. It is empty for what makes it the deployment's cluster: its
// place, its machines and their capacity.
func yielding(path string) string {
	switch parts := strings.Split(path+"..", "."); {
	case parts[0] == "volumes":
		return "volumes." + parts[1]
	case parts[0] == "pools" && !slices.Contains([]string{"bootDisk", "labels", "image"}, parts[2]),
		parts[0] == "gcp" && parts[1] != "osLogin" && parts[1] != "nodeServiceAccount":
		return ""
	case parts[0] == "partitions" && parts[2] == "pools":
		return ""
	}
	return path
}

func within(path, outer string) bool { return outer != "" && strings.HasPrefix(path+".", outer+".") }

// Yield leaves to the repo's shared files the fields that they contradict, and
// lists them. It reports whether there were any.
func (im *Import) Yield(denials []plan.Finding) bool {
	before, own := len(im.fields), "clusters/"+im.Name+"/cluster.cue"
	for _, denial := range denials {
		// A denial that involves no other file is a mistake in the input.
		if !strings.Contains(strings.ReplaceAll(denial.File+" "+denial.Message, own, ""), ".cue") {
			continue
		}
		part := yielding(denial.Path)
		i := slices.IndexFunc(im.fields, func(f field) bool { return within(f.dotted(), part) })
		if i < 0 {
			continue
		}
		im.omit(im.fields[i].from, part, "the repo's shared files have their way: "+denial.Message)
		im.fields = slices.DeleteFunc(im.fields, func(f field) bool { return within(f.dotted(), part) })
		im.Notes = slices.DeleteFunc(im.Notes, func(note string) bool { return strings.Contains(note, " "+part+" ") })
		if part == "gcp.osLogin" {
			im.note(noteUIDs)
		}
	}
	return len(im.fields) < before
}

// Trace moves a finding from the cluster's file, which was not written, to the
// line of Toolkit's that the field came from.
func (im *Import) Trace(finding plan.Finding) plan.Finding {
	if finding.File != "clusters/"+im.Name+"/cluster.cue" {
		return finding
	}
	for _, f := range im.fields {
		if f.from.file != "" && (within(f.dotted(), finding.Path) || within(finding.Path, f.dotted())) {
			finding.File, finding.Line = f.from.file, f.from.line
			return finding
		}
	}
	finding.File, finding.Line = "", 0
	finding.Message += " (your files do not state this, so it is as in Google's blueprint, or a default; set it in a blueprint of your own)"
	return finding
}
