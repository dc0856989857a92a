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
kernel void clampedglu_gpu(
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
    const uint row_36 = workgroup.x;
    const uint v38 = row_36 * v5;
    const uint v39 = v38 * 4u;
    const uint v40 = row_36 * v4;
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
    const uint v52 = v39 + v51;
    const float v53 = v50 != 0u ? *(device float*)(y_ + int(v52)) : 0.0f;
    const uint v54 = v41 + v51;
    const float v55 = *(const device float*)(x_ + int(v54));
    const float v56 = v53 < 7.0f ? v53 : 7.0f;
    const float v57 = v56 * 1.702f;
    const float v58 = v57 * -1.0f;
    const float v59 = v58 < 40.0f ? v58 : 40.0f;
    const float v60 = v59 < -86.0f ? -86.0f : v59;
    const float v61 = 88.0f < v60 ? 88.0f : v60;
    const float v62 = fma(v61, 1.442695f, 1.2582912e+07f);
    const float v63 = v62 - 1.2582912e+07f;
    const float v64 = fma(v63, -0.69314575f, v61);
    const float v65 = fma(v63, -1.4286068e-06f, v64);
    const float v66 = fma(0.0001984127f, v65, 0.0013888889f);
    const float v67 = fma(v66, v65, 0.008333334f);
    const float v68 = fma(v67, v65, 0.041666668f);
    const float v69 = fma(v68, v65, 0.16666667f);
    const float v70 = fma(v69, v65, 0.5f);
    const float v71 = fma(v70, v65, 1.0f);
    const float v72 = fma(v71, v65, 1.0f);
    const uint v73 = as_type<uint>(v62);
    const uint v74 = v73 + 127u;
    const uint v75 = v74 << 23u;
    const float v76 = as_type<float>(v75);
    const float v77 = v72 * v76;
    const float v78 = v77 + 1.0f;
    const float v79 = precise::divide(v56, v78);
    const float v80 = v55 < 7.0f ? v55 : 7.0f;
    const float v81 = -7.0f < v80 ? v80 : -7.0f;
    const float v82 = v81 + 1.0f;
    const float v83 = v79 * v82;
    const uint v84 = as_type<uint>(v53);
    const uint v85 = v84 & 0x7fffffffu;
    const float v86 = v85 < 0x7f800000u ? v83 : as_type<float>(0x7fc00000u);
    const uint v87 = as_type<uint>(v55);
    const uint v88 = v87 & 0x7fffffffu;
    const float v89 = v88 < 0x7f800000u ? v86 : as_type<float>(0x7fc00000u);
    if (v50 != 0u) *(device float*)(y_ + int(v52)) = v89;
}
