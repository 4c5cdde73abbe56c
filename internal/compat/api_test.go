package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/glovebox-sh/glovebox"

func TestGoAPI(t *testing.T) {
	t.Parallel()
	current := describeAPI(publicPackages(t))
	eachRelease(t, func(t *testing.T, release string) { check(t, release, "api.txt", current) })
}

// publicPackages loads every package that others can import, from the compiler's export data.
func publicPackages(t *testing.T) (packages []*types.Package) {
	list := func(arguments ...string) []string {
		cmd := exec.Command("go", append([]string{"list"}, arguments...)...)
		// The command is built without cgo, so this finds its packages in the build cache.
		cmd.Dir, cmd.Env, cmd.Stderr = "../..", append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		out, err := cmd.Output()
		must(t, err)
		return strings.Split(strings.TrimSpace(string(out)), "\n")
	}
	var public []string
	for _, path := range list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		if !strings.Contains(path+"/", "/internal/") {
			public = append(public, path)
		}
	}
	exportFiles := map[string]string{}
	for _, line := range list(append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exportFiles[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exportFiles[path])
	})
	for _, path := range public {
		loaded, err := loader.Import(path)
		must(t, err)
		packages = append(packages, loaded)
	}
	return packages
}

// An api collects the facts of a set of packages.
type api struct {
	facts
	// publicNames has the exported alias of each internal type, so that a type may move behind its name.
	publicNames map[string]string
}

func describeAPI(packages []*types.Package) facts {
	a := api{facts: facts{}, publicNames: map[string]string{}}
	var exported []types.Object
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				exported = append(exported, pkg.Scope().Lookup(name))
			}
		}
	}
	for _, object := range exported {
		if alias, ok := object.(*types.TypeName); ok && alias.IsAlias() {
			target := types.TypeString(types.Unalias(alias.Type()), shortPath)
			if strings.Contains(target, "internal/") {
				a.publicNames[target] = nameOf(alias)
			}
		}
	}
	for _, object := range exported {
		switch object := object.(type) {
		case *types.TypeName:
			a.addType(nameOf(object), object.Type())
		case *types.Const:
			a.add(nameOf(object), "const %s = %s", a.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			a.add(nameOf(object), "var %s", a.spell(object.Type()))
		default:
			a.add(nameOf(object), "%s", a.spell(object.Type()))
		}
	}
	return a.facts
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module+"/") }

func nameOf(object types.Object) string { return shortPath(object.Pkg()) + "." + object.Name() }

func (a api) addType(name string, declared types.Type) {
	switch underlying := declared.Underlying().(type) {
	case *types.Struct:
		a.add(name, "struct")
		a.addFields(name, underlying)
	case *types.Interface:
		a.add(name, "interface")
		for method := range underlying.Methods() {
			a.add(name, "requires %s", method.Name())
		}
	default:
		a.add(name, "type %s", a.spell(underlying))
	}
	if types.Comparable(declared) {
		a.add(name, "comparable")
	}
	for kind, receiver := range map[string]types.Type{"value": declared, "pointer": types.NewPointer(declared)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				a.add(name+"."+method.Obj().Name(), "%s method %s", kind, a.spell(method.Type()))
			}
		}
	}
}

func (a api) addFields(name string, fields *types.Struct) {
	for field := range fields.Fields() {
		if field.Exported() {
			a.add(name+"."+field.Name(), "field %s", a.spell(field.Type()))
		}
		if promoted, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			a.addFields(name, promoted)
		}
	}
}

var qualifiedName = regexp.MustCompile(`[\w/-]+\.\w+`)

// spell writes a type as its users see it: without the names of parameters, which are free to change.
func (a api) spell(spelled types.Type) string {
	signature, ok := spelled.(*types.Signature)
	if !ok {
		return qualifiedName.ReplaceAllStringFunc(types.TypeString(spelled, shortPath), func(name string) string {
			if public, ok := a.publicNames[name]; ok {
				return public
			}
			return name
		})
	}
	list := func(tuple *types.Tuple) string {
		var each []string
		for variable := range tuple.Variables() {
			each = append(each, a.spell(variable.Type()))
		}
		return strings.Join(each, ", ")
	}
	parameters := list(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func(%s) (%s)", parameters, list(signature.Results()))
}

func TestOnlyBreakingChangesToGoFail(t *testing.T) {
	describe := func(source string) facts {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", "package p\n"+source, 0)
		must(t, err)
		checked, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		must(t, err)
		return describeAPI([]*types.Package{checked})
	}
	for _, change := range []struct {
		before, after string
		breaking      bool
	}{
		{"type T struct{ A int }", "type T struct{ A, B int }; type I interface{ M() }", false},
		{"var F func(old int)", "var F func(renamed int)", false},
		{"type T int; func (*T) M() {}", "type T int; func (T) M() {}", false},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		{"type T struct{ A int }", "type T struct{}", true},
		{"type T struct{ A int }", "type T struct{ A int64 }", true},
		{"type T struct{ A int }", "type T struct{ A int; b []int }", true},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
		{"const A = 1", "const A = 2", true},
		{"func F(...int) {}", "func F([]int) {}", true},
	} {
		if broken := breaks(describe(change.before), describe(change.after)); len(broken) > 0 != change.breaking {
			t.Errorf("from %q to %q: got %q", change.before, change.after, broken)
		}
	}
}
