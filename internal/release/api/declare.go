package main

import (
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
)

// A reach is the module's objects that its API mentions, each with whether its contents are promised. An internal type
// is promised only by name, unless an alias or an embedding hands it out.
type reach struct {
	*module
	whole map[types.Object]bool
}

func (r reach) object(o types.Object, handedOut bool) {
	if o.Pkg() == nil || !r.owns(o.Pkg().Path()) || r.whole[o] {
		return
	}
	if r.whole[o] = handedOut || !isInternal(o.Pkg().Path()); !r.whole[o] {
		return
	}
	handedOut = isInternal(o.Pkg().Path())
	if _, isType := o.(*types.TypeName); !isType {
		r.visit(o.Type(), false)
		return
	}
	switch t := o.Type().(type) {
	case *types.Alias:
		r.constraints(t.TypeParams())
		r.visit(t.Rhs(), true)
	case *types.Named:
		r.constraints(t.TypeParams())
		r.visit(t.Underlying(), handedOut)
		for method := range t.Methods() {
			if method.Exported() {
				r.visit(method.Type(), handedOut)
			}
		}
	}
}

func (r reach) constraints(params *types.TypeParamList) {
	for p := range params.TypeParams() {
		r.visit(p.Constraint(), true)
	}
}

func (r reach) visit(t types.Type, handedOut bool) {
	switch t := t.(type) {
	case interface { // a named type or an alias
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		_, isAlias := t.(*types.Alias)
		r.object(t.Obj(), handedOut || isAlias || t.TypeArgs().Len() > 0)
		for argument := range t.TypeArgs().Types() {
			r.visit(argument, handedOut)
		}
	case *types.Map:
		r.visit(t.Key(), handedOut)
		r.visit(t.Elem(), handedOut)
	case interface{ Elem() types.Type }:
		r.visit(t.Elem(), handedOut)
	case *types.Struct:
		for f := range t.Fields() {
			if f.Exported() || f.Embedded() {
				r.visit(f.Type(), handedOut || f.Embedded())
			}
		}
	case *types.Signature:
		r.constraints(t.TypeParams())
		for _, v := range slices.Concat(slices.Collect(t.Params().Variables()), slices.Collect(t.Results().Variables())) {
			r.visit(v.Type(), handedOut)
		}
	case *types.Interface:
		for method := range t.ExplicitMethods() {
			r.visit(method.Type(), handedOut)
		}
		for embedded := range t.EmbeddedTypes() {
			r.visit(embedded, true)
		}
	case *types.Union:
		for term := range t.Terms() {
			r.visit(term.Type(), handedOut)
		}
	}
}

// declarations returns the API as an archive with one Go file for each package.
func (m *module) declarations() ([]byte, error) {
	r, files := reach{m, map[types.Object]bool{}}, map[string]*file{}
	fileOf := func(p *types.Package) *file {
		if files[p.Path()] == nil {
			files[p.Path()] = &file{p: p, imports: map[string]string{}}
		}
		return files[p.Path()]
	}
	for _, p := range m.public {
		fileOf(p)
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				r.object(o, false)
			}
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(r.whole), func(a, b types.Object) int { return strings.Compare(a.Name(), b.Name()) }) {
		fileOf(o.Pkg()).declare(o, r.whole[o])
	}
	archive := &txtar.Archive{Comment: []byte("The exported API of the last release. `make baseline` writes this file.\n\n")}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f := files[path]
		text := "package " + f.p.Name() + "\n"
		for _, name := range slices.Sorted(maps.Keys(f.imports)) {
			text += fmt.Sprintf("import %s %q\n", name, f.imports[name])
		}
		formatted, err := format.Source([]byte(text + f.body.String()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		archive.Files = append(archive.Files, txtar.File{Name: path, Data: formatted})
	}
	return txtar.Format(archive), nil
}

type file struct {
	p       *types.Package
	imports map[string]string // paths by name
	body    strings.Builder
}

func (f *file) text(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string {
		if p == f.p {
			return ""
		}
		name := p.Name()
		for f.imports[name] != "" && f.imports[name] != p.Path() {
			name += "_"
		}
		f.imports[name] = p.Path()
		return name
	})
}

func (f *file) declare(o types.Object, whole bool) {
	switch o := o.(type) {
	case *types.Const:
		kind, value := "", o.Val().ExactString()
		if basic, ok := o.Type().(*types.Basic); !ok || basic.Info()&types.IsUntyped == 0 {
			kind = f.text(o.Type())
		} else if basic.Kind() == types.UntypedRune {
			value = `'\x00' + ` + value
		}
		if o.Val().Kind() == constant.Float { // which is written as a fraction
			value = "1.0 * " + value
		}
		fmt.Fprintf(&f.body, "const %s %s = %s\n", o.Name(), kind, value)
	case *types.Var:
		fmt.Fprintf(&f.body, "var %s %s\n", o.Name(), f.text(o.Type()))
	case *types.Func:
		f.function("", o)
	case *types.TypeName:
		if alias, ok := o.Type().(*types.Alias); ok {
			fmt.Fprintf(&f.body, "type %s = %s\n", f.text(alias), f.text(alias.Rhs()))
			return
		}
		fmt.Fprintf(&f.body, "type %s %s\n", f.text(o.Type()), f.underlying(o.Type().Underlying(), whole))
		for _, method := range slices.SortedFunc(o.Type().(*types.Named).Methods(), func(a, b *types.Func) int {
			return strings.Compare(a.Name(), b.Name())
		}) {
			if whole && method.Exported() {
				f.function("("+f.text(method.Signature().Recv().Type())+") ", method)
			}
		}
	}
}

// function leaves out the parameters' names, as the compiler makes up some that are not identifiers.
func (f *file) function(receiver string, o *types.Func) {
	s, generic, body := o.Signature(), "", ""
	for p := range s.TypeParams().TypeParams() {
		generic += f.text(p) + " " + f.text(p.Constraint()) + ","
	}
	if generic != "" {
		generic = "[" + generic + "]"
	}
	if s.TypeParams().Len()+s.RecvTypeParams().Len() > 0 { // the checker wants one here, though it does not read it
		body = " {}"
	}
	plain := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	fmt.Fprintf(&f.body, "func %s%s%s%s%s\n", receiver, o.Name(), generic, strings.TrimPrefix(f.text(plain), "func"), body)
}

func unnamed(list *types.Tuple) *types.Tuple {
	var all []*types.Var
	for v := range list.Variables() {
		all = append(all, types.NewParam(v.Pos(), v.Pkg(), "", v.Type()))
	}
	return types.NewTuple(all...)
}

// underlying keeps of a type's hidden parts only whether they can be compared.
func (f *file) underlying(t types.Type, whole bool) string {
	s, isStruct := t.(*types.Struct)
	switch _, isBasic := t.(*types.Basic); {
	case isBasic || whole && !isStruct:
		return f.text(t)
	case !whole:
		return "interface{ opaque() }"
	}
	fields := ""
	for field := range s.Fields() {
		if field.Embedded() {
			fields += "\n" + f.text(field.Type())
		} else if field.Exported() {
			fields += "\n" + field.Name() + " " + f.text(field.Type())
		}
	}
	if !types.Comparable(s) {
		fields += "\n_ func()"
	}
	return "struct{" + fields + "}"
}
