package manual

import (
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/gomega"
)

const module = "github.com/graft/graft/"

func filesUnder(folders ...string) (files []string) {
	for _, folder := range folders {
		Expect(filepath.WalkDir(filepath.Join(root, folder), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
				files = append(files, name)
			}
			return err
		})).To(Succeed())
	}
	return files
}

// sourceFile is a Go file of the product. Reading the syntax finds unexported names too, and needs no list that someone must keep.
type sourceFile struct {
	*ast.File
	folder string
}

type constant struct {
	file           sourceFile
	name, typeName string
	value          ast.Expr
}

type sourceCode struct {
	files     []sourceFile
	constants map[string]constant // By folder.name.
}

var product = sync.OnceValue(func() sourceCode {
	code := sourceCode{constants: map[string]constant{}}
	for _, name := range filesUnder("apis", "internal", "pkg") {
		if strings.HasSuffix(name, ".go") {
			folder := filepath.ToSlash(must(filepath.Rel(root, filepath.Dir(name))))
			code.add(sourceFile{must(parser.ParseFile(gotoken.NewFileSet(), name, nil, parser.SkipObjectResolution)), folder})
		}
	}
	return code
})

func (c *sourceCode) add(file sourceFile) {
	c.files = append(c.files, file)
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != gotoken.CONST {
			continue
		}
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			for i, value := range spec.Values {
				c.constants[file.folder+"."+spec.Names[i].Name] = constant{file, spec.Names[i].Name, nameOf(spec.Type), value}
			}
		}
	}
}

// nameOf returns the last part of a name such as a.b, and nothing for another expression.
func nameOf(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	default:
		return ""
	}
}

// text returns the value of an expression that is made of strings and the product's constants.
func (c sourceCode) text(file sourceFile, node ast.Node) (string, bool) {
	var key string
	switch e := node.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(e.Value)
		return text, err == nil
	case *ast.BinaryExpr:
		left, isLeftText := c.text(file, e.X)
		right, isRightText := c.text(file, e.Y)
		return left + right, e.Op == gotoken.ADD && isLeftText && isRightText
	case *ast.Ident:
		key = file.folder + "." + e.Name
	case *ast.SelectorExpr:
		for _, spec := range file.Imports {
			folder := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if spec.Name == nil && path.Base(folder) == nameOf(e.X) || spec.Name != nil && spec.Name.Name == nameOf(e.X) {
				key = folder + "." + e.Sel.Name
			}
		}
	}
	if found, ok := c.constants[key]; ok {
		return c.text(found.file, found.value)
	}
	return "", false
}

// indexName is how a constant is called that names an index of the cache. Those look like keys, and are stored nowhere.
var indexName = regexp.MustCompile(`^by[A-Z]`)

// literals returns every string that is spelled out or joined in the code, and that matches.
func (c sourceCode) literals(pattern *regexp.Regexp) (found []string) {
	for _, file := range c.files {
		ast.Inspect(file.File, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.ValueSpec:
				return !indexName.MatchString(node.Names[0].Name)
			case *ast.BasicLit, *ast.BinaryExpr:
				text, isText := c.text(file, node)
				if isText && pattern.MatchString(text) {
					found = append(found, text)
				}
				return !isText
			}
			return true
		})
	}
	return found
}

func (c sourceCode) values(pick func(constant) bool) (found []string) {
	for _, k := range c.constants {
		if text, isText := c.text(k.file, k.value); isText && pick(k) {
			found = append(found, text)
		}
	}
	return found
}

// reasonArgument is the place of the reason among the arguments of the functions that record an Event.
var reasonArgument = map[string]int{"Eventf": 3, "emit": 2, "normal": 0}

// eventReasons returns the constant reasons of Events: those that are passed, and those that the same function puts into the variable that it passes.
func (c sourceCode) eventReasons() (found []string) {
	for _, file := range c.files {
		for _, declaration := range file.Decls {
			var passed []ast.Expr
			assigned := map[string][]ast.Expr{}
			ast.Inspect(declaration, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.AssignStmt:
					for i, value := range node.Rhs {
						assigned[nameOf(node.Lhs[i])] = append(assigned[nameOf(node.Lhs[i])], value)
					}
				case *ast.CallExpr:
					if i, records := reasonArgument[nameOf(node.Fun)]; records && i < len(node.Args) {
						passed = append(passed, node.Args[i])
					}
				}
				return true
			})
			for _, argument := range passed {
				for _, e := range append(assigned[nameOf(argument)], argument) {
					if text, isText := c.text(file, e); isText {
						found = append(found, text)
					}
				}
			}
		}
	}
	return found
}
