#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint experts_;
    uint used_;
    uint stride_;
    uint pitch_;
};

[[max_total_threads_per_threadgroup(32)]]
kernel void route_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* choices_ [[buffer(1)]],
    device uchar* weights_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.rows_;
    const uint v1 = params.experts_;
    const uint v2 = params.used_;
    const uint v3 = params.stride_;
    const uint v5 = v1 + 31u;
    const uint v7 = v5 / 32u;
    const uint v8 = params.pitch_;
    const uint v10 = v1 - 1u;
    const uint v41 = lane < 1u ? 1u : 0u;
    const uint v42 = v2 + 31u;
    const uint v43 = v42 / 32u;
    const uint v44 = v2 - 1u;
    const uint row_46 = workgroup.x;
    const uint v47 = row_46 * v3;
    const uint v48 = v47 * 4u;
    const uint v49 = row_46 * v8;
    const uint v50 = v49 * 4u;
    float v53 = 3.4028235e+38f;
    uint v54 = 0xffffffffu;
    for (uint rank_52 = 0u; rank_52 < v2; ++rank_52) {
        float v59 = -1.7014117e+38f;
        for (uint chunk_58 = 0u; chunk_58 < v7; ++chunk_58) {
            const uint v61 = chunk_58 * 32u;
            const uint v62 = lane + v61;
            const uint v63 = chunk_58 * 128u;
            const uint v64 = v48 + v63;
            const float v65 = *(const device float*)(x_ + int(v64) + 4 * int(lane));
            const uint v66 = as_type<uint>(v65);
            const uint v67 = v66 & 0x7fffffffu;
            const float v68 = v67 < 0x7f800000u ? v65 : 1.7014117e+38f;
            const float v69 = int(v54) < int(v62) ? v68 : -3.4028235e+38f;
            const float v70 = v53 < v68 ? -3.4028235e+38f : v69;
            const float v71 = v68 < v53 ? v68 : v70;
            const float v72 = v62 < v1 ? v71 : -3.4028235e+38f;
            const float v73 = v59 < v72 ? v72 : v59;
            v59 = v73;
        }
        const uint v74 = as_type<uint>(v59);
        const uint v75 = v74 & 0x7fffffffu;
        const uint v76 = v74 ^ 0x7fffffffu;
        const uint v77 = int(v74) < int(0u) ? v76 : v74;
        const uint v78 = v75 < 0x7f800001u ? v77 : 0x7fffffffu;
        const uint v79 = simd_shuffle_xor(v78, ushort(1));
        const uint v80 = uint(max(int(v78), int(v79)));
        const uint v81 = simd_shuffle_xor(v80, ushort(2));
        const uint v82 = uint(max(int(v80), int(v81)));
        const uint v83 = simd_shuffle_xor(v82, ushort(4));
        const uint v84 = uint(max(int(v82), int(v83)));
        const uint v85 = simd_shuffle_xor(v84, ushort(8));
        const uint v86 = uint(max(int(v84), int(v85)));
        const uint v87 = simd_shuffle_xor(v86, ushort(16));
        const uint v88 = uint(max(int(v86), int(v87)));
        const uint v89 = v88 ^ 0x7fffffffu;
        const uint v90 = int(v88) < int(0u) ? v89 : v88;
        const float v91 = as_type<float>(v90);
        uint v94 = v10;
        for (uint chunk_93 = 0u; chunk_93 < v7; ++chunk_93) {
            const uint v96 = chunk_93 * 32u;
            const uint v97 = lane + v96;
            const uint v98 = chunk_93 * 128u;
            const uint v99 = v48 + v98;
            const float v100 = *(const device float*)(x_ + int(v99) + 4 * int(lane));
            const uint v101 = as_type<uint>(v100);
            const uint v102 = v101 & 0x7fffffffu;
            const float v103 = v102 < 0x7f800000u ? v100 : 1.7014117e+38f;
            const float v104 = int(v54) < int(v97) ? v103 : -3.4028235e+38f;
            const float v105 = v53 < v103 ? -3.4028235e+38f : v104;
            const float v106 = v103 < v53 ? v103 : v105;
            const float v107 = v97 < v1 ? v106 : -3.4028235e+38f;
            const uint v108 = v107 < v91 ? v10 : v97;
            const uint v109 = uint(min(int(v108), int(v94)));
            v94 = v109;
        }
        const uint v110 = simd_shuffle_xor(v94, ushort(1));
        const uint v111 = uint(min(int(v94), int(v110)));
        const uint v112 = simd_shuffle_xor(v111, ushort(2));
        const uint v113 = uint(min(int(v111), int(v112)));
        const uint v114 = simd_shuffle_xor(v113, ushort(4));
        const uint v115 = uint(min(int(v113), int(v114)));
        const uint v116 = simd_shuffle_xor(v115, ushort(8));
        const uint v117 = uint(min(int(v115), int(v116)));
        const uint v118 = simd_shuffle_xor(v117, ushort(16));
        const uint v119 = uint(min(int(v117), int(v118)));
        const uint v120 = rank_52 * 4u;
        const uint v121 = v50 + v120;
        if (v41 != 0u) *(device uint*)(choices_ + int(v121)) = v119;
        if (v41 != 0u) *(device float*)(weights_ + int(v121)) = v91;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        v53 = v91;
        v54 = v119;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v126 = *(device float*)(weights_ + int(v50));
    float v129 = 0.0f;
    for (uint rank_128 = 0u; rank_128 < v2; ++rank_128) {
        const uint v131 = rank_128 * 4u;
        const uint v132 = v50 + v131;
        const float v133 = *(device float*)(weights_ + int(v132));
        const float v134 = v133 - v126;
        const float v135 = v134 < -86.0f ? -86.0f : v134;
        const float v136 = 88.0f < v135 ? 88.0f : v135;
        const float v137 = fma(v136, 1.442695f, 1.2582912e+07f);
        const float v138 = v137 - 1.2582912e+07f;
        const float v139 = fma(v138, -0.69314575f, v136);
        const float v140 = fma(v138, -1.4286068e-06f, v139);
        const float v141 = fma(0.0001984127f, v140, 0.0013888889f);
        const float v142 = fma(v141, v140, 0.008333334f);
        const float v143 = fma(v142, v140, 0.041666668f);
        const float v144 = fma(v143, v140, 0.16666667f);
        const float v145 = fma(v144, v140, 0.5f);
        const float v146 = fma(v145, v140, 1.0f);
        const float v147 = fma(v146, v140, 1.0f);
        const uint v148 = as_type<uint>(v137);
        const uint v149 = v148 + 127u;
        const uint v150 = v149 << 23u;
        const float v151 = as_type<float>(v150);
        const float v152 = v147 * v151;
        const float v153 = v134 < -50.0f ? 0.0f : v152;
        const uint v154 = as_type<uint>(v134);
        const uint v155 = v154 & 0x7fffffffu;
        const float v156 = v155 < 0x7f800000u ? v153 : as_type<float>(0x7fc00000u);
        const float v157 = v129 + v156;
        v129 = v157;
    }
    const float v158 = v126 < 1.7014117e+38f ? v129 : as_type<float>(0x7fc00000u);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    for (uint slot_161 = 0u; slot_161 < v43; ++slot_161) {
        const uint v162 = slot_161 * 32u;
        const uint v163 = lane + v162;
        const uint v164 = uint(min(int(v163), int(v44)));
        const uint v165 = v163 < v2 ? 1u : 0u;
        const uint v166 = v164 * 4u;
        const uint v167 = v50 + v166;
        const float v168 = v165 != 0u ? *(device float*)(weights_ + int(v167)) : 0.0f;
        const float v169 = v168 - v126;
        const float v170 = v169 < -86.0f ? -86.0f : v169;
        const float v171 = 88.0f < v170 ? 88.0f : v170;
        const float v172 = fma(v171, 1.442695f, 1.2582912e+07f);
        const float v173 = v172 - 1.2582912e+07f;
        const float v174 = fma(v173, -0.69314575f, v171);
        const float v175 = fma(v173, -1.4286068e-06f, v174);
        const float v176 = fma(0.0001984127f, v175, 0.0013888889f);
        const float v177 = fma(v176, v175, 0.008333334f);
        const float v178 = fma(v177, v175, 0.041666668f);
        const float v179 = fma(v178, v175, 0.16666667f);
        const float v180 = fma(v179, v175, 0.5f);
        const float v181 = fma(v180, v175, 1.0f);
        const float v182 = fma(v181, v175, 1.0f);
        const uint v183 = as_type<uint>(v172);
        const uint v184 = v183 + 127u;
        const uint v185 = v184 << 23u;
        const float v186 = as_type<float>(v185);
        const float v187 = v182 * v186;
        const float v188 = v169 < -50.0f ? 0.0f : v187;
        const uint v189 = as_type<uint>(v169);
        const uint v190 = v189 & 0x7fffffffu;
        const float v191 = v190 < 0x7f800000u ? v188 : as_type<float>(0x7fc00000u);
        const float v192 = precise::divide(v191, v158);
        if (v165 != 0u) *(device float*)(weights_ + int(v167)) = v192;
    }
}
