#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint rows_;
    uint blocks_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void embed_f16_gpu(
    const device uchar* w_ [[buffer(0)]],
    const device uchar* ids_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v3 = params.stride_;
    const uint token_9 = workgroup.x;
    const uint v10 = token_9 * 4u;
    const uint v11 = *(const device uint*)(ids_ + int(v10));
    const uint v12 = v11 / 16u;
    const uint v13 = v12 * v1;
    const uint v14 = v13 * 1024u;
    const uint v15 = v11 % 16u;
    const uint v16 = v15 * 2u;
    const uint v17 = token_9 * v3;
    const uint v18 = v17 * 4u;
    const uint v19 = v14 + v16;
    const uint block_21 = workgroup.y;
    const uint v22 = block_21 * 1024u;
    const uint v23 = block_21 * 128u;
    const uint v24 = v19 + v22;
    const float v25 = float(*(const device half*)(w_ + int(v24) + 32 * int(lane)));
    const uint v26 = v18 + v23;
    *(device float*)(out_ + int(v26) + 4 * int(lane)) = v25;
}
