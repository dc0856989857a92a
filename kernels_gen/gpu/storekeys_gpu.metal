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
    float value_limit_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void storekeys_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* slots_ [[buffer(1)]],
    device uchar* pool_ [[buffer(2)]],
    const device uchar* values_ [[buffer(3)]],
    constant Params& params [[buffer(4)]],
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
    const float v9 = params.value_limit_;
    const uint v16 = as_type<uint>(v9);
    const uint token_18 = workgroup.x;
    const uint v19 = token_18 * 4u;
    const uint v20 = *(const device uint*)(slots_ + int(v19));
    const uint v21 = v20 / 32u;
    const uint v22 = v20 % 32u;
    const uint v23 = v21 * v3;
    const uint v24 = v23 * 2048u;
    const uint v25 = v22 * 2u;
    const uint v26 = token_18 * v5;
    const uint v27 = v26 * 4u;
    const uint head_29 = workgroup.y;
    const uint v30 = head_29 * v3;
    const uint v31 = v30 * v4;
    const uint v32 = v31 * 2048u;
    const uint v33 = v2 + head_29;
    const uint v34 = v33 * v7;
    const uint v35 = v34 * 4u;
    const uint block_37 = workgroup.z;
    const uint v38 = block_37 * 2048u;
    const uint v39 = block_37 * 128u;
    const uint v40 = v27 + v35;
    const uint v41 = v40 + v39;
    const float v42 = *(const device float*)(x_ + int(v41) + 4 * int(lane));
    const float v43 = *(const device float*)(values_ + int(v41) + 4 * int(lane));
    const uint v44 = as_type<uint>(v42);
    const uint v45 = v44 & 0x7fffffffu;
    const float v46 = 0x477fe000u < v45 ? as_type<float>(0x7f800000u) : v42;
    const uint v47 = as_type<uint>(v43);
    const uint v48 = v47 & 0x7fffffffu;
    const float v49 = int(v16) < int(v48) ? as_type<float>(0x7f800000u) : v46;
    const uint v50 = v25 + v24;
    const uint v51 = v50 + v32;
    const uint v52 = v51 + v38;
    *(device half*)(pool_ + int(v52) + 64 * int(lane)) = half(v49);
}
