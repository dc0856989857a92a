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
    const uint token_19 = workgroup.x;
    const uint v21 = token_19 * v6;
    const uint v22 = v21 * 4u;
    const uint v23 = v4 + v22;
    const uint v24 = token_19 * v4;
    const uint v25 = v24 * 4u;
    const uint v26 = v11 + v25;
    const uint v27 = v4 + v25;
    const uint v28 = v13 + v25;
    const uint head_30 = workgroup.y;
    const uint v31 = head_30 * v5;
    const uint v32 = v31 * 4u;
    const uint v33 = v22 + v32;
    const uint v34 = v23 + v32;
    const uint v35 = v2 + 3u;
    const uint v36 = v35 / 4u;
    const uint channel_38 = workgroup.z;
    const uint v39 = channel_38 * 64u;
    const uint v40 = lane + v39;
    const uint v41 = v8 - 1u;
    const uint v42 = uint(min(int(v40), int(v41)));
    const uint v43 = int(v40) < int(v8) ? 1u : 0u;
    const uint v44 = v42 * 4u;
    const uint v45 = v33 + v44;
    const float v46 = v43 != 0u ? *(device float*)(x_ + int(v45)) : 0.0f;
    const uint v47 = v34 + v44;
    const float v48 = v43 != 0u ? *(device float*)(x_ + int(v47)) : 0.0f;
    const uint v49 = v25 + v44;
    const float v50 = *(const device float*)(angles_ + int(v49));
    const uint v51 = v26 + v44;
    const float v52 = *(const device float*)(angles_ + int(v51));
    const float v53 = v48 * v52;
    const float v54 = fma(v46, v50, v53);
    if (v43 != 0u) *(device float*)(x_ + int(v45)) = v54;
    const uint v56 = v27 + v44;
    const float v57 = *(const device float*)(angles_ + int(v56));
    const uint v58 = v28 + v44;
    const float v59 = *(const device float*)(angles_ + int(v58));
    const float v60 = v46 * v59;
    const float v61 = fma(v48, v57, v60);
    if (v43 != 0u) *(device float*)(x_ + int(v47)) = v61;
}
