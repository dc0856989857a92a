#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void rotate_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* matrix_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint row_8 = workgroup.x;
    const uint v9 = row_8 * v3;
    const uint v10 = v9 * 4u;
    const uint block_12 = workgroup.y;
    const uint v13 = block_12 * 128u;
    const uint v14 = v10 + v13;
    float v17 = 0.0f;
    for (uint depth_16 = 0u; depth_16 < 32u; ++depth_16) {
        const uint v19 = depth_16 * 128u;
        const float v20 = *(const device float*)(matrix_ + v19 + 4 * int(lane));
        const uint v21 = depth_16 * 4u;
        const uint v22 = v14 + v21;
        const float v23 = *(const device float*)(x_ + int(v22));
        const float v24 = fma(v20, v23, v17);
        v17 = v24;
    }
    *(device float*)(out_ + int(v14) + 4 * int(lane)) = v17;
}
