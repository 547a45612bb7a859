package compat

import (
	"bytes"
	"compress/gzip"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// loadAPI returns the packages that other modules can import.
func loadAPI(checkout string) (api []*types.Package) {
	for _, loaded := range must(packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: checkout}, "./apis/...", "./pkg/...")) {
		Expect(loaded.Errors).To(BeEmpty())
		if !strings.Contains(loaded.PkgPath+"/", "/internal/") {
			api = append(api, loaded.Types)
		}
	}
	slices.SortFunc(api, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	return api
}

// encodeAPI leaves positions out, since they would hold the paths of this machine.
func encodeAPI(api []*types.Package) []byte {
	var encoded bytes.Buffer
	zip := gzip.NewWriter(&encoded)
	Expect(gcexportdata.WriteBundle(zip, token.NewFileSet(), api)).To(Succeed())
	Expect(zip.Close()).To(Succeed())
	return encoded.Bytes()
}

func decodeAPI(encoded []byte) []*types.Package {
	return must(gcexportdata.ReadBundle(must(gzip.NewReader(bytes.NewReader(encoded))), token.NewFileSet(), map[string]*types.Package{}))
}

func apiBreaks(old, current []*types.Package) (breaks []string) {
	followAliases(old, current)
	for _, change := range apidiff.ModuleChanges(&apidiff.Module{Packages: old}, &apidiff.Module{Packages: current}).Changes {
		if !change.Compatible {
			breaks = append(breaks, change.Message)
		}
	}
	return breaks
}

// followAliases gives each type that has moved, and left an alias, its old name back.
// apidiff would report the move itself, and not compare the fields and methods.
func followAliases(old, current []*types.Package) {
	for _, before := range old {
		i := slices.IndexFunc(current, func(p *types.Package) bool { return p.Path() == before.Path() })
		if i < 0 {
			continue
		}
		for _, name := range before.Scope().Names() {
			was, _ := before.Scope().Lookup(name).(*types.TypeName)
			is, _ := current[i].Scope().Lookup(name).(*types.TypeName)
			if was == nil || is == nil || was.IsAlias() || !is.IsAlias() {
				continue
			}
			if moved, isNamed := types.Unalias(is.Type()).(*types.Named); isNamed {
				*moved.Obj() = *types.NewTypeName(token.NoPos, current[i], name, moved)
			}
		}
	}
}

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

func compile(path, declarations string, imports importer) *types.Package {
	files := token.NewFileSet()
	file := must(parser.ParseFile(files, "", "package "+path+"; "+declarations, 0))
	return must((&types.Config{Importer: imports}).Check(path, files, []*ast.File{file}, nil))
}

var _ = DescribeTable("a change of the Go API",
	func(before, after, words string) {
		imports := importer{"moved": compile("moved", "type Key struct{ Name string }", nil)}
		old := decodeAPI(encodeAPI([]*types.Package{compile("p", before, nil)}))
		expectBreak(apiBreaks(old, []*types.Package{compile("p", after, imports)}), words)
	},
	Entry("may add a function and a field", "type T struct{ A int }", "type T struct{ A, B int }; func F() {}", ""),
	Entry("may move a type behind an alias", "type T struct{ Name string }; func F(T) {}", `import "moved"; type T = moved.Key; func F(moved.Key) {}`, ""),
	Entry("may not lose a field in the move", "type T struct{ Name, Kind string }", `import "moved"; type T = moved.Key`, "Kind: removed"),
	Entry("may not remove a function", "func F() {}", "", "F: removed"),
	Entry("may not add a parameter", "func F() {}", "func F(int) {}", "F: changed"),
	Entry("may not change a constant", `const C = "a"`, `const C = "b"`, "C: value changed"),
	Entry("may not add a method to an interface", "type I interface{ A() }", "type I interface{ A(); B() }", "B: added"),
	Entry("may not make a struct incomparable", "type T struct{ A int }", "type T struct{ A int; b []int }", "new is not"),
)

var _ = It("a package of the Go API may not go", func() {
	expectBreak(apiBreaks([]*types.Package{compile("p", "", nil)}, nil), "package p: removed")
})
