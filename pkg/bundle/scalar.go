package bundle

import (
	"encoding/base64"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	decimalFloat = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	errWrongTag  = errors.New("the value is not of the type that its tag gives")
)

// resolveScalar reads a scalar by YAML 1.1, as kubectl does, to nil, a bool, an
// int64, a float64 or a string. The parser's own reading follows YAML 1.2.
func resolveScalar(node *yaml.Node) (any, error) {
	switch {
	case node.Style&yaml.TaggedStyle != 0:
		return resolveTagged(node.Tag, node.Value)
	case node.Style != 0:
		return node.Value, nil
	default:
		return resolvePlain(node.Value), nil
	}
}

// startsAsText reports whether the first byte alone shows that a scalar is a string.
func startsAsText(text string) bool {
	return text != "" && strings.IndexByte("+-.0123456789~nNyYtTfFoO", text[0]) < 0
}

func resolvePlain(text string) any {
	if startsAsText(text) {
		return text
	}
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1)
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1)
	case ".nan", ".NaN", ".NAN":
		return math.NaN()
	}
	if text[0] > '9' {
		return text
	}
	return resolveNumber(text)
}

// resolveNumber returns text itself if it is no number, as for a timestamp.
func resolveNumber(text string) any {
	if strings.TrimLeft(text, "+-._0123456789abcdefABCDEFxXoO") != "" {
		return text
	}
	if text[0] == '.' {
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return number
		}
		return text
	}
	digits := strings.ReplaceAll(text, "_", "")
	if number, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return number
	}
	if number, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return float64(number)
	}
	if number, err := strconv.ParseFloat(digits, 64); err == nil && decimalFloat.MatchString(digits) {
		return number
	}
	return text
}

func resolveTagged(tag, text string) (any, error) {
	value := resolvePlain(text)
	_, isBool := value.(bool)
	_, isInt := value.(int64)
	_, isFloat := value.(float64)
	switch {
	case tag == "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil || !utf8.Valid(decoded) {
			return nil, errors.New("a !!binary value must be the base64 of UTF-8 text; without the tag, it stays base64")
		}
		return string(decoded), nil
	case tag == "!!null" && value == nil, tag == "!!bool" && isBool, tag == "!!int" && isInt, tag == "!!float" && (isInt || isFloat):
		return value, nil
	case tag == "!!null", tag == "!!bool", tag == "!!int", tag == "!!float":
		return nil, errWrongTag
	default:
		return text, nil
	}
}

// asJSONNumber returns what is left of a float once it has been sent as JSON,
// where 1.0 and 1e3 are integers.
func asJSONNumber(number float64) (any, error) {
	if math.IsInf(number, 0) || math.IsNaN(number) {
		return nil, errors.New("JSON has no infinity and no NaN; quote the value")
	}
	if integer, err := strconv.ParseInt(strconv.FormatFloat(number, 'f', -1, 64), 10, 64); err == nil {
		return integer, nil
	}
	return number, nil
}

// asJSONKey spells a key that is not a string as kubectl does.
func asJSONKey(key any) (string, error) {
	switch key := key.(type) {
	case string:
		return key, nil
	case bool:
		return strconv.FormatBool(key), nil
	case int64:
		return strconv.FormatInt(key, 10), nil
	case float64:
		spelled := strconv.FormatFloat(key, 'g', -1, 32)
		return strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan").Replace(spelled), nil
	default:
		return "", errors.New("a key is empty or null; quote it")
	}
}
