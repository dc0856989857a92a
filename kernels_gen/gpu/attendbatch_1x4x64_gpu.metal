#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint first_span_;
    uint span_count_;
    uint first_head_;
    uint heads_;
    uint first_token_;
    uint tokens_;
    uint query_heads_;
    uint segments_;
    uint pool_pages_;
    uint table_pages_;
    float scale_;
    uint window_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void attendbatch_1x4x64_gpu(
    const device uchar* q_ [[buffer(0)]],
    const device uchar* positions_ [[buffer(1)]],
    const device uchar* spans_ [[buffer(2)]],
    const device uchar* tables_ [[buffer(3)]],
    const device uchar* keys_ [[buffer(4)]],
    const device uchar* values_ [[buffer(5)]],
    device uchar* partial_ [[buffer(6)]],
    constant Params& params [[buffer(7)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]])
{
    threadgroup uint4 scores_memory[272];
    threadgroup uchar* scores_ = (threadgroup uchar*)scores_memory;
    threadgroup uint4 shares_1_memory[32];
    threadgroup uchar* shares_1_ = (threadgroup uchar*)shares_1_memory;
    threadgroup uint4 shares_2_memory[32];
    threadgroup uchar* shares_2_ = (threadgroup uchar*)shares_2_memory;
    const uint lane = simdgroup * 32u + member;
    const uint v0 = params.first_span_;
    const uint v1 = params.span_count_;
    const uint v2 = params.first_head_;
    const uint v3 = params.heads_;
    const uint v4 = params.first_token_;
    const uint v5 = params.tokens_;
    const uint v6 = params.query_heads_;
    const uint v7 = params.segments_;
    const uint v9 = params.pool_pages_;
    const float v14 = params.scale_;
    const uint v15 = params.window_;
    const uint v19 = v0 * 12u;
    const uint v22 = v15 * 0xffffffffu;
    const uint v28 = v2 * 1024u;
    const uint v51 = v4 * 0xffffffffu;
    const uint v54 = v2 * 8448u;
    const uint v57 = lane % 32u;
    const uint v58 = v57 * 2u;
    const uint v59 = v15 + v57;
    const uint v60 = v57 * 4u;
    const uint v61 = lane / 32u;
    const uint v62 = v61 * 256u;
    const uint v63 = v28 + v62;
    const uint v64 = v61 * 1088u;
    const uint v65 = v60 + v64;
    const uint v66 = lane % 4u;
    const uint v67 = v66 * 1088u;
    const uint v68 = lane / 4u;
    const uint v69 = v68 * 4u;
    const uint v70 = v67 + v69;
    const uint v71 = v66 * 2112u;
    const uint v72 = v54 + v71;
    const uint v73 = lane < 4u ? 1u : 0u;
    const uint v74 = v54 + v60;
    const uint v75 = v61 * 2112u;
    const uint v76 = v74 + v75;
    const uint span_78 = workgroup.x;
    const uint v79 = span_78 * 12u;
    const uint v80 = v19 + v79;
    const uint v81 = *(const device uint*)(spans_ + int(v80));
    const uint v82 = *(const device uint*)(spans_ + int(v80) + 8);
    const uint v83 = v81 * 4u;
    const uint v84 = *(const device uint*)(positions_ + int(v83));
    const uint v85 = v84 + 1u;
    const uint v86 = v22 + v84;
    const uint v87 = v86 + 1u;
    const uint v88 = uint(max(int(v87), int(0u)));
    const uint v89 = v84 / 32u;
    const uint v90 = v88 / 256u;
    const uint v91 = v90 * 8u;
    const uint v92 = v88 / 32u;
    const uint v93 = v82 * 4u;
    const uint v94 = v81 * v6;
    const uint v95 = v94 * 256u;
    const uint v96 = v94 * 2112u;
    const uint v97 = v63 + v95;
    const uint v98 = v72 + v96;
    const uint v99 = v76 + v96;
    const uint head_101 = workgroup.y;
    const uint v102 = head_101 * 2u;
    const uint v103 = v102 * v9;
    const uint v104 = v103 * 2048u;
    const uint v105 = head_101 * 1024u;
    const uint v106 = head_101 * 8448u;
    const uint v107 = v58 + v104;
    const uint v108 = v97 + v105;
    const uint v109 = v98 + v106;
    const uint v110 = v99 + v106;
    const uint segment_112 = workgroup.z;
    const uint v113 = segment_112 * 8u;
    const uint v114 = v91 + v113;
    const uint v115 = uint(max(int(v114), int(v92)));
    const uint v116 = min(v115, v89);
    const uint v117 = v115 * 32u;
    const uint v118 = v114 + 7u;
    const uint v119 = uint(min(int(v118), int(v89)));
    const uint v120 = v116 * 0xffffffffu;
    const uint v121 = v120 + v119;
    const uint v122 = v121 + 1u;
    const uint v123 = uint(min(int(v122), int(8u)));
    const uint v124 = v116 * 4u;
    const uint v125 = v93 + v124;
    const uint v126 = uint(max(int(v123), int(0u)));
    const uint v127 = v57 + v117;
    const uint v128 = v59 + v117;
    for (uint page_130 = 0u; page_130 < v126; ++page_130) {
        const uint v131 = page_130 * 4u;
        const uint v132 = v125 + v131;
        const uint v133 = *(const device uint*)(tables_ + int(v132));
        const uint v134 = v133 * 4096u;
        const uint v135 = page_130 * 32u;
        const uint v136 = page_130 * 128u;
        const uint v137 = v107 + v134;
        const uint v138 = v127 + v135;
        const uint v139 = v128 + v135;
        float v142 = 0.0f;
        for (uint part_141 = 0u; part_141 < 2u; ++part_141) {
            const uint v144 = part_141 * 2048u;
            const uint v145 = v137 + v144;
            const uint v146 = part_141 * 128u;
            const uint v147 = v108 + v146;
            float v150 = v142;
            for (uint depth_149 = 0u; depth_149 < 8u; ++depth_149) {
                const uint v152 = depth_149 * 256u;
                const uint v153 = v145 + v152;
                const float v154 = float(*(const device half*)(keys_ + int(v153)));
                const uint v155 = depth_149 * 16u;
                const uint v156 = v147 + v155;
                const uint4 t1 = *(const device uint4*)(q_ + int(v156));
                const float v157 = as_type<float>(t1.x);
                const float v158 = fma(v154, v157, v150);
                const float v159 = float(*(const device half*)(keys_ + int(v153) + 64));
                const float v160 = as_type<float>(t1.y);
                const float v161 = fma(v159, v160, v158);
                const float v162 = float(*(const device half*)(keys_ + int(v153) + 128));
                const float v163 = as_type<float>(t1.z);
                const float v164 = fma(v162, v163, v161);
                const float v165 = float(*(const device half*)(keys_ + int(v153) + 192));
                const float v166 = as_type<float>(t1.w);
                const float v167 = fma(v165, v166, v164);
                v150 = v167;
            }
            v142 = v150;
        }
        const float v168 = v142 * v14;
        const float v169 = int(v139) < int(v85) ? -1.7014117e+38f : v168;
        const float v170 = int(v138) < int(v85) ? v169 : -1.7014117e+38f;
        const uint v171 = v65 + v136;
        *(threadgroup float*)(scores_ + v171) = v170;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    }
    const uint v175 = segment_112 * v5;
    const uint v176 = v51 + v175;
    const uint v177 = v176 * v6;
    const uint v178 = v177 * 2112u;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v182 = -1.7014117e+38f;
    for (uint chunk_181 = 0u; chunk_181 < v126; ++chunk_181) {
        const uint v184 = chunk_181 * 128u;
        const uint v185 = v70 + v184;
        const float v186 = *(threadgroup float*)(scores_ + v185);
        const float v187 = v182 < v186 ? v186 : v182;
        v182 = v187;
    }
    const uint v188 = as_type<uint>(v182);
    const uint v189 = v188 & 0x7fffffffu;
    const uint v190 = v188 ^ 0x7fffffffu;
    const uint v191 = int(v188) < int(0u) ? v190 : v188;
    const uint v192 = v189 < 0x7f800001u ? v191 : 0x7fffffffu;
    const uint v193 = simd_shuffle_xor(v192, ushort(4));
    const uint v194 = uint(max(int(v192), int(v193)));
    const uint v195 = simd_shuffle_xor(v194, ushort(8));
    const uint v196 = uint(max(int(v194), int(v195)));
    const uint v197 = simd_shuffle_xor(v196, ushort(16));
    const uint v198 = uint(max(int(v196), int(v197)));
    *(threadgroup uint*)(shares_1_ + 4 * int(lane)) = v198;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v201 = *(threadgroup uint*)(shares_1_ + v60);
    const uint v202 = *(threadgroup uint*)(shares_1_ + v60 + 128);
    const uint v203 = *(threadgroup uint*)(shares_1_ + v60 + 256);
    const uint v204 = *(threadgroup uint*)(shares_1_ + v60 + 384);
    const uint v205 = uint(max(int(v201), int(v203)));
    const uint v206 = uint(max(int(v202), int(v204)));
    const uint v207 = uint(max(int(v205), int(v206)));
    const uint v208 = v207 ^ 0x7fffffffu;
    const uint v209 = int(v207) < int(0u) ? v208 : v207;
    const float v210 = as_type<float>(v209);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v214 = 0.0f;
    for (uint chunk_213 = 0u; chunk_213 < v126; ++chunk_213) {
        const uint v216 = chunk_213 * 128u;
        const uint v217 = v70 + v216;
        const float v218 = *(threadgroup float*)(scores_ + v217);
        const float v219 = v218 - v210;
        const float v220 = v219 < -86.0f ? -86.0f : v219;
        const float v221 = 88.0f < v220 ? 88.0f : v220;
        const float v222 = fma(v221, 1.442695f, 1.2582912e+07f);
        const float v223 = v222 - 1.2582912e+07f;
        const float v224 = fma(v223, -0.69314575f, v221);
        const float v225 = fma(v223, -1.4286068e-06f, v224);
        const float v226 = fma(0.0001984127f, v225, 0.0013888889f);
        const float v227 = fma(v226, v225, 0.008333334f);
        const float v228 = fma(v227, v225, 0.041666668f);
        const float v229 = fma(v228, v225, 0.16666667f);
        const float v230 = fma(v229, v225, 0.5f);
        const float v231 = fma(v230, v225, 1.0f);
        const float v232 = fma(v231, v225, 1.0f);
        const uint v233 = as_type<uint>(v222);
        const uint v234 = v233 + 127u;
        const uint v235 = v234 << 23u;
        const float v236 = as_type<float>(v235);
        const float v237 = v232 * v236;
        const float v238 = v219 < -50.0f ? 0.0f : v237;
        const uint v239 = as_type<uint>(v219);
        const uint v240 = v239 & 0x7fffffffu;
        const float v241 = v240 < 0x7f800000u ? v238 : as_type<float>(0x7fc00000u);
        *(threadgroup float*)(scores_ + v217) = v241;
        const float v243 = v214 + v241;
        v214 = v243;
    }
    const float v244 = simd_shuffle_xor(v214, ushort(4));
    const float v245 = v214 + v244;
    const float v246 = simd_shuffle_xor(v245, ushort(8));
    const float v247 = v245 + v246;
    const float v248 = simd_shuffle_xor(v247, ushort(16));
    const float v249 = v247 + v248;
    *(threadgroup float*)(shares_2_ + 4 * int(lane)) = v249;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v252 = *(threadgroup float*)(shares_2_ + v60);
    const float v253 = *(threadgroup float*)(shares_2_ + v60 + 128);
    const float v254 = *(threadgroup float*)(shares_2_ + v60 + 256);
    const float v255 = *(threadgroup float*)(shares_2_ + v60 + 384);
    const float v256 = v252 + v254;
    const float v257 = v253 + v255;
    const float v258 = v256 + v257;
    const uint v259 = v109 + v178;
    if (v73 != 0u) *(device float*)(partial_ + int(v259) + 2048) = v210;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v73 != 0u) *(device float*)(partial_ + int(v259) + 2052) = v258;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v264 = v110 + v178;
    for (uint channel_266 = 0u; channel_266 < 2u; ++channel_266) {
        const uint v267 = channel_266 * v9;
        const uint v268 = v267 * 2048u;
        const uint v269 = v107 + v268;
        const uint v270 = channel_266 * 128u;
        float v273 = 0.0f;
        for (uint past_272 = 0u; past_272 < v126; ++past_272) {
            const uint v275 = past_272 * 4u;
            const uint v276 = v125 + v275;
            const uint v277 = *(const device uint*)(tables_ + int(v276));
            const uint v278 = v277 * 2048u;
            const uint v279 = v269 + v278;
            const uint v280 = past_272 * 128u;
            const uint v281 = v64 + v280;
            float v284 = v273;
            for (uint offset_283 = 0u; offset_283 < 8u; ++offset_283) {
                const uint v286 = offset_283 * 256u;
                const uint v287 = v279 + v286;
                const float v288 = float(*(const device half*)(values_ + int(v287)));
                const uint v289 = offset_283 * 16u;
                const uint v290 = v281 + v289;
                const float v291 = *(threadgroup float*)(scores_ + v290);
                const float v292 = fma(v288, v291, v284);
                const float v293 = float(*(const device half*)(values_ + int(v287) + 64));
                const float v294 = *(threadgroup float*)(scores_ + v290 + 4);
                const float v295 = fma(v293, v294, v292);
                const float v296 = float(*(const device half*)(values_ + int(v287) + 128));
                const float v297 = *(threadgroup float*)(scores_ + v290 + 8);
                const float v298 = fma(v296, v297, v295);
                const float v299 = float(*(const device half*)(values_ + int(v287) + 192));
                const float v300 = *(threadgroup float*)(scores_ + v290 + 12);
                const float v301 = fma(v299, v300, v298);
                v284 = v301;
            }
            v273 = v284;
        }
        const uint v302 = v264 + v270;
        *(device float*)(partial_ + int(v302)) = v273;
    }
}
