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
kernel void storekeys_q4_0_gpu(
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
    const uint v33 = lane < 1u ? 1u : 0u;
    const uint v34 = lane % 16u;
    const uint v35 = v34 * 32u;
    const uint v36 = v34 * 4u;
    const uint v37 = lane < 16u ? 1u : 0u;
    const uint token_39 = workgroup.x;
    const uint v40 = token_39 * 4u;
    const uint v41 = *(const device uint*)(slots_ + int(v40));
    const uint v42 = v41 / 32u;
    const uint v43 = v41 % 32u;
    const uint v44 = v42 * v3;
    const uint v45 = v44 * 576u;
    const uint v46 = token_39 * v5;
    const uint v47 = v46 * 4u;
    const uint v48 = v43 * 2u;
    const uint v49 = v48 + v45;
    const uint v50 = v35 + v43;
    const uint v51 = v50 + v45;
    const uint v52 = v36 + v47;
    const uint head_54 = workgroup.y;
    const uint v55 = head_54 * v3;
    const uint v56 = v55 * v4;
    const uint v57 = v56 * 576u;
    const uint v58 = v2 + head_54;
    const uint v59 = v58 * v7;
    const uint v60 = v59 * 4u;
    const uint v61 = v49 + v57;
    const uint v62 = v51 + v57;
    const uint v63 = v52 + v60;
    const uint v64 = v47 + v60;
    const uint block_66 = workgroup.z;
    const uint v67 = block_66 * 576u;
    const uint v68 = block_66 * 128u;
    const uint v69 = v64 + v68;
    const float v70 = *(const device float*)(x_ + int(v69) + 4 * int(lane));
    const float v71 = *(const device float*)(values_ + int(v69) + 4 * int(lane));
    const uint v72 = as_type<uint>(v70);
    const uint v73 = v72 & 0x7fffffffu;
    const float v74 = 0x48ffe000u < v73 ? as_type<float>(0x7f800000u) : v70;
    const uint v75 = as_type<uint>(v71);
    const uint v76 = v75 & 0x7fffffffu;
    const float v77 = int(v17) < int(v76) ? as_type<float>(0x7f800000u) : v74;
    const float v78 = 1e-20f < v77 ? v77 : 1e-20f;
    const uint v79 = as_type<uint>(v78);
    const uint v80 = v79 & 0x7fffffffu;
    const uint v81 = v79 ^ 0x7fffffffu;
    const uint v82 = int(v79) < int(0u) ? v81 : v79;
    const uint v83 = v80 < 0x7f800001u ? v82 : 0x7fffffffu;
    const uint v84 = simd_shuffle_xor(v83, ushort(1));
    const uint v85 = uint(max(int(v83), int(v84)));
    const uint v86 = simd_shuffle_xor(v85, ushort(2));
    const uint v87 = uint(max(int(v85), int(v86)));
    const uint v88 = simd_shuffle_xor(v87, ushort(4));
    const uint v89 = uint(max(int(v87), int(v88)));
    const uint v90 = simd_shuffle_xor(v89, ushort(8));
    const uint v91 = uint(max(int(v89), int(v90)));
    const uint v92 = simd_shuffle_xor(v91, ushort(16));
    const uint v93 = uint(max(int(v91), int(v92)));
    const uint v94 = v93 ^ 0x7fffffffu;
    const uint v95 = int(v93) < int(0u) ? v94 : v93;
    const float v96 = as_type<float>(v95);
    const float v97 = v77 * -1.0f;
    const float v98 = 1e-20f < v97 ? v97 : 1e-20f;
    const uint v99 = as_type<uint>(v98);
    const uint v100 = v99 & 0x7fffffffu;
    const uint v101 = v99 ^ 0x7fffffffu;
    const uint v102 = int(v99) < int(0u) ? v101 : v99;
    const uint v103 = v100 < 0x7f800001u ? v102 : 0x7fffffffu;
    const uint v104 = simd_shuffle_xor(v103, ushort(1));
    const uint v105 = uint(max(int(v103), int(v104)));
    const uint v106 = simd_shuffle_xor(v105, ushort(2));
    const uint v107 = uint(max(int(v105), int(v106)));
    const uint v108 = simd_shuffle_xor(v107, ushort(4));
    const uint v109 = uint(max(int(v107), int(v108)));
    const uint v110 = simd_shuffle_xor(v109, ushort(8));
    const uint v111 = uint(max(int(v109), int(v110)));
    const uint v112 = simd_shuffle_xor(v111, ushort(16));
    const uint v113 = uint(max(int(v111), int(v112)));
    const uint v114 = v113 ^ 0x7fffffffu;
    const uint v115 = int(v113) < int(0u) ? v114 : v113;
    const float v116 = as_type<float>(v115);
    const float v117 = v96 * -1.0f;
    const float v118 = v96 < v116 ? v116 : v117;
    const float v119 = v118 * 0.125f;
    const uint v120 = v61 + v67;
    if (v33 != 0u) *(device half*)(pool_ + int(v120) + 512) = half(v119);
    const float v122 = precise::divide(1.0f, v119);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v124 = v62 + v67;
    const uint v125 = v63 + v68;
    const float v126 = *(const device float*)(x_ + int(v125));
    const float v127 = *(const device float*)(values_ + int(v125));
    const uint v128 = as_type<uint>(v126);
    const uint v129 = v128 & 0x7fffffffu;
    const float v130 = 0x48ffe000u < v129 ? as_type<float>(0x7f800000u) : v126;
    const uint v131 = as_type<uint>(v127);
    const uint v132 = v131 & 0x7fffffffu;
    const float v133 = int(v17) < int(v132) ? as_type<float>(0x7f800000u) : v130;
    const float v134 = fma(v133, v122, 8.0f);
    const float v135 = v134 < 15.0f ? v134 : 15.0f;
    const uint v136 = as_type<uint>(v135);
    const uint v137 = v136 & 0x7fffffffu;
    const float v138 = as_type<float>(v137);
    const float v139 = v138 < 2.1474836e+09f ? v135 : 0.0f;
    const uint v140 = uint(int(rint(v139)));
    const uint v141 = v135 < -2.1474835e+09f ? 0x80000000u : v140;
    const uint v142 = 2.1474835e+09f < v135 ? 0x7fffffffu : v141;
    const float v143 = *(const device float*)(x_ + int(v125) + 64);
    const float v144 = *(const device float*)(values_ + int(v125) + 64);
    const uint v145 = as_type<uint>(v143);
    const uint v146 = v145 & 0x7fffffffu;
    const float v147 = 0x48ffe000u < v146 ? as_type<float>(0x7f800000u) : v143;
    const uint v148 = as_type<uint>(v144);
    const uint v149 = v148 & 0x7fffffffu;
    const float v150 = int(v17) < int(v149) ? as_type<float>(0x7f800000u) : v147;
    const float v151 = fma(v150, v122, 8.0f);
    const float v152 = v151 < 15.0f ? v151 : 15.0f;
    const uint v153 = as_type<uint>(v152);
    const uint v154 = v153 & 0x7fffffffu;
    const float v155 = as_type<float>(v154);
    const float v156 = v155 < 2.1474836e+09f ? v152 : 0.0f;
    const uint v157 = uint(int(rint(v156)));
    const uint v158 = v152 < -2.1474835e+09f ? 0x80000000u : v157;
    const uint v159 = 2.1474835e+09f < v152 ? 0x7fffffffu : v158;
    const uint v160 = v159 << 4u;
    const uint v161 = v142 | v160;
    if (v37 != 0u) *(device uchar*)(pool_ + int(v124)) = uchar(v161);
}
