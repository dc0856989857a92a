#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint tokens_;
    uint heads_;
    uint segments_;
    uint chunks_;
    uint segment_stride_;
};

[[max_total_threads_per_threadgroup(64)]]
kernel void merge_gpu(
    const device uchar* partial_ [[buffer(0)]],
    const device uchar* sinks_ [[buffer(1)]],
    device uchar* out_ [[buffer(2)]],
    constant Params& params [[buffer(3)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.tokens_;
    const uint v1 = params.heads_;
    const uint v2 = params.segments_;
    const uint v3 = params.chunks_;
    const uint v5 = v3 * 32u;
    const uint v6 = params.segment_stride_;
    const uint v9 = v1 * 528u;
    const uint v10 = v5 * v1;
    const uint v14 = v2 - 1u;
    const uint v27 = uint(max(int(v14), int(0u)));
    const uint v30 = v3 + 1u;
    const uint v32 = v30 / 2u;
    const uint v33 = v5 - 1u;
    const uint token_35 = workgroup.x;
    const uint v36 = token_35 * v9;
    const uint v37 = v36 * 4u;
    const uint v38 = token_35 * v10;
    const uint v39 = v38 * 4u;
    const uint head_41 = workgroup.y;
    const uint v42 = head_41 * 2112u;
    const uint v43 = v37 + v42;
    const float v44 = *(const device float*)(partial_ + int(v43) + 2048);
    const float v45 = *(const device float*)(partial_ + int(v43) + 2052);
    const uint v46 = head_41 * 4u;
    const float v47 = *(const device float*)(sinks_ + int(v46));
    const float v48 = v47 * 1.442695f;
    const uint v49 = head_41 * v5;
    const uint v50 = v49 * 4u;
    const uint v51 = v39 + v50;
    const uint channel_53 = workgroup.z;
    const uint v54 = channel_53 * 64u;
    const uint v55 = lane + v54;
    const uint v56 = uint(min(int(v55), int(v33)));
    const uint v57 = int(v55) < int(v5) ? 1u : 0u;
    const uint v58 = v56 * 4u;
    const uint v59 = v43 + v58;
    const float v60 = *(const device float*)(partial_ + int(v59));
    float v63 = v44;
    float v64 = v45;
    float v65 = v60;
    for (uint segment_62 = 0u; segment_62 < v27; ++segment_62) {
        const uint v69 = segment_62 + 1u;
        const uint v70 = v69 * v6;
        const uint v71 = v70 * 4u;
        const uint v72 = v43 + v71;
        const float v73 = *(const device float*)(partial_ + int(v72) + 2048);
        const float v74 = *(const device float*)(partial_ + int(v72) + 2052);
        const uint v75 = v59 + v71;
        const float v76 = *(const device float*)(partial_ + int(v75));
        const float v77 = v73 < v63 ? v63 : v73;
        const float v78 = v63 - v77;
        const float v79 = v78 + 1.2583039e+07f;
        const float v80 = v79 - 1.2583039e+07f;
        const float v81 = v78 - v80;
        const float v82 = fma(0.0013264727f, v81, 0.009671513f);
        const float v83 = fma(v82, v81, 0.055507336f);
        const float v84 = fma(v83, v81, 0.24022242f);
        const float v85 = fma(v84, v81, 0.693147f);
        const float v86 = fma(v85, v81, 1.0f);
        const uint v87 = as_type<uint>(v79);
        const uint v88 = v87 << 23u;
        const float v89 = as_type<float>(v88);
        const float v90 = v78 < -72.0f ? 0.0f : v89;
        const float v91 = v86 * v90;
        const float v92 = v73 - v77;
        const float v93 = v92 + 1.2583039e+07f;
        const float v94 = v93 - 1.2583039e+07f;
        const float v95 = v92 - v94;
        const float v96 = fma(0.0013264727f, v95, 0.009671513f);
        const float v97 = fma(v96, v95, 0.055507336f);
        const float v98 = fma(v97, v95, 0.24022242f);
        const float v99 = fma(v98, v95, 0.693147f);
        const float v100 = fma(v99, v95, 1.0f);
        const uint v101 = as_type<uint>(v93);
        const uint v102 = v101 << 23u;
        const float v103 = as_type<float>(v102);
        const float v104 = v92 < -72.0f ? 0.0f : v103;
        const float v105 = v100 * v104;
        const float v106 = v64 * v91;
        const float v107 = fma(v74, v105, v106);
        const float v108 = v65 * v91;
        const float v109 = fma(v76, v105, v108);
        v63 = v77;
        v64 = v107;
        v65 = v109;
    }
    const float v110 = v48 < v63 ? v63 : v48;
    const float v111 = v63 - v110;
    const float v112 = v111 + 1.2583039e+07f;
    const float v113 = v112 - 1.2583039e+07f;
    const float v114 = v111 - v113;
    const float v115 = fma(0.0013264727f, v114, 0.009671513f);
    const float v116 = fma(v115, v114, 0.055507336f);
    const float v117 = fma(v116, v114, 0.24022242f);
    const float v118 = fma(v117, v114, 0.693147f);
    const float v119 = fma(v118, v114, 1.0f);
    const uint v120 = as_type<uint>(v112);
    const uint v121 = v120 << 23u;
    const float v122 = as_type<float>(v121);
    const float v123 = v111 < -72.0f ? 0.0f : v122;
    const float v124 = v119 * v123;
    const float v125 = v48 - v110;
    const float v126 = v125 + 1.2583039e+07f;
    const float v127 = v126 - 1.2583039e+07f;
    const float v128 = v125 - v127;
    const float v129 = fma(0.0013264727f, v128, 0.009671513f);
    const float v130 = fma(v129, v128, 0.055507336f);
    const float v131 = fma(v130, v128, 0.24022242f);
    const float v132 = fma(v131, v128, 0.693147f);
    const float v133 = fma(v132, v128, 1.0f);
    const uint v134 = as_type<uint>(v126);
    const uint v135 = v134 << 23u;
    const float v136 = as_type<float>(v135);
    const float v137 = v125 < -72.0f ? 0.0f : v136;
    const float v138 = v133 * v137;
    const float v139 = v64 * v124;
    const float v140 = fma(1.0f, v138, v139);
    const float v141 = v65 * v124;
    const float v142 = fma(0.0f, v138, v141);
    const float v143 = precise::divide(v142, v140);
    const uint v144 = v51 + v58;
    if (v57 != 0u) *(device float*)(out_ + int(v144)) = v143;
}
