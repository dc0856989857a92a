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
    uint first_head_;
    uint chunks_;
    uint key_stride_;
    uint stride_;
    uint gate_stride_;
    uint state_size_;
};

[[max_total_threads_per_threadgroup(64)]]
kernel void delta_gpu(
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
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.run_count_;
    const uint v1 = params.heads_;
    const uint v2 = params.first_head_;
    const uint v3 = params.chunks_;
    const uint v5 = v3 * 32u;
    const uint v6 = params.key_stride_;
    const uint v7 = params.stride_;
    const uint v8 = params.gate_stride_;
    const uint v9 = params.state_size_;
    const uint v11 = v3 * 1024u;
    const uint v12 = v11 * v3;
    const uint v15 = v2 * 4u;
    const uint v37 = v3 * 4u;
    const uint v42 = v3 + 1u;
    const uint v44 = v42 / 2u;
    const uint v46 = v5 - 1u;
    const uint run_48 = workgroup.x;
    const uint v49 = run_48 * 12u;
    const uint v50 = *(const device uint*)(runs_ + int(v49));
    const uint v51 = *(const device uint*)(runs_ + int(v49) + 4);
    const uint v52 = *(const device uint*)(runs_ + int(v49) + 8);
    const uint v53 = v52 * v9;
    const uint v54 = v53 * 4u;
    const uint head_56 = workgroup.y;
    const uint v57 = v2 + head_56;
    const uint v58 = head_56 * 4u;
    const uint v59 = v15 + v58;
    const uint v60 = v57 * v12;
    const uint v61 = v60 * 4u;
    const uint v62 = v54 + v61;
    const uint v63 = head_56 * v5;
    const uint v64 = v63 * 4u;
    const uint v65 = v57 * v5;
    const uint v66 = v65 * 4u;
    const uint column_68 = workgroup.z;
    const uint v69 = column_68 * 64u;
    const uint v70 = lane + v69;
    const uint v71 = uint(min(int(v70), int(v46)));
    const uint v72 = int(v70) < int(v5) ? 1u : 0u;
    const uint v73 = v71 / 32u;
    const uint v74 = v71 % 32u;
    const uint v75 = v73 * v11;
    const uint v76 = v74 * 4u;
    const uint v77 = v62 + v76;
    const uint v78 = v75 * 4u;
    const uint v79 = v77 + v78;
    const uint v80 = v71 * 4u;
    const uint v81 = v66 + v80;
    for (uint time_83 = 0u; time_83 < v51; ++time_83) {
        const uint v84 = v50 + time_83;
        const uint v85 = v84 * v8;
        const uint v86 = v85 * 4u;
        const uint v87 = v59 + v86;
        const float v88 = *(const device float*)(decay_ + int(v87));
        const uint v89 = v84 * v6;
        const uint v90 = v89 * 4u;
        const uint v91 = v64 + v90;
        float v94 = 0.0f;
        for (uint depth_93 = 0u; depth_93 < v37; ++depth_93) {
            const uint v96 = depth_93 * 1024u;
            const uint v97 = v79 + v96;
            const float v98 = v72 != 0u ? *(device float*)(state_ + int(v97)) : 0.0f;
            const uint v99 = depth_93 * 32u;
            const uint v100 = v91 + v99;
            const float v101 = *(const device float*)(k_ + int(v100));
            const float v102 = fma(v98, v101, v94);
            const float v103 = v72 != 0u ? *(device float*)(state_ + int(v97) + 128) : 0.0f;
            const float v104 = *(const device float*)(k_ + int(v100) + 4);
            const float v105 = fma(v103, v104, v102);
            const float v106 = v72 != 0u ? *(device float*)(state_ + int(v97) + 256) : 0.0f;
            const float v107 = *(const device float*)(k_ + int(v100) + 8);
            const float v108 = fma(v106, v107, v105);
            const float v109 = v72 != 0u ? *(device float*)(state_ + int(v97) + 384) : 0.0f;
            const float v110 = *(const device float*)(k_ + int(v100) + 12);
            const float v111 = fma(v109, v110, v108);
            const float v112 = v72 != 0u ? *(device float*)(state_ + int(v97) + 512) : 0.0f;
            const float v113 = *(const device float*)(k_ + int(v100) + 16);
            const float v114 = fma(v112, v113, v111);
            const float v115 = v72 != 0u ? *(device float*)(state_ + int(v97) + 640) : 0.0f;
            const float v116 = *(const device float*)(k_ + int(v100) + 20);
            const float v117 = fma(v115, v116, v114);
            const float v118 = v72 != 0u ? *(device float*)(state_ + int(v97) + 768) : 0.0f;
            const float v119 = *(const device float*)(k_ + int(v100) + 24);
            const float v120 = fma(v118, v119, v117);
            const float v121 = v72 != 0u ? *(device float*)(state_ + int(v97) + 896) : 0.0f;
            const float v122 = *(const device float*)(k_ + int(v100) + 28);
            const float v123 = fma(v121, v122, v120);
            v94 = v123;
        }
        const uint v124 = v84 * v7;
        const uint v125 = v124 * 4u;
        const uint v126 = v81 + v125;
        const float v127 = *(const device float*)(v_ + int(v126));
        const float v128 = v94 * v88;
        const float v129 = v127 - v128;
        const float v130 = *(const device float*)(beta_ + int(v87));
        const float v131 = v130 * -1.0f;
        const float v132 = v131 < 40.0f ? v131 : 40.0f;
        const float v133 = v132 < -86.0f ? -86.0f : v132;
        const float v134 = 88.0f < v133 ? 88.0f : v133;
        const float v135 = fma(v134, 1.442695f, 1.2582912e+07f);
        const float v136 = v135 - 1.2582912e+07f;
        const float v137 = fma(v136, -0.69314575f, v134);
        const float v138 = fma(v136, -1.4286068e-06f, v137);
        const float v139 = fma(0.0001984127f, v138, 0.0013888889f);
        const float v140 = fma(v139, v138, 0.008333334f);
        const float v141 = fma(v140, v138, 0.041666668f);
        const float v142 = fma(v141, v138, 0.16666667f);
        const float v143 = fma(v142, v138, 0.5f);
        const float v144 = fma(v143, v138, 1.0f);
        const float v145 = fma(v144, v138, 1.0f);
        const uint v146 = as_type<uint>(v135);
        const uint v147 = v146 + 127u;
        const uint v148 = v147 << 23u;
        const float v149 = as_type<float>(v148);
        const float v150 = v145 * v149;
        const float v151 = v150 + 1.0f;
        const float v152 = precise::divide(v129, v151);
        const uint v153 = as_type<uint>(v130);
        const uint v154 = v153 & 0x7fffffffu;
        const float v155 = v154 < 0x7f800000u ? v152 : as_type<float>(0x7fc00000u);
        float v158 = 0.0f;
        for (uint depth_157 = 0u; depth_157 < v37; ++depth_157) {
            const uint v160 = depth_157 * 32u;
            const uint v161 = v91 + v160;
            const float v162 = *(const device float*)(k_ + int(v161));
            const uint v163 = depth_157 * 1024u;
            const uint v164 = v79 + v163;
            const float v165 = v72 != 0u ? *(device float*)(state_ + int(v164)) : 0.0f;
            const float v166 = v165 * v88;
            const float v167 = fma(v162, v155, v166);
            if (v72 != 0u) *(device float*)(state_ + int(v164)) = v167;
            const float v169 = *(const device float*)(q_ + int(v161));
            const float v170 = fma(v167, v169, v158);
            const float v171 = *(const device float*)(k_ + int(v161) + 4);
            const float v172 = v72 != 0u ? *(device float*)(state_ + int(v164) + 128) : 0.0f;
            const float v173 = v172 * v88;
            const float v174 = fma(v171, v155, v173);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 128) = v174;
            const float v176 = *(const device float*)(q_ + int(v161) + 4);
            const float v177 = fma(v174, v176, v170);
            const float v178 = *(const device float*)(k_ + int(v161) + 8);
            const float v179 = v72 != 0u ? *(device float*)(state_ + int(v164) + 256) : 0.0f;
            const float v180 = v179 * v88;
            const float v181 = fma(v178, v155, v180);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 256) = v181;
            const float v183 = *(const device float*)(q_ + int(v161) + 8);
            const float v184 = fma(v181, v183, v177);
            const float v185 = *(const device float*)(k_ + int(v161) + 12);
            const float v186 = v72 != 0u ? *(device float*)(state_ + int(v164) + 384) : 0.0f;
            const float v187 = v186 * v88;
            const float v188 = fma(v185, v155, v187);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 384) = v188;
            const float v190 = *(const device float*)(q_ + int(v161) + 12);
            const float v191 = fma(v188, v190, v184);
            const float v192 = *(const device float*)(k_ + int(v161) + 16);
            const float v193 = v72 != 0u ? *(device float*)(state_ + int(v164) + 512) : 0.0f;
            const float v194 = v193 * v88;
            const float v195 = fma(v192, v155, v194);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 512) = v195;
            const float v197 = *(const device float*)(q_ + int(v161) + 16);
            const float v198 = fma(v195, v197, v191);
            const float v199 = *(const device float*)(k_ + int(v161) + 20);
            const float v200 = v72 != 0u ? *(device float*)(state_ + int(v164) + 640) : 0.0f;
            const float v201 = v200 * v88;
            const float v202 = fma(v199, v155, v201);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 640) = v202;
            const float v204 = *(const device float*)(q_ + int(v161) + 20);
            const float v205 = fma(v202, v204, v198);
            const float v206 = *(const device float*)(k_ + int(v161) + 24);
            const float v207 = v72 != 0u ? *(device float*)(state_ + int(v164) + 768) : 0.0f;
            const float v208 = v207 * v88;
            const float v209 = fma(v206, v155, v208);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 768) = v209;
            const float v211 = *(const device float*)(q_ + int(v161) + 24);
            const float v212 = fma(v209, v211, v205);
            const float v213 = *(const device float*)(k_ + int(v161) + 28);
            const float v214 = v72 != 0u ? *(device float*)(state_ + int(v164) + 896) : 0.0f;
            const float v215 = v214 * v88;
            const float v216 = fma(v213, v155, v215);
            if (v72 != 0u) *(device float*)(state_ + int(v164) + 896) = v216;
            const float v218 = *(const device float*)(q_ + int(v161) + 28);
            const float v219 = fma(v216, v218, v212);
            v158 = v219;
        }
        if (v72 != 0u) *(device float*)(out_ + int(v126)) = v158;
    }
}
