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
    const uint row_41 = workgroup.x;
    const uint v43 = row_41 * v3;
    const uint v44 = v43 * 4u;
    const uint v45 = row_41 * v8;
    const uint v46 = v45 * 4u;
    const uint v47 = lane < 1u ? 1u : 0u;
    float v50 = 3.4028235e+38f;
    uint v51 = 0xffffffffu;
    for (uint rank_49 = 0u; rank_49 < v2; ++rank_49) {
        float v56 = -1.7014117e+38f;
        for (uint chunk_55 = 0u; chunk_55 < v7; ++chunk_55) {
            const uint v58 = chunk_55 * 32u;
            const uint v59 = lane + v58;
            const uint v60 = chunk_55 * 128u;
            const uint v61 = v44 + v60;
            const float v62 = *(const device float*)(x_ + int(v61) + 4 * int(lane));
            const uint v63 = as_type<uint>(v62);
            const uint v64 = v63 & 0x7fffffffu;
            const float v65 = v64 < 0x7f800000u ? v62 : 1.7014117e+38f;
            const float v66 = int(v51) < int(v59) ? v65 : -3.4028235e+38f;
            const float v67 = v50 < v65 ? -3.4028235e+38f : v66;
            const float v68 = v65 < v50 ? v65 : v67;
            const float v69 = v59 < v1 ? v68 : -3.4028235e+38f;
            const float v70 = v56 < v69 ? v69 : v56;
            v56 = v70;
        }
        const uint v71 = as_type<uint>(v56);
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
        uint v91 = v10;
        for (uint chunk_90 = 0u; chunk_90 < v7; ++chunk_90) {
            const uint v93 = chunk_90 * 32u;
            const uint v94 = lane + v93;
            const uint v95 = chunk_90 * 128u;
            const uint v96 = v44 + v95;
            const float v97 = *(const device float*)(x_ + int(v96) + 4 * int(lane));
            const uint v98 = as_type<uint>(v97);
            const uint v99 = v98 & 0x7fffffffu;
            const float v100 = v99 < 0x7f800000u ? v97 : 1.7014117e+38f;
            const float v101 = int(v51) < int(v94) ? v100 : -3.4028235e+38f;
            const float v102 = v50 < v100 ? -3.4028235e+38f : v101;
            const float v103 = v100 < v50 ? v100 : v102;
            const float v104 = v94 < v1 ? v103 : -3.4028235e+38f;
            const uint v105 = v104 < v88 ? v10 : v94;
            const uint v106 = uint(min(int(v105), int(v91)));
            v91 = v106;
        }
        const uint v107 = simd_shuffle_xor(v91, ushort(1));
        const uint v108 = uint(min(int(v91), int(v107)));
        const uint v109 = simd_shuffle_xor(v108, ushort(2));
        const uint v110 = uint(min(int(v108), int(v109)));
        const uint v111 = simd_shuffle_xor(v110, ushort(4));
        const uint v112 = uint(min(int(v110), int(v111)));
        const uint v113 = simd_shuffle_xor(v112, ushort(8));
        const uint v114 = uint(min(int(v112), int(v113)));
        const uint v115 = simd_shuffle_xor(v114, ushort(16));
        const uint v116 = uint(min(int(v114), int(v115)));
        const uint v117 = rank_49 * 4u;
        const uint v118 = v46 + v117;
        if (v47 != 0u) *(device uint*)(choices_ + int(v118)) = v116;
        if (v47 != 0u) *(device float*)(weights_ + int(v118)) = v88;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        v50 = v88;
        v51 = v116;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v123 = *(device float*)(weights_ + int(v46));
    float v126 = 0.0f;
    for (uint rank_125 = 0u; rank_125 < v2; ++rank_125) {
        const uint v128 = rank_125 * 4u;
        const uint v129 = v46 + v128;
        const float v130 = *(device float*)(weights_ + int(v129));
        const float v131 = v130 - v123;
        const float v132 = v131 < -86.0f ? -86.0f : v131;
        const float v133 = 88.0f < v132 ? 88.0f : v132;
        const float v134 = fma(v133, 1.442695f, 1.2582912e+07f);
        const float v135 = v134 - 1.2582912e+07f;
        const float v136 = fma(v135, -0.69314575f, v133);
        const float v137 = fma(v135, -1.4286068e-06f, v136);
        const float v138 = fma(0.0001984127f, v137, 0.0013888889f);
        const float v139 = fma(v138, v137, 0.008333334f);
        const float v140 = fma(v139, v137, 0.041666668f);
        const float v141 = fma(v140, v137, 0.16666667f);
        const float v142 = fma(v141, v137, 0.5f);
        const float v143 = fma(v142, v137, 1.0f);
        const float v144 = fma(v143, v137, 1.0f);
        const uint v145 = as_type<uint>(v134);
        const uint v146 = v145 + 127u;
        const uint v147 = v146 << 23u;
        const float v148 = as_type<float>(v147);
        const float v149 = v144 * v148;
        const float v150 = v131 < -50.0f ? 0.0f : v149;
        const uint v151 = as_type<uint>(v131);
        const uint v152 = v151 & 0x7fffffffu;
        const float v153 = v152 < 0x7f800000u ? v150 : as_type<float>(0x7fc00000u);
        const float v154 = v126 + v153;
        v126 = v154;
    }
    const float v155 = v123 < 1.7014117e+38f ? v126 : as_type<float>(0x7fc00000u);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v157 = v2 + 31u;
    const uint v158 = v157 / 32u;
    const uint v159 = v2 - 1u;
    for (uint slot_161 = 0u; slot_161 < v158; ++slot_161) {
        const uint v162 = slot_161 * 32u;
        const uint v163 = lane + v162;
        const uint v164 = uint(min(int(v163), int(v159)));
        const uint v165 = v163 < v2 ? 1u : 0u;
        const uint v166 = v164 * 4u;
        const uint v167 = v46 + v166;
        const float v168 = v165 != 0u ? *(device float*)(weights_ + int(v167)) : 0.0f;
        const float v169 = v168 - v123;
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
        const float v192 = precise::divide(v191, v155);
        if (v165 != 0u) *(device float*)(weights_ + int(v167)) = v192;
    }
}
