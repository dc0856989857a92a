// One fiber for each thread. A thread runs until it must meet others, and then hands over to the next of them.

const u64 STACK = 1 << 20, GUARD = 4096; // build.go refuses a frame that would not fit

// Fuel is counted in instructions of unoptimised IR. A switch of fibers takes as long as this many.
const int64_t SWITCH_COST = 100;

extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* to);
asm(R"(
    .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

[[noreturn]] static void leave() {
    switch_stack(&machine->fiber->sp, machine->sp);
    __builtin_unreachable();
}

static void fail(const char* format, ...) {
    Machine* m = machine;
    char what[400];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    snprintf(m->dispatch->fault, sizeof m->dispatch->fault, "line %u: %s (thread %u of threadgroup %u,%u,%u)", m->fiber->line, what,
             m->fiber->index, m->group[0], m->group[1], m->group[2]);
    leave();
}

static void agree(Fiber* first, Fiber* other) {
    if (first->site == other->site) {
        if (memcmp(first->wait.uniform, other->wait.uniform, sizeof first->wait.uniform) == 0) return;
        fail("threads %u and %u pass different arguments where all must agree", first->index, other->index);
    }
    Fiber *waits = first->wait.kind == Wait::END ? other : first, *absent = waits == first ? other : first;
    const char* what = waits->wait.kind == Wait::BARRIER ? "barrier" : "simd function";
    machine->fiber = waits;
    if (absent->wait.kind == Wait::END) fail("not all threads reach this %s: thread %u has ended", what, absent->index);
    fail("not all threads reach this %s: thread %u is on line %u", what, absent->index, absent->line);
}

// Threads run in the order of their indexes, so one that stops need only agree with the one before it.
static bool meet() {
    Machine* m = machine;
    Fiber* self = m->fiber;
    bool whole_group = self->wait.kind == Wait::BARRIER || self->wait.kind == Wait::END;
    if (whole_group ? self->index > 0 : self->index % WIDTH > 0) agree(self - 1, self);
    m->fuel -= SWITCH_COST;
    if (self->index + 1 == m->dispatch->threads || (!whole_group && self->index % WIDTH == WIDTH - 1)) return true;
    m->fiber = self + 1;
    switch_stack(&self->sp, self[1].sp);
    return false;
}

static void resume(Fiber* first) {
    Fiber* self = machine->fiber;
    if (first == self) return;
    machine->fiber = first;
    switch_stack(&self->sp, first->sp);
}

[[noreturn]] static void run_thread() {
    machine->dispatch->entry();
    machine->fiber->site = 0;
    machine->fiber->wait = {Wait::END};
    meet();
    leave();
}

// __sim_at comes before each call that may stop or fail. No site is 0.
EXPORT void __sim_at(u32 site, u32 line) { machine->fiber->site = site, machine->fiber->line = line; }

EXPORT void __sim_loop(u32 cost, u32 line) {
    if ((machine->fuel -= cost) >= 0) return;
    machine->fiber->line = line;
    fail("runaway loop: the threadgroup has run %lu instructions", machine->dispatch->budget);
}

// 3 is clang's number for the check of a division.
EXPORT void __sim_trap(uint8_t check, u32 line) {
    machine->fiber->line = line;
    fail(check == 3 ? "integer division by zero, or one that overflows" : "signed integer overflow");
}

// Pages of these mappings cost nothing until they are touched.
static void* reserve(u64 size) {
    void* p = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return p == MAP_FAILED ? 0 : p;
}

static bool prepare(Machine* m, const Dispatch* d) {
    for (u32 space = DEVICE; space <= THREADGROUP; space++) {
        m->grains[space] = d->grains[space];
        u64 need = (d->watched[space] >> m->grains[space]) + 1;
        if (need <= m->cell_count[space]) continue;
        if (m->cells[space]) munmap(m->cells[space], m->cell_count[space] * sizeof(Cell));
        m->cells[space] = (Cell*)reserve(need * sizeof(Cell));
        m->cell_count[space] = m->cells[space] ? need : 0;
        if (!m->cells[space]) return false;
    }
    for (u32 i = 0; i < d->threads; i++) {
        Fiber* f = &m->fibers[i];
        if (f->stack) continue;
        if (!(f->stack = (char*)reserve(STACK))) return false;
        mprotect(f->stack, GUARD, PROT_NONE);
        f->index = i;
    }
    return true;
}

static void run_group(Machine* m, const Dispatch* d) {
    m->group_start = m->fence[DEVICE] = m->fence[THREADGROUP] = ++m->clock;
    m->fuel = d->budget;
    for (const Region* r = d->regions; r < d->regions + d->region_count; r++)
        if (r->space == THREADGROUP) memset(r->data, 0xff, r->size); // a NaN, as a float and as a half
    for (u32 i = 0; i < d->threads; i++) {
        // The stacks' tops are staggered, or they would all want the same sets of the cache.
        void** top = (void**)(m->fibers[i].stack + STACK - i % 128 * 576);
        top[-1] = 0;
        top[-2] = (void*)run_thread;
        m->fibers[i].sp = top - 8;
    }
    m->fiber = m->fibers;
    switch_stack(&m->sp, m->fiber->sp);
}

EXPORT Machine* __sim_new() { return (Machine*)reserve(sizeof(Machine)); }

EXPORT void __sim_run(Machine* m, Dispatch* d) {
    if (!m || !prepare(m, d)) {
        strcpy(d->fault, "the simulator is out of memory");
        return;
    }
    machine = m;
    m->dispatch = d;
    m->dispatch_start = ++m->clock;
    u64 spent = 0;
    for (m->group[2] = 0; m->group[2] < d->grid[2]; m->group[2]++)
        for (m->group[1] = 0; m->group[1] < d->grid[1]; m->group[1]++)
            for (m->group[0] = 0; m->group[0] < d->grid[0]; m->group[0]++) {
                run_group(m, d);
                if (!d->fault[0] && (spent += d->budget - m->fuel) > 32 * d->budget)
                    snprintf(d->fault, sizeof d->fault, "runaway grid: the dispatch has run %lu instructions", spent);
                if (d->fault[0]) return;
            }
}
