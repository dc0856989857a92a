#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint x_rows_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void gather_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* ids_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint row_11 = workgroup.x;
    const uint v13 = row_11 * 4u;
    const uint v14 = *(const device uint*)(ids_ + int(v13));
    const uint v15 = v14 * v3;
    const uint v16 = v15 * 4u;
    const uint v17 = row_11 * v3;
    const uint v18 = v17 * 4u;
    const uint v19 = v1 + 3u;
    const uint v20 = v19 / 4u;
    const uint column_22 = workgroup.y;
    const uint v23 = column_22 * 128u;
    const uint v24 = lane + v23;
    const uint v25 = v3 - 1u;
    const uint v26 = uint(min(int(v24), int(v25)));
    const uint v27 = int(v24) < int(v3) ? 1u : 0u;
    const uint v28 = v26 * 4u;
    const uint v29 = v16 + v28;
    const float v30 = *(const device float*)(x_ + int(v29));
    const uint v31 = v18 + v28;
    if (v27 != 0u) *(device float*)(out_ + int(v31)) = v30;
}
