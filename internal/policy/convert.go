package policy

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"
)

// timeType is written as RFC 3339 in UTC, and as "" when it is zero.
var timeType = reflect.TypeFor[time.Time]()

// A member is a field of a struct under its JSON name.
type member struct {
	reflect.StructField
	key string
}

// members lists the fields that encoding/json would write.
func members(t reflect.Type) []member {
	var list []member
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous || !f.IsExported() || key == "-" {
			continue
		}
		if key == "" {
			key = f.Name
		}
		list = append(list, member{f, key})
	}
	return list
}

// regoType describes t to OPA's type checker. A JSON Schema would not do: OPA
// ignores additionalProperties, and so knows nothing of a map's values, such
// as the fields of a pool.
func regoType(t reflect.Type) types.Type {
	switch zero := reflect.Zero(t); {
	case t == timeType:
		return types.S
	case t.Kind() == reflect.Pointer:
		return regoType(t.Elem())
	case t.Kind() == reflect.Slice:
		return types.NewArray(nil, regoType(t.Elem()))
	case t.Kind() == reflect.Map:
		return types.NewObject(nil, types.NewDynamicProperty(types.S, regoType(t.Elem())))
	case t.Kind() == reflect.Struct:
		var properties []*types.StaticProperty
		for _, m := range members(t) {
			properties = append(properties, types.NewStaticProperty(m.key, regoType(m.Type)))
		}
		return types.NewObject(properties, nil)
	case t.Kind() == reflect.String:
		return types.S
	case t.Kind() == reflect.Bool:
		return types.B
	case zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return types.N
	}
	panic(fmt.Sprintf("the policy input cannot hold a %v", t))
}

// A converter turns Go values into Rego's. It differs from a trip through JSON
// in writing empty fields, and nil lists and maps as empty ones: in Rego, a
// comparison with a missing field is false either way round, which would let
// a change through. Only a nil pointer is left out.
type converter struct {
	members map[reflect.Type][]member
	// strings are shared, since a large plan repeats a few of them many times.
	strings map[string]*ast.Term
}

func newConverter() *converter {
	return &converter{members: map[reflect.Type][]member{}, strings: map[string]*ast.Term{}}
}

func (c *converter) convert(v reflect.Value) *ast.Term {
	switch {
	case v.Kind() == reflect.String:
		return c.text(v.String())
	case v.Kind() == reflect.Bool:
		return ast.InternedTerm(v.Bool())
	case v.CanInt():
		return ast.InternedTerm(v.Int())
	case v.CanUint():
		return ast.UIntNumberTerm(v.Uint())
	case v.CanFloat():
		return ast.NewTerm(ast.Number(strconv.FormatFloat(v.Float(), 'f', -1, 64)))
	case v.Type() == timeType:
		if t := v.Interface().(time.Time); !t.IsZero() {
			return c.text(t.UTC().Format(time.RFC3339))
		}
		return c.text("")
	case v.Kind() == reflect.Pointer:
		return c.convert(v.Elem())
	case v.Kind() == reflect.Slice:
		items := make([]*ast.Term, v.Len())
		for i := range items {
			items[i] = c.convert(v.Index(i))
		}
		return ast.ArrayTerm(items...)
	case v.Kind() == reflect.Map:
		items := make([][2]*ast.Term, 0, v.Len())
		for key, value := range v.Seq2() {
			items = append(items, ast.Item(c.text(key.String()), c.convert(value)))
		}
		return ast.ObjectTerm(items...)
	}
	return c.object(v, nil)
}

// object converts a struct, but for the fields that are given ready, by JSON name.
func (c *converter) object(v reflect.Value, ready map[string]*ast.Term) *ast.Term {
	fields, ok := c.members[v.Type()]
	if !ok {
		fields = members(v.Type())
		c.members[v.Type()] = fields
	}
	items := make([][2]*ast.Term, 0, len(fields))
	for _, m := range fields {
		if term, ok := ready[m.key]; ok {
			items = append(items, ast.Item(c.text(m.key), term))
		} else if field := v.FieldByIndex(m.Index); field.Kind() != reflect.Pointer || !field.IsNil() {
			items = append(items, ast.Item(c.text(m.key), c.convert(field)))
		}
	}
	return ast.ObjectTerm(items...)
}

func (c *converter) text(s string) *ast.Term {
	term, ok := c.strings[s]
	if !ok {
		term = ast.StringTerm(s)
		c.strings[s] = term
	}
	return term
}
