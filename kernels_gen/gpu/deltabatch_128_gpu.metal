#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint run_count_;
    uint tokens_;
    uint states_;
    uint heads_;
    uint key_heads_;
    uint gate_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void deltabatch_128_gpu(
    const device uchar* runs_ [[buffer(0)]],
    const device uchar* q_ [[buffer(1)]],
    const device uchar* k_ [[buffer(2)]],
    const device uchar* v_ [[buffer(3)]],
    const device uchar* decay_ [[buffer(4)]],
    const device uchar* beta_ [[buffer(5)]],
    device uchar* state_ [[buffer(6)]],
    device uchar* out_ [[buffer(7)]],
    constant Params& params [[buffer(8)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    threadgroup uint4 held_memory[264];
    threadgroup uchar* held_ = (threadgroup uchar*)held_memory;
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.run_count_;
    const uint v1 = params.heads_;
    const uint v2 = params.key_heads_;
    const uint v3 = params.gate_stride_;
    const uint v5 = v1 * 128u;
    const uint v9 = v1 * 16384u;
    const uint run_42 = workgroup.x;
    const uint v44 = run_42 * 12u;
    const uint v45 = *(const device uint*)(runs_ + int(v44));
    const uint v46 = *(const device uint*)(runs_ + int(v44) + 4);
    const uint v47 = *(const device uint*)(runs_ + int(v44) + 8);
    const uint v48 = v47 * v9;
    const uint v49 = v48 * 4u;
    const uint v50 = uint(max(int(v46), int(0u)));
    const uint head_52 = workgroup.y;
    const uint v53 = head_52 * 65536u;
    const uint v54 = v49 + v53;
    const uint v55 = head_52 % v2;
    const uint v56 = head_52 * 4u;
    const uint v57 = head_52 * 512u;
    const uint v58 = v55 * 512u;
    const uint strip_60 = workgroup.z;
    const uint v61 = strip_60 / 4u;
    const uint v62 = strip_60 % 4u;
    const uint v63 = v61 * 16384u;
    const uint v64 = v54 + v63;
    const uint v65 = v62 * 32u;
    const uint v66 = v64 + v65;
    for (uint cell_68 = 0u; cell_68 < 8u; ++cell_68) {
        const uint v69 = cell_68 * 128u;
        const uint v70 = lane + v69;
        const uint v71 = v70 / 8u;
        const uint v72 = v70 % 8u;
        const uint v73 = v71 * 128u;
        const uint v74 = v66 + v73;
        const uint v75 = v72 * 4u;
        const uint v76 = v74 + v75;
        const float v77 = *(device float*)(state_ + int(v76));
        const uint v78 = v71 * 4u;
        const uint v79 = v72 * 528u;
        const uint v80 = v78 + v79;
        *(threadgroup float*)(held_ + v80) = v77;
    }
    const uint v82 = strip_60 * 32u;
    const uint v83 = v57 + v82;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v85 = lane / 16u;
    const uint v86 = v85 * 4u;
    const uint v87 = v83 + v86;
    const uint v88 = v85 * 528u;
    const uint v89 = lane % 16u;
    const uint v90 = v89 * 16u;
    const uint v91 = v88 + v90;
    const uint v92 = v58 + v90;
    const uint v93 = v89 < 1u ? 1u : 0u;
    for (uint time_95 = 0u; time_95 < v50; ++time_95) {
        const uint v96 = v45 + time_95;
        const uint v97 = v96 * v2;
        const uint v98 = v96 * v3;
        const uint v99 = v98 * 4u;
        const uint v100 = v56 + v99;
        const float v101 = *(const device float*)(decay_ + int(v100));
        const uint v102 = v96 * v5;
        const uint v103 = v102 * 4u;
        const uint v104 = v87 + v103;
        const float v105 = *(const device float*)(v_ + int(v104));
        const uint v106 = v97 * 512u;
        const uint v107 = v92 + v106;
        float v110 = 0.0f;
        for (uint depth_109 = 0u; depth_109 < 2u; ++depth_109) {
            const uint v112 = depth_109 * 256u;
            const uint v113 = v91 + v112;
            const float v114 = *(threadgroup float*)(held_ + v113);
            const uint v115 = v107 + v112;
            const uint4 t1 = *(const device uint4*)(k_ + int(v115));
            const float v116 = as_type<float>(t1.x);
            const float v117 = fma(v114, v116, v110);
            const float v118 = *(threadgroup float*)(held_ + v113 + 4);
            const float v119 = as_type<float>(t1.y);
            const float v120 = fma(v118, v119, v117);
            const float v121 = *(threadgroup float*)(held_ + v113 + 8);
            const float v122 = as_type<float>(t1.z);
            const float v123 = fma(v121, v122, v120);
            const float v124 = *(threadgroup float*)(held_ + v113 + 12);
            const float v125 = as_type<float>(t1.w);
            const float v126 = fma(v124, v125, v123);
            v110 = v126;
        }
        const float v127 = simd_shuffle_xor(v110, ushort(1));
        const float v128 = v110 + v127;
        const float v129 = simd_shuffle_xor(v128, ushort(2));
        const float v130 = v128 + v129;
        const float v131 = simd_shuffle_xor(v130, ushort(4));
        const float v132 = v130 + v131;
        const float v133 = simd_shuffle_xor(v132, ushort(8));
        const float v134 = v132 + v133;
        const float v135 = v134 * v101;
        const float v136 = v105 - v135;
        const float v137 = *(const device float*)(beta_ + int(v100));
        const float v138 = v137 * -1.0f;
        const float v139 = v138 < 40.0f ? v138 : 40.0f;
        const float v140 = v139 < -86.0f ? -86.0f : v139;
        const float v141 = 88.0f < v140 ? 88.0f : v140;
        const float v142 = fma(v141, 1.442695f, 1.2582912e+07f);
        const float v143 = v142 - 1.2582912e+07f;
        const float v144 = fma(v143, -0.69314575f, v141);
        const float v145 = fma(v143, -1.4286068e-06f, v144);
        const float v146 = fma(0.0001984127f, v145, 0.0013888889f);
        const float v147 = fma(v146, v145, 0.008333334f);
        const float v148 = fma(v147, v145, 0.041666668f);
        const float v149 = fma(v148, v145, 0.16666667f);
        const float v150 = fma(v149, v145, 0.5f);
        const float v151 = fma(v150, v145, 1.0f);
        const float v152 = fma(v151, v145, 1.0f);
        const uint v153 = as_type<uint>(v142);
        const uint v154 = v153 + 127u;
        const uint v155 = v154 << 23u;
        const float v156 = as_type<float>(v155);
        const float v157 = v152 * v156;
        const float v158 = v157 + 1.0f;
        const float v159 = precise::divide(v136, v158);
        const uint v160 = as_type<uint>(v137);
        const uint v161 = v160 & 0x7fffffffu;
        const float v162 = v161 < 0x7f800000u ? v159 : as_type<float>(0x7fc00000u);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        for (uint depth_165 = 0u; depth_165 < 2u; ++depth_165) {
            const uint v166 = depth_165 * 256u;
            const uint v167 = v107 + v166;
            const uint4 t2 = *(const device uint4*)(k_ + int(v167));
            const float v168 = as_type<float>(t2.x);
            const uint v169 = v91 + v166;
            const float v170 = *(threadgroup float*)(held_ + v169);
            const float v171 = v170 * v101;
            const float v172 = fma(v168, v162, v171);
            *(threadgroup float*)(held_ + v169) = v172;
            const float v174 = as_type<float>(t2.y);
            const float v175 = *(threadgroup float*)(held_ + v169 + 4);
            const float v176 = v175 * v101;
            const float v177 = fma(v174, v162, v176);
            *(threadgroup float*)(held_ + v169 + 4) = v177;
            const float v179 = as_type<float>(t2.z);
            const float v180 = *(threadgroup float*)(held_ + v169 + 8);
            const float v181 = v180 * v101;
            const float v182 = fma(v179, v162, v181);
            *(threadgroup float*)(held_ + v169 + 8) = v182;
            const float v184 = as_type<float>(t2.w);
            const float v185 = *(threadgroup float*)(held_ + v169 + 12);
            const float v186 = v185 * v101;
            const float v187 = fma(v184, v162, v186);
            *(threadgroup float*)(held_ + v169 + 12) = v187;
        }
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        float v192 = 0.0f;
        for (uint depth_191 = 0u; depth_191 < 2u; ++depth_191) {
            const uint v194 = depth_191 * 256u;
            const uint v195 = v91 + v194;
            const float v196 = *(threadgroup float*)(held_ + v195);
            const uint v197 = v107 + v194;
            const uint4 t3 = *(const device uint4*)(q_ + int(v197));
            const float v198 = as_type<float>(t3.x);
            const float v199 = fma(v196, v198, v192);
            const float v200 = *(threadgroup float*)(held_ + v195 + 4);
            const float v201 = as_type<float>(t3.y);
            const float v202 = fma(v200, v201, v199);
            const float v203 = *(threadgroup float*)(held_ + v195 + 8);
            const float v204 = as_type<float>(t3.z);
            const float v205 = fma(v203, v204, v202);
            const float v206 = *(threadgroup float*)(held_ + v195 + 12);
            const float v207 = as_type<float>(t3.w);
            const float v208 = fma(v206, v207, v205);
            v192 = v208;
        }
        const float v209 = simd_shuffle_xor(v192, ushort(1));
        const float v210 = v192 + v209;
        const float v211 = simd_shuffle_xor(v210, ushort(2));
        const float v212 = v210 + v211;
        const float v213 = simd_shuffle_xor(v212, ushort(4));
        const float v214 = v212 + v213;
        const float v215 = simd_shuffle_xor(v214, ushort(8));
        const float v216 = v214 + v215;
        if (v93 != 0u) *(device float*)(out_ + int(v104)) = v216;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    for (uint cell_221 = 0u; cell_221 < 8u; ++cell_221) {
        const uint v222 = cell_221 * 128u;
        const uint v223 = lane + v222;
        const uint v224 = v223 / 8u;
        const uint v225 = v223 % 8u;
        const uint v226 = v224 * 4u;
        const uint v227 = v225 * 528u;
        const uint v228 = v226 + v227;
        const float v229 = *(threadgroup float*)(held_ + v228);
        const uint v230 = v224 * 128u;
        const uint v231 = v66 + v230;
        const uint v232 = v225 * 4u;
        const uint v233 = v231 + v232;
        *(device float*)(state_ + int(v233)) = v229;
    }
}
