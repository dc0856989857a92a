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
    const uint v13 = v3 + 3u;
    const uint v14 = v13 / 4u;
    const uint v16 = v5 - 1u;
    const uint row_18 = workgroup.x;
    const uint v19 = row_18 * v6;
    const uint v20 = v19 * 4u;
    const uint v21 = row_18 * v2;
    const uint v22 = v21 * 4u;
    const uint slot_24 = workgroup.y;
    const uint v25 = slot_24 * v5;
    const uint v26 = v25 * 4u;
    const uint v27 = v20 + v26;
    const uint v28 = slot_24 * 4u;
    const uint v29 = v22 + v28;
    const uint v30 = *(const device uint*)(choices_ + int(v29));
    const uint v31 = v30 * v5;
    const uint v32 = v31 * 4u;
    const uint column_34 = workgroup.z;
    const uint v35 = column_34 * 128u;
    const uint v36 = lane + v35;
    const uint v37 = uint(min(int(v36), int(v16)));
    const uint v38 = int(v36) < int(v5) ? 1u : 0u;
    const uint v39 = v37 * 4u;
    const uint v40 = v27 + v39;
    const float v41 = v38 != 0u ? *(device float*)(y_ + int(v40)) : 0.0f;
    const uint v42 = v32 + v39;
    const float v43 = *(const device float*)(biases_ + int(v42));
    const float v44 = v41 + v43;
    if (v38 != 0u) *(device float*)(y_ + int(v40)) = v44;
}
