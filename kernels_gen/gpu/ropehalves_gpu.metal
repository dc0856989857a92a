#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint heads_;
    uint chunks_;
    uint pitch_;
};

[[max_total_threads_per_threadgroup(64)]]
kernel void ropehalves_gpu(
    const device uchar* angles_ [[buffer(0)]],
    device uchar* x_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.heads_;
    const uint v2 = params.chunks_;
    const uint v4 = v2 * 64u;
    const uint v5 = params.pitch_;
    const uint v6 = v5 * v1;
    const uint v8 = v2 * 16u;
    const uint v11 = v2 * 128u;
    const uint v13 = v2 * 192u;
    const uint v18 = v2 + 3u;
    const uint v19 = v18 / 4u;
    const uint v21 = v8 - 1u;
    const uint token_23 = workgroup.x;
    const uint v24 = token_23 * v6;
    const uint v25 = v24 * 4u;
    const uint v26 = v4 + v25;
    const uint v27 = token_23 * v4;
    const uint v28 = v27 * 4u;
    const uint v29 = v11 + v28;
    const uint v30 = v4 + v28;
    const uint v31 = v13 + v28;
    const uint head_33 = workgroup.y;
    const uint v34 = head_33 * v5;
    const uint v35 = v34 * 4u;
    const uint v36 = v25 + v35;
    const uint v37 = v26 + v35;
    const uint channel_39 = workgroup.z;
    const uint v40 = channel_39 * 64u;
    const uint v41 = lane + v40;
    const uint v42 = uint(min(int(v41), int(v21)));
    const uint v43 = int(v41) < int(v8) ? 1u : 0u;
    const uint v44 = v42 * 4u;
    const uint v45 = v36 + v44;
    const float v46 = v43 != 0u ? *(device float*)(x_ + int(v45)) : 0.0f;
    const uint v47 = v37 + v44;
    const float v48 = v43 != 0u ? *(device float*)(x_ + int(v47)) : 0.0f;
    const uint v49 = v28 + v44;
    const float v50 = *(const device float*)(angles_ + int(v49));
    const uint v51 = v29 + v44;
    const float v52 = *(const device float*)(angles_ + int(v51));
    const float v53 = v48 * v52;
    const float v54 = fma(v46, v50, v53);
    if (v43 != 0u) *(device float*)(x_ + int(v45)) = v54;
    const uint v56 = v30 + v44;
    const float v57 = *(const device float*)(angles_ + int(v56));
    const uint v58 = v31 + v44;
    const float v59 = *(const device float*)(angles_ + int(v58));
    const float v60 = v46 * v59;
    const float v61 = fma(v48, v57, v60);
    if (v43 != 0u) *(device float*)(x_ + int(v47)) = v61;
}
