package toolkit

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-hpc/muster/internal/load/cuefile"
)

// MaxFile is the size of the largest file that is read. Google's are under 40 KiB.
const MaxFile = 4 << 20

// maxNodes bounds a file's keys and values, with its aliases written out.
const maxNodes = 20_000

// A place is a line of a file. The zero one is no file's.
type place struct {
	file string
	line int
}

// A value is a YAML node and its file. The zero one is absent.
type value struct {
	node *yaml.Node
	file string
	// name is that of the variable or setting that it was read from.
	name string
}

func (v value) set() bool { return v.node != nil }

func (v value) is(kind yaml.Kind) bool { return v.set() && v.node.Kind == kind }

func (v value) null() bool { return v.is(yaml.ScalarNode) && v.node.Tag == "!!null" }

// raw returns a scalar as it is written, less the spaces around it.
func (v value) raw() string {
	if !v.is(yaml.ScalarNode) || v.null() {
		return ""
	}
	return strings.TrimSpace(v.node.Value)
}

func (v value) place() place {
	if !v.set() || v.file == "" {
		return place{}
	}
	return place{v.file, v.node.Line}
}

func (v value) child(node *yaml.Node, name string) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{node, v.file, name}
}

func (v value) items() (items []value) {
	if v.is(yaml.SequenceNode) {
		for _, node := range v.node.Content {
			items = append(items, v.child(node, v.name))
		}
	}
	return items
}

// entries returns a mapping's values, each named by its key, with those of any
// merge key after its own.
func (v value) entries() (entries []value) {
	seen, earlier := map[*yaml.Node]bool{}, map[string]bool{}
	for queue := []value{v}; len(queue) > 0; queue = queue[1:] {
		m := queue[0]
		if !m.is(yaml.MappingNode) || seen[m.node] {
			continue
		}
		seen[m.node] = true
		own := len(entries)
		for pair := range slices.Chunk(m.node.Content, 2) {
			entry := m.child(pair[1], strings.TrimSpace(pair[0].Value))
			if pair[0].Tag == "!!merge" {
				queue = append(append(queue, entry), entry.items()...)
			} else if !earlier[entry.name] {
				entries = append(entries, entry)
			}
		}
		for _, entry := range entries[own:] {
			earlier[entry.name] = true
		}
	}
	return entries
}

var (
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
	// A paste may bring Markdown's fences along. One inside a script is indented.
	codeFence = regexp.MustCompile("(?m)^```[a-z]* *$")
	// A web page indents with spaces that do not break, and may hide some that have no width.
	webSpaces = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u200b", "")
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	// The library quotes the name of an alias, which may be a password that starts with a star.
	quotedName = regexp.MustCompile(`anchor '.*'`)
)

// parse returns a file's one mapping, or denies it. A flat file is one that may
// have been pasted, and means the same with no indentation.
func (im *Import) parse(f File, flat bool) value {
	top := place{f.Name, 1}
	if len(f.Data) > MaxFile {
		im.deny(top, "the file is larger than %d MiB, which no file of Toolkit's is; check its name", MaxFile>>20)
		return value{}
	}
	text := codeFence.ReplaceAllString(string(cuefile.Text(f.Data)), "")
	if flat = flat && !strings.Contains(text, "deployment_groups"); flat {
		text = webSpaces.Replace(text)
	}
	documents, err := decode(text)
	if err != nil && flat {
		if again, flatErr := decode(indentation.ReplaceAllString(text, "")); flatErr == nil {
			documents, err = again, nil
		}
	}
	switch {
	case err != nil:
		cause := err.Error()
		if m := yamlError.FindStringSubmatch(cause); m != nil {
			line, _ := strconv.Atoi(m[1])
			top.line, cause = max(line, 1), m[2]
		}
		if line, problem := oddSpace(text, top.line); problem != "" {
			im.deny(place{f.Name, line}, "this is not YAML: %s; write plain spaces, here and on the other lines", problem)
			break
		}
		im.deny(top, "this is not YAML: %s; look at this line and the next, and put a value that has punctuation in quotes", quotedName.ReplaceAllString(cause, "anchor"))
	case len(documents) == 0:
		im.deny(top, "the file is empty; give a deployment file, which has deployment_name and project_id under vars")
	case len(documents) > 1:
		im.deny(place{f.Name, documents[1].Line}, "a second YAML document starts here; keep one in each file")
	case documents[0].Kind != yaml.MappingNode:
		im.deny(place{f.Name, documents[0].Line}, "this is not one of Toolkit's files, which have lines of NAME: VALUE")
	case room(documents[0], maxNodes) < 0:
		im.deny(top, "the file has more than %d keys and values, counting what its aliases repeat, which no file of Toolkit's has; check its name", maxNodes)
	default:
		im.refuseRepeats(value{node: documents[0], file: f.Name})
		return value{node: documents[0], file: f.Name}
	}
	return value{}
}

// oddSpace looks on and beside the line of an error for a space that an editor
// shows as any other, and that the library's message does not name.
func oddSpace(text string, near int) (line int, problem string) {
	lines := strings.Split(text, "\n")
	for line := max(near-1, 1); line <= min(near+1, len(lines)); line++ {
		switch written := lines[line-1]; {
		case strings.HasPrefix(written, "\t"):
			return line, "this line is indented with a tab"
		case strings.ContainsAny(written, "\u00a0\u202f"):
			return line, "this line has a non-breaking space, as text from a web page may"
		}
	}
	return 0, ""
}

// room returns how many nodes are left once a node has been written out.
func room(node *yaml.Node, left int) int {
	if left--; node.Alias != nil && left >= 0 {
		return room(node.Alias, left)
	}
	for _, inner := range node.Content {
		if left >= 0 {
			left = room(inner, left)
		}
	}
	return left
}

func decode(text string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			documents = append(documents, root)
		}
	}
}

// refuseRepeats finds the keys that a mapping has twice, of which either may be meant.
func (im *Import) refuseRepeats(v value) {
	first := map[string]int{}
	for i, node := range v.node.Content {
		if v.is(yaml.MappingNode) && i%2 == 0 {
			if line, repeated := first[node.Value]; repeated {
				im.deny(place{v.file, node.Line}, "%s is set on line %d too; keep one of the two", node.Value, line)
			}
			first[node.Value] = node.Line
		}
		im.refuseRepeats(value{node: node, file: v.file})
	}
}
