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
kernel void storekeys_q8_0_gpu(
    const device uchar* x_ [[buffer(0)]],
    const device uchar* slots_ [[buffer(1)]],
    device uchar* pool_ [[buffer(2)]],
    const device uchar* values_ [[buffer(3)]],
    constant Params& params [[buffer(4)]],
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
    const float v10 = params.value_limit_;
    const uint v17 = as_type<uint>(v10);
    const uint v29 = lane < 1u ? 1u : 0u;
    const uint token_31 = workgroup.x;
    const uint v32 = token_31 * 4u;
    const uint v33 = *(const device uint*)(slots_ + int(v32));
    const uint v34 = v33 / 32u;
    const uint v35 = v33 % 32u;
    const uint v36 = v34 * v3;
    const uint v37 = v36 * 1088u;
    const uint v38 = token_31 * v5;
    const uint v39 = v38 * 4u;
    const uint v40 = v35 * 2u;
    const uint v41 = v40 + v37;
    const uint v42 = v35 + v37;
    const uint head_44 = workgroup.y;
    const uint v45 = head_44 * v3;
    const uint v46 = v45 * v4;
    const uint v47 = v46 * 1088u;
    const uint v48 = v2 + head_44;
    const uint v49 = v48 * v7;
    const uint v50 = v49 * 4u;
    const uint v51 = v41 + v47;
    const uint v52 = v39 + v50;
    const uint v53 = v42 + v47;
    const uint block_55 = workgroup.z;
    const uint v56 = block_55 * 1088u;
    const uint v57 = block_55 * 128u;
    const uint v58 = v52 + v57;
    const float v59 = *(const device float*)(x_ + int(v58) + 4 * int(lane));
    const float v60 = *(const device float*)(values_ + int(v58) + 4 * int(lane));
    const uint v61 = as_type<uint>(v59);
    const uint v62 = v61 & 0x7fffffffu;
    const float v63 = 0x4afde040u < v62 ? as_type<float>(0x7f800000u) : v59;
    const uint v64 = as_type<uint>(v60);
    const uint v65 = v64 & 0x7fffffffu;
    const float v66 = int(v17) < int(v65) ? as_type<float>(0x7f800000u) : v63;
    const uint v67 = as_type<uint>(v66);
    const uint v68 = v67 & 0x7fffffffu;
    const float v69 = as_type<float>(v68);
    const float v70 = 1e-20f < v69 ? v69 : 1e-20f;
    const uint v71 = as_type<uint>(v70);
    const uint v72 = v71 & 0x7fffffffu;
    const uint v73 = v71 ^ 0x7fffffffu;
    const uint v74 = int(v71) < int(0u) ? v73 : v71;
    const uint v75 = v72 < 0x7f800001u ? v74 : 0x7fffffffu;
    const uint v76 = simd_shuffle_xor(v75, ushort(1));
    const uint v77 = uint(max(int(v75), int(v76)));
    const uint v78 = simd_shuffle_xor(v77, ushort(2));
    const uint v79 = uint(max(int(v77), int(v78)));
    const uint v80 = simd_shuffle_xor(v79, ushort(4));
    const uint v81 = uint(max(int(v79), int(v80)));
    const uint v82 = simd_shuffle_xor(v81, ushort(8));
    const uint v83 = uint(max(int(v81), int(v82)));
    const uint v84 = simd_shuffle_xor(v83, ushort(16));
    const uint v85 = uint(max(int(v83), int(v84)));
    const uint v86 = v85 ^ 0x7fffffffu;
    const uint v87 = int(v85) < int(0u) ? v86 : v85;
    const float v88 = as_type<float>(v87);
    const float v89 = v88 * 0.007874016f;
    const uint v90 = v51 + v56;
    if (v29 != 0u) *(device half*)(pool_ + int(v90) + 1024) = half(v89);
    const float v92 = precise::divide(127.0f, v88);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v94 = v66 * v92;
    const uint v95 = as_type<uint>(v94);
    const uint v96 = v95 & 0x7fffffffu;
    const float v97 = as_type<float>(v96);
    const float v98 = v97 < 2.1474836e+09f ? v94 : 0.0f;
    const uint v99 = uint(int(rint(v98)));
    const uint v100 = v94 < -2.1474835e+09f ? 0x80000000u : v99;
    const uint v101 = 2.1474835e+09f < v94 ? 0x7fffffffu : v100;
    const uint v102 = v53 + v56;
    *(device char*)(pool_ + int(v102) + 32 * int(lane)) = char(v101);
}
