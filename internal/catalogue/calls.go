package catalogue

import (
	"fmt"
	"go/format"
	"strings"

	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

const callsHeader = `package %s

import (
	"math"

	"github.com/crown/crown/codegen/abi"
)
`

const callSource = `
// %[1]s is the arguments of a call, with buffers of type B.
type %[1]s[B any] struct {
%[2]s}

// Call puts the arguments in the kernel's order.
func (a %[1]s[B]) Call() abi.Call[B] {
	return abi.Call[B]{
		Signature: %[1]q,
		Buffers: [abi.MaxBuffers]B{%[3]s},
		Params: [abi.MaxParams]uint64{%[4]s},
	}
}
`

// Calls returns a Go file with a type for each signature of the kernels, whose fields are the arguments by name.
func Calls(pkg string) ([]byte, error) {
	text, first := fmt.Appendf([]byte(emit.Header), callsHeader, pkg), map[string]string{}
	for _, k := range kernels.All(quant.All()) {
		description, err := k.IR()
		if err != nil {
			return nil, err
		}
		switch source := typedCall(k.Signature, description); first[k.Signature] {
		case "":
			text, first[k.Signature] = append(text, source...), source
		case source:
		default:
			return nil, fmt.Errorf("kernel %v has other arguments than the first whose signature is %s", k, k.Signature)
		}
	}
	return format.Source(text)
}

func typedCall(name string, k *ir.Kernel) string {
	var fields string
	var buffers, params []string
	for _, buf := range k.Arguments() {
		fields += fmt.Sprintf("%s B // %v\n", exported(buf.Name), buf.Access)
		buffers = append(buffers, "a."+exported(buf.Name))
	}
	for _, p := range k.Params {
		typ, bits := "int", "uint64(a.%s)"
		if p.Type == ir.Float {
			typ, bits = "float32", "uint64(math.Float32bits(a.%s))"
		}
		fields += fmt.Sprintf("%s %s\n", exported(p.Name), typ)
		params = append(params, fmt.Sprintf(bits, exported(p.Name)))
	}
	return fmt.Sprintf(callSource, name, fields, strings.Join(buffers, ", "), strings.Join(params, ", "))
}

// exported spells x_stride as XStride.
func exported(name string) (field string) {
	for word := range strings.SplitSeq(name, "_") {
		field += strings.ToUpper(word[:1]) + word[1:]
	}
	return field
}
