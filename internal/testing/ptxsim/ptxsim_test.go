package ptxsim

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

const square = header + `
.visible .entry square(.param .u64 out, .param .f32 scale) .reqntid 3, 1, 1 .minnctapersm 1
{
	.reg .b32 %r<1>; .reg .f32 %f<2>; .reg .b64 %rd<2>;
	ld.param.u64 %rd0, [out];
	ld.param.f32 %f0, [scale];
	mov.u32 %r0, %tid.x;
	mul.wide.s32 %rd1, %r0, 4;
	add.s64 %rd0, %rd0, %rd1;
	mul.lo.s32 %r0, %r0, %r0;
	cvt.rn.f32.s32 %f1, %r0;
	mul.rn.f32 %f1, %f1, %f0;
	st.global.f32 [%rd0], %f1;
}`

func ExampleRun() {
	out := make([]byte, 12)
	fmt.Println(Run(square, [3]int{1, 1, 1}, 3, [][]byte{out}, []uint32{raw(0.5)}), float(word(out, 2)))
	fmt.Println(Run(square, [3]int{1, 1, 1}, 3, [][]byte{out[:11]}, []uint32{0}))
	// Output:
	// <nil> 2
	// square: line 16, block [0 0 0], thread 2: st.global.f32 is out of bounds: 4 bytes at byte 8 of the allocation of parameter 0, which has 11
}

func TestDeclarations(t *testing.T) {
	k, err := Parse(header + entry("second", ".shared .b8 odd[3]; .shared .align 8 .b8 last[8];"))
	if err != nil {
		t.Fatal(err)
	}
	if k.Target != 80 || k.Version != 70 {
		t.Fatalf("got %+v", k)
	}
	if k.Name != "second" || !slices.Equal(k.ParamSizes, []int{8, 8, 4}) || k.Shared != 1024+64+8+8 {
		t.Errorf("got %s, with parameters %v and %d shared bytes", k.Name, k.ParamSizes, k.Shared)
	}
}

func TestWhatParseRefuses(t *testing.T) {
	in := func(body string) string { return header + entry("k", body) }
	for _, c := range []struct {
		text, want string
		valid      bool // PTX that ptxas takes, but that is not understood here
	}{
		{"", "line 1: the text ends too soon", false},
		{strings.Replace(square, "7.0", "6.5", 1), "line 2: sm_80 needs .version 7.0", false},
		{strings.Replace(square, ".minnctapersm 1", ".maxntid 3", 1), `line 5: expected "{", found ".maxntid"`, false},
		{square + square[len(header):], `".visible" follows the kernel`, false},
		{strings.Replace(in(mma16+" {%f0,%f1,%f2,%f3}, {%t,%t,%t,%t}, {%t,%t}, {%f0,%f1,%f2,%f3};"), "sm_80", "sm_75", 1),
			"line 11: " + mma16 + " needs sm_80, but the target is sm_75", false},
		{".version 6.4 .target sm_75 .address_size 64" + "\n" + entry("k", loadMatrix+"[s];"), "needs .version 6.5", false},
		{strings.Replace(in(copyWord), "sm_80", "sm_75", 1), "cp.async.ca.shared.global needs sm_80", false},
		{in("cp.async.cg.shared.global [s], [%in], 8;"), "cannot copy 8 bytes", false},
		{in("cp.async.ca.shared.global [s], [%in], 12;"), "cannot copy 12 bytes", false},
		{in("add.f32 %f0, %f0, %f0;"), `line 11: unknown instruction "add.f32"`, true},
		{in(".local .b8 x[4];"), `line 11: unknown directive ".local"`, true},
		{in("bar.sync 1;"), "only barrier 0", true},
		{in("add.s32 %r0, %r0, 0x100000000;"), "0x100000000 is wrong", true},
		{in("add.s32 %r0, %r0;"), `takes operands like "x,x,x", not "x,x"`, false},
		{in("add.s32 %r16, %r0, 1;"), "%r16 is no declared register", false},
		{in("add.s32 1, %r0, 1;"), "1 is no declared register", false},
		{in("add.s32 %r0, %f0, 1;"), "%f0 has the wrong type", false},
		{in("add.s32 %r0, %tid.x, 1;"), "%tid.x can only be read, by mov", false},
		{in("add.s32 %r0, %r0, 1.5;"), `expected an integer, found "1.5"`, false},
		{in("add.rn.f32 %f0, %f0, 1;"), "1 is wrong", false},
		{in("ld.global.u32 %h0, [%in];"), "%h0 has the wrong type", false},
		{in("ld.global.u32 %r0, [%in-4];"), `expected "]", found "-"`, false},
		{in("ld.param.u32 %r0, [in];"), "in is not a whole parameter of 4 bytes", true},
		{in("\nbra $nowhere;"), "line 12: unknown label $nowhere", false},
		{in("$a: $a:"), "label $a is defined twice", false},
		{in(".reg .b32 %t;"), "%t is declared twice", false},
		{in(".shared .b8 big[49152];"), "bytes of shared memory are more than 49152", false},
	} {
		if _, err := Parse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
		t.Run("ptxas", func(t *testing.T) {
			if complaints, ok := ptxas(t, c.text); ok != c.valid {
				t.Errorf("%s: ptxas disagrees: %s", c.want, complaints)
			}
		})
	}
}

