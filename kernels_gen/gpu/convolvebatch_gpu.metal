#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint run_count_;
    uint tokens_;
    uint states_;
    uint chunks_;
    uint stride_;
    uint width_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void convolvebatch_gpu(
    const device uchar* runs_ [[buffer(0)]],
    const device uchar* x_ [[buffer(1)]],
    const device uchar* taps_ [[buffer(2)]],
    device uchar* state_ [[buffer(3)]],
    device uchar* out_ [[buffer(4)]],
    constant Params& params [[buffer(5)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.run_count_;
    const uint v1 = params.chunks_;
    const uint v2 = params.stride_;
    const uint v3 = params.width_;
    const uint v6 = v3 * 4u;
    const uint v7 = v3 * 3u;
    const uint v11 = v3 * 8u;
    const uint v16 = v3 * 12u;
    const uint v38 = v1 * 2u;
    const uint v39 = lane % 16u;
    const uint v40 = v39 * 4u;
    const uint v42 = v6 + v40;
    const uint v43 = v11 + v40;
    const uint v44 = v16 + v40;
    const uint v46 = lane / 16u;
    const uint v47 = lane < 16u ? 1u : 0u;
    const uint run_49 = workgroup.x;
    const uint v50 = run_49 * 12u;
    const uint v51 = *(const device uint*)(runs_ + int(v50));
    const uint v52 = *(const device uint*)(runs_ + int(v50) + 4);
    const uint v53 = *(const device uint*)(runs_ + int(v50) + 8);
    const uint v54 = v53 * v7;
    const uint v55 = v54 * 4u;
    const uint v56 = v52 - 1u;
    const uint v57 = v52 - 3u;
    const uint v58 = uint(max(int(v57), int(0u)));
    const uint v59 = v51 + v58;
    const uint v60 = v59 * v2;
    const uint v61 = v60 * 4u;
    const uint v62 = v52 - 2u;
    const uint v63 = uint(max(int(v62), int(0u)));
    const uint v64 = v51 + v63;
    const uint v65 = v64 * v2;
    const uint v66 = v65 * 4u;
    const uint v67 = uint(max(int(v56), int(0u)));
    const uint v68 = v51 + v67;
    const uint v69 = v68 * v2;
    const uint v70 = v69 * 4u;
    const uint v71 = uint(max(int(v52), int(0u)));
    const uint v72 = v40 + v55;
    const uint v73 = v42 + v55;
    const uint v74 = v43 + v55;
    const uint v75 = v71 + 7u;
    const uint v76 = v75 / 8u;
    const uint v77 = v71 - 1u;
    const uint v78 = v40 + v61;
    const uint v79 = v40 + v66;
    const uint v80 = v40 + v70;
    const uint channel_82 = workgroup.y;
    const uint v83 = channel_82 * 64u;
    const uint v84 = v40 + v83;
    const uint v85 = v72 + v83;
    const float v86 = *(device float*)(state_ + int(v85));
    const uint v87 = v73 + v83;
    const float v88 = *(device float*)(state_ + int(v87));
    const uint v89 = v74 + v83;
    const float v90 = *(device float*)(state_ + int(v89));
    const float v91 = *(const device float*)(taps_ + int(v84));
    const uint v92 = v42 + v83;
    const float v93 = *(const device float*)(taps_ + int(v92));
    const uint v94 = v43 + v83;
    const float v95 = *(const device float*)(taps_ + int(v94));
    const uint v96 = v44 + v83;
    const float v97 = *(const device float*)(taps_ + int(v96));
    for (uint time_99 = 0u; time_99 < v76; ++time_99) {
        const uint v100 = time_99 * 8u;
        const uint v101 = v46 + v100;
        const uint v102 = uint(min(int(v101), int(v77)));
        const uint v103 = v101 < v71 ? 1u : 0u;
        const uint v104 = v102 - 3u;
        const uint v105 = uint(max(int(v104), int(0u)));
        const uint v106 = v51 + v105;
        const uint v107 = v106 * v2;
        const uint v108 = v107 * 4u;
        const uint v109 = v84 + v108;
        const float v110 = *(const device float*)(x_ + int(v109));
        const float v111 = int(v104) < int(0u) ? v90 : v110;
        const float v112 = int(v104) < int(0xffffffffu) ? v88 : v111;
        const float v113 = int(v104) < int(0xfffffffeu) ? v86 : v112;
        const uint v114 = v102 - 2u;
        const uint v115 = uint(max(int(v114), int(0u)));
        const uint v116 = v51 + v115;
        const uint v117 = v116 * v2;
        const uint v118 = v117 * 4u;
        const uint v119 = v84 + v118;
        const float v120 = *(const device float*)(x_ + int(v119));
        const float v121 = int(v114) < int(0u) ? v90 : v120;
        const float v122 = int(v114) < int(0xffffffffu) ? v88 : v121;
        const float v123 = int(v114) < int(0xfffffffeu) ? v86 : v122;
        const uint v124 = v102 - 1u;
        const uint v125 = uint(max(int(v124), int(0u)));
        const uint v126 = v51 + v125;
        const uint v127 = v126 * v2;
        const uint v128 = v127 * 4u;
        const uint v129 = v84 + v128;
        const float v130 = *(const device float*)(x_ + int(v129));
        const float v131 = int(v124) < int(0u) ? v90 : v130;
        const float v132 = int(v124) < int(0xffffffffu) ? v88 : v131;
        const float v133 = int(v124) < int(0xfffffffeu) ? v86 : v132;
        const uint v134 = uint(max(int(v102), int(0u)));
        const uint v135 = v51 + v134;
        const uint v136 = v135 * v2;
        const uint v137 = v136 * 4u;
        const uint v138 = v84 + v137;
        const float v139 = *(const device float*)(x_ + int(v138));
        const float v140 = int(v102) < int(0u) ? v90 : v139;
        const float v141 = int(v102) < int(0xffffffffu) ? v88 : v140;
        const float v142 = int(v102) < int(0xfffffffeu) ? v86 : v141;
        const float v143 = fma(v113, v91, 0.0f);
        const float v144 = fma(v123, v93, v143);
        const float v145 = fma(v133, v95, v144);
        const float v146 = fma(v142, v97, v145);
        const float v147 = v146 * -1.0f;
        const float v148 = v147 < 40.0f ? v147 : 40.0f;
        const float v149 = v148 < -86.0f ? -86.0f : v148;
        const float v150 = 88.0f < v149 ? 88.0f : v149;
        const float v151 = fma(v150, 1.442695f, 1.2582912e+07f);
        const float v152 = v151 - 1.2582912e+07f;
        const float v153 = fma(v152, -0.69314575f, v150);
        const float v154 = fma(v152, -1.4286068e-06f, v153);
        const float v155 = fma(0.0001984127f, v154, 0.0013888889f);
        const float v156 = fma(v155, v154, 0.008333334f);
        const float v157 = fma(v156, v154, 0.041666668f);
        const float v158 = fma(v157, v154, 0.16666667f);
        const float v159 = fma(v158, v154, 0.5f);
        const float v160 = fma(v159, v154, 1.0f);
        const float v161 = fma(v160, v154, 1.0f);
        const uint v162 = as_type<uint>(v151);
        const uint v163 = v162 + 127u;
        const uint v164 = v163 << 23u;
        const float v165 = as_type<float>(v164);
        const float v166 = v161 * v165;
        const float v167 = v166 + 1.0f;
        const float v168 = precise::divide(v146, v167);
        const uint v169 = v51 + v102;
        const uint v170 = v169 * v2;
        const uint v171 = v170 * 4u;
        const uint v172 = v84 + v171;
        if (v103 != 0u) *(device float*)(out_ + int(v172)) = v168;
    }
    const uint v174 = v78 + v83;
    const float v175 = *(const device float*)(x_ + int(v174));
    const float v176 = int(v57) < int(0u) ? v90 : v175;
    const float v177 = int(v57) < int(0xffffffffu) ? v88 : v176;
    const float v178 = int(v57) < int(0xfffffffeu) ? v86 : v177;
    const uint v179 = v79 + v83;
    const float v180 = *(const device float*)(x_ + int(v179));
    const float v181 = int(v62) < int(0u) ? v90 : v180;
    const float v182 = int(v62) < int(0xffffffffu) ? v88 : v181;
    const float v183 = int(v62) < int(0xfffffffeu) ? v86 : v182;
    const uint v184 = v80 + v83;
    const float v185 = *(const device float*)(x_ + int(v184));
    const float v186 = int(v56) < int(0u) ? v90 : v185;
    const float v187 = int(v56) < int(0xffffffffu) ? v88 : v186;
    const float v188 = int(v56) < int(0xfffffffeu) ? v86 : v187;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v47 != 0u) *(device float*)(state_ + int(v85)) = v178;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v47 != 0u) *(device float*)(state_ + int(v87)) = v183;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v47 != 0u) *(device float*)(state_ + int(v89)) = v188;
}
