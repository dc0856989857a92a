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
kernel void storevalues_q8_0_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* slots_ [[buffer(1)]],
    device uchar* pool_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.tokens_;
    const uint v1 = params.heads_;
    const uint v2 = params.first_head_;
    const uint v3 = params.chunks_;
    const uint v4 = params.pool_pages_;
    const uint v5 = params.stride_;
    const uint v7 = v3 * 32u;
    const uint v25 = lane < 1u ? 1u : 0u;
    const uint token_27 = workgroup.x;
    const uint v28 = token_27 * 4u;
    const uint v29 = *(const device uint*)(slots_ + int(v28));
    const uint v30 = v29 / 32u;
    const uint v31 = v29 % 32u;
    const uint v32 = v30 * 1152u;
    const uint v33 = token_27 * v5;
    const uint v34 = v33 * 4u;
    const uint v35 = v31 * 4u;
    const uint v36 = v32 + v35;
    const uint v37 = v31 * 32u;
    const uint v38 = v32 + v37;
    const uint head_40 = workgroup.y;
    const uint v41 = head_40 * v3;
    const uint v42 = v41 * v4;
    const uint v43 = v42 * 1152u;
    const uint v44 = v2 + head_40;
    const uint v45 = v44 * v7;
    const uint v46 = v45 * 4u;
    const uint v47 = v36 + v43;
    const uint v48 = v34 + v46;
    const uint v49 = v38 + v43;
    const uint block_51 = workgroup.z;
    const uint v52 = block_51 * v4;
    const uint v53 = v52 * 1152u;
    const uint v54 = block_51 * 128u;
    const uint v55 = v48 + v54;
    const float v56 = *(const device float*)(x_ + int(v55) + 4 * int(lane));
    const uint v57 = as_type<uint>(v56);
    const uint v58 = v57 & 0x7fffffffu;
    const float v59 = 0x4afde040u < v58 ? 0.0f : v56;
    const uint v60 = as_type<uint>(v59);
    const uint v61 = v60 & 0x7fffffffu;
    const float v62 = as_type<float>(v61);
    const float v63 = 1e-20f < v62 ? v62 : 1e-20f;
    const uint v64 = as_type<uint>(v63);
    const uint v65 = v64 & 0x7fffffffu;
    const uint v66 = v64 ^ 0x7fffffffu;
    const uint v67 = int(v64) < int(0u) ? v66 : v64;
    const uint v68 = v65 < 0x7f800001u ? v67 : 0x7fffffffu;
    const uint v69 = simd_shuffle_xor(v68, ushort(1));
    const uint v70 = uint(max(int(v68), int(v69)));
    const uint v71 = simd_shuffle_xor(v70, ushort(2));
    const uint v72 = uint(max(int(v70), int(v71)));
    const uint v73 = simd_shuffle_xor(v72, ushort(4));
    const uint v74 = uint(max(int(v72), int(v73)));
    const uint v75 = simd_shuffle_xor(v74, ushort(8));
    const uint v76 = uint(max(int(v74), int(v75)));
    const uint v77 = simd_shuffle_xor(v76, ushort(16));
    const uint v78 = uint(max(int(v76), int(v77)));
    const uint v79 = v78 ^ 0x7fffffffu;
    const uint v80 = int(v78) < int(0u) ? v79 : v78;
    const float v81 = as_type<float>(v80);
    const float v82 = v81 * 0.007874016f;
    const uint v83 = v47 + v53;
    if (v25 != 0u) *(device float*)(pool_ + int(v83) + 1024) = v82;
    const float v85 = precise::divide(127.0f, v81);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v87 = v59 * v85;
    const uint v88 = as_type<uint>(v87);
    const uint v89 = v88 & 0x7fffffffu;
    const float v90 = as_type<float>(v89);
    const float v91 = v90 < 2.1474836e+09f ? v87 : 0.0f;
    const uint v92 = uint(int(rint(v91)));
    const uint v93 = v87 < -2.1474835e+09f ? 0x80000000u : v92;
    const uint v94 = 2.1474835e+09f < v87 ? 0x7fffffffu : v93;
    const uint v95 = v49 + v53;
    *(device char*)(pool_ + int(v95) + 1 * int(lane)) = char(v94);
}
