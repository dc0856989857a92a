#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint y_stride_;
    float scalar_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void scale_gpu(
    device uchar* y_ [[buffer(0)]],
    constant Params& params [[buffer(1)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.y_stride_;
    const float v5 = params.scalar_;
    const uint row_13 = workgroup.x;
    const uint v15 = row_13 * v4;
    const uint v16 = v15 * 4u;
    const uint v17 = v1 + 3u;
    const uint v18 = v17 / 4u;
    const uint column_20 = workgroup.y;
    const uint v21 = column_20 * 128u;
    const uint v22 = lane + v21;
    const uint v23 = v3 - 1u;
    const uint v24 = uint(min(int(v22), int(v23)));
    const uint v25 = int(v22) < int(v3) ? 1u : 0u;
    const uint v26 = v24 * 4u;
    const uint v27 = v16 + v26;
    const float v28 = v25 != 0u ? *(device float*)(y_ + int(v27)) : 0.0f;
    const float v29 = v28 * v5;
    if (v25 != 0u) *(device float*)(y_ + int(v27)) = v29;
}
