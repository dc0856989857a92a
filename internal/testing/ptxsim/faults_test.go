package ptxsim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// launch runs a body on two buffers of 1024 bytes. The body starts on line 11.
func launch(head, body string, blocks, threads int) error {
	k, err := Parse(head + entry("k", body))
	if err != nil {
		return err
	}
	k.budget = 1 << 12
	return k.Launch([3]int{blocks, 1, 1}, threads, []uint64{bufferAddress(0), bufferAddress(1), 0},
		separate{make([]byte, 1024), make([]byte, 1024)})
}

const (
	fillShared = "st.shared.u32 [%myShared], %t; "
	neighbour  = "xor.b32 %r1, %t, 1; mov.u32 %r2, s; mad.lo.s32 %r1, %r1, 4, %r2; "
	loadMatrix = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, "
	copyWord   = "cp.async.ca.shared.global [%myShared], [%mine], 4; "
	wait       = "cp.async.wait_all; "
	low, early = "setp.lt.u32 %p0, %t, 7; ", "setp.lt.u32 %p0, %t, 32; "
)

// A fault is planted by writing wrong in place of right, at the "?". Each runs in blocks of 64 threads.
var faults = []struct {
	blocks                   int
	body, right, wrong, want string
}{
	{5, "mul.wide.s32 %rd0, %block, ?; add.s64 %rd0, %rd0, %mine;\nld.global.u32 %r0, [%rd0];", "192", "196",
		"k: line 12, block [4 0 0], thread 60: ld.global.u32 is out of bounds: 4 bytes at byte 1024 of the allocation of parameter 0"},
	{1, "st.global.u32 [%myOut+?], 0;", "4", "-4", "thread 0: st.global.u32 is out of bounds: 4 bytes at byte -4"},
	{1, "add.s64 %rd0, %mine, ?; st.global.u32 [%rd0], 0;", "0", "0x10000000000",
		"at byte 1099511627776 of the allocation of parameter 0"},
	{1, "mov.u64 %rd0, ?; ld.global.u8 %r0, [%rd0];", "%in", "4096", "0x1000 comes from no global memory"},
	{1, "st.shared.u32 [%myShared+?], 0;", "768", "772",
		"thread 63: st.shared.u32 is out of bounds: 4 bytes at byte 1024 of s, which has"},
	{1, "ld.global.u32 %r0, [%mine+?];", "4", "2", "thread 0: ld.global.u32 is misaligned"},
	{1, "ld.global.v2.u32 {%r0, %r1}, [?];", "%in", "%mine", "thread 1: ld.global.v2.u32 is misaligned: 8 bytes at byte 4"},
	{1, "setp.eq.u32 %p0, %t, 3; @%p0 st.shared.v2.u32 [?], {%t, %t};", "s", "other", "thread 3: st.shared.v2.u32 is misaligned"},
	{1, fillShared + "bar.sync 0;" + loadMatrix + "[s+?];", "16", "8", "b16 is misaligned"},

	{1, "add.s32 %r0, ?, 1;", "%t", "%r0", "thread 0: add.s32 reads %r0, which this thread never wrote"},
	{1, low + "@%p0 mov.b32 %r0, 1; ? st.global.u32 [%myOut], %r0;", "@%p0", "", "thread 7: st.global.u32 reads %r0"},
	{1, low + "@%p0 add.s32 %r1, ?, 1; mov.b32 %r0, 0;", "%t", "%r0", "thread 0: add.s32 reads %r0"},
	{1, low + "? setp.eq.u32 %p1, 0, 0; @%p1 ret;", "", "@%p0", "thread 7: ret reads %p1"},
	{2, "setp.eq.u32 %p0, %block, ?; @%p0 bra $a; mov.b64 %rd0, 1; $a: add.s64 %rd1, %rd0, 1;", "2", "1",
		"block [1 0 0], thread 0: add.s64 reads %rd0"},
	{1, fillShared + "ld.shared.u32 %r0, [%myShared+?];", "0", "256", "reads byte 256 of s, which this block never wrote"},
	{1, "st.shared.u16 [%myShared], 0; ld.shared.? %r0, [%myShared];", "u8", "u32",
		"reads byte 2 of s, which this block never wrote"},
	{2, "setp.ne.u32 %p0, %block, ?; @%p0 " + fillShared + "ld.shared.u32 %r0, [%myShared];", "2", "1",
		"block [1 0 0], thread 0: ld.shared.u32 reads byte 0 of s, which this block never wrote"},

	{1, neighbour + fillShared + "?\nld.shared.u32 %r0, [%r1];", "bar.sync 0;", "",
		"line 12, block [0 0 0], thread 0: ld.shared.u32 races for byte 4 of s with a write on line 11 by thread 1 of block [0 0 0]"},
	{1, neighbour + fillShared + "bar.sync 0; ld.shared.u32 %r0, [%r1]; ?" + fillShared, "bar.sync 0;", "",
		"with a read on line 11 by thread 1"},
	{1, "setp.eq.u32 %p0, %t, 0; @%p0 " + fillShared + "bar.sync 0; ld.shared.u32 %r0, [s]; ? @%p0 " + fillShared, "bar.sync 0;", "",
		"by thread 0 and others"},
	{1, "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.v4.b32 [s], {%t, %t, %t, %t}; ?" + loadMatrix + "[s];", "bar.sync 0;", "",
		"b16 races for byte 0 of s with a write"},
	{1, fillShared + "bar.sync 0;" + loadMatrix + "[s]; ?" + fillShared, "bar.sync 0;", "", "with a read on line 11 by warp 0"},
	{1, "st.global.u8 [?], 1;", "%myOut", "%out",
		"thread 1: st.global.u8 races for byte 0 of the allocation of parameter 1 with a write"},
	{2, "mul.wide.s32 %rd0, %block, ?; add.s64 %rd0, %rd0, %myOut; st.global.u32 [%rd0], 0; bar.sync 0;", "256", "252",
		"block [1 0 0], thread 0: st.global.u32 races for byte 252 of the allocation of parameter 1 with a write on line 11 by " +
			"thread 63 of block [0 0 0]: nothing orders blocks"},
	{1, "ld.global.? %r0, [%mine]; bar.sync 0; ld.global.u32 %r0, [%mine]; st.global.u32 [%mine], %r0;", "u32", "nc.u32",
		"ld.global.nc is only for bytes that the launch never writes"},
	{1, "st.global.u32 [%mine], %t; bar.sync 0; ld.global.nc.u32 %r0, [%mine+?];", "256", "0", "ld.global.nc is only for"},

	{1, copyWord + "? ld.shared.u32 %r0, [%myShared];", wait, "", "by thread 0 of block [0 0 0]: that thread has not waited"},
	{1, copyWord + "? bar.sync 0;" + neighbour + "ld.shared.u32 %r0, [%r1];", wait, "", "by thread 1 of block [0 0 0]: that thread has not waited"},
	{1, copyWord + "?" + fillShared, wait, "", "st.shared.u32 races for byte 0 of s"},
	{2, copyWord + "?" + copyWord, wait, "", "cp.async.ca.shared.global races for byte 0 of s"},
	{1, low + copyWord + "?" + wait + "ld.shared.u32 %r0, [%myShared];", "", "@%p0 ", "thread 7: ld.shared.u32 races for byte 28"},
	{1, copyWord + "bar.sync 0;" + wait + "?" + neighbour + "ld.shared.u32 %r0, [%r1];", "bar.sync 0;", "", "there is no barrier between them"},
	{1, neighbour + fillShared + "bar.sync 0; ld.shared.u32 %r0, [%r1]; ?" + copyWord, "bar.sync 0;", "", "with a read on line 11 by thread 1"},
	{1, copyWord + "? st.global.u32 [%mine], 1;" + wait, wait, "", "whose source has changed in flight"},
	{1, "st.global.u32 [%mine+4], 1; ?" + copyWord, "bar.sync 0;", "", "races for byte 4 of the allocation of parameter 0"},
	{1, "setp.eq.u32 %p0, %t, 0; @%p0 cp.async.cg.shared.global [s+?], [%in], 16;", "16", "8", "is misaligned: 16 bytes at byte 8 of s"},
	{1, "setp.eq.u32 %p0, %t, 0; @%p0 cp.async.ca.shared.global [s], [%in+?], 8;", "8", "4", "is misaligned: 8 bytes at byte 4 of the allocation"},
	{1, "cp.async.ca.shared.global [%myShared+?], [%mine], 4;", "768", "772", "is out of bounds: 4 bytes at byte 1024 of s"},
	{1, "cp.async.ca.shared.global [%myShared], [%mine+?], 4;", "768", "772", "is out of bounds: 4 bytes at byte 1024 of the allocation"},

	{1, low + "? bar.sync 0;", "", "@%p0", "thread 0: bar.sync is not reached by thread 7"},
	{1, low + "@%p0 ret; ?", "", "bar.sync 0;", "thread 7: bar.sync is not reached by thread 0"},
	{1, early + "@%p0 bra $a; ? $a:", "", "bar.sync 0;", "thread 32: bar.sync is not reached by thread 0"},
	{1, "setp.lt.u32 %p0, %t, ?; @%p0 bar.sync 0;\n@!%p0 bar.sync 0;", "64", "32",
		"line 11, block [0 0 0], thread 0: bar.sync is not reached by thread 32"},
	{1, "setp.lt.u32 %p0, %t, 8; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, ?;", "0xff", "-1", "b32 is not reached by thread 8"},
	{1, "setp.lt.u32 %p0, %t, 8; @%p0 shfl.sync.bfly.b32 %r0, %t, ?, 31, 0xff;", "4", "8", "reads lane 8, which takes no part"},
	{1, "shfl.sync.bfly.b32 %r0, %t, 0, 31, ?;", "-1", "0xffff", "thread 16: shfl.sync.bfly.b32 is run by a thread outside"},
	{1, fillShared + "bar.sync 0; setp.lt.u32 %p0, %t, ?; @%p0 " + loadMatrix + "[s];", "32", "8", "b16 is not reached by thread 8"},
	{1, "setp.lt.u32 %p0, %t, ?; mov.f32 %f0, 0f00000000; @%p0 " + mma8 +
		" {%f1, %f2, %f3, %f4}, {%t, %t}, {%t}, {%f0, %f0, %f0, %f0};",
		"32", "40", "f32 is not reached by thread 40"},
	{1, "setp.lt.u32 %p0, %t, ?; @%p0 bra $a; $a:", "32", "7", "thread 0: bra is divergent: thread 7 does not take it"},
	{1, "mov.b32 %r0, 9; $a: bar.sync 0; sub.s32 %r0, %r0, ?; setp.ne.s32 %p0, %r0, 0; @%p0 bra $a;", "3", "2", "runaway loop"},
	{1, "setp.ne.u32 %p0, %t, ?; @%p0 rem.u32 %r0, 5, %t;", "0", "1", "thread 0: rem.u32 divides by zero"},
}

