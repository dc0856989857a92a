#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint heads_;
    uint chunks_;
};

[[max_total_threads_per_threadgroup(64)]]
kernel void ropeadjacent_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* angles_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.heads_;
    const uint v2 = params.chunks_;
    const uint v4 = v2 * 32u;
    const uint v6 = v4 * v1;
    const uint v8 = v2 * 64u;
    const uint v11 = v2 * 128u;
    const uint token_16 = workgroup.x;
    const uint v18 = token_16 * v6;
    const uint v19 = v18 * 4u;
    const uint v20 = token_16 * v8;
    const uint v21 = v20 * 4u;
    const uint v22 = v11 + v21;
    const uint head_24 = workgroup.y;
    const uint v25 = head_24 * v4;
    const uint v26 = v25 * 4u;
    const uint v27 = v19 + v26;
    const uint v28 = v2 + 1u;
    const uint v29 = v28 / 2u;
    const uint channel_31 = workgroup.z;
    const uint v32 = channel_31 * 64u;
    const uint v33 = lane + v32;
    const uint v34 = v4 - 1u;
    const uint v35 = uint(min(int(v33), int(v34)));
    const uint v36 = int(v33) < int(v4) ? 1u : 0u;
    const uint v37 = v35 * 4u;
    const uint v38 = v27 + v37;
    const float v39 = *(const device float*)(x_ + int(v38));
    const uint v40 = v35 ^ 1u;
    const uint v41 = v40 * 4u;
    const uint v42 = v27 + v41;
    const float v43 = *(const device float*)(x_ + int(v42));
    const uint v44 = v21 + v37;
    const float v45 = *(const device float*)(angles_ + int(v44));
    const uint v46 = v22 + v37;
    const float v47 = *(const device float*)(angles_ + int(v46));
    const float v48 = v43 * v47;
    const float v49 = fma(v39, v45, v48);
    if (v36 != 0u) *(device float*)(out_ + int(v38)) = v49;
}
