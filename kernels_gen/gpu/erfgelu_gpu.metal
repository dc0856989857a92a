#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint y_stride_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void erfgelu_gpu(
    device uchar* y_ [[buffer(0)]],
    constant Params& params [[buffer(1)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.y_stride_;
    const float v11 = 0.0f + 0.5307027f;
    const uint row_38 = workgroup.x;
    const uint v40 = row_38 * v4;
    const uint v41 = v40 * 4u;
    const uint v42 = v1 + 3u;
    const uint v43 = v42 / 4u;
    const uint column_45 = workgroup.y;
    const uint v46 = column_45 * 128u;
    const uint v47 = lane + v46;
    const uint v48 = v3 - 1u;
    const uint v49 = uint(min(int(v47), int(v48)));
    const uint v50 = int(v47) < int(v3) ? 1u : 0u;
    const uint v51 = v49 * 4u;
    const uint v52 = v41 + v51;
    const float v53 = v50 != 0u ? *(device float*)(y_ + int(v52)) : 0.0f;
    const uint v54 = as_type<uint>(v53);
    const uint v55 = v54 & 0x7fffffffu;
    const float v56 = as_type<float>(v55);
    const float v57 = fma(v56, 0.2316419f, 1.0f);
    const float v58 = precise::divide(1.0f, v57);
    const float v59 = v11 * v58;
    const float v60 = v59 + -0.72657603f;
    const float v61 = v60 * v58;
    const float v62 = v61 + 0.7107069f;
    const float v63 = v62 * v58;
    const float v64 = v63 + -0.14224836f;
    const float v65 = v64 * v58;
    const float v66 = v65 + 0.1274148f;
    const float v67 = v66 * v58;
    const float v68 = v53 * v53;
    const float v69 = v68 < 80.0f ? v68 : 80.0f;
    const float v70 = v69 * -0.5f;
    const float v71 = v70 < -86.0f ? -86.0f : v70;
    const float v72 = 88.0f < v71 ? 88.0f : v71;
    const float v73 = fma(v72, 1.442695f, 1.2582912e+07f);
    const float v74 = v73 - 1.2582912e+07f;
    const float v75 = fma(v74, -0.69314575f, v72);
    const float v76 = fma(v74, -1.4286068e-06f, v75);
    const float v77 = fma(0.0001984127f, v76, 0.0013888889f);
    const float v78 = fma(v77, v76, 0.008333334f);
    const float v79 = fma(v78, v76, 0.041666668f);
    const float v80 = fma(v79, v76, 0.16666667f);
    const float v81 = fma(v80, v76, 0.5f);
    const float v82 = fma(v81, v76, 1.0f);
    const float v83 = fma(v82, v76, 1.0f);
    const uint v84 = as_type<uint>(v73);
    const uint v85 = v84 + 127u;
    const uint v86 = v85 << 23u;
    const float v87 = as_type<float>(v86);
    const float v88 = v83 * v87;
    const float v89 = v88 * v67;
    const float v90 = 0.0f < v53 ? v53 : 0.0f;
    const float v91 = v56 * v89;
    const float v92 = v90 - v91;
    if (v50 != 0u) *(device float*)(y_ + int(v52)) = v92;
}
