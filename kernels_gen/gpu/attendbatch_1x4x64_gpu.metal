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
    const uint v126 = v57 + v117;
    const uint v127 = v59 + v117;
    for (uint page_129 = 0u; page_129 < v123; ++page_129) {
        const uint v130 = page_129 * 4u;
        const uint v131 = v125 + v130;
        const uint v132 = *(const device uint*)(tables_ + int(v131));
        const uint v133 = v132 * 4096u;
        const uint v134 = page_129 * 32u;
        const uint v135 = page_129 * 128u;
        const uint v136 = v107 + v133;
        const uint v137 = v126 + v134;
        const uint v138 = v127 + v134;
        float v141 = 0.0f;
        for (uint part_140 = 0u; part_140 < 2u; ++part_140) {
            const uint v143 = part_140 * 2048u;
            const uint v144 = v136 + v143;
            const uint v145 = part_140 * 128u;
            const uint v146 = v108 + v145;
            float v149 = v141;
            for (uint depth_148 = 0u; depth_148 < 8u; ++depth_148) {
                const uint v151 = depth_148 * 256u;
                const uint v152 = v144 + v151;
                const float v153 = float(*(const device half*)(keys_ + int(v152)));
                const uint v154 = depth_148 * 16u;
                const uint v155 = v146 + v154;
                const uint4 t1 = *(const device uint4*)(q_ + int(v155));
                const float v156 = as_type<float>(t1.x);
                const float v157 = fma(v153, v156, v149);
                const float v158 = float(*(const device half*)(keys_ + int(v152) + 64));
                const float v159 = as_type<float>(t1.y);
                const float v160 = fma(v158, v159, v157);
                const float v161 = float(*(const device half*)(keys_ + int(v152) + 128));
                const float v162 = as_type<float>(t1.z);
                const float v163 = fma(v161, v162, v160);
                const float v164 = float(*(const device half*)(keys_ + int(v152) + 192));
                const float v165 = as_type<float>(t1.w);
                const float v166 = fma(v164, v165, v163);
                v149 = v166;
            }
            v141 = v149;
        }
        const float v167 = v141 * v14;
        const float v168 = int(v138) < int(v85) ? -1.7014117e+38f : v167;
        const float v169 = int(v137) < int(v85) ? v168 : -1.7014117e+38f;
        const uint v170 = v65 + v135;
        *(threadgroup float*)(scores_ + v170) = v169;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    }
    const uint v174 = segment_112 * v5;
    const uint v175 = v51 + v174;
    const uint v176 = v175 * v6;
    const uint v177 = v176 * 2112u;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v181 = -1.7014117e+38f;
    for (uint chunk_180 = 0u; chunk_180 < v123; ++chunk_180) {
        const uint v183 = chunk_180 * 128u;
        const uint v184 = v70 + v183;
        const float v185 = *(threadgroup float*)(scores_ + v184);
        const float v186 = v181 < v185 ? v185 : v181;
        v181 = v186;
    }
    const uint v187 = as_type<uint>(v181);
    const uint v188 = v187 & 0x7fffffffu;
    const uint v189 = v187 ^ 0x7fffffffu;
    const uint v190 = int(v187) < int(0u) ? v189 : v187;
    const uint v191 = v188 < 0x7f800001u ? v190 : 0x7fffffffu;
    const uint v192 = simd_shuffle_xor(v191, ushort(4));
    const uint v193 = uint(max(int(v191), int(v192)));
    const uint v194 = simd_shuffle_xor(v193, ushort(8));
    const uint v195 = uint(max(int(v193), int(v194)));
    const uint v196 = simd_shuffle_xor(v195, ushort(16));
    const uint v197 = uint(max(int(v195), int(v196)));
    *(threadgroup uint*)(shares_1_ + 4 * int(lane)) = v197;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v200 = *(threadgroup uint*)(shares_1_ + v60);
    const uint v201 = *(threadgroup uint*)(shares_1_ + v60 + 128);
    const uint v202 = *(threadgroup uint*)(shares_1_ + v60 + 256);
    const uint v203 = *(threadgroup uint*)(shares_1_ + v60 + 384);
    const uint v204 = uint(max(int(v200), int(v202)));
    const uint v205 = uint(max(int(v201), int(v203)));
    const uint v206 = uint(max(int(v204), int(v205)));
    const uint v207 = v206 ^ 0x7fffffffu;
    const uint v208 = int(v206) < int(0u) ? v207 : v206;
    const float v209 = as_type<float>(v208);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v213 = 0.0f;
    for (uint chunk_212 = 0u; chunk_212 < v123; ++chunk_212) {
        const uint v215 = chunk_212 * 128u;
        const uint v216 = v70 + v215;
        const float v217 = *(threadgroup float*)(scores_ + v216);
        const float v218 = v217 - v209;
        const float v219 = v218 < -86.0f ? -86.0f : v218;
        const float v220 = 88.0f < v219 ? 88.0f : v219;
        const float v221 = fma(v220, 1.442695f, 1.2582912e+07f);
        const float v222 = v221 - 1.2582912e+07f;
        const float v223 = fma(v222, -0.69314575f, v220);
        const float v224 = fma(v222, -1.4286068e-06f, v223);
        const float v225 = fma(0.0001984127f, v224, 0.0013888889f);
        const float v226 = fma(v225, v224, 0.008333334f);
        const float v227 = fma(v226, v224, 0.041666668f);
        const float v228 = fma(v227, v224, 0.16666667f);
        const float v229 = fma(v228, v224, 0.5f);
        const float v230 = fma(v229, v224, 1.0f);
        const float v231 = fma(v230, v224, 1.0f);
        const uint v232 = as_type<uint>(v221);
        const uint v233 = v232 + 127u;
        const uint v234 = v233 << 23u;
        const float v235 = as_type<float>(v234);
        const float v236 = v231 * v235;
        const float v237 = v218 < -50.0f ? 0.0f : v236;
        const uint v238 = as_type<uint>(v218);
        const uint v239 = v238 & 0x7fffffffu;
        const float v240 = v239 < 0x7f800000u ? v237 : as_type<float>(0x7fc00000u);
        *(threadgroup float*)(scores_ + v216) = v240;
        const float v242 = v213 + v240;
        v213 = v242;
    }
    const float v243 = simd_shuffle_xor(v213, ushort(4));
    const float v244 = v213 + v243;
    const float v245 = simd_shuffle_xor(v244, ushort(8));
    const float v246 = v244 + v245;
    const float v247 = simd_shuffle_xor(v246, ushort(16));
    const float v248 = v246 + v247;
    *(threadgroup float*)(shares_2_ + 4 * int(lane)) = v248;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v251 = *(threadgroup float*)(shares_2_ + v60);
    const float v252 = *(threadgroup float*)(shares_2_ + v60 + 128);
    const float v253 = *(threadgroup float*)(shares_2_ + v60 + 256);
    const float v254 = *(threadgroup float*)(shares_2_ + v60 + 384);
    const float v255 = v251 + v253;
    const float v256 = v252 + v254;
    const float v257 = v255 + v256;
    const uint v258 = v109 + v177;
    if (v73 != 0u) *(device float*)(partial_ + int(v258) + 2048) = v209;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v73 != 0u) *(device float*)(partial_ + int(v258) + 2052) = v257;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v263 = v110 + v177;
    for (uint channel_265 = 0u; channel_265 < 2u; ++channel_265) {
        const uint v266 = channel_265 * v9;
        const uint v267 = v266 * 2048u;
        const uint v268 = v107 + v267;
        const uint v269 = channel_265 * 128u;
        float v272 = 0.0f;
        for (uint past_271 = 0u; past_271 < v123; ++past_271) {
            const uint v274 = past_271 * 4u;
            const uint v275 = v125 + v274;
            const uint v276 = *(const device uint*)(tables_ + int(v275));
            const uint v277 = v276 * 2048u;
            const uint v278 = v268 + v277;
            const uint v279 = past_271 * 128u;
            const uint v280 = v64 + v279;
            float v283 = v272;
            for (uint offset_282 = 0u; offset_282 < 8u; ++offset_282) {
                const uint v285 = offset_282 * 256u;
                const uint v286 = v278 + v285;
                const float v287 = float(*(const device half*)(values_ + int(v286)));
                const uint v288 = offset_282 * 16u;
                const uint v289 = v280 + v288;
                const float v290 = *(threadgroup float*)(scores_ + v289);
                const float v291 = fma(v287, v290, v283);
                const float v292 = float(*(const device half*)(values_ + int(v286) + 64));
                const float v293 = *(threadgroup float*)(scores_ + v289 + 4);
                const float v294 = fma(v292, v293, v291);
                const float v295 = float(*(const device half*)(values_ + int(v286) + 128));
                const float v296 = *(threadgroup float*)(scores_ + v289 + 8);
                const float v297 = fma(v295, v296, v294);
                const float v298 = float(*(const device half*)(values_ + int(v286) + 192));
                const float v299 = *(threadgroup float*)(scores_ + v289 + 12);
                const float v300 = fma(v298, v299, v297);
                v283 = v300;
            }
            v272 = v283;
        }
        const uint v301 = v263 + v269;
        *(device float*)(partial_ + int(v301)) = v272;
    }
}
