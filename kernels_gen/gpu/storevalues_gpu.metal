#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint heads_;
    uint first_head_;
    uint chunks_;
    uint pool_pages_;
    uint stride_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void storevalues_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* slots_ [[buffer(1)]],
    device uchar* pool_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.heads_;
    const uint v2 = params.first_head_;
    const uint v3 = params.chunks_;
    const uint v4 = params.pool_pages_;
    const uint v5 = params.stride_;
    const uint v7 = v3 * 32u;
    const uint token_16 = workgroup.x;
    const uint v17 = token_16 * 4u;
    const uint v18 = *(const device uint*)(slots_ + int(v17));
    const uint v19 = v18 / 32u;
    const uint v20 = v18 % 32u;
    const uint v21 = v19 * 2048u;
    const uint v22 = v20 * 64u;
    const uint v23 = token_16 * v5;
    const uint v24 = v23 * 4u;
    const uint head_26 = workgroup.y;
    const uint v27 = head_26 * v3;
    const uint v28 = v27 * v4;
    const uint v29 = v28 * 2048u;
    const uint v30 = v2 + head_26;
    const uint v31 = v30 * v7;
    const uint v32 = v31 * 4u;
    const uint block_34 = workgroup.z;
    const uint v35 = block_34 * v4;
    const uint v36 = v35 * 2048u;
    const uint v37 = block_34 * 128u;
    const uint v38 = v24 + v32;
    const uint v39 = v38 + v37;
    const float v40 = *(const device float*)(x_ + int(v39) + 4 * int(lane));
    const uint v41 = as_type<uint>(v40);
    const uint v42 = v41 & 0x7fffffffu;
    const float v43 = 0x477fe000u < v42 ? 0.0f : v40;
    const uint v44 = v21 + v22;
    const uint v45 = v44 + v29;
    const uint v46 = v45 + v36;
    *(device half*)(pool_ + int(v46) + 2 * int(lane)) = half(v43);
}
