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
    uint chunks_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void combineexperts_gpu(
    const device uchar* choices_ [[buffer(0)]],
    const device uchar* x_ [[buffer(1)]],
    const device uchar* weights_ [[buffer(2)]],
    const device uchar* scales_ [[buffer(3)]],
    device uchar* out_ [[buffer(4)]],
    constant Params& params [[buffer(5)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.pitch_;
    const uint v3 = params.chunks_;
    const uint v5 = v3 * 32u;
    const uint v6 = v5 * v1;
    const uint row_15 = workgroup.x;
    const uint v17 = row_15 * v6;
    const uint v18 = v17 * 4u;
    const uint v19 = row_15 * v2;
    const uint v20 = v19 * 4u;
    const uint v21 = row_15 * v5;
    const uint v22 = v21 * 4u;
    const uint v23 = v3 + 3u;
    const uint v24 = v23 / 4u;
    const uint column_26 = workgroup.y;
    const uint v27 = column_26 * 128u;
    const uint v28 = lane + v27;
    const uint v29 = v5 - 1u;
    const uint v30 = uint(min(int(v28), int(v29)));
    const uint v31 = int(v28) < int(v5) ? 1u : 0u;
    const uint v32 = v30 * 4u;
    const uint v33 = v18 + v32;
    float v36 = 0.0f;
    for (uint rank_35 = 0u; rank_35 < v1; ++rank_35) {
        const uint v38 = rank_35 * v5;
        const uint v39 = v38 * 4u;
        const uint v40 = v33 + v39;
        const float v41 = *(const device float*)(x_ + int(v40));
        const uint v42 = rank_35 * 4u;
        const uint v43 = v20 + v42;
        const float v44 = *(const device float*)(weights_ + int(v43));
        const uint v45 = *(const device uint*)(choices_ + int(v43));
        const uint v46 = v45 * 4u;
        const float v47 = *(const device float*)(scales_ + int(v46));
        const float v48 = v44 * v47;
        const float v49 = fma(v41, v48, v36);
        v36 = v49;
    }
    const uint v50 = v22 + v32;
    if (v31 != 0u) *(device float*)(out_ + int(v50)) = v36;
}
