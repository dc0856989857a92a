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
kernel void gaterows_gpu(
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
    const uint row_33 = workgroup.x;
    const uint v35 = row_33 * v5;
    const uint v36 = v35 * 4u;
    const uint v37 = row_33 * v4;
    const uint v38 = v37 * 4u;
    const float v39 = *(const device float*)(x_ + int(v38));
    const float v40 = v39 * -1.0f;
    const float v41 = v40 < 40.0f ? v40 : 40.0f;
    const float v42 = v41 < -86.0f ? -86.0f : v41;
    const float v43 = 88.0f < v42 ? 88.0f : v42;
    const float v44 = fma(v43, 1.442695f, 1.2582912e+07f);
    const float v45 = v44 - 1.2582912e+07f;
    const float v46 = fma(v45, -0.69314575f, v43);
    const float v47 = fma(v45, -1.4286068e-06f, v46);
    const float v48 = fma(0.0001984127f, v47, 0.0013888889f);
    const float v49 = fma(v48, v47, 0.008333334f);
    const float v50 = fma(v49, v47, 0.041666668f);
    const float v51 = fma(v50, v47, 0.16666667f);
    const float v52 = fma(v51, v47, 0.5f);
    const float v53 = fma(v52, v47, 1.0f);
    const float v54 = fma(v53, v47, 1.0f);
    const uint v55 = as_type<uint>(v44);
    const uint v56 = v55 + 127u;
    const uint v57 = v56 << 23u;
    const float v58 = as_type<float>(v57);
    const float v59 = v54 * v58;
    const float v60 = v59 + 1.0f;
    const uint v61 = as_type<uint>(v39);
    const uint v62 = v61 & 0x7fffffffu;
    const uint v63 = v1 + 3u;
    const uint v64 = v63 / 4u;
    const uint column_66 = workgroup.y;
    const uint v67 = column_66 * 128u;
    const uint v68 = lane + v67;
    const uint v69 = v3 - 1u;
    const uint v70 = uint(min(int(v68), int(v69)));
    const uint v71 = int(v68) < int(v3) ? 1u : 0u;
    const uint v72 = v70 * 4u;
    const uint v73 = v36 + v72;
    const float v74 = v71 != 0u ? *(device float*)(y_ + int(v73)) : 0.0f;
    const float v75 = precise::divide(v74, v60);
    const float v76 = v62 < 0x7f800000u ? v75 : as_type<float>(0x7fc00000u);
    if (v71 != 0u) *(device float*)(y_ + int(v73)) = v76;
}
