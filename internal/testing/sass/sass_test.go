package sass_test

import (
	"fmt"
	"testing"

	"github.com/crown/crown/internal/testing/sass"
)

const kernel = `.version 7.0
.target sm_80
.address_size 64
.visible .entry walk(.param .u64 start) {
	.reg .b64 %%p;
	.reg .b32 %%a, %%b, %%c, %%d;
	.reg .pred %%more;
	ld.param.u64 %%p, [start];
%s
	ret;
}`

const nested = `
outer:
	.pragma "nounroll";
	ld.global.v4.b32 {%a, %b, %c, %d}, [%p];
inner:
	.pragma "nounroll";
	dp4a.s32.s32 %a, %b, %c, %a;
	setp.lt.s32 %more, %a, %d;
	@%more bra inner;
	st.global.b32 [%p], %a;
	add.u64 %p, %p, 16;
	setp.ne.s32 %more, %a, 7;
	@%more bra outer;`

const indexed = `
	.local .align 4 .b32 cells[16];
	ld.global.v2.b32 {%a, %b}, [%p];
	mov.u32 %c, cells;
	add.u32 %d, %c, %a;
	st.local.b32 [%d], %b;
	add.u32 %d, %c, %b;
	ld.local.b32 %a, [%d];
	st.global.b32 [%p], %a;`

func TestAssembleTellsNestedLoopsApart(t *testing.T) {
	k := sass.Assemble(t, fmt.Appendf(nil, kernel, nested), 90)
	if k.Registers < 4 || k.Spills != 0 || len(k.Loops) != 1 || len(k.Loops[0].Loops) != 1 {
		t.Fatalf("want some registers, no spill and one loop in another: %+v", k)
	}
	outer := k.Loops[0]
	if outer.Own.Count("LDG.128") != 1 || outer.Own.Count("LDG.64") != 0 || outer.Own.Count("IDP") != 0 || outer.Code.Count("IDP.4A") != 1 {
		t.Errorf("the outer loop has %v of its own, and %v in all", outer.Own.Ops(), outer.Code.Ops())
	}
	if with := k.With("IDP"); len(with) != 1 || with[0].Code.Count("LDG") != 0 {
		t.Errorf("the loops with a dot product are %v, want the inner one", with)
	}
}

func TestAssembleCountsLocalMemory(t *testing.T) {
	if k := sass.Assemble(t, fmt.Appendf(nil, kernel, indexed), 80); k.Spills != 64 {
		t.Errorf("%d bytes of local memory, want 64", k.Spills)
	}
}
