#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint blocks_;
    uint stride_;
    uint panel_tokens_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void quantize_f32_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* panel_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v2 = params.stride_;
    const uint v3 = params.panel_tokens_;
    const uint token_7 = workgroup.x;
    const uint v8 = token_7 * 128u;
    const uint v9 = token_7 * v2;
    const uint v10 = v9 * 4u;
    const uint block_12 = workgroup.y;
    const uint v13 = block_12 * v3;
    const uint v14 = v13 * 128u;
    const uint v15 = block_12 * 128u;
    const uint v16 = v10 + v15;
    const float v17 = *(const device float*)(x_ + int(v16) + 4 * int(lane));
    const uint v18 = v8 + v14;
    *(device float*)(panel_ + int(v18) + 4 * int(lane)) = v17;
}
