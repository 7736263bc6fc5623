// Package formattest holds a stored or transmitted format to the fields that it has had.
package formattest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

// Keep checks that T reads testdata/formats/NAME.json and writes every value of it
// back. That file sets every field, so one that is renamed, dropped or given another
// type fails, for an earlier muster's files and for its agents alike.
//
// With UPDATE_GOLDEN set, it adds T's new fields to the file, and never takes one away.
func Keep[T any](t *testing.T, name string) {
	t.Helper()
	path, update := filepath.Join("testdata", "formats", name+".json"), os.Getenv("UPDATE_GOLDEN") != ""
	fixture, err := os.ReadFile(path)
	if err == nil {
		err = survives[T](fixture)
	} else if update && errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	var doc T
	fill(reflect.ValueOf(&doc).Elem(), map[reflect.Type]bool{})
	full, marshalErr := json.MarshalIndent(doc, "", " ")
	switch err = errors.Join(err, marshalErr); {
	case err != nil:
	case update:
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, append(full, '\n'), 0o644))
	default:
		if err = holds(fixture, full); err != nil {
			err = fmt.Errorf("it lacks a new field, which UPDATE_GOLDEN=1 adds: %w", err)
		}
	}
	if err != nil {
		t.Errorf("%s: %v", path, err)
	}
}

func survives[T any](fixture []byte) error {
	var doc T
	if err := json.Unmarshal(fixture, &doc); err != nil {
		return err
	}
	written, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	return holds(written, fixture)
}

// holds says what of part the whole lacks.
func holds(whole, part []byte) error {
	var before, after any
	if err := errors.Join(json.Unmarshal(part, &before), json.Unmarshal(whole, &after)); err != nil {
		return err
	}
	return within(before, after, "")
}

// within says what of one JSON value the other lacks.
func within(old, now any, path string) (err error) {
	switch old := old.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for key, value := range old {
			err = errors.Join(err, within(value, fields[key], path+"."+key))
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(old) {
			return fmt.Errorf("%s had %d items, and has %d", path, len(old), len(items))
		}
		for i := range old {
			err = errors.Join(err, within(old[i], items[i], path+"[]"))
		}
	default:
		if old != now {
			return fmt.Errorf("%s was %v, and is now %v; keep the field, or raise the format's version and convert it", path, old, now)
		}
	}
	return err
}

// fill sets all that can be set. Open has the structs that it is inside of.
func fill(v reflect.Value, open map[reflect.Type]bool) {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)
		return
	case *json.RawMessage:
		*target = json.RawMessage(`{"raw":1}`)
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct && !open[v.Type()]:
		open[v.Type()] = true
		for field, value := range v.Fields() {
			if value.CanSet() {
				fill(value, open)
			} else if field.Anonymous && value.Kind() == reflect.Struct {
				fillEmbedded(value, open)
			}
		}
		delete(open, v.Type())
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), open)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), open)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, open)
		fill(value, open)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.String:
		v.SetString("a")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt(), v.CanUint(), v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// fillEmbedded reaches the exported fields of an embedded type that is not exported.
func fillEmbedded(v reflect.Value, open map[reflect.Type]bool) {
	for _, value := range v.Fields() {
		if value.CanSet() {
			fill(value, open)
		}
	}
}
