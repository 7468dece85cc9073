package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

// vastExponent finds numbers such as 1e999999999, on which arithmetic with quantities never ends.
var vastExponent = regexp.MustCompile(`"\s*[-+]?[0-9.]+[eE][-+]?[0-9]{3,}\s*"|[0-9][eE][-+]?[0-9]{3,}\s*([,}]|$)`)

// decode fills in a value, and names the field if it cannot. Fields that the value's type lacks,
// or that are given twice, are returned apart.
func decode[T any](data []byte, into T, written bool) (unknown, err error) {
	if written && vastExponent.Match(data) {
		if err := locate(data, reflect.TypeOf(into), nil); err != nil {
			return nil, err
		}
	}
	strict, err := kjson.UnmarshalStrict(data, into)
	if err != nil {
		if located := locate(data, reflect.TypeOf(into), nil); located != nil {
			return nil, located
		}
		return nil, err
	}
	if len(strict) == 0 {
		return nil, nil
	}
	messages := make([]string, len(strict))
	for i, err := range strict {
		messages[i] = err.Error()
	}
	return errors.New(strings.Join(messages, ", ")), nil
}

func decodeStrictly[T any](data []byte, into *T) error {
	unknown, err := decode(data, into, true)
	return errors.Join(err, unknown)
}

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// locate finds the first field that cannot be decoded. The decoder's own errors do not say where a
// quantity or a duration was, nor which element of a list.
func locate(data json.RawMessage, t reflect.Type, at *field.Path) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var members map[string]json.RawMessage
	var elements []json.RawMessage
	switch composite := !reflect.PointerTo(t).Implements(unmarshaler); {
	case composite && t.Kind() == reflect.Slice && json.Unmarshal(data, &elements) == nil:
		for i, element := range elements {
			if err := locate(element, t.Elem(), at.Index(i)); err != nil {
				return err
			}
		}
	case composite && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map) && json.Unmarshal(data, &members) == nil:
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if member := memberType(t, key); member != nil {
				if err := locate(members[key], member, at.Child(key)); err != nil {
					return err
				}
			}
		}
	case t == reflect.TypeFor[resource.Quantity]() && vastExponent.Match(data):
		return fmt.Errorf("%s: %.60s is out of range", at, data)
	default:
		if err := json.Unmarshal(data, reflect.New(t).Interface()); err != nil {
			return fmt.Errorf("%s: %.60s is not %s", at, data, expected(t, err))
		}
	}
	return nil
}

func memberType(t reflect.Type, key string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name == key && name != "" {
			return f.Type
		}
	}
	return nil
}

func expected(t reflect.Type, err error) string {
	switch {
	case t.Name() == "Quantity":
		return "a quantity such as 500m, 2 or 4Gi"
	case t.Name() == "Duration":
		return "a duration such as 90s or 1h30m"
	case reflect.PointerTo(t).Implements(unmarshaler):
		return "valid: " + err.Error()
	}
	switch t.Kind() {
	case reflect.String:
		return "a string; quote a value that looks like a number or a boolean"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a map"
	case reflect.Float64:
		return "a number"
	default:
		return fmt.Sprintf("a whole number that fits in %d bits", t.Size()*8)
	}
}
