// Loads and stores. A kernel's pointers are not real: region i starts at (i + 1) << 40, so a stray offset can never
// land in a neighbour, wherever the caller's slices lie.
//
// Each byte that might be written remembers its last store and load. Two accesses race if one is a store and they come
// from different threadgroups, or from different threads with no barrier for that space between them. That holds in
// whatever order the threads ran, so one run is enough.

// The elements of a matrix belong to threads in a way that Metal leaves open, so they count as further threads.
const u32 MATRIX = MAX_THREADS;

struct Access {
    const Region* region;
    int64_t offset;
    u32 size, who;
    bool store;
};

[[noreturn]] static void refuse(const Access& a, const char* why) {
    fail("%s: %u-byte %s at byte %ld of %s, which has %lu", why, a.size, a.store ? "store" : "load", a.offset, a.region->name,
         a.region->size);
}

static inline Access locate(u64 address, u32 size, u32 who, bool store) {
    const Dispatch* d = machine->dispatch;
    u64 slot = (address + (1ul << 39)) >> 40;
    if (slot - 1 >= d->region_count) fail("out of bounds: a pointer into no buffer");
    Access a = {&d->regions[slot - 1], int64_t(address - (slot << 40)), size, who, store};
    if (a.offset < 0 || u64(a.offset) + size > a.region->size) refuse(a, "out of bounds");
    if ((a.offset + a.region->skew) & (size - 1)) refuse(a, "misaligned");
    if (store && !a.region->writable) refuse(a, "read-only");
    return a;
}

static inline bool other_group(Mark k, u64 space) {
    return space == DEVICE && k.time >= machine->dispatch_start && k.time < machine->group_start;
}

static inline bool unfenced(Mark k, u64 space) { return k.time >= machine->fence[space]; }

static inline bool unordered(Mark k, const Access& a) {
    return unfenced(k, a.region->space) ? k.who != a.who || k.shared : other_group(k, a.region->space);
}

[[noreturn]] static void race(const Access& a, Mark k, const char* earlier) {
    char who[120] = "another threadgroup";
    if (!other_group(k, a.region->space)) {
        const char* flag = a.region->space == DEVICE ? "mem_device" : "mem_threadgroup";
        if (k.shared) snprintf(who, sizeof who, "several threads: missing barrier with %s", flag);
        else if (k.who >= MATRIX) snprintf(who, sizeof who, "simdgroup %u: missing barrier with %s", u32(k.who - MATRIX) / WIDTH, flag);
        else snprintf(who, sizeof who, "thread %u: missing barrier with %s", u32(k.who), flag);
    }
    fail("race: the %s at byte %ld of %s meets the %s on line %u by %s", a.store ? "store" : "load", a.offset, a.region->name,
         earlier, u32(k.line), who);
}

// record checks an access against the earlier ones. same says that a store leaves the bytes as they are.
static inline void record(const Access& a, bool same) {
    Machine* m = machine;
    u64 space = a.region->space, at = a.region->shadow + a.offset;
    Cell *cell = m->cells[space] + (at >> m->grains[space]), *last = m->cells[space] + ((at + a.size - 1) >> m->grains[space]);
    const Mark now = {m->fiber->line, a.who, 0, m->clock};
    for (; cell <= last; cell++) {
        if (!a.store) {
            // The last of several threads that stored one value may load it.
            Mark write = cell->write;
            write.shared = 0;
            if (unordered(write, a)) race(a, cell->write, "store");
            if (unfenced(cell->read, space)) cell->read.shared |= cell->read.who != a.who;
            else if (!other_group(cell->read, space)) cell->read = now;
            continue;
        }
        // Threads may store one value in one place: no order among them changes anything.
        bool again = unordered(cell->write, a);
        if (again && !same) race(a, cell->write, "store");
        if (!again && unordered(cell->read, a)) race(a, cell->read, "load");
        if (other_group(cell->write, space)) continue;
        cell->write = now;
        cell->write.shared = again;
    }
}

static inline const void* load(u64 address, u32 size, u32 who) {
    Access a = locate(address, size, who, false);
    if (a.region->shadow != UNWATCHED) record(a, false);
    return a.region->data + a.offset;
}

static inline void store(u64 address, u32 size, u32 who, const void* value) {
    Access a = locate(address, size, who, true);
    record(a, memcmp(a.region->data + a.offset, value, size) == 0);
    memcpy(a.region->data + a.offset, value, size);
}

EXPORT const void* __sim_load(u64 address, u32 size, u32 line) {
    machine->fiber->line = line;
    return load(address, size, machine->fiber->index);
}

EXPORT void __sim_store(u64 address, u32 size, u32 line, const void* value) {
    machine->fiber->line = line;
    store(address, size, machine->fiber->index, value);
}
