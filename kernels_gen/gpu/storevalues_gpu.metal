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
    const uint v25 = v21 + v22;
    const uint head_27 = workgroup.y;
    const uint v28 = head_27 * v3;
    const uint v29 = v28 * v4;
    const uint v30 = v29 * 2048u;
    const uint v31 = v2 + head_27;
    const uint v32 = v31 * v7;
    const uint v33 = v32 * 4u;
    const uint v34 = v24 + v33;
    const uint v35 = v25 + v30;
    const uint block_37 = workgroup.z;
    const uint v38 = block_37 * v4;
    const uint v39 = v38 * 2048u;
    const uint v40 = block_37 * 128u;
    const uint v41 = v34 + v40;
    const float v42 = *(const device float*)(x_ + int(v41) + 4 * int(lane));
    const uint v43 = as_type<uint>(v42);
    const uint v44 = v43 & 0x7fffffffu;
    const float v45 = 0x477fe000u < v44 ? 0.0f : v42;
    const uint v46 = v35 + v39;
    *(device half*)(pool_ + int(v46) + 2 * int(lane)) = half(v45);
}