func TestPlantedFaults(t *testing.T) {
	var bodies []string
	for _, f := range faults {
		right, wrong := strings.Replace(f.body, "?", f.right, 1), strings.Replace(f.body, "?", f.wrong, 1)
		if err := launch(header, right, f.blocks, 64); err != nil {
			t.Errorf("%s: %v", right, err)
		}
		if err := launch(header, wrong, f.blocks, 64); err == nil || !strings.Contains(err.Error(), f.want) {
			t.Errorf("%s:\n got %v\nwant %s", wrong, err, f.want)
		}
		bodies = append(bodies, right, wrong)
	}
	checkReal(t, bodies...)
}

func TestOnlyTuringNeedsAddressesInIdleLanes(t *testing.T) {
	body := fillShared + "bar.sync 0;" + "setp.lt.u32 %p0, %t, 8; mov.u32 %r1, s; selp.b32 %r1, %r1, 0, %p0;" + loadMatrix + "[%r1];"
	if err := launch(header, body, 1, 32); err != nil {
		t.Error(err)
	}
	err := launch(strings.Replace(header, "sm_80", "sm_75", 1), body, 1, 32)
	if err == nil || !strings.Contains(err.Error(), "thread 8") {
		t.Errorf("got %v, want a fault in thread 8", err)
	}
}

