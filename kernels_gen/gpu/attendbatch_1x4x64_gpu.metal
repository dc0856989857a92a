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
    const float v16 = v14 * 1.442695f;
    const uint v17 = params.window_;
    const uint v21 = v0 * 12u;
    const uint v24 = v17 * 0xffffffffu;
    const uint v30 = v2 * 1024u;
    const uint v46 = v4 * 0xffffffffu;
    const uint v49 = v2 * 8448u;
    const uint v52 = lane % 32u;
    const uint v53 = v52 * 2u;
    const uint v54 = v17 + v52;
    const uint v55 = v52 * 4u;
    const uint v56 = lane / 32u;
    const uint v57 = v56 * 256u;
    const uint v58 = v30 + v57;
    const uint v59 = v56 * 1088u;
    const uint v60 = v55 + v59;
    const uint v61 = lane % 4u;
    const uint v62 = v61 * 1088u;
    const uint v63 = lane / 4u;
    const uint v64 = v63 * 4u;
    const uint v65 = v62 + v64;
    const uint v66 = v61 * 2112u;
    const uint v67 = v49 + v66;
    const uint v68 = lane < 4u ? 1u : 0u;
    const uint v69 = v49 + v55;
    const uint v70 = v56 * 2112u;
    const uint v71 = v69 + v70;
    const uint span_73 = workgroup.x;
    const uint v74 = span_73 * 12u;
    const uint v75 = v21 + v74;
    const uint v76 = *(const device uint*)(spans_ + int(v75));
    const uint v77 = *(const device uint*)(spans_ + int(v75) + 8);
    const uint v78 = v76 * 4u;
    const uint v79 = *(const device uint*)(positions_ + int(v78));
    const uint v80 = v79 + 1u;
    const uint v81 = v24 + v79;
    const uint v82 = v81 + 1u;
    const uint v83 = uint(max(int(v82), int(0u)));
    const uint v84 = v79 / 32u;
    const uint v85 = v83 / 256u;
    const uint v86 = v85 * 8u;
    const uint v87 = v83 / 32u;
    const uint v88 = v77 * 4u;
    const uint v89 = v76 * v6;
    const uint v90 = v89 * 256u;
    const uint v91 = v89 * 2112u;
    const uint v92 = v58 + v90;
    const uint v93 = v67 + v91;
    const uint v94 = v71 + v91;
    const uint head_96 = workgroup.y;
    const uint v97 = head_96 * 2u;
    const uint v98 = v97 * v9;
    const uint v99 = v98 * 2048u;
    const uint v100 = head_96 * 1024u;
    const uint v101 = head_96 * 8448u;
    const uint v102 = v53 + v99;
    const uint v103 = v92 + v100;
    const uint v104 = v93 + v101;
    const uint v105 = v94 + v101;
    const uint segment_107 = workgroup.z;
    const uint v108 = segment_107 * 8u;
    const uint v109 = v86 + v108;
    const uint v110 = uint(max(int(v109), int(v87)));
    const uint v111 = min(v110, v84);
    const uint v112 = v110 * 32u;
    const uint v113 = v109 + 7u;
    const uint v114 = uint(min(int(v113), int(v84)));
    const uint v115 = v111 * 0xffffffffu;
    const uint v116 = v115 + v114;
    const uint v117 = v116 + 1u;
    const uint v118 = uint(min(int(v117), int(8u)));
    const uint v119 = v111 * 4u;
    const uint v120 = v88 + v119;
    const uint v121 = uint(max(int(v118), int(0u)));
    const uint v122 = v52 + v112;
    const uint v123 = v54 + v112;
    for (uint page_125 = 0u; page_125 < v121; ++page_125) {
        const uint v126 = page_125 * 32u;
        const uint v127 = page_125 * 4u;
        const uint v128 = v120 + v127;
        const uint v129 = *(const device uint*)(tables_ + int(v128));
        const uint v130 = v129 * 4096u;
        const uint v131 = page_125 * 128u;
        const uint v132 = v102 + v130;
        const uint v133 = v122 + v126;
        const uint v134 = v123 + v126;
        float v137 = 0.0f;
        for (uint part_136 = 0u; part_136 < 2u; ++part_136) {
            const uint v139 = part_136 * 2048u;
            const uint v140 = v132 + v139;
            const uint v141 = part_136 * 128u;
            const uint v142 = v103 + v141;
            float v145 = v137;
            for (uint depth_144 = 0u; depth_144 < 8u; ++depth_144) {
                const uint v147 = depth_144 * 256u;
                const uint v148 = v140 + v147;
                const float v149 = float(*(const device half*)(keys_ + int(v148)));
                const uint v150 = depth_144 * 16u;
                const uint v151 = v142 + v150;
                const uint4 t1 = *(const device uint4*)(q_ + int(v151));
                const float v152 = as_type<float>(t1.x);
                const float v153 = fma(v149, v152, v145);
                const float v154 = float(*(const device half*)(keys_ + int(v148) + 64));
                const float v155 = as_type<float>(t1.y);
                const float v156 = fma(v154, v155, v153);
                const float v157 = float(*(const device half*)(keys_ + int(v148) + 128));
                const float v158 = as_type<float>(t1.z);
                const float v159 = fma(v157, v158, v156);
                const float v160 = float(*(const device half*)(keys_ + int(v148) + 192));
                const float v161 = as_type<float>(t1.w);
                const float v162 = fma(v160, v161, v159);
                v145 = v162;
            }
            v137 = v145;
        }
        const float v163 = v137 * v16;
        const uint v164 = as_type<uint>(v163);
        const uint v165 = v164 & 0x7fffffffu;
        const float v166 = v165 < 0x7f800000u ? v163 : as_type<float>(0x7fc00000u);
        const float v167 = int(v134) < int(v80) ? -1.7014117e+38f : v166;
        const float v168 = int(v133) < int(v80) ? v167 : -1.7014117e+38f;
        const uint v169 = v60 + v131;
        *(threadgroup float*)(scores_ + v169) = v168;
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    }
    const uint v173 = segment_107 * v5;
    const uint v174 = v46 + v173;
    const uint v175 = v174 * v6;
    const uint v176 = v175 * 2112u;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v180 = -1.7014117e+38f;
    for (uint chunk_179 = 0u; chunk_179 < v121; ++chunk_179) {
        const uint v182 = chunk_179 * 128u;
        const uint v183 = v65 + v182;
        const float v184 = *(threadgroup float*)(scores_ + v183);
        const float v185 = v180 < v184 ? v184 : v180;
        v180 = v185;
    }
    const uint v186 = as_type<uint>(v180);
    const uint v187 = v186 & 0x7fffffffu;
    const uint v188 = v186 ^ 0x7fffffffu;
    const uint v189 = int(v186) < int(0u) ? v188 : v186;
    const uint v190 = v187 < 0x7f800001u ? v189 : 0x7fffffffu;
    const uint v191 = simd_shuffle_xor(v190, ushort(4));
    const uint v192 = uint(max(int(v190), int(v191)));
    const uint v193 = simd_shuffle_xor(v192, ushort(8));
    const uint v194 = uint(max(int(v192), int(v193)));
    const uint v195 = simd_shuffle_xor(v194, ushort(16));
    const uint v196 = uint(max(int(v194), int(v195)));
    *(threadgroup uint*)(shares_1_ + 4 * int(lane)) = v196;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v199 = *(threadgroup uint*)(shares_1_ + v55);
    const uint v200 = *(threadgroup uint*)(shares_1_ + v55 + 128);
    const uint v201 = *(threadgroup uint*)(shares_1_ + v55 + 256);
    const uint v202 = *(threadgroup uint*)(shares_1_ + v55 + 384);
    const uint v203 = uint(max(int(v199), int(v201)));
    const uint v204 = uint(max(int(v200), int(v202)));
    const uint v205 = uint(max(int(v203), int(v204)));
    const uint v206 = v205 ^ 0x7fffffffu;
    const uint v207 = int(v205) < int(0u) ? v206 : v205;
    const float v208 = as_type<float>(v207);
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    float v212 = 0.0f;
    for (uint chunk_211 = 0u; chunk_211 < v121; ++chunk_211) {
        const uint v214 = chunk_211 * 128u;
        const uint v215 = v65 + v214;
        const float v216 = *(threadgroup float*)(scores_ + v215);
        const float v217 = v216 - v208;
        const float v218 = v217 + 1.2583039e+07f;
        const float v219 = v218 - 1.2583039e+07f;
        const float v220 = v217 - v219;
        const float v221 = fma(0.0013264727f, v220, 0.009671513f);
        const float v222 = fma(v221, v220, 0.055507336f);
        const float v223 = fma(v222, v220, 0.24022242f);
        const float v224 = fma(v223, v220, 0.693147f);
        const float v225 = fma(v224, v220, 1.0f);
        const uint v226 = as_type<uint>(v218);
        const uint v227 = v226 << 23u;
        const float v228 = as_type<float>(v227);
        const float v229 = v217 < -72.0f ? 0.0f : v228;
        const float v230 = v225 * v229;
        *(threadgroup float*)(scores_ + v215) = v230;
        const float v232 = v212 + v230;
        v212 = v232;
    }
    const float v233 = simd_shuffle_xor(v212, ushort(4));
    const float v234 = v212 + v233;
    const float v235 = simd_shuffle_xor(v234, ushort(8));
    const float v236 = v234 + v235;
    const float v237 = simd_shuffle_xor(v236, ushort(16));
    const float v238 = v236 + v237;
    *(threadgroup float*)(shares_2_ + 4 * int(lane)) = v238;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const float v241 = *(threadgroup float*)(shares_2_ + v55);
    const float v242 = *(threadgroup float*)(shares_2_ + v55 + 128);
    const float v243 = *(threadgroup float*)(shares_2_ + v55 + 256);
    const float v244 = *(threadgroup float*)(shares_2_ + v55 + 384);
    const float v245 = v241 + v243;
    const float v246 = v242 + v244;
    const float v247 = v245 + v246;
    const uint v248 = v104 + v176;
    if (v68 != 0u) *(device float*)(partial_ + int(v248) + 2048) = v208;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v68 != 0u) *(device float*)(partial_ + int(v248) + 2052) = v247;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v253 = v105 + v176;
    for (uint channel_255 = 0u; channel_255 < 2u; ++channel_255) {
        const uint v256 = channel_255 * v9;
        const uint v257 = v256 * 2048u;
        const uint v258 = v102 + v257;
        const uint v259 = channel_255 * 128u;
        float v262 = 0.0f;
        for (uint past_261 = 0u; past_261 < v121; ++past_261) {
            const uint v264 = past_261 * 4u;
            const uint v265 = v120 + v264;
            const uint v266 = *(const device uint*)(tables_ + int(v265));
            const uint v267 = v266 * 2048u;
            const uint v268 = v258 + v267;
            const uint v269 = past_261 * 128u;
            const uint v270 = v59 + v269;
            float v273 = v262;
            for (uint offset_272 = 0u; offset_272 < 8u; ++offset_272) {
                const uint v275 = offset_272 * 256u;
                const uint v276 = v268 + v275;
                const float v277 = float(*(const device half*)(values_ + int(v276)));
                const uint v278 = offset_272 * 16u;
                const uint v279 = v270 + v278;
                const float v280 = *(threadgroup float*)(scores_ + v279);
                const float v281 = fma(v277, v280, v273);
                const float v282 = float(*(const device half*)(values_ + int(v276) + 64));
                const float v283 = *(threadgroup float*)(scores_ + v279 + 4);
                const float v284 = fma(v282, v283, v281);
                const float v285 = float(*(const device half*)(values_ + int(v276) + 128));
                const float v286 = *(threadgroup float*)(scores_ + v279 + 8);
                const float v287 = fma(v285, v286, v284);
                const float v288 = float(*(const device half*)(values_ + int(v276) + 192));
                const float v289 = *(threadgroup float*)(scores_ + v279 + 12);
                const float v290 = fma(v288, v289, v287);
                v273 = v290;
            }
            v262 = v273;
        }
        const uint v291 = v253 + v259;
        *(device float*)(partial_ + int(v291)) = v262;
    }
}
