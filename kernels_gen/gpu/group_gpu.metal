#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint used_;
    uint experts_;
    uint pitch_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void group_gpu(
    const device uchar* choices_ [[buffer(0)]],
    const device uchar* firsts_ [[buffer(1)]],
    device uchar* order_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.pitch_;
    const uint v5 = v0 * v1;
    const uint v9 = v5 + 127u;
    const uint v10 = v9 / 128u;
    const uint v12 = v5 - 1u;
    const uint v13 = uint(max(int(v12), int(0u)));
    const uint item_16 = workgroup.x;
    const uint v18 = item_16 * 128u;
    const uint v19 = v18 + lane;
    const uint v20 = uint(min(int(v19), int(v12)));
    const uint v21 = int(v19) < int(v5) ? 1u : 0u;
    const uint v22 = v20 / v1;
    const uint v23 = v20 % v1;
    const uint v24 = v22 * v2;
    const uint v25 = v23 * 4u;
    const uint v26 = v24 * 4u;
    const uint v27 = v25 + v26;
    const uint v28 = *(const device uint*)(choices_ + int(v27));
    const uint v29 = uint(max(int(v28), int(0u)));
    const uint v30 = v20 / v10;
    const uint v31 = v30 * v10;
    const uint v32 = v29 + 1u;
    uint v35 = 0u;
    uint v36 = 0u;
    for (uint other_34 = 0u; other_34 < v10; ++other_34) {
        const uint v39 = v31 + other_34;
        const uint v40 = uint(min(int(v39), int(v13)));
        const uint v41 = v40 / v1;
        const uint v42 = v40 % v1;
        const uint v43 = v41 * v2;
        const uint v44 = v42 * 4u;
        const uint v45 = v43 * 4u;
        const uint v46 = v44 + v45;
        const uint v47 = *(const device uint*)(choices_ + int(v46));
        const uint v48 = uint(max(int(v47), int(0u)));
        const uint v49 = int(v39) < int(v20) ? v48 : v32;
        const uint v50 = int(v49) < int(v29) ? 1u : 0u;
        const uint v51 = v35 + v50;
        const uint v52 = v49 ^ v29;
        const uint v53 = int(v52) < int(1u) ? 1u : 0u;
        const uint v54 = v36 + v53;
        v35 = v51;
        v36 = v54;
    }
    const uint v55 = v29 * 512u;
    const uint v56 = v30 * 4u;
    const uint v57 = v55 + v56;
    const uint v58 = *(const device uint*)(firsts_ + int(v57));
    const uint v59 = v36 * 4u;
    const uint v60 = v58 * 4u;
    const uint v61 = v59 + v60;
    if (v21 != 0u) *(device uint*)(order_ + int(v61)) = v20;
}
