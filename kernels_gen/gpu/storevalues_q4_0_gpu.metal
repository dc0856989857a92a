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
kernel void storevalues_q4_0_gpu(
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
    const uint v29 = lane < 1u ? 1u : 0u;
    const uint v30 = lane % 16u;
    const uint v31 = v30 * 4u;
    const uint v32 = lane < 16u ? 1u : 0u;
    const uint token_34 = workgroup.x;
    const uint v35 = token_34 * 4u;
    const uint v36 = *(const device uint*)(slots_ + int(v35));
    const uint v37 = v36 / 32u;
    const uint v38 = v36 % 32u;
    const uint v39 = v37 * 640u;
    const uint v40 = token_34 * v5;
    const uint v41 = v40 * 4u;
    const uint v42 = v38 * 4u;
    const uint v43 = v39 + v42;
    const uint v44 = v38 * 16u;
    const uint v45 = v30 + v39;
    const uint v46 = v45 + v44;
    const uint v47 = v31 + v41;
    const uint head_49 = workgroup.y;
    const uint v50 = head_49 * v3;
    const uint v51 = v50 * v4;
    const uint v52 = v51 * 640u;
    const uint v53 = v2 + head_49;
    const uint v54 = v53 * v7;
    const uint v55 = v54 * 4u;
    const uint v56 = v43 + v52;
    const uint v57 = v46 + v52;
    const uint v58 = v47 + v55;
    const uint v59 = v41 + v55;
    const uint block_61 = workgroup.z;
    const uint v62 = block_61 * v4;
    const uint v63 = v62 * 640u;
    const uint v64 = block_61 * 128u;
    const uint v65 = v59 + v64;
    const float v66 = *(const device float*)(x_ + int(v65) + 4 * int(lane));
    const uint v67 = as_type<uint>(v66);
    const uint v68 = v67 & 0x7fffffffu;
    const float v69 = 0x48ffe000u < v68 ? 0.0f : v66;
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
    const float v89 = v69 * -1.0f;
    const float v90 = 1e-20f < v89 ? v89 : 1e-20f;
    const uint v91 = as_type<uint>(v90);
    const uint v92 = v91 & 0x7fffffffu;
    const uint v93 = v91 ^ 0x7fffffffu;
    const uint v94 = int(v91) < int(0u) ? v93 : v91;
    const uint v95 = v92 < 0x7f800001u ? v94 : 0x7fffffffu;
    const uint v96 = simd_shuffle_xor(v95, ushort(1));
    const uint v97 = uint(max(int(v95), int(v96)));
    const uint v98 = simd_shuffle_xor(v97, ushort(2));
    const uint v99 = uint(max(int(v97), int(v98)));
    const uint v100 = simd_shuffle_xor(v99, ushort(4));
    const uint v101 = uint(max(int(v99), int(v100)));
    const uint v102 = simd_shuffle_xor(v101, ushort(8));
    const uint v103 = uint(max(int(v101), int(v102)));
    const uint v104 = simd_shuffle_xor(v103, ushort(16));
    const uint v105 = uint(max(int(v103), int(v104)));
    const uint v106 = v105 ^ 0x7fffffffu;
    const uint v107 = int(v105) < int(0u) ? v106 : v105;
    const float v108 = as_type<float>(v107);
    const float v109 = v88 * -1.0f;
    const float v110 = v88 < v108 ? v108 : v109;
    const float v111 = v110 * 0.125f;
    const uint v112 = v56 + v63;
    if (v29 != 0u) *(device float*)(pool_ + int(v112) + 512) = v111;
    const float v114 = precise::divide(1.0f, v111);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v116 = v57 + v63;
    const uint v117 = v58 + v64;
    const float v118 = *(const device float*)(x_ + int(v117));
    const uint v119 = as_type<uint>(v118);
    const uint v120 = v119 & 0x7fffffffu;
    const float v121 = 0x48ffe000u < v120 ? 0.0f : v118;
    const float v122 = fma(v121, v114, 8.0f);
    const float v123 = v122 < 15.0f ? v122 : 15.0f;
    const uint v124 = as_type<uint>(v123);
    const uint v125 = v124 & 0x7fffffffu;
    const float v126 = as_type<float>(v125);
    const float v127 = v126 < 2.1474836e+09f ? v123 : 0.0f;
    const uint v128 = uint(int(rint(v127)));
    const uint v129 = v123 < -2.1474835e+09f ? 0x80000000u : v128;
    const uint v130 = 2.1474835e+09f < v123 ? 0x7fffffffu : v129;
    const float v131 = *(const device float*)(x_ + int(v117) + 64);
    const uint v132 = as_type<uint>(v131);
    const uint v133 = v132 & 0x7fffffffu;
    const float v134 = 0x48ffe000u < v133 ? 0.0f : v131;
    const float v135 = fma(v134, v114, 8.0f);
    const float v136 = v135 < 15.0f ? v135 : 15.0f;
    const uint v137 = as_type<uint>(v136);
    const uint v138 = v137 & 0x7fffffffu;
    const float v139 = as_type<float>(v138);
    const float v140 = v139 < 2.1474836e+09f ? v136 : 0.0f;
    const uint v141 = uint(int(rint(v140)));
    const uint v142 = v136 < -2.1474835e+09f ? 0x80000000u : v141;
    const uint v143 = 2.1474835e+09f < v136 ? 0x7fffffffu : v142;
    const uint v144 = v143 << 4u;
    const uint v145 = v130 | v144;
    if (v32 != 0u) *(device uchar*)(pool_ + int(v116)) = uchar(v145);
}
