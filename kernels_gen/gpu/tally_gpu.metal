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
    device uchar* firsts_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    threadgroup uint4 counts_memory[64];
    threadgroup uchar* counts_ = (threadgroup uchar*)counts_memory;
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.experts_;
    const uint v3 = params.pitch_;
    const uint v5 = v2 + 1u;
    const uint v7 = v0 * v1;
    const uint v10 = v7 + 127u;
    const uint v11 = v10 / 128u;
    const uint v13 = v7 - 1u;
    const uint v14 = uint(max(int(v13), int(0u)));
    const uint expert_18 = workgroup.x;
    const uint v20 = expert_18 + 1u;
    const uint v21 = lane * v11;
    uint v24 = 0u;
    uint v25 = 0u;
    for (uint other_23 = 0u; other_23 < v11; ++other_23) {
        const uint v28 = v21 + other_23;
        const uint v29 = min(v28, v14);
        const uint v30 = v29 / v1;
        const uint v31 = v29 % v1;
        const uint v32 = v30 * v3;
        const uint v33 = v31 * 4u;
        const uint v34 = v32 * 4u;
        const uint v35 = v33 + v34;
        const uint v36 = *(const device uint*)(choices_ + int(v35));
        const uint v37 = uint(max(int(v36), int(0u)));
        const uint v38 = int(v28) < int(v7) ? v37 : v20;
        const uint v39 = int(v38) < int(expert_18) ? 1u : 0u;
        const uint v40 = v24 + v39;
        const uint v41 = v38 ^ expert_18;
        const uint v42 = int(v41) < int(1u) ? 1u : 0u;
        const uint v43 = v25 + v42;
        v24 = v40;
        v25 = v43;
    }
    *(threadgroup uint*)(counts_ + 4 * int(lane)) = v24;
    *(threadgroup uint*)(counts_ + 4 * int(lane) + 512) = v25;
    const uint v46 = expert_18 * 512u;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint v50 = 0u;
    for (uint earlier_49 = 0u; earlier_49 < 128u; ++earlier_49) {
        const uint v52 = earlier_49 * 4u;
        const uint v53 = *(threadgroup uint*)(counts_ + v52);
        const uint v54 = v50 + v53;
        const uint v55 = *(threadgroup uint*)(counts_ + v52 + 512);
        const uint v56 = earlier_49 < lane ? v55 : 0u;
        const uint v57 = v54 + v56;
        v50 = v57;
    }
    *(device uint*)(firsts_ + int(v46) + 4 * int(lane)) = v50;
}
