package release

import (
	"bytes"
	"context"
	"encoding/json"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const modulePath = "github.com/holdfast-operator/holdfast/"

// module is some compiled packages of a checkout, with those that they import.
type module struct {
	types.Importer
	positions *token.FileSet
	// files lists the source of each of the module's own packages, by import path.
	files map[string][]string
}

func loadModule(ctx context.Context, root string, dirs []string) (*module, error) {
	args := []string{"list", "-buildvcs=false", "-deps", "-export", "-json=ImportPath,Dir,GoFiles,Export"}
	for _, dir := range dirs {
		args = append(args, "./"+dir)
	}
	out, err := goCommand(ctx, root, args...)
	if err != nil {
		return nil, err
	}
	m := &module{positions: token.NewFileSet(), files: map[string][]string{}}
	exports := map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var listed struct {
			ImportPath, Dir, Export string
			GoFiles                 []string
		}
		if err := decoder.Decode(&listed); err != nil {
			return nil, err
		}
		if !strings.HasPrefix(listed.ImportPath, modulePath) {
			continue
		}
		exports[listed.ImportPath] = listed.Export
		for _, name := range listed.GoFiles {
			m.files[listed.ImportPath] = append(m.files[listed.ImportPath], filepath.Join(listed.Dir, name))
		}
	}
	// Other modules are left out, because reading the Kubernetes and AWS clients takes seconds. A compiled
	// package describes every foreign type in its own API, so those are still known.
	m.Importer = importer.ForCompiler(m.positions, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fs.ErrNotExist
		}
		return os.Open(exports[path])
	})
	return m, nil
}

// source is one package's syntax, with the values of its constants and the objects that its names refer to.
type source struct {
	types.Info
	files []*ast.File
}

func (m *module) parse(path string) (*source, error) {
	src := &source{Info: types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
	}}
	for _, name := range m.files[path] {
		file, err := parser.ParseFile(m.positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		src.files = append(src.files, file)
	}
	// The package has compiled, so the only errors are about the modules that the importer leaves out.
	config := types.Config{Importer: m, Error: func(error) {}}
	_, _ = config.Check(path, m.positions, src.files, &src.Info)
	return src, nil
}

// text returns the value of a constant string.
func (src *source) text(expr ast.Expr) (string, bool) {
	value := src.Types[expr].Value
	if value == nil || value.Kind() != constant.String {
		return "", false
	}
	return constant.StringVal(value), true
}

// all returns the package's syntax nodes of one type.
func all[N ast.Node](src *source) (nodes []N) {
	for _, file := range src.files {
		for node := range ast.Preorder(file) {
			if n, ok := node.(N); ok {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}

// lastName returns the b of an expression b or a.b.
func lastName(expr ast.Expr) *ast.Ident {
	switch expr := expr.(type) {
	case *ast.Ident:
		return expr
	case *ast.SelectorExpr:
		return expr.Sel
	}
	return &ast.Ident{}
}
