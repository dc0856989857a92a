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
kernel void addexpertbias_gpu(
    const device uchar* choices_ [[buffer(0)]],
    const device uchar* biases_ [[buffer(1)]],
    device uchar* y_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.used_;
    const uint v2 = params.pitch_;
    const uint v3 = params.chunks_;
    const uint v5 = v3 * 32u;
    const uint v6 = v5 * v1;
    const uint row_14 = workgroup.x;
    const uint v16 = row_14 * v6;
    const uint v17 = v16 * 4u;
    const uint v18 = row_14 * v2;
    const uint v19 = v18 * 4u;
    const uint slot_21 = workgroup.y;
    const uint v22 = slot_21 * v5;
    const uint v23 = v22 * 4u;
    const uint v24 = v17 + v23;
    const uint v25 = slot_21 * 4u;
    const uint v26 = v19 + v25;
    const uint v27 = *(const device uint*)(choices_ + int(v26));
    const uint v28 = v27 * v5;
    const uint v29 = v28 * 4u;
    const uint v30 = v3 + 3u;
    const uint v31 = v30 / 4u;
    const uint column_33 = workgroup.z;
    const uint v34 = column_33 * 128u;
    const uint v35 = lane + v34;
    const uint v36 = v5 - 1u;
    const uint v37 = uint(min(int(v35), int(v36)));
    const uint v38 = int(v35) < int(v5) ? 1u : 0u;
    const uint v39 = v37 * 4u;
    const uint v40 = v24 + v39;
    const float v41 = v38 != 0u ? *(device float*)(y_ + int(v40)) : 0.0f;
    const uint v42 = v29 + v39;
    const float v43 = *(const device float*)(biases_ + int(v42));
    const float v44 = v41 + v43;
    if (v38 != 0u) *(device float*)(y_ + int(v40)) = v44;
}
