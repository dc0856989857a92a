// What the runtime's three parts share. They are compiled as one file.

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

typedef uint32_t u32;
typedef uint64_t u64;

enum { WIDTH = 32, MAX_THREADS = 1024 };
enum Space { DEVICE, THREADGROUP }; // 1 << Space is the mem_flags bit that orders it

// Region and Dispatch have twins in run.go.
struct Region {
    const char* name;
    char* data;
    u64 size, space, writable;
    u64 skew;   // the address of data, where its alignment says something
    u64 shadow; // the place of its first byte among all bytes whose accesses are recorded, or UNWATCHED
};
const u64 UNWATCHED = ~0ul;

struct Dispatch {
    void (*entry)();
    const u32* grains; // for each space, log2 of the kernel's narrowest store
    Region* regions;
    u64 region_count, watched[2], grid[3], threads, budget;
    char fault[512];
};

// A Wait is where a thread has stopped, and what it brought.
struct Wait {
    enum Kind { END, BARRIER, SHUFFLE, MOVE, MULTIPLY } kind;
    u64 uniform[5]; // the arguments that all threads must agree on
    void* result;
    const float *a, *b, *c;
};

struct Fiber {
    void* sp;
    char* stack;
    u32 index, site, line;
    Wait wait;
};

// A Mark says who last touched some bytes.
struct Mark {
    u64 line : 16, who : 12, shared : 1, time : 35;
};
struct Cell {
    Mark write, read;
};

// A Machine runs one dispatch at a time. Its clock never goes back, so the marks of earlier dispatches need no clearing.
struct Machine {
    Dispatch* dispatch;
    Fiber* fiber;
    void* sp;
    int64_t fuel;
    u64 clock, dispatch_start, group_start, fence[2];
    Cell* cells[2];
    u64 cell_count[2];
    u32 grains[2], group[3];
    Fiber fibers[MAX_THREADS];
};

static __thread Machine* machine __attribute__((tls_model("initial-exec")));

// fail ends the dispatch. It is called on a fiber's stack, and blames machine->fiber.
[[noreturn]] static void fail(const char* format, ...) __attribute__((format(printf, 1, 2), cold));

// meet stops the running thread at its Wait. The last to arrive gets true at once, works for all, and resumes the first.
static bool meet();
static void resume(Fiber* first);
