package cloud

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func badPayload(err error) *apiError {
	return refuse(http.StatusBadRequest, "parseError", "Invalid JSON payload received. %v", err)
}

// decodeJSON reads one JSON value, and refuses fields that v lacks.
// An int64 may be a number, as OpenTofu sends it, though Google writes a string.
func decodeJSON(body []byte, v any) error {
	var tree any
	if err := decodeExactly(body, &tree); err != nil {
		return err
	}
	if quoteInt64s(tree, reflect.TypeOf(v)) {
		var err error
		if body, err = json.Marshal(tree); err != nil {
			return err
		}
	}
	return decodeExactly(body, v)
}

// quoteInt64s turns into strings the numbers that t has as strings, and reports
// whether there were any.
func quoteInt64s(tree any, t reflect.Type) (changed bool) {
	switch t.Kind() {
	case reflect.Pointer:
		return quoteInt64s(tree, t.Elem())
	case reflect.Slice:
		items, _ := tree.([]any)
		for _, item := range items {
			changed = quoteInt64s(item, t.Elem()) || changed
		}
	case reflect.Struct:
		object, _ := tree.(map[string]any)
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if number, ok := object[name].(json.Number); ok && strings.HasSuffix(options, "string") {
				object[name], changed = number.String(), true
			} else if object[name] != nil {
				changed = quoteInt64s(object[name], field.Type) || changed
			}
		}
	}
	return changed
}

func decodeExactly(body []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	dec.UseNumber()
	if err := dec.Decode(v); err != nil {
		return badPayload(err)
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return badPayload(errors.New("text follows the value"))
	}
	return nil
}

// decodeMessage reads a Compute message, and refuses unknown fields and enums.
func decodeMessage(body []byte, m proto.Message) error {
	// Google drops a null in a list, which OpenTofu sends and protojson refuses.
	if bytes.Contains(body, []byte("null")) {
		var tree any
		if err := decodeJSON(body, &tree); err != nil {
			return err
		}
		var err error
		if body, err = json.Marshal(dropNulls(tree)); err != nil {
			return err
		}
	}
	if err := protojson.Unmarshal(body, m); err != nil {
		return badPayload(err)
	}
	return checkEnums(m.ProtoReflect(), "resource")
}

func dropNulls(tree any) any {
	switch tree := tree.(type) {
	case map[string]any:
		maps.DeleteFunc(tree, func(_ string, v any) bool { return v == nil })
		for key, v := range tree {
			tree[key] = dropNulls(v)
		}
	case []any:
		tree = slices.DeleteFunc(tree, func(v any) bool { return v == nil })
		for i, v := range tree {
			tree[i] = dropNulls(v)
		}
		return tree
	}
	return tree
}

// checkEnums relies on computepb's convention: an enum field is a string, and
// its values are those of a nested enum with the field's name.
func checkEnums(m protoreflect.Message, path string) error {
	for field, value := range m.Range {
		if field.IsMap() {
			continue
		}
		values := []protoreflect.Value{value}
		if field.IsList() {
			values = listValues(value.List())
		}
		at := path + "." + field.JSONName()
		enum := enumOf(field)
		for _, v := range values {
			if field.Message() != nil {
				if err := checkEnums(v.Message(), at); err != nil {
					return err
				}
			} else if enum != nil && v.String() != "" {
				if known := enum.Values().ByName(protoreflect.Name(v.String())); known == nil || known.Number() == 0 {
					return invalidField(at, v.String(), "Unknown enum value.")
				}
			}
		}
	}
	return nil
}

func enumOf(field protoreflect.FieldDescriptor) protoreflect.EnumDescriptor {
	enums := field.ContainingMessage().Enums()
	for i := range enums.Len() {
		if field.Kind() == protoreflect.StringKind && strings.EqualFold(string(enums.Get(i).Name()), field.JSONName()) {
			return enums.Get(i)
		}
	}
	return nil
}

func listValues(list protoreflect.List) []protoreflect.Value {
	values := make([]protoreflect.Value, list.Len())
	for i := range values {
		values[i] = list.Get(i)
	}
	return values
}

// oneOf checks an enum of the APIs whose Go types hold them as plain strings.
// It accepts an absent value.
func oneOf(field, value string, known ...string) error {
	if value != "" && !slices.Contains(known, value) {
		return invalidField(field, value, "Must be one of %s.", strings.Join(known, ", "))
	}
	return nil
}

// refuseFields refuses the first of the named fields that m sets.
func refuseFields(m proto.Message, names ...string) error {
	for field, value := range m.ProtoReflect().Range {
		if slices.Contains(names, field.JSONName()) && !value.Equal(protoreflect.ValueOfString("")) {
			return notModelled(string(field.ContainingMessage().Name()) + "." + field.JSONName())
		}
	}
	return nil
}

// mergePatch applies a JSON merge patch (RFC 7386) to a JSON object.
func mergePatch(original, patch []byte) ([]byte, error) {
	var target, changes map[string]any
	if err := errors.Join(decodeJSON(original, &target), decodeJSON(patch, &changes)); err != nil {
		return nil, err
	}
	return json.Marshal(merge(target, changes))
}

func merge(target, changes map[string]any) map[string]any {
	if target == nil {
		target = map[string]any{}
	}
	for key, change := range changes {
		switch change := change.(type) {
		case nil:
			delete(target, key)
		case map[string]any:
			inner, _ := target[key].(map[string]any)
			target[key] = merge(inner, change)
		default:
			target[key] = change
		}
	}
	return target
}
