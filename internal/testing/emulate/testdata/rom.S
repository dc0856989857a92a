// The whole firmware of an emulated PC. It goes from reset to long mode, makes the calls of the image that the
// emulator has put in memory at IMAGE (see image.go), and stops at a breakpoint.

#define ROM    0xf0000 // where a PC shows its last 64 KB of firmware
#define PML4   0x1000
#define PDPT   0x2000
#define PD     0x3000
#define IDT    0x4000
#define CALL   0x5000 // points at the call in progress
#define STACK  0x80000
#define PT     0x200000 // an entry for each page, in a row
#define CODE64 8
#define FLAT   16
#define TRAPS  32

	.code16
start:
	// Bochs 2.7 hands out the host's memory in 128 KB blocks, in the order of first touch, yet loads a file as if
	// they were in a row. So touch the image's blocks before any other, through a segment of 4 GB.
	lgdtl %cs:gdtr - start
	mov $1, %eax // PE
	mov %eax, %cr0
	mov $FLAT, %ax
	mov %ax, %ds
	mov $IMAGE, %eax
1:	mov (%eax), %bl
	add $128 << 10, %eax
	cmp $IMAGE + IMAGE_BYTES, %eax
	jb 1b

	// Up to a gigabyte, mapped to itself. The emulator's memory starts as zeros.
	movl $PDPT | 3, PML4
	movl $PD | 3, PDPT
	mov $PD, %di
	mov $PT | 3, %eax // present, writable
1:	mov %eax, (%di)
	add $4096, %eax
	add $8, %di
	cmp $PD + 4096, %di
	jb 1b
	mov $PT, %edi
	mov $3, %eax
1:	mov %eax, (%edi)
	add $4096, %eax
	add $8, %edi
	cmp $IMAGE + IMAGE_BYTES + 3, %eax
	jb 1b

	mov $PML4, %eax
	mov %eax, %cr3
	mov $1 << 5 | 1 << 9 | 1 << 10 | 1 << 18, %eax // PAE, OSFXSR, OSXMMEXCPT, OSXSAVE
	mov %eax, %cr4
	mov $0xc0000080, %ecx // EFER
	rdmsr
	or $1 << 8, %eax // LME
	wrmsr
	mov $1 << 31 | 1 << 5 | 1 << 1 | 1, %eax // PG, NE, MP, PE
	mov %eax, %cr0
	ljmpl $CODE64, $ROM + long_mode - start

	.code64
long_mode:
	mov $0xd, %eax // turn on the x87, SSE, AVX and AVX-512 state, as far as the CPU has them
	xor %ecx, %ecx
	cpuid
	and $0xe7, %eax
	xor %ecx, %ecx
	xor %edx, %edx
	xsetbv

	mov $IDT, %edi
	movabs $(ROM >> 16) << 48 | 0x8e << 40 | CODE64 << 16, %rax // an interrupt gate
	add $traps - start, %rax
1:	mov %rax, (%rdi)
	add $8, %rax
	add $16, %edi
	cmp $IDT + 16 * TRAPS, %edi
	jb 1b
	lidt idtr(%rip)

	mov $STACK, %esp
	call toggle_guards
	mov $IMAGE, %ebx
next:
	mov %rbx, CALL
	cmpq $0, (%rbx)
	je stop
	mov $STACK, %esp
	pushq 8(%rbx)
	movb $0, TILES
	call *(%rbx)
	mov $RETURNED, %eax
	cmpb $0, TILES
	je ended
	mov $UNRELEASED, %eax
ended:
	mov CALL, %rbx
	mov %rax, 16(%rbx)
	add $32, %rbx
	jmp next

stop:
	call toggle_guards // The debugger reads the image through the page tables.
1:	xchg %bx, %bx
	jmp 1b

// Flips the present bit of each guard page.
toggle_guards:
	mov $PAGES, %ecx
1:	mov IMAGE + 4096 * PAGES - 1(%rcx), %al
	xor %al, PT + 8 * (IMAGE / 4096 - 1)(, %rcx, 8)
	loop 1b
	mov %cr3, %rax
	mov %rax, %cr3
	ret

	.balign 8
traps:
	.set vector, 0
	.rept TRAPS
#ifdef AMX
	.if vector == 6
	jmp bad_opcode
	.else
#endif
	mov $vector, %al
	jmp trap
#ifdef AMX
	.endif
#endif
	.balign 8
	.set vector, vector + 1
	.endr

// The CPU has pushed five words on a 16-byte boundary, the faulting address last, and then perhaps an error code.
trap:
	or $8, %rsp
	mov CALL, %rbx
	popq 24(%rbx)
	movzbl %al, %eax
	add $TRAPPED, %eax
	jmp ended

#ifdef AMX
// Hands amx.c the registers in the order of their numbers, below the faulting address. RAX stands in for RSP.
bad_opcode:
	.irp r, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rax, rbx, rdx, rcx, rax
	push %\r
	.endr
	mov %rsp, %rdi
	call run_amx
	test %eax, %eax
	.irp r, rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	pop %\r
	.endr
	jz 1f
	iretq
1:	mov $6, %al
	jmp trap

	.include "amx.s"
	.text
#endif

gdt:
	.quad 0, 0x00209b0000000000, 0x00cf93000000ffff
gdtr:
	.word 3 * 8 - 1
	.long ROM + gdt - start
idtr:
	.word 16 * TRAPS - 1
	.quad IDT

	.code16
	.org 0xfff0 // the reset vector
	ljmp $ROM >> 4, $0
	.org 0x10000
