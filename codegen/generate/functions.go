package generate

import (
	"fmt"
	"go/format"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

const functionsStart = `package %s

import (
	"math"
	"unsafe"

	"github.com/crown/crown/codegen/launch"
)

// Options has a method for each kernel, which calls it in another way than the function does.
type Options struct {
	// Threads is the most threads that share a call, and 0 stands for 1. A small call runs on one, as does a kernel
	// that is not all inside one parallel loop. The results have the same bits in any case.
	Threads int
}

const maxSize = math.MaxInt32
`

const function = `
// {Kernel} is the kernel that [{Function}] runs, for tuning it.
var {Kernel} = launch.New({signature}, portable, native)

{doc}
func {Function}({declarations}) error {
	return Options{}.{Function}({arguments})
}

// {Function} is [{Function}] with options.
func (o Options) {Function}({declarations}) error {
{body}return {Kernel}.Run(&call)
}
`

const briefCall = `if run := %s.Brief(work); run != nil && o.Threads >= 0 {
	var call launch.Brief
	%srun(launch.OnStack(&call))
	return nil
}
`

// functions returns the file that has a typed function for each kernel, and a note for each that has another name.
func functions(pkg string, all []*analysed) (_ []byte, notes []string, _ error) {
	exported := []string{"Options", "Variants"}
	names := make([]string, len(all))
	for i, k := range all {
		names[i] = strings.ToUpper(k.Name[:1]) + k.Name[1:]
		for names[i] == "Threads" || slices.Contains(exported, names[i]) || slices.Contains(exported, names[i]+"Kernel") {
			names[i] += "_"
		}
		exported = append(exported, names[i], names[i]+"Kernel")
		if !strings.EqualFold(names[i], k.Name) {
			notes = append(notes, fmt.Sprintf("the function of kernel %s is %s, since the package has a use for that name", k.Name, names[i]))
		}
	}
	text := emit.Header + fmt.Sprintf(functionsStart, pkg)
	for i, k := range all {
		text += k.function(names[i])
	}
	source, err := format.Source([]byte(text))
	return source, notes, err
}

func (k *analysed) function(name string) string {
	n := contract.Names{Kernel: name + "Kernel"}
	taken := []string{n.Kernel, "Options", "o", "call", "run", "math", "unsafe", "maxSize"}
	var arguments, goTypes []string
	declare := func(name, goType string) string {
		for slices.Contains(taken, name) || token.IsKeyword(name) || types.Universe.Lookup(name) != nil || contract.Locals.MatchString(name) {
			name += "_"
		}
		taken, arguments, goTypes = append(taken, name), append(arguments, name), append(goTypes, goType)
		return name
	}
	var fill strings.Builder
	for _, buf := range k.description.Arguments() {
		element := contract.Element(k.description, buf)
		slice := declare(buf.Name, "[]"+strings.Replace(element.String(), "uint8", "byte", 1))
		n.Buffers, n.Elements = append(n.Buffers, slice), append(n.Elements, int(element.Size()))
		fmt.Fprintf(&fill, "call.Buffers[%d] = unsafe.Pointer(unsafe.SliceData(%s))\n", buf.Slot, slice)
	}
	n.Params = make([]string, len(k.description.Params))
	sizes, asSizes := []string(nil), slices.Repeat([]string{"0"}, len(n.Params))
	for i, p := range k.description.Params {
		switch p.Type {
		case ir.Int:
			n.Params[i] = declare(p.Name, "int")
			sizes, asSizes[i] = append(sizes, n.Params[i]), n.Params[i]
			fmt.Fprintf(&fill, "call.Params[%d] = uint64(%s)\n", i, n.Params[i])
		case ir.Float:
			fmt.Fprintf(&fill, "call.Params[%d] = uint64(math.Float32bits(%s))\n", i, declare(p.Name, "float32"))
		case ir.Float64:
			const words = "call.Params[%d], call.Params[%d] = math.Float64bits(%s)&math.MaxUint32, math.Float64bits(%[3]s)>>32\n"
			fmt.Fprintf(&fill, words, i, i+1, declare(p.Name, "float64"))
		}
	}

	var body string
	if len(sizes) > 0 {
		body = fmt.Sprintf("if uint(%s) > maxSize {\nreturn %s.BadSize(%s)\n}\n", strings.Join(sizes, "|"), n.Kernel, strings.Join(asSizes, ", "))
	}
	check, shared, depth := k.bounds.Go(n)
	body += check
	if len(n.Params) <= len(launch.Brief{}.Params) {
		body += fmt.Sprintf(briefCall, n.Kernel, &fill)
	}
	body += fmt.Sprintf("call := launch.Call{Work: work, Shared: %s, Depth: %s, Threads: o.Threads}\n%s", shared, depth, &fill)
	declarations := slices.Clone(arguments)
	for i, goType := range goTypes {
		if i+1 == len(goTypes) || goTypes[i+1] != goType {
			declarations[i] += " " + goType
		}
	}
	return strings.NewReplacer(
		"{Kernel}", n.Kernel, "{Function}", name, "{doc}", k.doc(name, n), "{body}", body,
		"{signature}", fmt.Sprintf("%#v", contract.Signature(k.description)),
		"{declarations}", strings.Join(declarations, ", "), "{arguments}", strings.Join(arguments, ", "),
	).Replace(function)
}

func (k *analysed) doc(name string, n contract.Names) string {
	text := fmt.Sprintf("// %s runs the kernel %s on one thread.\n//\n", name, k.Name)
	for i, buf := range k.description.Arguments() {
		text += fmt.Sprintf("//   - %s is an %v", n.Buffers[i], buf.Access)
		if length := k.bounds.Length(n, i); length != "" {
			text += " of length " + length + " or more"
		}
		text += ".\n"
	}
	return text + `//
// It returns an error and writes nothing if a size is negative or too large, if the kernel could reach outside a slice,
// or if what it touches of an output overlaps what it touches of another slice.`
}
