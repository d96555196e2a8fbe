package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// nullDepth is deeper than people nest their values, and bounds the passes over a text.
const nullDepth = 64

// checkNulls refuses a null where a type has a number or a bool. Exports write
// that for a missing value, and encoding/json would read it as zero without a word.
func checkNulls(value gjson.Result, t reflect.Type, name string, depth int) (err error) {
	if !strings.Contains(value.Raw, "null") || depth > nullDepth || readsItself(t) {
		return nil
	}
	switch kind := t.Kind(); {
	case value.Type == gjson.Null && kind <= reflect.Complex128:
		return fmt.Errorf("%.200q is null, and must be of type %s", name, t)
	case value.Type != gjson.JSON:
	case kind == reflect.Pointer:
		return checkNulls(value, t.Elem(), name, depth+1)
	case kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		value.ForEach(func(key, element gjson.Result) bool {
			err = checkNulls(element, t.Elem(), cmp.Or(key.Str, name), depth+1)
			return err == nil
		})
	case kind == reflect.Struct:
		fields := jsonFields(t)
		value.ForEach(func(key, member gjson.Result) bool {
			if field := fields.named(key.Str); field != nil {
				err = checkNulls(member, field, key.Str, depth+1)
			}
			return err == nil
		})
	}
	return err
}

// fieldTypes are those of a struct's fields, by their names in JSON.
type fieldTypes map[string]reflect.Type

var fieldsByType sync.Map

func jsonFields(t reflect.Type) fieldTypes {
	if known, ok := fieldsByType.Load(t); ok {
		return known.(fieldTypes)
	}
	fields := fieldTypes{}
	for _, f := range reflect.VisibleFields(t) {
		if name := cmp.Or(tagName(f.Tag.Get("json")), f.Name); f.IsExported() && (fields[name] == nil || len(f.Index) == 1) {
			fields[name] = f.Type
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// named prefers the exact spelling, as encoding/json does.
func (f fieldTypes) named(name string) reflect.Type {
	if exact := f[name]; exact != nil {
		return exact
	}
	for other, t := range f {
		if strings.EqualFold(other, name) {
			return t
		}
	}
	return nil
}
