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
    uint tiles_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void group_gpu(
    const device uchar* choices_ [[buffer(0)]],
    const device uchar* tallies_ [[buffer(1)]],
    device uchar* places_ [[buffer(2)]],
    device uchar* order_ [[buffer(3)]],
    constant Params& params [[buffer(4)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.experts_;
    const uint v3 = params.pitch_;
    const uint v5 = v0 * v1;
    const uint v9 = v5 + 127u;
    const uint v11 = v9 / 128u;
    const uint v14 = v5 - 1u;
    const uint item_16 = workgroup.x;
    const uint v17 = item_16 * 128u;
    const uint v18 = lane + v17;
    const uint v19 = uint(min(int(v18), int(v14)));
    const uint v20 = int(v18) < int(v5) ? 1u : 0u;
    const uint v21 = v19 / v1;
    const uint v22 = v19 % v1;
    const uint v23 = v21 * v3;
    const uint v24 = v22 * 4u;
    const uint v25 = v23 * 4u;
    const uint v26 = v24 + v25;
    const uint v27 = *(const device uint*)(choices_ + int(v26));
    const uint v28 = uint(max(int(v27), int(0u)));
    uint v31 = 0u;
    for (uint other_30 = 0u; other_30 < v5; ++other_30) {
        const uint v33 = other_30 / v1;
        const uint v34 = other_30 % v1;
        const uint v35 = v33 * v3;
        const uint v36 = v34 * 4u;
        const uint v37 = v35 * 4u;
        const uint v38 = v36 + v37;
        const uint v39 = *(const device uint*)(choices_ + int(v38));
        const uint v40 = uint(max(int(v39), int(0u)));
        const uint v41 = v40 ^ v28;
        const uint v42 = v41 < 1u ? 1u : 0u;
        const uint v43 = int(other_30) < int(v19) ? v42 : 0u;
        const uint v44 = v31 + v43;
        v31 = v44;
    }
    uint v47 = v31;
    for (uint lower_46 = 0u; lower_46 < v2; ++lower_46) {
        const uint v49 = lower_46 * 4u;
        const uint v50 = *(const device uint*)(tallies_ + int(v49));
        const uint v51 = lower_46 < v28 ? v50 : 0u;
        const uint v52 = v47 + v51;
        v47 = v52;
    }
    const uint v53 = v19 * 4u;
    if (v20 != 0u) *(device uint*)(places_ + int(v53)) = v47;
    const uint v55 = v47 * 4u;
    if (v20 != 0u) *(device uint*)(order_ + int(v55)) = v19;
}
