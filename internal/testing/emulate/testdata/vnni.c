// Makes the calls of an image file (see image.go) on this CPU, which has AVX2, and stands in for AVX-VNNI's VPDPBUSD
// whenever the CPU refuses it.

#define _GNU_SOURCE
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct call {
	uint64_t code, args, outcome, at;
} *call;

static sigjmp_buf ended;

// A signal's frame holds the low and the high halves of the YMM registers apart, in XSAVE's standard layout.
enum { LOW_HALVES = 160, IN_USE = 512, HIGH_HALVES = 576, HALVES_BYTES = 256 };

// vpdpbusd carries out VEX.256.66.0F38.W0 50 /r on three registers, if that is what op points at.
static int vpdpbusd(const uint8_t *op, uint8_t *state) {
	if (op[0] != 0xc4 || (op[1] & 0x1f) != 2 || (op[2] & 0x87) != 5 || op[3] != 0x50 || op[4] >> 6 != 3)
		return 0;
	int sums = (op[4] >> 3 & 7) | (op[1] & 0x80 ? 0 : 8);
	int unsigneds = ~op[2] >> 3 & 15;
	int signeds = (op[4] & 7) | (op[1] & 0x20 ? 0 : 8);

	for (int half = 0; half < 2; half++) {
		uint8_t *file = state + (half ? HIGH_HALVES : LOW_HALVES);
		if (!(state[IN_USE] & 2 << half)) // halves that are all zero need not have been saved
			memset(file, 0, HALVES_BYTES);
		state[IN_USE] |= 2 << half;
		for (int lane = 0; lane < 16; lane += 4) {
			uint32_t sum;
			memcpy(&sum, file + 16 * sums + lane, 4);
			for (int i = lane; i < lane + 4; i++)
				sum += file[16 * unsigneds + i] * (int8_t)file[16 * signeds + i];
			memcpy(file + 16 * sums + lane, &sum, 4);
		}
	}
	return 1;
}

static void trap(int signal, siginfo_t *info, void *context) {
	(void)info;
	mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
	if (signal == SIGILL && vpdpbusd((uint8_t *)cpu->gregs[REG_RIP], (uint8_t *)cpu->fpregs)) {
		cpu->gregs[REG_RIP] += 5;
		return;
	}
	call->outcome = TRAPPED + (signal == SIGILL ? 6 : 14); // the CPU's numbers for a bad opcode and a bad address
	call->at = cpu->gregs[REG_RIP];
	siglongjmp(ended, 1);
}

// The seventh argument of a C function lies where ABI0 has its first. ABI0 preserves no register but BP.
static void enter(void) {
	typedef void kernel(long, long, long, long, long, long, uint64_t);
	((kernel *)call->code)(0, 0, 0, 0, 0, 0, call->args);
	siglongjmp(ended, 1);
}

// protect sets what may be done with the image's guard pages.
static int protect(int access) {
	uint8_t(*pages)[4096] = (void *)IMAGE, *guards = pages[PAGES];
	for (int i = 0; i < PAGES; i++)
		if (guards[i] && mprotect(pages[i], sizeof pages[i], access))
			return -1;
	return 0;
}

int main(int argc, char **argv) {
	int file = argc == 2 ? open(argv[1], O_RDWR) : -1;
	off_t size = lseek(file, 0, SEEK_END);
	call = mmap((void *)IMAGE, size, PROT_READ | PROT_WRITE | PROT_EXEC,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	if (call == MAP_FAILED || pread(file, call, size, 0) != size || protect(PROT_NONE)) {
		perror("loading the image");
		return 1;
	}
	struct sigaction action = {.sa_sigaction = trap, .sa_flags = SA_SIGINFO};
	sigaction(SIGILL, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
	for (; call->code; call++) {
		call->outcome = RETURNED;
		if (!sigsetjmp(ended, 1))
			enter();
	}
	if (protect(PROT_READ) || pwrite(file, (void *)IMAGE, size, 0) != size) {
		perror("saving the image");
		return 1;
	}
	return 0;
}