// A touch is one access of a random program, by one thread of one block.
type touch struct {
	block, phase, thread, at, size int
	op                             string
}

// faulty compares all pairs of touches, where the interpreter keeps only two stamps for each granule.
func faulty(touches []touch) bool {
	for i, a := range touches {
		for _, b := range touches[:i] {
			ops := a.op + b.op
			unordered := a.block != b.block || a.phase == b.phase && a.thread != b.thread
			if a.at < b.at+b.size && b.at < a.at+a.size && strings.Contains(ops, "st") && (unordered || strings.Contains(ops, "nc")) {
				return true
			}
		}
	}
	return false
}

func TestRacesAgainstAllPairs(t *testing.T) {
	random, verdicts := rand.New(rand.NewPCG(9, 10)), map[bool]int{}
	kinds := map[int]string{1: ".u8", 2: ".u16", 4: ".u32", 8: ".v2.u32", 16: ".v4.u32"}
	sizes := slices.Sorted(maps.Keys(kinds))
	for range 3000 {
		var touches []touch
		body, phase := "mad.lo.s32 %r4, %block, 64, %t;\n", 0
		for range 2 + random.IntN(5) {
			if random.IntN(3) == 0 {
				body, phase = body+"bar.sync 0;\n", phase+1
			}
			a := touch{block: random.IntN(5) / 4, phase: phase, thread: []int{0, 0, 1, 40}[random.IntN(4)]}
			a.size = sizes[random.IntN(5)]
			a.at = random.IntN(32/a.size) * a.size
			a.op = []string{"st.global", "st.global", "ld.global", "ld.global", "ld.global", "ld.global.nc"}[random.IntN(6)]
			operands := []any{[]string{"%t", "{%t, %t}", "{%t, %t, %t, %t}"}[a.size/8], fmt.Sprintf("[%%out+%d]", a.at)}
			if a.op == "st.global" {
				slices.Reverse(operands)
			} else {
				operands[0] = []string{"%r0", "{%r0, %r1}", "{%r0, %r1, %r2, %r3}"}[a.size/8]
			}
			threads := 1 + random.IntN(6)/5*2
			body += fmt.Sprintf("sub.s32 %%r5, %%r4, %d; setp.lt.u32 %%p0, %%r5, %d; ", 64*a.block+a.thread, threads)
			body += "@%p0 " + a.op + kinds[a.size] + fmt.Sprintf(" %s, %s;\n", operands...)
			for range threads {
				touches = append(touches, a)
				a.thread++
			}
		}
		err, want := launch(header, body, 2, 64), faulty(touches)
		if (err != nil) != want || want && !strings.Contains(err.Error(), "of the allocation of parameter 1 with a") {
			t.Fatalf("got %v, want a fault: %v\n%s", err, want, body)
		}
		verdicts[want]++
	}
	if min(verdicts[true], verdicts[false]) < 500 {
		t.Errorf("the programs are too alike: %v", verdicts)
	}
}
