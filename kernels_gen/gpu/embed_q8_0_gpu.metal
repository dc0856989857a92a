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
kernel void embed_q8_0_gpu(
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
    const uint v12 = lane / 4u;
    const uint v13 = v12 * 64u;
    const uint v14 = lane % 4u;
    const uint v15 = v13 + v14;
    const uint token_17 = workgroup.x;
    const uint v18 = token_17 * 4u;
    const uint v19 = *(const device uint*)(ids_ + int(v18));
    const uint v20 = v19 / 16u;
    const uint v21 = v20 * v1;
    const uint v22 = v21 * 544u;
    const uint v23 = v19 % 16u;
    const uint v24 = v23 * 2u;
    const uint v25 = v22 + v24;
    const uint v26 = v23 * 4u;
    const uint v27 = token_17 * v3;
    const uint v28 = v27 * 4u;
    const uint v29 = v15 + v22;
    const uint v30 = v29 + v26;
    const uint block_32 = workgroup.y;
    const uint v33 = block_32 * 544u;
    const uint v34 = v25 + v33;
    const float v35 = float(*(const device half*)(w_ + int(v34)));
    const float v36 = v35 * 1.0f;
    const uint v37 = block_32 * 128u;
    const uint v38 = v30 + v33;
    const uint v39 = uint(*(const device uchar*)(w_ + int(v38) + 32));
    const uint v40 = v39 - 128u;
    const float v41 = float(int(v40));
    const float v42 = v36 * v41;
    const uint v43 = v28 + v37;
    *(device float*)(out_ + int(v43) + 4 * int(lane)) = v42;
}
