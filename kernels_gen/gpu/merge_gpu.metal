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
    const uint v8 = v1 * 528u;
    const uint v9 = v5 * v1;
    const uint v36 = v3 + 1u;
    const uint v38 = v36 / 2u;
    const uint v40 = v5 - 1u;
    const uint token_42 = workgroup.x;
    const uint v43 = token_42 * v8;
    const uint v44 = v43 * 4u;
    const uint v45 = token_42 * v9;
    const uint v46 = v45 * 4u;
    const uint head_48 = workgroup.y;
    const uint v49 = head_48 * 4u;
    const float v50 = *(const device float*)(sinks_ + int(v49));
    const uint v51 = head_48 * 2112u;
    const uint v52 = v44 + v51;
    const uint v53 = head_48 * v5;
    const uint v54 = v53 * 4u;
    const uint v55 = v46 + v54;
    const uint channel_57 = workgroup.z;
    const uint v58 = channel_57 * 64u;
    const uint v59 = lane + v58;
    const uint v60 = uint(min(int(v59), int(v40)));
    const uint v61 = int(v59) < int(v5) ? 1u : 0u;
    const uint v62 = v60 * 4u;
    const uint v63 = v52 + v62;
    float v66 = v50;
    float v67 = 1.0f;
    float v68 = 0.0f;
    for (uint segment_65 = 0u; segment_65 < v2; ++segment_65) {
        const uint v72 = segment_65 * v6;
        const uint v73 = v72 * 4u;
        const uint v74 = v52 + v73;
        const float v75 = *(const device float*)(partial_ + int(v74) + 2048);
        const float v76 = v75 < v66 ? v66 : v75;
        const float v77 = v66 - v76;
        const float v78 = v77 < -86.0f ? -86.0f : v77;
        const float v79 = 88.0f < v78 ? 88.0f : v78;
        const float v80 = fma(v79, 1.442695f, 1.2582912e+07f);
        const float v81 = v80 - 1.2582912e+07f;
        const float v82 = fma(v81, -0.69314575f, v79);
        const float v83 = fma(v81, -1.4286068e-06f, v82);
        const float v84 = fma(0.0001984127f, v83, 0.0013888889f);
        const float v85 = fma(v84, v83, 0.008333334f);
        const float v86 = fma(v85, v83, 0.041666668f);
        const float v87 = fma(v86, v83, 0.16666667f);
        const float v88 = fma(v87, v83, 0.5f);
        const float v89 = fma(v88, v83, 1.0f);
        const float v90 = fma(v89, v83, 1.0f);
        const uint v91 = as_type<uint>(v80);
        const uint v92 = v91 + 127u;
        const uint v93 = v92 << 23u;
        const float v94 = as_type<float>(v93);
        const float v95 = v90 * v94;
        const float v96 = v77 < -50.0f ? 0.0f : v95;
        const uint v97 = as_type<uint>(v77);
        const uint v98 = v97 & 0x7fffffffu;
        const float v99 = v98 < 0x7f800000u ? v96 : as_type<float>(0x7fc00000u);
        const float v100 = v75 - v76;
        const float v101 = v100 < -86.0f ? -86.0f : v100;
        const float v102 = 88.0f < v101 ? 88.0f : v101;
        const float v103 = fma(v102, 1.442695f, 1.2582912e+07f);
        const float v104 = v103 - 1.2582912e+07f;
        const float v105 = fma(v104, -0.69314575f, v102);
        const float v106 = fma(v104, -1.4286068e-06f, v105);
        const float v107 = fma(0.0001984127f, v106, 0.0013888889f);
        const float v108 = fma(v107, v106, 0.008333334f);
        const float v109 = fma(v108, v106, 0.041666668f);
        const float v110 = fma(v109, v106, 0.16666667f);
        const float v111 = fma(v110, v106, 0.5f);
        const float v112 = fma(v111, v106, 1.0f);
        const float v113 = fma(v112, v106, 1.0f);
        const uint v114 = as_type<uint>(v103);
        const uint v115 = v114 + 127u;
        const uint v116 = v115 << 23u;
        const float v117 = as_type<float>(v116);
        const float v118 = v113 * v117;
        const float v119 = v100 < -50.0f ? 0.0f : v118;
        const uint v120 = as_type<uint>(v100);
        const uint v121 = v120 & 0x7fffffffu;
        const float v122 = v121 < 0x7f800000u ? v119 : as_type<float>(0x7fc00000u);
        const float v123 = *(const device float*)(partial_ + int(v74) + 2052);
        const float v124 = v67 * v99;
        const float v125 = fma(v123, v122, v124);
        const uint v126 = v63 + v73;
        const float v127 = *(const device float*)(partial_ + int(v126));
        const float v128 = v68 * v99;
        const float v129 = fma(v127, v122, v128);
        v66 = v76;
        v67 = v125;
        v68 = v129;
    }
    const float v130 = precise::divide(v68, v67);
    const uint v131 = v55 + v62;
    if (v61 != 0u) *(device float*)(out_ + int(v131)) = v130;
}
