package load

import (
	"fmt"
	"strconv"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/muster-hpc/muster/schema"
)

// A shape is what the schema allows in one place. It is a record, with fields;
// a map, with key and element; a list, with element alone; or a single value.
//
// CUE could check a cluster against the schema in one step, but it stops short
// of some mistakes when it meets others, and places a missing field in the
// schema. Walking the shapes finds them all, and leaves CUE the single values.
type shape struct {
	// definition is the name of the definition that it comes from, if any.
	definition string
	value      cue.Value

	fields map[string]*shape
	// order lists the fields as the schema does, and needed those required.
	order, needed []string
	key, element  *shape

	// want describes the single values allowed, and choices lists them if few.
	want    string
	choices []string
	verdict map[any]bool

	// opened is set once all but value has been read. A record's fields are
	// opened only when needed, since a config uses a small part of the schema.
	opened bool
}

// readShapes returns the shape of a whole package.
// It is not safe for concurrent use.
func readShapes() *shape {
	definitions := cuecontext.New().CompileString(schema.Definitions())
	top := &shape{opened: true, order: []string{"cluster", "fleet"}, fields: map[string]*shape{}}
	for name, definition := range map[string]string{"cluster": "#Cluster", "fleet": "#Fleet"} {
		s := newShape(definitions.LookupPath(cue.ParsePath(definition)), "")
		s.definition, top.fields[name] = definition, s
	}
	return top
}

func newShape(v cue.Value, want string) *shape { return (&shape{value: v, want: want}).open() }

// open reads the shape from the schema, unless that has been done. The schema
// is embedded, and the tests open all of it.
func (s *shape) open() *shape {
	if s.opened {
		return s
	}
	s.opened = true
	v := s.value
	described := []cue.Value{v}
	if root, path := v.ReferencePath(); root.Exists() {
		s.definition = path.String()
		described = append(described, root.LookupPath(path))
	}
	for _, d := range described {
		attr := d.Attribute("want")
		if text, err := attr.String(0); err == nil {
			s.want = text
		}
	}
	switch v.IncompleteKind() {
	case cue.StructKind:
		s.readFields(v)
	case cue.ListKind:
		s.element = newShape(v.LookupPath(cue.MakePath(cue.AnyIndex)), s.want)
	case cue.BottomKind:
		panic(fmt.Sprintf("read the embedded schema: %v", v.Err()))
	default:
		s.readChoices(described[len(described)-1])
	}
	return s
}

func (s *shape) readFields(v cue.Value) {
	fields, err := v.Fields(cue.Optional(true), cue.Patterns(true))
	if err != nil {
		panic(fmt.Sprintf("read the embedded schema: %v", err))
	}
	for fields.Next() {
		selector := fields.Selector()
		if selector.ConstraintType() == cue.PatternConstraint {
			s.key, s.element = newShape(selector.Pattern(), ""), newShape(fields.Value(), s.want)
			return
		}
		name := selector.Unquoted()
		if s.fields == nil {
			s.fields = map[string]*shape{}
		}
		s.fields[name] = &shape{value: fields.Value()}
		s.order = append(s.order, name)
		if needed := fields.Value().Attribute("needed"); needed.Err() == nil || selector.ConstraintType() == cue.RequiredConstraint {
			s.needed = append(s.needed, name)
		}
	}
}

func (s *shape) readChoices(v cue.Value) {
	s.verdict = map[any]bool{}
	options := []cue.Value{v}
	if op, parts := v.Expr(); op == cue.OrOp {
		options = parts
	}
	var quoted []string
	for _, option := range options {
		if text, err := option.String(); err == nil && text != "" {
			s.choices, quoted = append(s.choices, text), append(quoted, strconv.Quote(text))
		}
	}
	switch {
	case s.want != "":
	case len(quoted) > 0:
		s.want = list(quoted, "or")
	case v.IncompleteKind() == cue.BoolKind:
		s.want = "true or false"
	case v.IncompleteKind() == cue.StringKind:
		s.want = "text in quotes"
	}
}

// allows reports whether a string, an int64, a float64 or a bool fits a single value.
func (s *shape) allows(x any) bool {
	ok, known := s.verdict[x]
	if !known {
		ok = s.value.FillPath(cue.Path{}, x).Validate(cue.Concrete(true)) == nil
		s.verdict[x] = ok
	}
	return ok
}

// describe says what belongs in this place, to follow "must be".
func (s *shape) describe() string {
	switch {
	case s.fields != nil:
		names := s.needed
		if len(names) == 0 {
			names = s.order[:1]
		}
		example := ""
		for _, name := range names {
			example += ", " + name + ": ..."
		}
		return "fields in braces, such as {" + example[2:] + "}"
	case s.key != nil && s.element.fields != nil:
		return "named entries in braces, such as {NAME: {...}}"
	case s.key != nil && s.element.key != nil:
		return "named groups in braces, such as {GROUP: {NAME: {...}}}"
	case s.key != nil:
		return "named entries in braces, such as {NAME: VALUE}, where each value is " + s.element.want
	case s.element != nil:
		return "a list in square brackets, where each item is " + s.element.want
	}
	return s.want
}

// find returns the paths below s at which a field has this name.
func (s *shape) find(name string) []string {
	if s.key != nil {
		paths := s.element.find(name)
		for i := range paths {
			paths[i] = "NAME." + paths[i]
		}
		return paths
	}
	var paths []string
	for _, field := range s.order {
		if field == name {
			return []string{field}
		}
		for _, p := range s.fields[field].open().find(name) {
			paths = append(paths, field+"."+p)
		}
	}
	return paths
}
