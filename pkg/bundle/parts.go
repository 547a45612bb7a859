package bundle

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// A value too large for one Secret is cut into parts that follow each other.
var partKey = regexp.MustCompile(`^(.+\.br)\.part-([1-9]\d{0,3})-of-([1-9]\d{0,3})$`)

func keyOfPart(key string, part, parts int) string {
	return fmt.Sprintf("%s.part-%d-of-%d", key, part, parts)
}

// inputsOf returns the values of secrets in the order of decoding, parts joined.
func inputsOf(secrets []*corev1.Secret) ([]*input, error) {
	var keys, inputs []*input
	for _, secret := range secrets {
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			keys = append(keys, &input{source: Source{Secret: secret.Name, Key: key}, stored: secret.Data[key]})
		}
	}
	for len(keys) > 0 {
		joined, used, err := joinParts(keys)
		if err != nil {
			return nil, err
		}
		inputs, keys = append(inputs, joined), keys[used:]
	}
	return inputs, nil
}

// joinParts returns the value that starts with the first key, and how many keys it has.
func joinParts(keys []*input) (*input, int, error) {
	first := keys[0].source
	match := partKey.FindStringSubmatch(first.Key)
	if match == nil {
		return keys[0], 1, nil
	}
	parts, _ := strconv.Atoi(match[3]) // The pattern admits only numbers.
	joined := &input{source: Source{Secret: first.Secret, Key: match[1]}}
	for i := range parts {
		if want := keyOfPart(match[1], i+1, parts); i >= len(keys) || keys[i].source.Key != want {
			return nil, 0, errorAt(first, "the part %s is missing or out of order; list the Secrets as they were packed", want)
		}
		joined.stored = append(joined.stored, keys[i].stored...)
	}
	return joined, parts, nil
}
