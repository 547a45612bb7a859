package bundle

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/graft/graft/internal/yamlscan"
)

var fuzzSeeds = []string{
	"a: &a {p: [1, 0644, yes, ~]}\nb: {<<: *a, 1.5: !!str x}\n",
	"a: |2+\n    x\n\n  - y\nb:\n- >-\n z\n-\n|\n- ? k\n  : 'it''s'\n- [a: b, ? c, {d}]\n",
	"a: plain\n  goes \"on\n  # note\nb: \"q\\\"\n\n x\" # c\r\nc:\u0085- x\u2028- y\n",
	"--- " + jsonConfigMap("a") + jsonConfigMap("b") + "\n...\n%YAML 1.1\n---\n" + byteOrderMark + secretHead + "stringData:\n  a: ${graft.a}\ndata: ${graft.b:json}\n",
	listOfConfigMaps(2), aliasTree(2, "x"), "a: &a\n- &b k: [1, &c [2, 3]]\n  l: &a [*c, *c]\nb:\n  ? &d [*a, *a]\n  : [*d, *d, ! 1]\n", `{"a":"\ud83d\ude00","b":[1e3,null]}`, "\xff\xfea\x00:\x00",
}

// FuzzDecode checks, besides that nothing panics or hangs, that the scan never
// counts fewer nodes than the parser makes, that a field which kubectl reads too
// means the same, and that whatever is accepted survives packing.
func FuzzDecode(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkScan(t, text)
		checkRoundTrip(t, text)
		checkRoundTrip(t, widget+text)
		checkAgainstKubectl(t, widget+"spec:\n "+strings.ReplaceAll(text, "\n", "\n ")+"\n")
	})
}

func checkScan(t *testing.T, text string) {
	decoded, err := new(decoder).readText([]byte(text), Source{})
	if err != nil {
		return
	}
	var estimated, aliased yamlscan.Size
	documents, err := yamlscan.Scan(decoded, &estimated)
	if err != nil {
		return
	}
	for _, d := range documents {
		before := aliased
		root, err := d.Parse(&aliased)
		if err != nil {
			continue
		}
		if made := countNodes(root); made > d.Nodes {
			t.Fatalf("%q has %d nodes, but the scan counted %d", d.Text, made, d.Nodes)
		}
		if hasAlias(root) && aliased == before {
			t.Fatalf("the scan missed an alias in %q", d.Text)
		}
		if aliased.Nodes > estimated.Nodes {
			t.Fatalf("aliases add %d nodes to %q, but the scan counted %d in all", aliased.Nodes, text, estimated.Nodes)
		}
	}
}

func hasAlias(node *yaml.Node) bool {
	for _, child := range node.Content {
		if hasAlias(child) {
			return true
		}
	}
	return node.Kind == yaml.AliasNode
}

func checkRoundTrip(t *testing.T, text string) {
	const values = `{"a": "text", "b": {"k": "eA=="}}`
	direct, err := Decode(stored(text), values)
	if err != nil {
		if _, located := errors.AsType[*Error](err); !located {
			t.Fatalf("%v has no place", err)
		}
		return
	}
	read, err := ReadFiles([]string{"-"}, strings.NewReader(text))
	if err != nil {
		return // It is empty, or its copies are the same only once they are filled.
	}
	packed, err := Pack(read.Manifests, PackOptions{Name: "web"})
	if err != nil {
		t.Fatal(err)
	}
	again, err := Decode(packed.Secrets, values)
	if err != nil || !reflect.DeepEqual(contents(again.Manifests), contents(direct.Manifests)) {
		t.Fatalf("%q changes when it is packed: %v", text, err)
	}
}

func checkAgainstKubectl(t *testing.T, text string) {
	ours, err := DecodeUnfilled(stored(text))
	if err != nil || len(ours.Manifests) != 1 || len(ours.Warnings) > 0 {
		return
	}
	// Here graft differs on purpose: joined files, and scalars that are taken as typed.
	for _, word := range []string{byteOrderMark, "\r---", "\r...", "match", "labels", "annotations"} {
		if strings.Contains(text, word) {
			return
		}
	}
	var theirs map[string]any
	if utilyaml.Unmarshal([]byte(text), &theirs) != nil {
		return
	}
	if got := ours.Manifests[0].Object.Object["spec"]; !reflect.DeepEqual(got, theirs["spec"]) {
		t.Fatalf("%q gives %#v, but %#v in kubectl", text, got, theirs["spec"])
	}
}
