// The functions behind the shim. In those of a whole simdgroup, the last thread to arrive works for all.

static Fiber* simdgroup() { return machine->fibers + machine->fiber->index / WIDTH * WIDTH; }

static u32 members() {
    u64 left = machine->dispatch->threads - simdgroup()->index;
    return left < WIDTH ? left : WIDTH;
}

EXPORT void __sim_barrier(u32 flags) {
    machine->fiber->wait = {Wait::BARRIER, {flags}};
    if (!meet()) return;
    machine->clock++;
    if (flags & 1 << DEVICE) machine->fence[DEVICE] = machine->clock;
    if (flags & 1 << THREADGROUP) machine->fence[THREADGROUP] = machine->clock;
    resume(machine->fibers);
}

EXPORT void __sim_shuffle_xor(void* value, u32 size, u32 mask) {
    machine->fiber->wait = {Wait::SHUFFLE, {mask}, value};
    if (!meet()) return;
    Fiber* all = simdgroup();
    char values[WIDTH][16];
    u32 count = members();
    for (u32 i = 0; i < count; i++) memcpy(values[i], all[i].wait.result, size);
    for (u32 i = 0; i < count; i++) {
        if ((i ^ mask) >= count) fail("simd_shuffle_xor reads member %u of a simdgroup of %u", i ^ mask, count);
        memcpy(all[i].wait.result, values[i ^ mask], size);
    }
    resume(all);
}

static Fiber* whole_simdgroup() {
    if (members() < WIDTH) fail("a matrix needs a simdgroup of 32 threads, and this one has %u", members());
    return simdgroup();
}

// holder returns the thread that has element i of the rows laid end to end, as its element i % 2. The layout is the one
// that tinygrad has for Apple's GPUs: from the lowest, a thread's bits are bit 1 of the column, bits 0 and 1 of the row,
// bit 2 of the column and bit 2 of the row.
static Fiber& holder(Fiber* all, u32 i) {
    u32 row = i / 8, column = i % 8;
    return all[(column >> 1 & 1) | (row & 3) << 1 | (column >> 2) << 3 | (row >> 2) << 4];
}

// The origin is in memory's columns and rows.
EXPORT void __sim_matrix_move(float* mine, bool out, u64 address, u32 size, u64 stride, u64 x, u64 y, bool transpose) {
    machine->fiber->wait = {Wait::MOVE, {address, stride, x, y, transpose}, mine};
    if (!meet()) return;
    Fiber* all = whole_simdgroup();
    if ((stride | x | y) >> 32) fail("out of bounds: a matrix's row length or origin is negative or huge");
    for (u32 i = 0; i < 64; i++) {
        u64 row = transpose ? i % 8 : i / 8, column = transpose ? i / 8 : i % 8;
        u64 at = address + ((y + row) * stride + x + column) * size;
        u32 who = MATRIX + holder(all, i).index;
        float* element = (float*)holder(all, i).wait.result + i % 2;
        _Float16 narrow;
        if (out) {
            narrow = *element;
            store(at, size, who, size == 2 ? (void*)&narrow : element);
        } else if (size == 2) {
            memcpy(&narrow, load(at, 2, who), 2);
            *element = narrow;
        } else {
            memcpy(element, load(at, 4, who), 4);
        }
    }
    resume(all);
}

// Metal does not give the order of the sum. This one is fused, from c upwards.
EXPORT void __sim_matrix_multiply(float* d, u32 size, const float* a, const float* b, const float* c) {
    machine->fiber->wait = {Wait::MULTIPLY, {}, d, a, b, c};
    if (!meet()) return;
    Fiber* all = whole_simdgroup();
    float left[64], right[64], sum[64];
    for (u32 i = 0; i < 64; i += 2) {
        const Wait& held = holder(all, i).wait;
        memcpy(left + i, held.a, 8);
        memcpy(right + i, held.b, 8);
        memcpy(sum + i, held.c, 8);
    }
    for (u32 row = 0; row < 64; row += 8)
        for (u32 k = 0; k < 8; k++)
            for (u32 column = 0; column < 8; column++)
                sum[row + column] = __builtin_fmaf(left[row + k], right[8 * k + column], sum[row + column]);
    for (u32 i = 0; i < 64; i++) ((float*)holder(all, i).wait.result)[i % 2] = size == 2 ? float(_Float16(sum[i])) : sum[i];
    resume(all);
}

EXPORT int64_t __sim_extract_bits(int64_t x, u32 width, bool is_signed, u32 offset, u32 bits) {
    if (u64(offset) + bits > width) fail("extract_bits is undefined for %u bits from bit %u of %u", bits, offset, width);
    if (bits == 0) return 0;
    u64 top = u64(x) << (64 - offset - bits);
    return is_signed ? int64_t(top) >> (64 - bits) : top >> (64 - bits);
}

// The product of two halves is exact in a float. Rounding the sum to odd keeps the caller's rounding to half the only one.
EXPORT float __sim_half_fma(float a, float b, float c) {
    float product = a * b, sum = product + c, part = sum - product, lost = (product - (sum - part)) + (c - part);
    u32 bits = __builtin_bit_cast(u32, sum);
    if ((lost < 0 || lost > 0) && bits % 2 == 0) bits += (lost > 0) == (sum > 0) ? 1 : -1;
    return __builtin_bit_cast(float, bits);
}

// The cases follow the table of built-in attributes in parse.go.
EXPORT const u32* __sim_builtin(u32 which) {
    static __thread u32 v[1] __attribute__((tls_model("initial-exec")));
    if (which == 0) return machine->group;
    u32 index = machine->fiber->index;
    v[0] = which == 1 ? index : which == 2 ? index / WIDTH : index % WIDTH;
    return v;
}
