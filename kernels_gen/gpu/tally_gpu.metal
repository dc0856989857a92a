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
kernel void tally_gpu(
    const device uchar* choices_ [[buffer(0)]],
    device uchar* tallies_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.experts_;
    const uint v3 = params.pitch_;
    const uint v5 = v0 * v1;
    const uint v11 = v2 + 127u;
    const uint v13 = v11 / 128u;
    const uint v16 = v2 - 1u;
    const uint item_18 = workgroup.x;
    const uint v19 = item_18 * 128u;
    const uint v20 = lane + v19;
    const uint v21 = uint(min(int(v20), int(v16)));
    const uint v22 = v20 < v2 ? 1u : 0u;
    uint v25 = 0u;
    for (uint other_24 = 0u; other_24 < v5; ++other_24) {
        const uint v27 = other_24 / v1;
        const uint v28 = other_24 % v1;
        const uint v29 = v27 * v3;
        const uint v30 = v28 * 4u;
        const uint v31 = v29 * 4u;
        const uint v32 = v30 + v31;
        const uint v33 = *(const device uint*)(choices_ + int(v32));
        const uint v34 = uint(max(int(v33), int(0u)));
        const uint v35 = v34 ^ v21;
        const uint v36 = int(v35) < int(1u) ? 1u : 0u;
        const uint v37 = int(other_24) < int(v5) ? v36 : 0u;
        const uint v38 = v25 + v37;
        v25 = v38;
    }
    const uint v39 = v25 + 3u;
    const uint v40 = v39 & 0xfffffffcu;
    const uint v41 = v21 * 4u;
    if (v22 != 0u) *(device uint*)(tallies_ + int(v41)) = v40;
}
