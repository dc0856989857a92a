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
    const uint v38 = v3 * 4u;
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
    const uint v55 = uint(max(int(v51), int(0u)));
    const uint head_57 = workgroup.y;
    const uint v58 = v2 + head_57;
    const uint v59 = head_57 * 4u;
    const uint v60 = v15 + v59;
    const uint v61 = v58 * v12;
    const uint v62 = v61 * 4u;
    const uint v63 = v54 + v62;
    const uint v64 = head_57 * v5;
    const uint v65 = v64 * 4u;
    const uint v66 = v58 * v5;
    const uint v67 = v66 * 4u;
    const uint column_69 = workgroup.z;
    const uint v70 = column_69 * 64u;
    const uint v71 = lane + v70;
    const uint v72 = uint(min(int(v71), int(v46)));
    const uint v73 = int(v71) < int(v5) ? 1u : 0u;
    const uint v74 = v72 / 32u;
    const uint v75 = v72 % 32u;
    const uint v76 = v74 * v11;
    const uint v77 = v75 * 4u;
    const uint v78 = v63 + v77;
    const uint v79 = v76 * 4u;
    const uint v80 = v78 + v79;
    const uint v81 = v72 * 4u;
    const uint v82 = v67 + v81;
    for (uint time_84 = 0u; time_84 < v55; ++time_84) {
        const uint v85 = v50 + time_84;
        const uint v86 = v85 * v8;
        const uint v87 = v86 * 4u;
        const uint v88 = v60 + v87;
        const float v89 = *(const device float*)(decay_ + int(v88));
        const uint v90 = v85 * v6;
        const uint v91 = v90 * 4u;
        const uint v92 = v65 + v91;
        float v95 = 0.0f;
        for (uint depth_94 = 0u; depth_94 < v38; ++depth_94) {
            const uint v97 = depth_94 * 1024u;
            const uint v98 = v80 + v97;
            const float v99 = v73 != 0u ? *(device float*)(state_ + int(v98)) : 0.0f;
            const uint v100 = depth_94 * 32u;
            const uint v101 = v92 + v100;
            const float v102 = *(const device float*)(k_ + int(v101));
            const float v103 = fma(v99, v102, v95);
            const float v104 = v73 != 0u ? *(device float*)(state_ + int(v98) + 128) : 0.0f;
            const float v105 = *(const device float*)(k_ + int(v101) + 4);
            const float v106 = fma(v104, v105, v103);
            const float v107 = v73 != 0u ? *(device float*)(state_ + int(v98) + 256) : 0.0f;
            const float v108 = *(const device float*)(k_ + int(v101) + 8);
            const float v109 = fma(v107, v108, v106);
            const float v110 = v73 != 0u ? *(device float*)(state_ + int(v98) + 384) : 0.0f;
            const float v111 = *(const device float*)(k_ + int(v101) + 12);
            const float v112 = fma(v110, v111, v109);
            const float v113 = v73 != 0u ? *(device float*)(state_ + int(v98) + 512) : 0.0f;
            const float v114 = *(const device float*)(k_ + int(v101) + 16);
            const float v115 = fma(v113, v114, v112);
            const float v116 = v73 != 0u ? *(device float*)(state_ + int(v98) + 640) : 0.0f;
            const float v117 = *(const device float*)(k_ + int(v101) + 20);
            const float v118 = fma(v116, v117, v115);
            const float v119 = v73 != 0u ? *(device float*)(state_ + int(v98) + 768) : 0.0f;
            const float v120 = *(const device float*)(k_ + int(v101) + 24);
            const float v121 = fma(v119, v120, v118);
            const float v122 = v73 != 0u ? *(device float*)(state_ + int(v98) + 896) : 0.0f;
            const float v123 = *(const device float*)(k_ + int(v101) + 28);
            const float v124 = fma(v122, v123, v121);
            v95 = v124;
        }
        const uint v125 = v85 * v7;
        const uint v126 = v125 * 4u;
        const uint v127 = v82 + v126;
        const float v128 = *(const device float*)(v_ + int(v127));
        const float v129 = v95 * v89;
        const float v130 = v128 - v129;
        const float v131 = *(const device float*)(beta_ + int(v88));
        const float v132 = v131 * -1.0f;
        const float v133 = v132 < 40.0f ? v132 : 40.0f;
        const float v134 = v133 < -86.0f ? -86.0f : v133;
        const float v135 = 88.0f < v134 ? 88.0f : v134;
        const float v136 = fma(v135, 1.442695f, 1.2582912e+07f);
        const float v137 = v136 - 1.2582912e+07f;
        const float v138 = fma(v137, -0.69314575f, v135);
        const float v139 = fma(v137, -1.4286068e-06f, v138);
        const float v140 = fma(0.0001984127f, v139, 0.0013888889f);
        const float v141 = fma(v140, v139, 0.008333334f);
        const float v142 = fma(v141, v139, 0.041666668f);
        const float v143 = fma(v142, v139, 0.16666667f);
        const float v144 = fma(v143, v139, 0.5f);
        const float v145 = fma(v144, v139, 1.0f);
        const float v146 = fma(v145, v139, 1.0f);
        const uint v147 = as_type<uint>(v136);
        const uint v148 = v147 + 127u;
        const uint v149 = v148 << 23u;
        const float v150 = as_type<float>(v149);
        const float v151 = v146 * v150;
        const float v152 = v151 + 1.0f;
        const float v153 = precise::divide(v130, v152);
        const uint v154 = as_type<uint>(v131);
        const uint v155 = v154 & 0x7fffffffu;
        const float v156 = v155 < 0x7f800000u ? v153 : as_type<float>(0x7fc00000u);
        float v159 = 0.0f;
        for (uint depth_158 = 0u; depth_158 < v38; ++depth_158) {
            const uint v161 = depth_158 * 32u;
            const uint v162 = v92 + v161;
            const float v163 = *(const device float*)(k_ + int(v162));
            const uint v164 = depth_158 * 1024u;
            const uint v165 = v80 + v164;
            const float v166 = v73 != 0u ? *(device float*)(state_ + int(v165)) : 0.0f;
            const float v167 = v166 * v89;
            const float v168 = fma(v163, v156, v167);
            if (v73 != 0u) *(device float*)(state_ + int(v165)) = v168;
            const float v170 = *(const device float*)(q_ + int(v162));
            const float v171 = fma(v168, v170, v159);
            const float v172 = *(const device float*)(k_ + int(v162) + 4);
            const float v173 = v73 != 0u ? *(device float*)(state_ + int(v165) + 128) : 0.0f;
            const float v174 = v173 * v89;
            const float v175 = fma(v172, v156, v174);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 128) = v175;
            const float v177 = *(const device float*)(q_ + int(v162) + 4);
            const float v178 = fma(v175, v177, v171);
            const float v179 = *(const device float*)(k_ + int(v162) + 8);
            const float v180 = v73 != 0u ? *(device float*)(state_ + int(v165) + 256) : 0.0f;
            const float v181 = v180 * v89;
            const float v182 = fma(v179, v156, v181);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 256) = v182;
            const float v184 = *(const device float*)(q_ + int(v162) + 8);
            const float v185 = fma(v182, v184, v178);
            const float v186 = *(const device float*)(k_ + int(v162) + 12);
            const float v187 = v73 != 0u ? *(device float*)(state_ + int(v165) + 384) : 0.0f;
            const float v188 = v187 * v89;
            const float v189 = fma(v186, v156, v188);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 384) = v189;
            const float v191 = *(const device float*)(q_ + int(v162) + 12);
            const float v192 = fma(v189, v191, v185);
            const float v193 = *(const device float*)(k_ + int(v162) + 16);
            const float v194 = v73 != 0u ? *(device float*)(state_ + int(v165) + 512) : 0.0f;
            const float v195 = v194 * v89;
            const float v196 = fma(v193, v156, v195);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 512) = v196;
            const float v198 = *(const device float*)(q_ + int(v162) + 16);
            const float v199 = fma(v196, v198, v192);
            const float v200 = *(const device float*)(k_ + int(v162) + 20);
            const float v201 = v73 != 0u ? *(device float*)(state_ + int(v165) + 640) : 0.0f;
            const float v202 = v201 * v89;
            const float v203 = fma(v200, v156, v202);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 640) = v203;
            const float v205 = *(const device float*)(q_ + int(v162) + 20);
            const float v206 = fma(v203, v205, v199);
            const float v207 = *(const device float*)(k_ + int(v162) + 24);
            const float v208 = v73 != 0u ? *(device float*)(state_ + int(v165) + 768) : 0.0f;
            const float v209 = v208 * v89;
            const float v210 = fma(v207, v156, v209);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 768) = v210;
            const float v212 = *(const device float*)(q_ + int(v162) + 24);
            const float v213 = fma(v210, v212, v206);
            const float v214 = *(const device float*)(k_ + int(v162) + 28);
            const float v215 = v73 != 0u ? *(device float*)(state_ + int(v165) + 896) : 0.0f;
            const float v216 = v215 * v89;
            const float v217 = fma(v214, v156, v216);
            if (v73 != 0u) *(device float*)(state_ + int(v165) + 896) = v217;
            const float v219 = *(const device float*)(q_ + int(v162) + 28);
            const float v220 = fma(v217, v219, v213);
            v159 = v220;
        }
        if (v73 != 0u) *(device float*)(out_ + int(v127)) = v159;
    }
}
