package target

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// encodeForApply returns JSON that means the same as YAML, which is how the server reads it.
func encodeForApply(object *unstructured.Unstructured) ([]byte, error) {
	left, err := json.Marshal(object.Object)
	var encoded []byte
	for {
		i := bytes.IndexFunc(left, yamlMisreads)
		if i < 0 {
			return append(encoded, left...), err
		}
		character, size := utf8.DecodeRune(left[i:])
		encoded, left = fmt.Appendf(append(encoded, left[:i]...), `\u%04x`, character), left[i+size:]
	}
}

// yamlMisreads is true of what JSON leaves unescaped, and YAML refuses or takes for a line break.
func yamlMisreads(character rune) bool {
	return character >= 0x7f && character <= 0x9f || character == 0xfeff || character == 0xfffe || character == 0xffff
}

// newDynamicClient returns a dynamic client that parses an object once, where
// the usual one parses it three times over to learn what it is.
func newDynamicClient(config *rest.Config, httpClient *http.Client) (dynamic.Interface, error) {
	config = dynamic.ConfigFor(config)
	config.NegotiatedSerializer = directSerializer{config.NegotiatedSerializer}
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return dynamic.New(client), nil
}

type directSerializer struct{ runtime.NegotiatedSerializer }

func (s directSerializer) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return directDecoder{s.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

// directDecoder leaves lists, a Status and anything unexpected to the usual decoder.
type directDecoder struct{ usual runtime.Decoder }

func (d directDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, isObject := into.(*unstructured.Unstructured)
	if into == nil {
		object, isObject = &unstructured.Unstructured{}, true
	}
	var parsed unstructured.Unstructured
	if !isObject || utiljson.Unmarshal(data, &parsed.Object) != nil || parsed.GetKind() == "" || parsed.GetName() == "" {
		return d.usual.Decode(data, defaults, into)
	}
	*object = parsed
	return object, new(object.GroupVersionKind()), nil
}
