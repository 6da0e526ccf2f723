package release

import (
	"context"
	"fmt"
	"go/types"
	"strings"
)

// Public lists the packages that other modules can import.
var Public = []string{"bus", "bus/bustest", "watchers"}

// GoAPI reads only the Go API of the checkout in root.
func GoAPI(ctx context.Context, root string) (Surface, error) {
	m, err := loadModule(ctx, root, Public)
	if err != nil {
		return nil, err
	}
	s := Surface{}
	return s, s.addGoAPI(m)
}

func (s Surface) addGoAPI(m *module) error {
	for _, dir := range Public {
		pkg, err := m.Import(modulePath + dir)
		if err != nil {
			return err
		}
		s.addPackage(pkg)
	}
	return nil
}

func (s Surface) addPackage(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		item := "go " + shortPath(pkg) + "." + name
		switch object := object.(type) {
		case *types.Const:
			s[item] = "const " + typeString(object.Type()) + " = " + object.Val().ExactString()
		case *types.Var:
			s[item] = "var " + typeString(object.Type())
		case *types.Func:
			s[item] = typeString(object.Type())
		case *types.TypeName:
			s.addType(item, types.Unalias(object.Type()))
		}
	}
}

// addType makes an item of each field and method, so that adding one changes no other item. An interface
// is also one item as a whole, since a new method breaks those who implement it.
func (s Surface) addType(item string, t types.Type) {
	shape := typeString(t.Underlying())
	if fields, ok := t.Underlying().(*types.Struct); ok {
		shape = "struct"
		for field := range fields.Fields() {
			if field.Exported() && field.Embedded() {
				s[item+"."+field.Name()] = "embedded " + typeString(field.Type())
			} else if field.Exported() {
				s[item+"."+field.Name()] = "field " + typeString(field.Type())
			}
		}
	}
	var parameters *types.TypeParamList
	if named, ok := t.(*types.Named); ok {
		parameters = named.TypeParams()
	}
	s[item] = "type" + typeParameters(parameters) + " " + shape

	// The methods of the value come second, and so replace the same methods of the pointer.
	for _, receiver := range []struct {
		prefix string
		t      types.Type
	}{{"pointer method ", types.NewPointer(t)}, {"method ", t}} {
		for method := range types.NewMethodSet(receiver.t).Methods() {
			if method.Obj().Exported() {
				s[item+"."+method.Obj().Name()] = receiver.prefix + typeString(method.Type())
			}
		}
	}
}

// typeString leaves out the names of a function's parameters, which no caller depends on.
func typeString(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, shortPath)
	}
	list := func(tuple *types.Tuple) (texts []string) {
		for v := range tuple.Variables() {
			texts = append(texts, typeString(v.Type()))
		}
		return texts
	}
	in, out := list(f.Params()), strings.Join(list(f.Results()), ", ")
	if f.Variadic() {
		in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
	}
	if f.Results().Len() > 1 {
		out = "(" + out + ")"
	}
	return strings.TrimSpace(fmt.Sprintf("func%s(%s) %s", typeParameters(f.TypeParams()), strings.Join(in, ", "), out))
}

func typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var texts []string
	for parameter := range list.TypeParams() {
		texts = append(texts, parameter.Obj().Name()+" "+typeString(parameter.Constraint()))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), modulePath) }
