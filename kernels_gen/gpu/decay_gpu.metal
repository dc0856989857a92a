#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint x_stride_;
    uint y_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void decay_gpu(
    const device uchar* x_ [[buffer(0)]],
    device uchar* y_ [[buffer(1)]],
    constant Params& params [[buffer(2)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.x_stride_;
    const uint v5 = params.y_stride_;
    const uint row_44 = workgroup.x;
    const uint v46 = row_44 * v5;
    const uint v47 = v46 * 4u;
    const uint v48 = row_44 * v4;
    const uint v49 = v48 * 4u;
    const uint v50 = v1 + 3u;
    const uint v51 = v50 / 4u;
    const uint column_53 = workgroup.y;
    const uint v54 = column_53 * 128u;
    const uint v55 = lane + v54;
    const uint v56 = v3 - 1u;
    const uint v57 = uint(min(int(v55), int(v56)));
    const uint v58 = int(v55) < int(v3) ? 1u : 0u;
    const uint v59 = v57 * 4u;
    const uint v60 = v47 + v59;
    const float v61 = v58 != 0u ? *(device float*)(y_ + int(v60)) : 0.0f;
    const uint v62 = v49 + v59;
    const float v63 = *(const device float*)(x_ + int(v62));
    const float v64 = 0.0f < v61 ? v61 : 0.0f;
    const uint v65 = as_type<uint>(v61);
    const uint v66 = v65 & 0x7fffffffu;
    const float v67 = as_type<float>(v66);
    const float v68 = v67 < 40.0f ? v67 : 40.0f;
    const float v69 = v68 * -1.0f;
    const float v70 = v69 < -86.0f ? -86.0f : v69;
    const float v71 = 88.0f < v70 ? 88.0f : v70;
    const float v72 = fma(v71, 1.442695f, 1.2582912e+07f);
    const float v73 = v72 - 1.2582912e+07f;
    const float v74 = fma(v73, -0.69314575f, v71);
    const float v75 = fma(v73, -1.4286068e-06f, v74);
    const float v76 = fma(0.0001984127f, v75, 0.0013888889f);
    const float v77 = fma(v76, v75, 0.008333334f);
    const float v78 = fma(v77, v75, 0.041666668f);
    const float v79 = fma(v78, v75, 0.16666667f);
    const float v80 = fma(v79, v75, 0.5f);
    const float v81 = fma(v80, v75, 1.0f);
    const float v82 = fma(v81, v75, 1.0f);
    const uint v83 = as_type<uint>(v72);
    const uint v84 = v83 + 127u;
    const uint v85 = v84 << 23u;
    const float v86 = as_type<float>(v85);
    const float v87 = v82 * v86;
    const float v88 = v87 + 2.0f;
    const float v89 = precise::divide(v87, v88);
    const float v90 = v89 * v89;
    const float v91 = 9.094947e-13f < v90 ? v90 : 9.094947e-13f;
    const float v92 = fma(v91, 0.13333334f, 0.15384616f);
    const float v93 = fma(v92, v91, 0.18181819f);
    const float v94 = fma(v93, v91, 0.22222222f);
    const float v95 = fma(v94, v91, 0.2857143f);
    const float v96 = fma(v95, v91, 0.4f);
    const float v97 = fma(v96, v91, 0.6666667f);
    const float v98 = fma(v97, v91, 2.0f);
    const float v99 = v98 * v89;
    const float v100 = v64 + v99;
    const float v101 = v63 * v100;
    const float v102 = v101 - 0.0f;
    const float v103 = v102 < -86.0f ? -86.0f : v102;
    const float v104 = 88.0f < v103 ? 88.0f : v103;
    const float v105 = fma(v104, 1.442695f, 1.2582912e+07f);
    const float v106 = v105 - 1.2582912e+07f;
    const float v107 = fma(v106, -0.69314575f, v104);
    const float v108 = fma(v106, -1.4286068e-06f, v107);
    const float v109 = fma(0.0001984127f, v108, 0.0013888889f);
    const float v110 = fma(v109, v108, 0.008333334f);
    const float v111 = fma(v110, v108, 0.041666668f);
    const float v112 = fma(v111, v108, 0.16666667f);
    const float v113 = fma(v112, v108, 0.5f);
    const float v114 = fma(v113, v108, 1.0f);
    const float v115 = fma(v114, v108, 1.0f);
    const uint v116 = as_type<uint>(v105);
    const uint v117 = v116 + 127u;
    const uint v118 = v117 << 23u;
    const float v119 = as_type<float>(v118);
    const float v120 = v115 * v119;
    const float v121 = v102 < -50.0f ? 0.0f : v120;
    const uint v122 = as_type<uint>(v102);
    const uint v123 = v122 & 0x7fffffffu;
    const float v124 = v123 < 0x7f800000u ? v121 : as_type<float>(0x7fc00000u);
    const float v125 = v66 < 0x7f800000u ? v124 : as_type<float>(0x7fc00000u);
    if (v58 != 0u) *(device float*)(y_ + int(v60)) = v125;
}
