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
kernel void embed_q4_0_gpu(
    const device uchar* w_ [[buffer(0)]],
    const device uchar* ids_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.blocks_;
    const uint v4 = params.stride_;
    const uint v13 = lane / 4u;
    const uint v14 = v13 / 2u;
    const uint v15 = v14 * 64u;
    const uint v16 = lane % 4u;
    const uint v17 = v15 + v16;
    const uint v18 = v13 % 2u;
    const uint v19 = v18 * 4u;
    const uint token_21 = workgroup.x;
    const uint v22 = token_21 * 4u;
    const uint v23 = *(const device uint*)(ids_ + int(v22));
    const uint v24 = v23 / 16u;
    const uint v25 = v24 * v1;
    const uint v26 = v25 * 288u;
    const uint v27 = v23 % 16u;
    const uint v28 = v27 * 2u;
    const uint v29 = v26 + v28;
    const uint v30 = v27 * 4u;
    const uint v31 = token_21 * v4;
    const uint v32 = v31 * 4u;
    const uint v33 = v17 + v26;
    const uint v34 = v33 + v30;
    const uint block_36 = workgroup.y;
    const uint v37 = block_36 * 288u;
    const uint v38 = v29 + v37;
    const float v39 = float(*(const device half*)(w_ + int(v38)));
    const float v40 = v39 * 1.0f;
    const uint v41 = block_36 * 128u;
    const uint v42 = v34 + v37;
    const uint v43 = uint(*(const device uchar*)(w_ + int(v42) + 32));
    const uint v44 = v43 >> v19;
    const uint v45 = v44 & 15u;
    const uint v46 = v45 - 8u;
    const float v47 = float(int(v46));
    const float v48 = v40 * v47;
    const uint v49 = v32 + v41;
    *(device float*)(out_ + int(v49) + 4 * int(lane)) = v48;
}
