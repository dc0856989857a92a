#include <metal_stdlib>
using namespace metal;

// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.
#pragma STDC FP_CONTRACT OFF
#pragma clang fp contract(off)

struct Params {
    uint rows_;
    uint chunks_;
    uint y_stride_;
    float scalar_;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void softcap_gpu(
    device uchar* y_ [[buffer(0)]],
    constant Params& params [[buffer(1)]],
    uint3 workgroup [[threadgroup_position_in_grid]],
    uint lane [[thread_index_in_threadgroup]])
{
    const uint v0 = params.rows_;
    const uint v1 = params.chunks_;
    const uint v3 = v1 * 32u;
    const uint v4 = params.y_stride_;
    const float v5 = params.scalar_;
    const float v7 = v5 + v5;
    const float v9 = precise::divide(2.0f, v5);
    const uint row_36 = workgroup.x;
    const uint v38 = row_36 * v4;
    const uint v39 = v38 * 4u;
    const uint v40 = v1 + 3u;
    const uint v41 = v40 / 4u;
    const uint column_43 = workgroup.y;
    const uint v44 = column_43 * 128u;
    const uint v45 = lane + v44;
    const uint v46 = v3 - 1u;
    const uint v47 = uint(min(int(v45), int(v46)));
    const uint v48 = int(v45) < int(v3) ? 1u : 0u;
    const uint v49 = v47 * 4u;
    const uint v50 = v39 + v49;
    const float v51 = v48 != 0u ? *(device float*)(y_ + int(v50)) : 0.0f;
    const float v52 = v51 * v9;
    const float v53 = v52 * -1.0f;
    const float v54 = v53 < 40.0f ? v53 : 40.0f;
    const float v55 = v54 < -86.0f ? -86.0f : v54;
    const float v56 = 88.0f < v55 ? 88.0f : v55;
    const float v57 = fma(v56, 1.442695f, 1.2582912e+07f);
    const float v58 = v57 - 1.2582912e+07f;
    const float v59 = fma(v58, -0.69314575f, v56);
    const float v60 = fma(v58, -1.4286068e-06f, v59);
    const float v61 = fma(0.0001984127f, v60, 0.0013888889f);
    const float v62 = fma(v61, v60, 0.008333334f);
    const float v63 = fma(v62, v60, 0.041666668f);
    const float v64 = fma(v63, v60, 0.16666667f);
    const float v65 = fma(v64, v60, 0.5f);
    const float v66 = fma(v65, v60, 1.0f);
    const float v67 = fma(v66, v60, 1.0f);
    const uint v68 = as_type<uint>(v57);
    const uint v69 = v68 + 127u;
    const uint v70 = v69 << 23u;
    const float v71 = as_type<float>(v70);
    const float v72 = v67 * v71;
    const float v73 = v72 + 1.0f;
    const float v74 = precise::divide(v7, v73);
    const uint v75 = as_type<uint>(v52);
    const uint v76 = v75 & 0x7fffffffu;
    const float v77 = v76 < 0x7f800000u ? v74 : as_type<float>(0x7fc00000u);
    const float v78 = v77 - v5;
    if (v48 != 0u) *(device float*)(y_ + int(v50)) = v78;
}
