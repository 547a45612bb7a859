// Package content reads and edits manifest content in place. A path goes
// through maps by key and through lists by index.
package content

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Get returns the value at a path, or nil.
func Get(value any, path ...string) any {
	for _, step := range path {
		switch holder := value.(type) {
		case map[string]any:
			value = holder[step]
		case []any:
			i, ok := index(holder, step)
			if !ok {
				return nil
			}
			value = holder[i]
		default:
			return nil
		}
	}
	return value
}

// String returns the string at a path, or "".
func String(value any, path ...string) string {
	text, _ := Get(value, path...).(string)
	return text
}

// List returns the list at a path, or nil.
func List(value any, path ...string) []any {
	list, _ := Get(value, path...).([]any)
	return list
}

// Set puts a value at a path and makes the maps that lead to it. It reports
// false if something else is in the way.
func Set(root, value any, path ...string) bool {
	step, rest := path[0], path[1:]
	switch holder := root.(type) {
	case map[string]any:
		if len(rest) == 0 {
			holder[step] = value
			return true
		}
		if holder[step] == nil {
			holder[step] = map[string]any{}
		}
		return Set(holder[step], value, rest...)
	case []any:
		i, ok := index(holder, step)
		if ok && len(rest) == 0 {
			holder[i] = value
			return true
		}
		return ok && Set(holder[i], value, rest...)
	default:
		return false
	}
}

// Remove deletes the key at a path, and reports whether there was one.
func Remove(root any, path ...string) bool {
	holder, _ := Get(root, path[:len(path)-1]...).(map[string]any)
	_, found := holder[path[len(path)-1]]
	delete(holder, path[len(path)-1])
	return found
}

// DropNulls deletes every key whose value is null.
func DropNulls(value any) {
	switch holder := value.(type) {
	case map[string]any:
		for key, child := range holder {
			if child == nil {
				delete(holder, key)
			}
			DropNulls(child)
		}
	case []any:
		for _, child := range holder {
			DropNulls(child)
		}
	}
}

// Contains reports whether whole has everything that part has. Maps may have
// more keys; lists must have the same length.
func Contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		wholeMap, _ := whole.(map[string]any)
		for key, child := range part {
			if !Contains(wholeMap[key], child) {
				return false
			}
		}
		return true
	case []any:
		wholeList, _ := whole.([]any)
		if len(wholeList) != len(part) {
			return false
		}
		for i, child := range part {
			if !Contains(wholeList[i], child) {
				return false
			}
		}
		return true
	default:
		return reflect.DeepEqual(whole, part)
	}
}

// ParsePointers reads JSON pointers with commas or white space between them.
func ParsePointers(text string) ([][]string, error) {
	var paths [][]string
	for _, pointer := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		steps, ok := strings.CutPrefix(pointer, "/")
		if !ok || steps == "" {
			return nil, fmt.Errorf("%q is not a JSON pointer such as /spec/replicas", pointer)
		}
		path := strings.Split(steps, "/")
		for i, step := range path {
			path[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// Locate turns a field as the API server names it, such as spec.ports[0].name,
// into a path. Keys may contain dots, so it follows the content.
func Locate(value any, field string) ([]string, bool) {
	if field == "" {
		return nil, true
	}
	steps := map[string]string{} // how the field would begin, by step
	switch holder := value.(type) {
	case map[string]any:
		for key := range holder {
			steps[key] = key
		}
	case []any:
		for i := range holder {
			steps[strconv.Itoa(i)] = "[" + strconv.Itoa(i) + "]"
		}
	}
	var found []string
	for step, start := range steps {
		rest, ok := strings.CutPrefix(field, start)
		if !ok || rest != "" && rest[0] != '.' && rest[0] != '[' {
			continue
		}
		// The longest key wins, so that the result does not depend on map order.
		if path, ok := Locate(Get(value, step), strings.TrimPrefix(rest, ".")); ok && (found == nil || len(step) > len(found[0])) {
			found = append([]string{step}, path...)
		}
	}
	return found, found != nil
}

func index(list []any, step string) (int, bool) {
	i, err := strconv.Atoi(step)
	return i, err == nil && i >= 0 && i < len(list)
}
