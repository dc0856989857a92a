#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint x_stride_;
    uint y_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void mul_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* y_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.x_stride_;
    const uint v5 = params.y_stride_;
    const uint v12 = v1 + 3u;
    const uint v13 = v12 / 4u;
    const uint v15 = v3 - 1u;
    const uint row_17 = workgroup.x;
    const uint v18 = row_17 * v5;
    const uint v19 = v18 * 4u;
    const uint v20 = row_17 * v4;
    const uint v21 = v20 * 4u;
    const uint column_23 = workgroup.y;
    const uint v24 = column_23 * 128u;
    const uint v25 = lane + v24;
    const uint v26 = uint(min(int(v25), int(v15)));
    const uint v27 = int(v25) < int(v3) ? 1u : 0u;
    const uint v28 = v26 * 4u;
    const uint v29 = v19 + v28;
    const float v30 = v27 != 0u ? *(device float*)(y_ + int(v29)) : 0.0f;
    const uint v31 = v21 + v28;
    const float v32 = *(const device float*)(x_ + int(v31));
    const float v33 = v30 * v32;
    if (v27 != 0u) *(device float*)(y_ + int(v29)) = v33;
}
