package gpu

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/msl"
	"github.com/crown/crown/ptx"
	"github.com/crown/crown/spirv"
)

// Shader is a variant's code for one target.
type Shader struct {
	Entry
	Program *ir.Kernel // gives the buffers, the parameters, the threads in a workgroup, and the size of the grid
	Code    []byte
	Hash    string // of the code
}

// Emit lowers the variant and writes it in the target's language. trace is as for [Entry.Lower].
func (e Entry) Emit(t Target, trace func(stage string, k *ir.Kernel)) (s Shader, err error) {
	s.Entry = e
	if s.Program, err = e.Lower(t.GPU, trace); err == nil {
		s.Code, err = t.Write(s.Program)
	}
	if err != nil {
		return Shader{}, fmt.Errorf("variant %s: %w", e.Name(), err)
	}
	s.Hash = fmt.Sprintf("%.8x", sha256.Sum256(s.Code))
	return s, nil
}

// Write returns a lane program's code.
func (t Target) Write(program *ir.Kernel) ([]byte, error) {
	switch t.Language {
	case PTX:
		return ptx.Emit(program)
	case MSL:
		return msl.Emit(program)
	}
	return spirv.Emit(program, spirv.Features{
		Dot: t.Dot, NarrowStores: t.NarrowStores, Subgroup: t.Subgroup, Matrix: t.Matrix, ByteMatrices: t.ByteMatrices,
	})
}

// Launch says how a host calls the shader, for a file to go beside the binary.
func (s Shader) Launch() string {
	return fmt.Sprintf("variant   %s\nschedule  %v\nhash      %s\n", s.Name(), s.Schedule, s.Hash) + Interface(s.Program)
}

// Interface lists a lane program's workgroup, grid, bindings and parameters.
func Interface(k *ir.Kernel) string {
	var text strings.Builder
	fmt.Fprintf(&text, "workgroup %d threads, %d bytes shared\n", k.Lanes, k.ScratchSize())
	if k.Subgroup > 0 {
		fmt.Fprintf(&text, "subgroups full, of %d threads\n", k.Subgroup)
	}
	grid, _ := k.Grid() // lowering has checked it
	for i, axis := range grid {
		fmt.Fprintf(&text, "grid %c    %s\n", "xyz"[i], formula(k, axis.Args[0]))
	}
	for _, buf := range k.Buffers {
		switch {
		case buf.Access == ir.Scratch:
		case buf.Size > 0:
			fmt.Fprintf(&text, "binding %d %s, %d bytes for each workgroup\n", buf.Slot, buf.Name, buf.Size)
		default:
			fmt.Fprintf(&text, "binding %d %v %s\n", buf.Slot, buf.Access, buf.Name)
		}
	}
	for i, p := range k.Params {
		fmt.Fprintf(&text, "push %-4d %v %s\n", 4*i, p.Type, p.Name)
	}
	return text.String()
}

// formula spells out an extent that follows from the parameters.
func formula(k *ir.Kernel, n *ir.Node) string {
	switch n.Op {
	case ir.OpConst:
		return n.String()
	case ir.OpParam:
		return k.Params[n.Imm].Name
	}
	var args []string
	for _, a := range n.Args {
		args = append(args, formula(k, a))
	}
	if sign, ok := map[ir.Op]string{ir.OpAdd: " + ", ir.OpMul: " * ", ir.OpDiv: " / "}[n.Op]; ok {
		return "(" + strings.Join(args, sign) + ")"
	}
	return fmt.Sprintf("%v(%s)", n.Op, strings.Join(args, ", "))
}
