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
    const uint v10 = v1 + 3u;
    const uint v11 = v10 / 4u;
    const uint v13 = v3 - 1u;
    const uint row_15 = workgroup.x;
    const uint v16 = row_15 * 4u;
    const uint v17 = *(const device uint*)(ids_ + int(v16));
    const uint v18 = v17 * v3;
    const uint v19 = v18 * 4u;
    const uint v20 = row_15 * v3;
    const uint v21 = v20 * 4u;
    const uint column_23 = workgroup.y;
    const uint v24 = column_23 * 128u;
    const uint v25 = lane + v24;
    const uint v26 = uint(min(int(v25), int(v13)));
    const uint v27 = int(v25) < int(v3) ? 1u : 0u;
    const uint v28 = v26 * 4u;
    const uint v29 = v19 + v28;
    const float v30 = *(const device float*)(x_ + int(v29));
    const uint v31 = v21 + v28;
    if (v27 != 0u) *(device float*)(out_ + int(v31)) = v30;
}
