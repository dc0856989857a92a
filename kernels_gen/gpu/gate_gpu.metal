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
kernel void gate_gpu(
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
    const uint v39 = v1 + 3u;
    const uint v40 = v39 / 4u;
    const uint column_42 = workgroup.y;
    const uint v43 = column_42 * 128u;
    const uint v44 = lane + v43;
    const uint v45 = v3 - 1u;
    const uint v46 = uint(min(int(v44), int(v45)));
    const uint v47 = int(v44) < int(v3) ? 1u : 0u;
    const uint v48 = v46 * 4u;
    const uint v49 = v36 + v48;
    const float v50 = v47 != 0u ? *(device float*)(y_ + int(v49)) : 0.0f;
    const uint v51 = v38 + v48;
    const float v52 = *(const device float*)(x_ + int(v51));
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
    const float v74 = precise::divide(v50, v73);
    const uint v75 = as_type<uint>(v52);
    const uint v76 = v75 & 0x7fffffffu;
    const float v77 = v76 < 0x7f800000u ? v74 : as_type<float>(0x7fc00000u);
    if (v47 != 0u) *(device float*)(y_ + int(v49)) = v77;
}
