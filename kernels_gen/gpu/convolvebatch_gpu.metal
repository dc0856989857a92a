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
    const uint run_40 = workgroup.x;
    const uint v42 = run_40 * 12u;
    const uint v43 = *(const device uint*)(runs_ + int(v42));
    const uint v44 = *(const device uint*)(runs_ + int(v42) + 4);
    const uint v45 = *(const device uint*)(runs_ + int(v42) + 8);
    const uint v46 = v45 * v7;
    const uint v47 = v46 * 4u;
    const uint v48 = v6 + v47;
    const uint v49 = v11 + v47;
    const uint v50 = v44 - 1u;
    const uint v51 = v44 - 3u;
    const uint v52 = uint(max(int(v51), int(0u)));
    const uint v53 = v43 + v52;
    const uint v54 = v53 * v2;
    const uint v55 = v54 * 4u;
    const uint v56 = v44 - 2u;
    const uint v57 = uint(max(int(v56), int(0u)));
    const uint v58 = v43 + v57;
    const uint v59 = v58 * v2;
    const uint v60 = v59 * 4u;
    const uint v61 = uint(max(int(v50), int(0u)));
    const uint v62 = v43 + v61;
    const uint v63 = v62 * v2;
    const uint v64 = v63 * 4u;
    const uint v65 = uint(max(int(v44), int(0u)));
    const uint v66 = v1 * 2u;
    const uint channel_68 = workgroup.y;
    const uint v69 = lane % 16u;
    const uint v70 = channel_68 * 64u;
    const uint v71 = v69 * 4u;
    const uint v72 = v70 + v71;
    const uint v73 = v47 + v70;
    const uint v74 = v73 + v71;
    const float v75 = *(device float*)(state_ + int(v74));
    const uint v76 = v48 + v70;
    const uint v77 = v76 + v71;
    const float v78 = *(device float*)(state_ + int(v77));
    const uint v79 = v49 + v70;
    const uint v80 = v79 + v71;
    const float v81 = *(device float*)(state_ + int(v80));
    const float v82 = *(const device float*)(taps_ + int(v72));
    const uint v83 = v6 + v70;
    const uint v84 = v83 + v71;
    const float v85 = *(const device float*)(taps_ + int(v84));
    const uint v86 = v11 + v70;
    const uint v87 = v86 + v71;
    const float v88 = *(const device float*)(taps_ + int(v87));
    const uint v89 = v16 + v70;
    const uint v90 = v89 + v71;
    const float v91 = *(const device float*)(taps_ + int(v90));
    const uint v92 = v65 + 7u;
    const uint v93 = v92 / 8u;
    const uint v94 = lane / 16u;
    const uint v95 = v65 - 1u;
    for (uint time_97 = 0u; time_97 < v93; ++time_97) {
        const uint v98 = time_97 * 8u;
        const uint v99 = v94 + v98;
        const uint v100 = uint(min(int(v99), int(v95)));
        const uint v101 = v99 < v65 ? 1u : 0u;
        const uint v102 = v100 - 3u;
        const uint v103 = uint(max(int(v102), int(0u)));
        const uint v104 = v43 + v103;
        const uint v105 = v104 * v2;
        const uint v106 = v105 * 4u;
        const uint v107 = v72 + v106;
        const float v108 = *(const device float*)(x_ + int(v107));
        const float v109 = int(v102) < int(0u) ? v81 : v108;
        const float v110 = int(v102) < int(0xffffffffu) ? v78 : v109;
        const float v111 = int(v102) < int(0xfffffffeu) ? v75 : v110;
        const uint v112 = v100 - 2u;
        const uint v113 = uint(max(int(v112), int(0u)));
        const uint v114 = v43 + v113;
        const uint v115 = v114 * v2;
        const uint v116 = v115 * 4u;
        const uint v117 = v72 + v116;
        const float v118 = *(const device float*)(x_ + int(v117));
        const float v119 = int(v112) < int(0u) ? v81 : v118;
        const float v120 = int(v112) < int(0xffffffffu) ? v78 : v119;
        const float v121 = int(v112) < int(0xfffffffeu) ? v75 : v120;
        const uint v122 = v100 - 1u;
        const uint v123 = uint(max(int(v122), int(0u)));
        const uint v124 = v43 + v123;
        const uint v125 = v124 * v2;
        const uint v126 = v125 * 4u;
        const uint v127 = v72 + v126;
        const float v128 = *(const device float*)(x_ + int(v127));
        const float v129 = int(v122) < int(0u) ? v81 : v128;
        const float v130 = int(v122) < int(0xffffffffu) ? v78 : v129;
        const float v131 = int(v122) < int(0xfffffffeu) ? v75 : v130;
        const uint v132 = uint(max(int(v100), int(0u)));
        const uint v133 = v43 + v132;
        const uint v134 = v133 * v2;
        const uint v135 = v134 * 4u;
        const uint v136 = v72 + v135;
        const float v137 = *(const device float*)(x_ + int(v136));
        const float v138 = int(v100) < int(0u) ? v81 : v137;
        const float v139 = int(v100) < int(0xffffffffu) ? v78 : v138;
        const float v140 = int(v100) < int(0xfffffffeu) ? v75 : v139;
        const float v141 = fma(v111, v82, 0.0f);
        const float v142 = fma(v121, v85, v141);
        const float v143 = fma(v131, v88, v142);
        const float v144 = fma(v140, v91, v143);
        const float v145 = v144 * -1.0f;
        const float v146 = v145 < 40.0f ? v145 : 40.0f;
        const float v147 = v146 < -86.0f ? -86.0f : v146;
        const float v148 = 88.0f < v147 ? 88.0f : v147;
        const float v149 = fma(v148, 1.442695f, 1.2582912e+07f);
        const float v150 = v149 - 1.2582912e+07f;
        const float v151 = fma(v150, -0.69314575f, v148);
        const float v152 = fma(v150, -1.4286068e-06f, v151);
        const float v153 = fma(0.0001984127f, v152, 0.0013888889f);
        const float v154 = fma(v153, v152, 0.008333334f);
        const float v155 = fma(v154, v152, 0.041666668f);
        const float v156 = fma(v155, v152, 0.16666667f);
        const float v157 = fma(v156, v152, 0.5f);
        const float v158 = fma(v157, v152, 1.0f);
        const float v159 = fma(v158, v152, 1.0f);
        const uint v160 = as_type<uint>(v149);
        const uint v161 = v160 + 127u;
        const uint v162 = v161 << 23u;
        const float v163 = as_type<float>(v162);
        const float v164 = v159 * v163;
        const float v165 = v164 + 1.0f;
        const float v166 = precise::divide(v144, v165);
        const uint v167 = v43 + v100;
        const uint v168 = v167 * v2;
        const uint v169 = v168 * 4u;
        const uint v170 = v72 + v169;
        if (v101 != 0u) *(device float*)(out_ + int(v170)) = v166;
    }
    const uint v172 = v55 + v70;
    const uint v173 = v172 + v71;
    const float v174 = *(const device float*)(x_ + int(v173));
    const float v175 = int(v51) < int(0u) ? v81 : v174;
    const float v176 = int(v51) < int(0xffffffffu) ? v78 : v175;
    const float v177 = int(v51) < int(0xfffffffeu) ? v75 : v176;
    const uint v178 = v60 + v70;
    const uint v179 = v178 + v71;
    const float v180 = *(const device float*)(x_ + int(v179));
    const float v181 = int(v56) < int(0u) ? v81 : v180;
    const float v182 = int(v56) < int(0xffffffffu) ? v78 : v181;
    const float v183 = int(v56) < int(0xfffffffeu) ? v75 : v182;
    const uint v184 = v64 + v70;
    const uint v185 = v184 + v71;
    const float v186 = *(const device float*)(x_ + int(v185));
    const float v187 = int(v50) < int(0u) ? v81 : v186;
    const float v188 = int(v50) < int(0xffffffffu) ? v78 : v187;
    const float v189 = int(v50) < int(0xfffffffeu) ? v75 : v188;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    const uint v191 = lane < 16u ? 1u : 0u;
    if (v191 != 0u) *(device float*)(state_ + int(v74)) = v177;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v191 != 0u) *(device float*)(state_ + int(v77)) = v183;
    threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
    if (v191 != 0u) *(device float*)(state_ + int(v80)) = v189;
}
