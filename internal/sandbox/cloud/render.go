package cloud

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// render returns the JSON of the selected part of a message or API struct. A
// mask that names a field which the type lacks is an error.
func render(v any, m mask, enumNumbers bool) ([]byte, error) {
	if msg, ok := v.(proto.Message); ok {
		if err := m.checkMessage(msg.ProtoReflect().Descriptor()); err != nil {
			return nil, err
		}
		return protojson.MarshalOptions{UseEnumNumbers: enumNumbers}.Marshal(m.cut(msg.ProtoReflect().Descriptor())(msg.ProtoReflect()).Interface())
	}
	if m == nil {
		return json.Marshal(v)
	}
	if err := m.checkType(reflect.TypeOf(v)); err != nil {
		return nil, err
	}
	tree, err := toTree(v)
	if err != nil {
		return nil, err
	}
	return json.Marshal(m.tree(tree))
}

func toTree(v any) (tree any, err error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	err = decodeJSON(data, &tree)
	return tree, err
}

func fieldNamed(d protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if d == nil {
		return nil
	}
	if field := d.Fields().ByJSONName(name); field != nil {
		return field
	}
	return d.Fields().ByTextName(name)
}

// checkMessage takes nil for a scalar, which has no fields.
func (m mask) checkMessage(d protoreflect.MessageDescriptor) error {
	for name, inner := range m {
		if name == "*" && inner == nil {
			continue
		}
		field := fieldNamed(d, name)
		if field == nil {
			return badSelection(name)
		}
		if field.IsList() {
			inner = inner.elements()
		}
		if !field.IsMap() {
			if err := inner.checkMessage(field.Message()); err != nil {
				return err
			}
			continue
		}
		for _, value := range inner {
			if err := value.checkMessage(field.MapValue().Message()); err != nil {
				return err
			}
		}
	}
	return nil
}

// cut returns a function that gives the selected part of a message, sharing its
// memory. Masking before marshalling, and looking each field up once for a whole
// list, is what makes a long list quick.
func (m mask) cut(d protoreflect.MessageDescriptor) func(protoreflect.Message) protoreflect.Message {
	if _, all := m["*"]; all || m == nil {
		return func(src protoreflect.Message) protoreflect.Message { return src }
	}
	var fields []protoreflect.FieldDescriptor
	var copies []func(dst protoreflect.Message, value protoreflect.Value)
	for name := range m {
		if field := fieldNamed(d, name); !slices.Contains(fields, field) {
			inner, _ := m.below(field.JSONName(), field.TextName())
			fields, copies = append(fields, field), append(copies, inner.copier(field))
		}
	}
	return func(src protoreflect.Message) protoreflect.Message {
		dst := src.New()
		for i, field := range fields {
			if src.Has(field) {
				copies[i](dst, src.Get(field))
			}
		}
		return dst
	}
}

// copier returns a function that sets a field to the selected part of a value.
func (m mask) copier(field protoreflect.FieldDescriptor) func(dst protoreflect.Message, value protoreflect.Value) {
	switch {
	case m == nil || field.Message() == nil:
		return func(dst protoreflect.Message, value protoreflect.Value) { dst.Set(field, value) }
	case field.IsList():
		cut := m.elements().cut(field.Message())
		return func(dst protoreflect.Message, value protoreflect.Value) {
			from, to := value.List(), dst.Mutable(field).List()
			for i := range from.Len() {
				to.Append(protoreflect.ValueOfMessage(cut(from.Get(i).Message())))
			}
		}
	case field.IsMap():
		return m.mapCopier(field)
	}
	cut := m.cut(field.Message())
	return func(dst protoreflect.Message, value protoreflect.Value) {
		dst.Set(field, protoreflect.ValueOfMessage(cut(value.Message())))
	}
}

func (m mask) mapCopier(field protoreflect.FieldDescriptor) func(dst protoreflect.Message, value protoreflect.Value) {
	cuts := map[string]func(protoreflect.Message) protoreflect.Message{}
	if d := field.MapValue().Message(); d != nil {
		for name := range m {
			inner, _ := m.below(name)
			cuts[name] = inner.cut(d)
		}
	}
	return func(dst protoreflect.Message, value protoreflect.Value) {
		for key, v := range value.Map().Range {
			name := key.String()
			if _, named := m[name]; !named {
				name = "*"
			}
			if _, selected := m[name]; !selected {
				continue
			}
			if cut := cuts[name]; cut != nil {
				v = protoreflect.ValueOfMessage(cut(v.Message()))
			}
			dst.Mutable(field).Map().Set(key, v)
		}
	}
}

// checkType is checkMessage for the structs of google.golang.org/api, whose
// JSON tags are their only schema.
func (m mask) checkType(t reflect.Type) error {
	switch {
	case m == nil, t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return nil
	case t.Kind() == reflect.Pointer:
		return m.checkType(t.Elem())
	case t.Kind() == reflect.Slice:
		return m.elements().checkType(t.Elem())
	}
	for name, inner := range m {
		if name == "*" && inner == nil {
			continue
		}
		field := typeBelow(t, name)
		if field == nil {
			return badSelection(name)
		}
		if err := inner.checkType(field); err != nil {
			return err
		}
	}
	return nil
}

func typeBelow(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name {
				return field.Type
			}
		}
	}
	return nil
}

// tree masks decoded JSON in place.
func (m mask) tree(tree any) any {
	if m == nil {
		return tree
	}
	switch tree := tree.(type) {
	case []any:
		for _, v := range tree {
			m.elements().tree(v)
		}
	case map[string]any:
		for name, v := range tree {
			if inner, selected := m.below(name); selected {
				inner.tree(v)
			} else {
				delete(tree, name)
			}
		}
	}
	return tree
}