func TestDamagedTextNeverPanics(t *testing.T) {
	text := header + entry("k", strings.Replace(product, "MULTIPLY", "", 1))
	for i := len(header) + 1; i < len(text)-1; i++ {
		if _, err := Parse(text[:i]); err == nil || !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("cut at byte %d: got %v", i, err)
		}
		if _, err := Parse(text[:i] + "\xff" + text[i+1:]); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("byte %d spoilt: got %v", i, err)
		}
	}
}

func TestWhatRunRefuses(t *testing.T) {
	unit, buffers, params := [3]int{1, 1, 1}, [][]byte{make([]byte, 64)}, []uint32{0}
	for want, err := range map[string]error{
		"differs from .reqntid 3":        Run(square, unit, 4, buffers, params),
		"a block of 1025 threads is out": Run(square, unit, 1025, buffers, params),
		"a grid of [1 65536 1] is out":   Run(square, [3]int{1, 65536, 1}, 3, buffers, params),
		"a grid of [0 1 1] is out":       Run(square, [3]int{0, 1, 1}, 3, buffers, params),
		"takes parameters of [8 4]":      Run(square, unit, 3, nil, []uint32{0, 0}),
		"follows the kernel":             Run(square+entry("k", ""), unit, 3, buffers, params),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// arena is one allocation at 4096.
type arena []byte

func (a arena) Find(address uint64) ([]byte, uint64, bool) {
	return a, 4096, address-4096 < uint64(len(a))
}

func TestLaunchesInThreeDimensions(t *testing.T) {
	body := "mov.b32 %r0, 0;"
	for _, axis := range [][2]string{{"ctaid.z", "4"}, {"ctaid.y", "3"}, {"ctaid.x", "2"}, {"tid.x", "45"}} {
		body += "mov.u32 %r2, %" + axis[0] + "; mad.lo.s32 %r0, %r0, " + axis[1] + ", %r2;\n"
	}
	body += `mul.wide.s32 %rd0, %r0, 4; add.s64 %rd1, %rd0, %in; add.s64 %rd0, %rd0, %out; ld.global.nc.u32 %r1, [%rd1];
		and.b32 %r2, %t, 31; mad.lo.s32 %r0, %r0, 32, %r2; add.s32 %r0, %r0, %r1; st.global.u32 [%rd0], %r0;`
	checkReal(t, body)
	k, err := Parse(header + entry("k", body))
	if err != nil {
		t.Fatal(err)
	}
	const threads, all = 45, 2 * 3 * 4 * 45
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			// Both parameters point into one allocation. The second launch reads what the first wrote, and writes what it read.
			memory := make(arena, 8*all)
			launch := func(in, out uint64) error {
				return k.Launch([3]int{2, 3, 4}, threads, []uint64{4096 + 4*in, 4096 + 4*out, 0}, memory)
			}
			if first, second := launch(0, all), launch(all, 0); first != nil || second != nil {
				t.Error(first, second)
			}
			for i := range all {
				if want := 2 * (32*i + i%threads%32); int(word(memory, i)) != want {
					t.Errorf("word %d is %d, want %d", i, word(memory, i), want)
					return
				}
			}
			if err := launch(0, all-1); err == nil || !strings.Contains(err.Error(), "ld.global.nc is only for") {
				t.Errorf("with parameters that overlap: got %v", err)
			}
		})
	}
	group.Wait()
}
